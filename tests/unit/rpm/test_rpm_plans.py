"""Plans for RPM systems."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MODULES_AT_BOOT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.locks import VERSIONLOCK_PLUGIN
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.repositories import wanted_repositories
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.upgrade import plan_upgrade
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.systems import headers_of, packaging_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import A100, K80, V100
from tests.support.planning import DRIVER, TOOLKIT, codes, plan, refusal, steps
from tests.support.rpm_planning import Repositories, RpmMachine

EL9, NEXT_EL9 = "5.14.0-570.17.1.el9_6", "5.14.0-570.55.1.el9_6"
OPEN, CLOSED = "kmod-nvidia-open-dkms", "kmod-nvidia-latest-dkms"
USERSPACE = ("nvidia-driver-cuda", "nvidia-driver-cuda-libs")
VERSIONS = ("570.195.03", "580.82.07", "580.105.08", "590.48.01")
TOP = "https://developer.download.nvidia.com/compute/cuda/repos"
SLES_KERNEL, KMP = "6.4.0-150600.23.73-default", "nvidia-open-driver-G06-signed-cuda-kmp-default"
SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
SUSE_USERSPACE = ("nvidia-compute-utils-G06", "nvidia-compute-G06", "nvidia-persistenced")


@pytest.fixture
def el(tmp_path):
    def make(os_id="rocky", release="9.6", kernel=f"{EL9}.x86_64", devel=f"kernel-devel-{EL9}", card=A100):
        archive = Repositories(RpmMachine(tmp_path, os_id, release, kernel))
        archive.machine.add_device(card)
        for version in VERSIONS:
            archive.offer(OPEN, CLOSED, *USERSPACE, version=f"{version}-1.el9")
        archive.offer(devel, devel.replace("-devel-", "-modules-extra-"), "dkms", VERSIONLOCK_PLUGIN)
        if not release.startswith("10"):
            numbered = [f"{branch}-{flavour}" for branch in (570, 580, 590) for flavour in ("open", "dkms")]
            archive.streams = [*numbered, "open-dkms", "latest-dkms"]
        return archive

    return make


@pytest.fixture
def suse(tmp_path):
    def make(os_id="sles", release="15.6", card=A100):
        archive = Repositories(RpmMachine(tmp_path, os_id, release, SLES_KERNEL))
        archive.machine.add_device(card)
        for version in VERSIONS[:3]:
            archive.offer(*SUSE_USERSPACE, version=f"{version}-1")
        archive.offer(KMP, version="580.82.07_k6.4.0_150600.23.65-150600.3.63.1")
        return archive

    return make


def with_driver(archive, version="580.82.07", locked=True):
    machine = archive.machine
    machine.working_driver(version)
    machine.add_unit("nvidia-persistenced")
    machine.write("/usr/lib/modprobe.d/nvidia.conf", "blacklist nouveau\n")
    machine.write(MODULES_AT_BOOT, "# Managed by gpufleet.nvidia.\nnvidia\nnvidia-uvm\n")
    for name in (OPEN, *USERSPACE):
        machine.add_rpm(name, f"{version}-1.el9", epoch="3")
    machine.add_rpm("kernel-devel", EL9)
    if locked:
        machine.add_rpm(VERSIONLOCK_PLUGIN, "4.3.0-20.el9", "noarch")
        lines = "".join(f"{name}-3:{version}-1.el9.*\n" for name in (OPEN, *USERSPACE))
        machine.write("/etc/dnf/plugins/versionlock.list", lines)
    return archive


def install(archive, **variables):
    return steps(plan(archive, DRIVER, **variables))["install"]


def builder_of(archive, **variables):
    return PlanBuilder(observe_node(archive.machine, 30), read_settings(variables), archive)


@pytest.mark.parametrize(
    ("system", "kernel", "devel", "key", "stream"),
    [
        (("rhel", "9.6"), f"{EL9}.x86_64", f"kernel-devel-{EL9}", "rhel9/x86_64/D42D0685", "590-open"),
        (("rocky", "9.6"), f"{EL9}.aarch64+64k", f"kernel-64k-devel-{EL9}", "rhel9/sbsa/D42D0685", "590-open"),
        (("almalinux", "10.0"), "6.12.0-55.el10.x86_64", "kernel-devel-6.12.0-55.el10", "rhel10/x86_64/CDF6BA43", None),
        (
            ("amzn", "2023"),
            "6.1.155-176.amzn2023.x86_64",
            "kernel-devel-6.1.155-176.amzn2023",
            "amzn2023/x86_64/D42D0685",
            "590-open",
        ),
        (
            ("amzn", "2023"),
            "6.12.46-66.amzn2023.aarch64",
            "kernel6.12-devel-6.12.46-66.amzn2023",
            "amzn2023/sbsa/D42D0685",
            "590-open",
        ),
    ],
)
def test_each_system_gets_its_repository_key_stream_and_headers(el, system, kernel, devel, key, stream):
    planned = steps(plan(el(*system, kernel, devel), DRIVER))
    sources = planned["install"]["sources"]
    (repository,) = wanted_repositories(sources, "aarch64" if "aarch64" in kernel else "x86_64")
    assert (repository.key_url, sources.get("stream")) == (f"{TOP}/{key}.pub", stream)
    drm = [devel.replace("-devel-", "-modules-extra-")] if "amzn" in system else []
    assert planned["install"]["packages"] == [*(f"{name}=590.48.01" for name in (*USERSPACE, OPEN)), devel, *drm]
    assert planned["hold"] == [OPEN, *USERSPACE]


@pytest.mark.parametrize(
    ("card", "variables", "enabled", "request_", "stream"),
    [
        (V100, {}, "", f"{CLOSED}=580.105.08", "580-dkms"),
        (A100, {"host_driver_branch": 570}, "580-open", f"{OPEN}=570.195.03", "570-open"),
        (A100, {"host_driver_flavour": "proprietary"}, "", f"{CLOSED}=590.48.01", "590-dkms"),
        (A100, {}, "570-dkms", f"{CLOSED}=570.195.03", "570-dkms"),
        (A100, {}, "latest-dkms", f"{OPEN}=590.48.01", "590-open"),
        (V100, {}, "590-open", f"{CLOSED}=580.105.08", "580-dkms"),
    ],
)
def test_the_stream_is_numbered_and_follows_pins_then_the_nodes_own(el, card, variables, enabled, request_, stream):
    archive = el(card=card)
    archive.enabled_stream = enabled
    details = install(archive, **variables)
    assert (request_ in details["packages"], details["sources"]["stream"]) == (True, stream)


@pytest.mark.parametrize(
    ("named", "stream"),
    [([f"{OPEN}=580.82.07", "nvidia-driver-cuda=580.82.07"], "580-open"), ([CLOSED, "nvidia-driver-cuda"], "590-dkms")],
)
def test_named_packages_get_their_stream_and_headers(el, named, stream):
    details = install(el(), host_driver_packages=named)
    assert (details["packages"], details["sources"]["stream"]) == ([*named, f"kernel-devel-{EL9}"], stream)


def test_an_nvswitch_machine_gets_the_newest_driver_that_has_a_fabric_manager(el):
    archive = el()
    archive.machine.add_device("1af1", "0x068000")
    archive.offer("nvidia-fabricmanager", "libnvidia-nscq", version="580.82.07-1")
    planned = steps(plan(archive, DRIVER))
    assert {f"{OPEN}=580.82.07", "nvidia-fabricmanager=580.82.07-1"} < set(planned["install"]["packages"])
    assert (planned["install"]["sources"]["stream"], "libnvidia-nscq" in planned["hold"]) == ("580-open", True)


def test_secure_boot_refuses_dkms_without_an_enrolled_key_and_takes_suses_module(el, suse):
    for make, expected in ((el, ["signing_key_unenrolled"]), (suse, ["known_vulnerability"])):
        archive = make()
        archive.machine.write(SECURE_BOOT, b"\6\0\0\0\1")
        assert codes(plan(archive, DRIVER, host_driver_hold=False)) == expected


def test_a_branch_without_a_numbered_stream_is_passed_over(el):
    archive = el()
    archive.streams = ["580-open", "open-dkms"]
    assert install(archive)["sources"]["stream"] == "580-open"


def test_a_converged_node_asks_the_repositories_nothing(el):
    archive = with_driver(el())
    planned = plan(archive, DRIVER)
    assert (planned.now, codes(planned), archive.asked) == ([], [], 0)


def test_only_the_running_kernels_headers_will_do(el):
    text = refusal(plan(el(devel=f"kernel-devel-{NEXT_EL9}"), DRIVER), "kernel_devel_unavailable")
    assert (f"kernel-devel-{EL9}" in text, "vault" in text, "update the kernel" in text) == (True, True, True)


def test_dkms_is_kept_from_pulling_in_a_newer_kernel(el):
    archive = el()
    archive.offer(f"kernel-devel-matched-{NEXT_EL9}")
    text = refusal(plan(archive, DRIVER), "driver_package_unavailable")
    assert f"dnf would install the kernel kernel-core-{NEXT_EL9}" in text
    archive.offer(f"kernel-devel-matched-{EL9}")
    assert install(archive)["packages"][-1] == f"kernel-devel-matched-{EL9}"


def test_the_kernel_that_boots_next_gets_headers_too(el):
    archive = el()
    archive.machine.add_kernel(f"{NEXT_EL9}.x86_64")
    archive.offer(f"kernel-devel-{NEXT_EL9}")
    assert install(archive)["packages"][-2:] == [f"kernel-devel-{EL9}", f"kernel-devel-{NEXT_EL9}"]


def test_a_driver_without_a_module_gets_only_its_headers(el):
    archive = el()
    archive.machine.install_libraries("580.82.07")
    archive.machine.smi_fails(9, "NVIDIA-SMI has failed")
    for name in (OPEN, *USERSPACE):
        archive.machine.add_rpm(name, "580.82.07-1.el9")
    assert install(archive)["packages"] == [f"kernel-devel-{EL9}"]


def test_epel_is_added_only_where_dkms_lacks_and_the_distribution_offers_it(el):
    archive = el()
    archive.offer("epel-release")
    assert "epel" not in install(archive)["sources"]
    del archive.versions["dkms"]
    assert install(archive)["sources"]["epel"] is True
    refusal(plan(archive, DRIVER, host_driver_manage_repository=False), "dkms_unavailable")
    del archive.versions["epel-release"]
    assert "EPEL" in refusal(plan(archive, DRIVER), "dkms_unavailable")


def test_a_mirror_and_its_key_replace_nvidias(el):
    variables = {
        "host_driver_repository_url": "file:///srv/cuda/",
        "host_driver_repository_key_url": "/etc/pki/our.key",
    }
    (repository,) = wanted_repositories(install(el(), **variables)["sources"], "x86_64")
    assert (repository.url, repository.key_url) == ("file:///srv/cuda/rhel9/x86_64", "file:///etc/pki/our.key")


@pytest.mark.parametrize("variables", [{"host_driver_source": "distribution"}, {"host_driver_manage_repository": "no"}])
def test_the_nodes_own_repositories_can_be_the_only_ones(el, variables):
    archive = el()
    assert install(archive, **variables)["sources"] == {"stream": "590-open"}
    del archive.versions[OPEN], archive.versions[CLOSED]
    assert "host_driver_source" in refusal(plan(archive, DRIVER, **variables), "driver_package_unavailable")


def test_a_card_that_no_branch_runs_is_named(el):
    assert "470" in refusal(plan(el(card=K80), DRIVER), "driver_package_unavailable")


def test_holds_need_the_versionlock_plugin(el):
    archive = with_driver(el(), locked=False)
    assert plan(archive, DRIVER).now[0].summary.endswith(f"after installing {VERSIONLOCK_PLUGIN}")
    del archive.versions[VERSIONLOCK_PLUGIN]
    assert "host_driver_hold=false" in refusal(plan(archive, DRIVER), "versionlock_unavailable")
    assert plan(archive, DRIVER, host_driver_hold=False).now == []


def test_companions_that_floated_rejoin_the_toolkit(el):
    archive = with_driver(el())
    archive.offer_toolkit("1.19.1-1", "1.20.0-1")
    for name in TOOLKIT_PACKAGES:
        archive.machine.add_rpm(name, "1.20.0-1" if name.startswith("lib") else "1.19.1-1")
    planned = steps(plan(archive, TOOLKIT, container_toolkit_runtime="none"))
    assert planned["install"]["packages"] == ["libnvidia-container-tools=1.19.1-1", "libnvidia-container1=1.19.1-1"]
    assert planned["hold"] == sorted(TOOLKIT_PACKAGES)


@pytest.mark.parametrize(("release", "stream"), [("9.6", "580-open"), ("10.0", None)])
def test_an_upgrade_stays_in_its_branch_and_takes_the_companions_along(el, release, stream):
    archive = with_driver(el(release=release))
    archive.machine.add_rpm("nvidia-settings", "580.82.07-1.el9")
    for version in VERSIONS:
        archive.offer("nvidia-settings", version=f"{version}-1.el9")
    target = plan_upgrade(builder_of(archive))
    assert target.install == dict.fromkeys((OPEN, *USERSPACE, "nvidia-settings"), "580.105.08-1.el9")
    assert (target.sources.get("stream"), target.remove) == (stream, [])


def test_an_exact_version_is_installed_kept_and_returned_to(el):
    archive = el()
    assert f"{OPEN}=580.82.07" in install(archive, host_driver_version="580.82.07")["packages"]
    with_driver(archive, "580.82.07")
    assert plan_upgrade(builder_of(archive, host_driver_version="580.82.07")) is None
    assert codes(plan(archive, DRIVER, host_driver_version="570.195.03")) == ["driver_pin_differs"]
    assert plan_upgrade(builder_of(archive, host_driver_version="570.195.03")).install[OPEN] == "570.195.03-1.el9"
    with pytest.raises(Refusal, match=r"no source has the pinned 580\.1\.1"):
        plan_upgrade(builder_of(archive, host_driver_version="580.1.1"))


def test_an_upgrade_switches_the_stream_for_a_pin_and_otherwise_rests_at_the_newest(el):
    archive = with_driver(el(), "580.105.08")
    assert plan_upgrade(builder_of(archive)) is None
    target = plan_upgrade(builder_of(archive, host_driver_branch=590))
    assert (target.install[OPEN], target.sources["stream"]) == ("590.48.01-1.el9", "590-open")


@pytest.mark.parametrize("variables", [{}, {"host_driver_branch": 590}])
def test_an_upgrade_needs_only_the_headers_of_the_kernel_that_boots_next(el, variables):
    archive = with_driver(el(devel=f"kernel-devel-{NEXT_EL9}"))
    archive.machine.rpms = [line.replace(EL9, NEXT_EL9) for line in archive.machine.rpms]
    archive.machine.add_kernel(f"{NEXT_EL9}.x86_64")
    assert sorted(plan_upgrade(builder_of(archive, **variables)).install) == [OPEN, *USERSPACE]


def test_the_toolkit_is_upgraded_although_no_repository_has_a_driver(el):
    archive = with_driver(el())
    archive.versions.clear()
    archive.offer_toolkit("1.20.0-1")
    for name in TOOLKIT_PACKAGES:
        archive.machine.add_rpm(name, "1.19.1-1")
    assert plan_upgrade(builder_of(archive)).install == dict.fromkeys(TOOLKIT_PACKAGES, "1.20.0-1")


def test_a_precompiled_module_stays_free_to_follow_the_kernel(el):
    archive = with_driver(el("almalinux"), locked=False)
    archive.machine.rpms = [line.replace(OPEN, "kmod-nvidia-open") for line in archive.machine.rpms]
    planned = plan(archive, DRIVER)
    assert (planned.now, codes(planned)) == ([], ["driver_not_held"])
    assert codes(plan(archive, DRIVER, host_driver_hold=False)) == []


def test_almas_signed_module_can_be_named_under_secure_boot(el):
    archive, named = el("almalinux"), ["nvidia-open-kmod", "nvidia-driver-cuda"]
    archive.offer(named[0], version="590.48.01-1.el9")
    archive.machine.write(SECURE_BOOT, b"\6\0\0\0\1")
    details = install(archive, host_driver_packages=named, host_driver_source="distribution")
    assert (details["packages"], details["sources"]) == (named, {})


def test_an_upgrade_does_not_guess_at_precompiled_modules(el):
    archive = el()
    archive.machine.working_driver("580.82.07")
    archive.machine.add_rpm("kmod-nvidia-580.82.07-5.14.0-570.17.1", "580.82.07-3.el9_6")
    with pytest.raises(Refusal, match="host_driver_packages"):
        plan_upgrade(builder_of(archive))


@pytest.mark.parametrize(
    ("version", "names"),
    [
        ("570.195.03", ("nvidia-fabric-manager", "libnvidia-nscq-570")),
        ("580.95.05", ("nvidia-fabricmanager", "libnvidia-nscq")),
    ],
)
def test_fabric_manager_changed_its_name_with_branch_580(el, version, names):
    builder = builder_of(el())
    assert [way.matched for way in packaging_of(builder.node).fabric(builder, version)] == [names]


@pytest.mark.parametrize(
    ("system", "key"),
    [
        (("sles", "15.6"), "sles15/x86_64/D42D0685"),
        (("opensuse-leap", "15.6"), "opensuse15/x86_64/D42D0685"),
        (("sles", "16.0"), "suse16/x86_64/3A8B5622"),
    ],
)
def test_suse_takes_the_libraries_of_its_signed_module_although_newer_ones_exist(suse, system, key):
    details = install(suse(*system))
    module = f"{KMP}=580.82.07_k6.4.0_150600.23.65-150600.3.63.1"
    assert details["packages"] == [*(f"{name}=580.82.07" for name in SUSE_USERSPACE), module]
    assert wanted_repositories(details["sources"], "x86_64")[0].key_url == f"{TOP}/{key}.pub"


def test_suse_prefers_a_module_that_needs_no_newer_kernel(suse):
    archive = suse()
    archive.offer(KMP, version="580.105.08_k6.4.0_150600.23.78-150600.3.70.1")
    assert install(archive)["packages"][0] == "nvidia-compute-utils-G06=580.82.07"
    archive.offer(KMP, version="580.105.08_k6.4.0_150600.23.73-150600.3.69.1")
    assert install(archive)["packages"][-1] == f"{KMP}=580.105.08_k6.4.0_150600.23.73-150600.3.69.1"


def test_suse_takes_generation_g07_where_it_is_offered(suse):
    archive = suse(release="16.0")
    archive.offer(*(name.replace("G06", "G07") for name in SUSE_USERSPACE), version="595.58.03-1")
    archive.offer(KMP.replace("G06", "G07"), version="595.58.03_k6.4.0_150600.23.73-160000.1.1")
    assert install(archive)["packages"][0] == "nvidia-compute-utils-G07=595.58.03"
    assert headers_of(builder_of(archive).node, SLES_KERNEL) == "kernel-default-devel=6.4.0-150600.23.73"


def test_suses_open_modules_are_refused_for_a_volta_card(suse):
    assert "proprietary" in refusal(plan(suse(card=V100), DRIVER), "driver_package_unavailable")


def test_named_packages_may_have_capitals_and_versions_without_a_release(suse):
    archive, named = suse(card=V100), ["nvidia-driver-G06=580.82.07", "nvidia-compute-utils-G06=580.82.07"]
    archive.offer("nvidia-driver-G06", version="580.82.07-1")
    assert install(archive, host_driver_packages=named)["packages"] == named
    archive.machine.working_driver("580.82.07", "proprietary")
    for request in named:
        archive.machine.add_rpm(request.partition("=")[0], "580.82.07-1")
    assert plan_upgrade(builder_of(archive, host_driver_packages=named)) is None
