import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import additions
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.sources import read_entries

from tests.support.drivers import candidate
from tests.support.machine import A100, B200, H100, K80, KERNEL, V100
from tests.support.planning import DRIVER, codes, plan, refusal, steps

PUBLIC = "https://developer.download.nvidia.com/compute/cuda/repos"
NVIDIA = {"host_driver_source": "nvidia"}


def packages(archive, **variables):
    return steps(plan(archive, DRIVER, **variables))["install"]["packages"]


def test_debians_own_driver_is_used_while_it_serves(debian):
    debian.machine.add_device(A100)
    assert ("nvidia-open-kernel-dkms" in packages(debian), debian.urls) == (True, set())


@pytest.mark.parametrize(
    ("card", "variables", "module", "version"),
    [
        (B200, {}, "nvidia-kernel-open-dkms", "595.45.04-1"),
        (A100, {"host_driver_branch": 580}, "nvidia-kernel-open-dkms", "580.95.05-1"),
        (V100, NVIDIA, "nvidia-kernel-dkms", "580.95.05-1"),
    ],
)
def test_on_debian_every_part_is_named_at_one_release(debian, card, variables, module, version):
    debian.machine.add_device(card)
    parts = (module, "nvidia-driver-cuda", "nvidia-persistenced", "libcuda1", "firmware-nvidia-gsp")
    assert set(packages(debian, **variables)) == {f"linux-headers-{KERNEL}", *(f"{name}={version}" for name in parts)}
    assert debian.urls == {f"{PUBLIC}/debian13"}


@pytest.mark.parametrize(
    ("card", "variables", "names"),
    [
        (H100, {}, "libnvidia-compute nvidia-persistenced nvidia-dkms-open"),
        (H100, {"host_driver_branch": 590}, "libnvidia-compute nvidia-persistenced nvidia-dkms-open"),
        (
            H100,
            {"host_driver_branch": 570},
            "libnvidia-compute-570 nvidia-utils-570 nvidia-persistenced nvidia-dkms-570-open",
        ),
        (V100, {}, "libnvidia-compute-580 nvidia-utils-580 nvidia-persistenced nvidia-dkms-580"),
    ],
)
def test_ubuntus_names_lose_the_branch_at_590(ubuntu, card, variables, names):
    ubuntu.machine.add_device(card)
    *requests, _headers = packages(ubuntu, **NVIDIA, **variables, host_driver_repository_url="http://mirror/cuda/")
    assert [request.partition("=")[0] for request in requests] == names.split()
    assert len({request.partition("=")[2] for request in requests}) == 1
    assert ubuntu.urls == {"http://mirror/cuda/ubuntu2404"}


def test_a_source_that_cannot_serve_says_why(debian):
    debian.machine.add_device(B200)
    refused = plan(debian, DRIVER, host_driver_source="distribution")
    assert "needs branch 570 or newer" in refusal(refused, "driver_package_unavailable")
    refused = plan(debian, DRIVER, host_driver_manage_repository=False)
    assert "a source of the node" in refusal(refused, "driver_package_unavailable")
    assert debian.urls == set()


def test_the_nodes_own_entry_for_the_repository_does_not_lead_to_a_mixed_driver(debian):
    debian.machine.add_device(A100)
    debian.offer("libcuda1", version="595.45.04-1")
    assert "would mix releases" in refusal(plan(debian, DRIVER), "driver_package_unavailable")


def test_kepler_is_not_sent_to_nvidias_repository(debian):
    debian.machine.add_device(K80)
    refusal(plan(debian, DRIVER), "driver_package_unavailable")
    assert debian.urls == set()


def test_nvidias_own_pinning_package_is_obeyed(debian):
    debian.machine.add_device(B200)
    debian.install("nvidia-driver-pinning-580.82.07")
    assert "nvidia-driver-cuda=580.82.07-1" in packages(debian)


def test_an_upgrade_stays_in_a_branch_that_the_names_do_not_carry(served):
    assert set(candidate(served, "upgrade").target.install.values()) == {"580.95.05-1"}
    for versions in served.nvidia.versions.values():
        versions[:] = [each for each in versions if not each.startswith("580.95")]
    assert candidate(served, "upgrade").target is None


def test_only_an_upgrade_changes_the_source(served):
    planned = plan(served, DRIVER, host_driver_source="distribution")
    assert (planned.now, codes(planned)) == ([], ["driver_pin_differs"])
    target = candidate(served, "upgrade", host_driver_source="distribution").target
    assert (target.install["nvidia-open-kernel-dkms"], "nvidia-driver-cuda" in target.remove) == ("550.163.01-2", True)


@pytest.mark.parametrize(
    ("system", "architecture", "key"),
    [
        ("debian12", "amd64", "x86_64/3bf863cc.pub"),
        ("debian13", "arm64", "sbsa/8793F200.pub"),
        ("ubuntu2404", "arm64", "sbsa/3bf863cc.pub"),
        ("ubuntu2604", "amd64", "x86_64/60DF8A40.pub"),
    ],
)
def test_the_directory_and_key_of_each_system(system, architecture, key):
    directory = additions.nvidia_directory(f"{PUBLIC}/{system}", architecture)
    assert additions.nvidia_key_url(directory) == f"{PUBLIC}/{system}/{key}"


def test_the_nodes_own_mirror_stands_for_nvidias_server_but_not_for_another_mirror(machine):
    machine.write("/etc/apt/sources.list.d/cuda.list", "deb [signed-by=/k.gpg] http://ours/debian13/x86_64/ /\n")
    entries = read_entries(machine)
    assert additions.nvidia_declared_elsewhere(entries, f"{PUBLIC}/debian13/x86_64") == "ours/debian13/x86_64"
    assert additions.nvidia_declared_elsewhere(entries, "http://theirs/debian13/x86_64") is None
    machine.write("/etc/apt/sources.list.d/cuda.list", "deb [trusted=yes] http://ours/debian13/x86_64/ /\n")
    with pytest.raises(Refusal, match=r"apt_source_unsigned.*host_driver_manage_repository"):
        additions.nvidia_declared_elsewhere(read_entries(machine), "http://ours/debian13/x86_64")
