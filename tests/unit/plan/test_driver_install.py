import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.systems.ubuntu import parse_listing

from tests.support.machine import A100, B200, H100, K80, KERNEL, P100, RTX4090, V100, Machine
from tests.support.planning import DRIVER, Archive, codes, plan, refusal, steps

GENERIC = "6.8.0-45-generic"


def packages(archive, **variables):
    return steps(plan(archive, DRIVER, **variables))["install"]["packages"]


@pytest.fixture
def ubuntu(tmp_path):
    machine = Machine(tmp_path, "ubuntu", "24.04", GENERIC)
    machine.add_package("ubuntu-drivers-common")
    machine.add_package("linux-image-generic-hwe-24.04", depends=f"linux-image-{GENERIC}, linux-firmware")
    machine.add_package("linux-image-aws", depends="linux-image-6.8.0-1016-aws")
    archive = Archive(machine)
    archive.offer(f"linux-headers-{GENERIC}", "linux-headers-generic-hwe-24.04", "linux-headers-generic")
    for series in ("570-server", "570-server-open", "580-server", "580-server-open", "590-server-open", "595-open"):
        modules, common = f"linux-modules-nvidia-{series}", series.removesuffix("-open")
        archive.listing += f"nvidia-driver-{series}, (kernel modules provided by {modules}-generic-hwe-24.04)\n"
        names = (f"{modules}-{GENERIC}", f"{modules}-generic-hwe-24.04", f"nvidia-dkms-{series}")
        userspace = (f"nvidia-utils-{common}", f"libnvidia-compute-{common}", f"nvidia-headless-no-dkms-{series}")
        archive.offer(*names, *userspace, version=f"{series[:3]}.1-0ubuntu1")
    return archive


def test_debian_gets_the_headless_set_with_its_own_headers(debian):
    debian.machine.add_device(A100)
    planned = steps(plan(debian, DRIVER))
    assert list(planned) == ["files", "install", "hold", "load"]
    assert sorted(planned["install"]["packages"]) == [
        "libcuda1",
        f"linux-headers-{KERNEL}",
        "linux-headers-amd64",
        "nvidia-open-kernel-dkms",
        "nvidia-persistenced",
        "nvidia-smi",
    ]
    assert planned["hold"] == ["libcuda1", "nvidia-open-kernel-dkms", "nvidia-persistenced", "nvidia-smi"]


def test_an_old_card_gets_the_proprietary_modules(debian):
    debian.machine.add_device(P100)
    assert "nvidia-kernel-dkms" in packages(debian)


def test_an_early_open_driver_is_not_chosen_unasked(debian):
    debian.machine.add_device(RTX4090)
    debian.offer("nvidia-open-kernel-dkms", "nvidia-kernel-dkms", version="535.261.03-1")
    assert "nvidia-kernel-dkms" in packages(debian)
    assert "nvidia-open-kernel-dkms" in packages(debian, host_driver_flavour="open")


def test_kepler_gets_the_tesla_series_or_a_refusal(debian):
    debian.machine.add_device(K80)
    assert "needs branch 470 or older" in refusal(plan(debian, DRIVER), "driver_package_unavailable")
    series = ("nvidia-tesla-470-kernel-dkms", "nvidia-tesla-470-smi", "libnvidia-tesla-470-cuda1")
    debian.offer(*series, "libnvidia-tesla-470-cfg1", version="470.256.02-6")
    assert set(series) < set(packages(debian))


def test_debian_has_nothing_for_blackwell(debian):
    debian.machine.add_device(B200)
    assert "needs branch 570 or newer" in refusal(plan(debian, DRIVER), "driver_package_unavailable")


@pytest.mark.parametrize("cards", [(P100, B200), (K80, H100)])
def test_a_mix_that_no_driver_covers_is_refused(debian, cards):
    addresses = [debian.machine.add_device(card) for card in cards]
    message = refusal(plan(debian, DRIVER), "gpu_mix_unsupported")
    assert all(address in message for address in addresses)


@pytest.mark.parametrize("pin", [{"host_driver_flavour": "open"}, {"host_driver_branch": "590"}])
def test_a_pin_that_does_not_fit_is_refused(ubuntu, pin):
    ubuntu.machine.add_device(V100)
    refusal(plan(ubuntu, DRIVER, **pin), "driver_wrong_flavour")


def test_headers_that_left_the_mirror_are_not_replaced_by_newer_ones(debian):
    debian.machine.add_device(A100)
    del debian.versions[f"linux-headers-{KERNEL}"]
    message = refusal(plan(debian, DRIVER), "driver_package_unavailable")
    assert f"linux-headers-{KERNEL}" in message
    assert "vault repository" in message


def test_a_header_metapackage_must_not_bring_a_kernel(debian):
    debian.machine.add_device(A100)
    debian.offer("linux-image-6.12.100+deb13-amd64")
    debian.offer("linux-headers-amd64", depends=("linux-image-6.12.100+deb13-amd64",))
    assert "linux-headers-amd64" not in packages(debian)
    assert codes(plan(debian, DRIVER)) == ["headers_not_following"]


def test_the_kernel_that_boots_next_gets_headers_too(debian):
    debian.machine.add_device(A100)
    debian.machine.add_kernel("6.12.100+deb13-amd64")
    debian.offer("linux-headers-6.12.100+deb13-amd64")
    assert {f"linux-headers-{KERNEL}", "linux-headers-6.12.100+deb13-amd64"} < set(packages(debian))


def test_a_missing_module_is_built_and_nothing_is_reinstalled(converged):
    machine = converged.machine
    machine.remove("/proc/driver/nvidia/version")
    machine.remove(f"/lib/modules/{KERNEL}/modules.dep")
    machine.smi_fails(9, "no driver")
    assert packages(converged) == [f"linux-headers-{KERNEL}", "linux-headers-amd64"]
    machine.add_package(f"linux-headers-{KERNEL}")
    assert list(steps(plan(converged, DRIVER))) == ["build", "load"]


@pytest.mark.parametrize(
    ("card", "variables", "series"),
    [
        (H100, {}, "590-server-open"),
        (V100, {}, "580-server"),
        (H100, {"host_driver_branch": 570}, "570-server-open"),
        (H100, {"host_driver_flavour": "proprietary"}, "580-server"),
        (H100, {"host_driver_branch": "595"}, "595-open"),
    ],
)
def test_ubuntu_gets_prebuilt_modules_on_request_and_nvidia_smi(ubuntu, card, variables, series):
    ubuntu.machine.add_device(card)
    common = series.removesuffix("-open")
    assert packages(ubuntu, host_driver_modules="prebuilt", **variables) == [
        f"nvidia-utils-{common}",
        f"libnvidia-compute-{common}",
        f"nvidia-headless-no-dkms-{series}",
        f"linux-modules-nvidia-{series}-{GENERIC}",
        f"linux-modules-nvidia-{series}-generic-hwe-24.04",
    ]


def test_prebuilt_modules_are_held_with_their_kernel(ubuntu):
    ubuntu.machine.add_device(H100)
    held = steps(plan(ubuntu, DRIVER, host_driver_modules="prebuilt"))["hold_kernel"]
    assert "linux-image-generic-hwe-24.04" in held
    assert "linux-image-aws" not in held


def test_without_prebuilt_modules_the_headers_are_the_kernels_own(ubuntu):
    ubuntu.machine.add_device(H100)
    del ubuntu.versions[f"linux-modules-nvidia-590-server-open-{GENERIC}"]
    expected = ["nvidia-dkms-590-server-open", f"linux-headers-{GENERIC}", "linux-headers-generic-hwe-24.04"]
    assert packages(ubuntu)[3:] == expected


def test_an_empty_list_is_a_refusal_that_offers_the_override(ubuntu):
    ubuntu.machine.add_device(V100)
    ubuntu.listing = "No drivers found for installation.\n"
    assert "host_driver_packages" in refusal(plan(ubuntu, DRIVER), "driver_package_unavailable")
    pinned = packages(ubuntu, host_driver_packages="nvidia-dkms-570-server, nvidia-utils-570-server")
    assert pinned[:3] == ["nvidia-dkms-570-server", "nvidia-utils-570-server", f"linux-headers-{GENERIC}"]


def test_a_driver_without_nvidia_smi_gets_it_at_its_own_version(ubuntu):
    machine = ubuntu.machine
    machine.add_device(H100)
    machine.working_driver("570.1")
    del machine.answers["nvidia-smi"]
    for name in ("nvidia-kernel-common-570-server", "libnvidia-compute-570-server"):
        machine.add_package(name, "570.1-0ubuntu1")
    machine.add_package(f"linux-modules-nvidia-570-server-open-{GENERIC}")
    ubuntu.offer("nvidia-utils-570-server", version="570.2-0ubuntu1")
    assert packages(ubuntu) == ["nvidia-utils-570-server=570.1-0ubuntu1"]


def test_a_pinned_branch_that_became_transitional_is_refused(ubuntu):
    ubuntu.machine.add_device(V100)
    for name in (f"linux-modules-nvidia-570-server-{GENERIC}", "nvidia-dkms-570-server"):
        ubuntu.offer(name, depends=("nvidia-dkms-580-server",))
    assert "transitional" in refusal(plan(ubuntu, DRIVER, host_driver_branch=570), "driver_package_unavailable")


def test_ubuntu_drivers_is_installed_first_where_it_is_missing(ubuntu):
    ubuntu.machine.add_device(H100)
    del ubuntu.machine.packages["ubuntu-drivers-common"]
    ubuntu.offer("ubuntu-drivers-common")
    assert packages(ubuntu) == ["ubuntu-drivers-common"]


def test_an_unsupported_system_is_named(tmp_path):
    machine = Machine(tmp_path, "arch", "")
    machine.add_device(H100)
    assert "arch" in refusal(plan(Archive(machine), DRIVER), "os_unsupported")


def test_an_interrupted_install_is_finished_only_if_it_is_ours(debian):
    debian.machine.add_device(A100)
    debian.machine.add_package("postfix", status="iF")
    assert "postfix" in refusal(plan(debian, DRIVER), "dpkg_interrupted")
    debian.machine.add_package("nvidia-open-kernel-dkms", status="iF")
    assert list(steps(plan(debian, DRIVER))) == ["configure"]


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("ubuntu-drivers-list-2404.txt", "535-server"),
        ("ubuntu-drivers-list-gpgpu-2204-hwe.txt", "535-server"),
        ("ubuntu-drivers-list-gpgpu-banner.txt", "565-server-open"),
    ],
)
def test_users_real_listings(sample, name, best):
    found = parse_listing(sample(name))
    assert (found[0].suffix, len(found)) == (best, sample(name).count("nvidia-driver-"))


def test_another_repositorys_driver_gets_headers_and_no_second_driver(debian):
    debian.machine.add_device(A100)
    debian.machine.install_libraries("580.95.05")
    debian.machine.smi_fails(9, "no driver")
    debian.machine.add_package("nvidia-kernel-open-dkms", "580.95.05-1")
    assert packages(debian) == [f"linux-headers-{KERNEL}", "linux-headers-amd64"]
