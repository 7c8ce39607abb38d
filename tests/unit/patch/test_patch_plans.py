"""What a patch takes and what it leaves. The archives are invented."""

import random
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.codes.packages import APT_REFRESH_FAILED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.preview import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.boot_loader import BootLoader
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.modules import OtherModule
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.summary import describe_patch, package_diff

from tests.support.rpm_planning import RpmMachine
from tests.support.updates import (
    DKMS,
    LIBRARIES,
    MODULES,
    NEW_DRIVER,
    NEW_KERNEL,
    OLD_DRIVER,
    OLD_KERNEL,
    Patchable,
    Ubuntu,
    names,
    waiting,
)

SECURITY = {"node_patch_updates": "security"}
EL_OLDEST, EL_OLD, EL_NEW = (f"5.14.0-570.{number}.1.el9_6" for number in (12, 37, 55))


def driver_of(patch):
    return patch.driver.install.get(LIBRARIES, "").partition("-")[0] if patch.driver else ""


def test_a_node_with_the_newest_of_everything_has_nothing_to_do(prebuilt):
    patch = prebuilt.plan()
    assert (patch.is_empty, patch.warnings) == (True, [])


@pytest.mark.parametrize(
    ("variables", "updated"),
    [({}, ["lsof"]), ({"node_patch_runc": True}, ["lsof", "runc"]), ({"node_patch_exclude": ["ls*"]}, [])],
)
def test_the_clusters_packages_and_the_excluded_stay(dkms, variables, updated):
    for name in ("lsof", "kubelet", "containerd.io", "runc", "containernetworking-plugins"):
        dkms.has(name, "1")
        dkms.publish(name, "2")
    patch = dkms.plan(**variables)
    assert (names(patch.updates), patch.reboot_reasons) == (updated, [])


def test_a_manager_that_would_change_a_kept_package_is_refused(dkms):
    dkms.with_kernel = [Change("kubelet", "1", "2")]
    with pytest.raises(Refusal, match="would change kubelet"):
        dkms.plan()


def test_kernel_prebuilt_modules_and_libraries_move_together(prebuilt):
    prebuilt.publish_driver(NEW_DRIVER)
    prebuilt.publish_kernel(NEW_KERNEL)
    patch = prebuilt.plan()
    assert (patch.kernel, driver_of(patch), patch.warnings) == (NEW_KERNEL, NEW_DRIVER, [])
    assert sorted(patch.driver.hold) == [LIBRARIES, f"{MODULES}-{NEW_KERNEL}"]
    assert patch.reboot_reasons == ["the kernel changes", "the driver changes"]


def test_a_kernel_for_dkms_comes_with_its_headers(dkms):
    dkms.publish_kernel(NEW_KERNEL)
    patch = dkms.plan()
    assert (patch.kernel, patch.driver) == (NEW_KERNEL, None)
    assert f"linux-headers-{NEW_KERNEL}" in names(patch.kernel_changes)


@pytest.mark.parametrize(("kind", "lacking"), [("prebuilt", MODULES), ("dkms", "linux-headers")])
def test_a_kernel_waits_for_what_its_module_needs_and_the_rest_is_patched(request, kind, lacking):
    node = request.getfixturevalue(kind)
    node.publish_kernel(NEW_KERNEL, complete=False)
    node.publish("lsof", "2")
    patch = node.plan()
    assert (patch.kernel, patch.kernel_changes, names(patch.updates)) == (OLD_KERNEL, [], ["lsof"])
    assert f"Kernel {NEW_KERNEL} waits" in waiting(patch)
    assert f"{lacking}-{NEW_KERNEL}" in waiting(patch)


def test_a_driver_without_modules_for_any_kernel_waits_and_the_kernel_does_not(prebuilt):
    prebuilt.publish_kernel(NEW_KERNEL)
    prebuilt.publish_driver(NEW_DRIVER)
    patch = prebuilt.plan()
    assert (patch.kernel, list(patch.driver.install)) == (NEW_KERNEL, [f"{MODULES}-{NEW_KERNEL}"])
    assert "The newest driver waits" in waiting(patch)


def test_a_pinned_driver_gets_its_modules_for_the_new_kernel(prebuilt):
    prebuilt.publish_kernel(NEW_KERNEL)
    patch = prebuilt.plan(host_driver_version=OLD_DRIVER)
    assert (patch.kernel, patch.driver and list(patch.driver.install)) == (NEW_KERNEL, [f"{MODULES}-{NEW_KERNEL}"])


@pytest.mark.parametrize("variables", [{"host_driver_version": OLD_DRIVER}, {"node_patch_exclude": ["libnvidia-*"]}])
def test_a_kernel_that_needs_another_driver_than_the_kept_one_waits(prebuilt, variables):
    prebuilt.publish_driver(NEW_DRIVER)
    prebuilt.publish_kernel(NEW_KERNEL)
    patch = prebuilt.plan(**variables)
    assert patch.is_empty
    assert (f"Kernel {NEW_KERNEL} waits" in waiting(patch), NEW_DRIVER in waiting(patch)) == (True, True)


def test_an_administrators_hold_on_the_driver_is_kept(dkms):
    dkms.publish_driver(NEW_DRIVER)
    assert (driver_of(dkms.plan()), dkms.plan(host_driver_hold=False).driver) == (NEW_DRIVER, None)


def test_an_administrators_hold_on_the_kernel_is_kept_and_named(dkms):
    dkms.held.add("linux-image-generic")
    dkms.publish_kernel(NEW_KERNEL)
    patch = dkms.plan()
    assert patch.is_empty
    assert "apt-mark unhold linux-image-generic" in waiting(patch)


def test_an_excluded_kernel_does_not_arrive_through_its_metapackage(dkms):
    dkms.publish_kernel(NEW_KERNEL)
    patch = dkms.plan(node_patch_exclude=[f"linux-image-{NEW_KERNEL}"])
    assert patch.is_empty
    assert f"Kernel {NEW_KERNEL} waits: node_patch_exclude" in waiting(patch)


def test_a_kernel_that_is_installed_and_not_the_default_is_tried_unless_it_is_excluded(dkms):
    dkms.publish_kernel(NEW_KERNEL)
    dkms.installed |= {f"linux-image-{NEW_KERNEL}": "6.8.0-50", "linux-image-generic": "6.8.0-50"}
    dkms.startup = replace(dkms.startup, kernels=[OLD_KERNEL, NEW_KERNEL])
    assert (dkms.plan().kernel, dkms.plan(node_patch_exclude=["linux-image-*"]).kernel) == (NEW_KERNEL, OLD_KERNEL)


def test_a_kernel_waits_for_a_boot_loader_that_cannot_try_it(dkms):
    dkms.publish_kernel(NEW_KERNEL)
    dkms.startup = replace(dkms.startup, loader=BootLoader(obstacle="GRUB_DEFAULT is 2"))
    patch = dkms.plan()
    assert patch.is_empty
    assert "waits: GRUB_DEFAULT is 2." in waiting(patch)


def test_the_new_kernel_gets_the_extra_modules_that_the_old_one_has_if_it_has_any(dkms):
    dkms.has(f"linux-modules-extra-{OLD_KERNEL}", "1")
    dkms.publish_kernel(NEW_KERNEL)
    assert dkms.plan().kernel == NEW_KERNEL
    dkms.publish(f"linux-modules-extra-{NEW_KERNEL}", "1")
    assert f"linux-modules-extra-{NEW_KERNEL}" in names(dkms.plan().kernel_changes)


@pytest.mark.parametrize(
    ("module", "needed"),
    [
        (OtherModule("lustre", False, f"lustre-modules-{OLD_KERNEL}"), f"lustre-modules-{NEW_KERNEL}"),
        (OtherModule("nvidia_fs", True, None), f"linux-headers-{NEW_KERNEL}"),
    ],
)
def test_a_kernel_waits_for_what_another_module_in_use_needs(prebuilt, module, needed):
    prebuilt.publish_kernel(NEW_KERNEL)
    prebuilt.startup = replace(prebuilt.startup, other_modules=[module])
    assert f"{needed} cannot be installed" in waiting(prebuilt.plan())
    prebuilt.publish(needed, "1")
    assert needed in names(prebuilt.plan().kernel_changes)


def test_a_module_that_was_built_by_hand_keeps_the_kernel_back(dkms):
    dkms.publish_kernel(NEW_KERNEL)
    dkms.startup = replace(dkms.startup, other_modules=[OtherModule("gdrdrv", False, None)])
    patch = dkms.plan()
    assert (patch.kernel, "module gdrdrv is in use" in waiting(patch)) == (OLD_KERNEL, True)


def test_a_driver_stays_while_dkms_could_not_build_it_back_for_the_running_kernel(dkms):
    dkms.publish_driver(NEW_DRIVER)
    dkms.publish_kernel(NEW_KERNEL)
    dkms.startup = replace(dkms.startup, has_headers=False)
    patch = dkms.plan()
    assert (patch.kernel, patch.driver) == (NEW_KERNEL, None)
    assert f"linux-headers-{OLD_KERNEL}" in waiting(patch)


@pytest.mark.parametrize(("source", "driver"), [("toolkit_url", NEW_DRIVER), ("nvidia_url", "")])
def test_a_source_that_is_down_keeps_back_only_its_own_packages(dkms, source, driver):
    def packages(**question):
        if question.get(source):
            raise APT_REFRESH_FAILED.refusal("The repository cannot be used.", "Check it.")
        return Ubuntu.packages(dkms, **question)

    dkms.has_toolkit("1.17.8-1", "1.19.1-1")
    if source == "nvidia_url":
        dkms.has("cuda-drivers-580", f"{OLD_DRIVER}-1")
    dkms.publish_driver(NEW_DRIVER)
    dkms.publish_kernel(NEW_KERNEL)
    dkms.packages = packages
    patch = dkms.plan()
    assert (patch.kernel, driver_of(patch)) == (NEW_KERNEL, driver)
    assert (TOOLKIT_PACKAGES[0] in patch.driver.install) == (source != "toolkit_url")
    assert waiting(patch).count("waits: The repository cannot be used.") == 1


def test_a_source_that_cannot_be_read_is_named(dkms):
    dkms.complaints = "W: Failed to fetch http://mirror.invalid"
    assert "[source_unread] W: Failed to fetch" in waiting(dkms.plan())


def test_security_only_leaves_other_updates_and_a_driver_without_known_holes(dkms):
    dkms.publish_driver(NEW_DRIVER)
    dkms.carry_out(dkms.plan())
    dkms.publish_driver("580.999.01")
    dkms.publish_kernel(NEW_KERNEL)
    dkms.publish("lsof", "2")
    dkms.publish("libc6", "2", security=True)
    patch = dkms.plan(**SECURITY)
    assert (names(patch.updates), patch.kernel, patch.driver) == (["libc6"], OLD_KERNEL, None)


def test_security_only_moves_the_driver_that_a_fixed_kernel_needs(prebuilt):
    prebuilt.publish_driver(NEW_DRIVER)
    prebuilt.publish(f"{MODULES}-{OLD_KERNEL}", "2", f"{LIBRARIES}={NEW_DRIVER}-1")
    prebuilt.carry_out(prebuilt.plan())
    prebuilt.publish_driver("580.999.01")
    prebuilt.publish_kernel(NEW_KERNEL, security=True)
    patch = prebuilt.plan(**SECURITY)
    assert (patch.kernel, driver_of(patch)) == (NEW_KERNEL, "580.999.01")


def test_security_only_takes_all_and_says_so_where_no_source_tells(dkms):
    dkms.tells_security = False
    dkms.publish("lsof", "2")
    patch = dkms.plan(**SECURITY)
    assert (names(patch.updates), [each.code for each in patch.warnings]) == (["lsof"], ["security_updates_unknown"])


def test_the_plan_has_the_versions_the_closed_cves_and_the_reboot(dkms):
    dkms.has_toolkit("1.17.8-1", "1.19.1-1")
    dkms.publish_driver(NEW_DRIVER)
    dkms.publish_kernel(NEW_KERNEL, security=True)
    dkms.publish("lsof", "2", security=True)
    patch = dkms.plan(**SECURITY)
    update, kernel, driver, toolkit, reboot = describe_patch(dkms.builder(), patch)
    assert update == "Update 1 package: lsof from 1 to 2"
    assert kernel == f"Change the kernel from {OLD_KERNEL} to {NEW_KERNEL}"
    assert driver.startswith(f"Change the driver from {OLD_DRIVER} to {NEW_DRIVER}, which closes ")
    assert ("CVE-2026-24187" in driver, "CVE-2025-33219" in driver, "CVE-2026-24260" in toolkit) == (True, False, True)
    assert reboot == "Reboot, because the kernel changes and the driver changes"
    assert f"{DKMS} from {OLD_DRIVER}-1 to {NEW_DRIVER}-1\n" in package_diff(dkms.builder(), patch)


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("libc6", ["libc6 changes"]),
        ("intel-microcode", ["intel-microcode changes"]),
        ("kernel-firmware-mellanox", ["kernel-firmware-mellanox changes"]),
        (f"linux-image-{OLD_KERNEL}", ["the kernel changes"]),
        ("linux-image-generic-hwe-24.04", []),
        ("libc6-dev", []),
    ],
)
def test_it_reboots_only_for_what_needs_a_boot(dkms, name, reasons):
    dkms.has(name, "1")
    dkms.publish(name, "2")
    patch = dkms.plan()
    assert (patch.is_empty, patch.reboot_reasons) == (False, reasons)


def test_a_reboot_that_an_earlier_update_asked_for_is_work(dkms):
    dkms.startup = replace(dkms.startup, reboot_requested=True)
    assert not dkms.plan().is_empty


def test_the_operators_driver_gets_a_plan_without_the_kernel_too(dkms):
    dkms.machine.write("/run/nvidia/driver/usr/bin/nvidia-smi")
    dkms.installed = {name: version for name, version in dkms.installed.items() if "nvidia" not in name}
    dkms.publish_kernel(NEW_KERNEL, complete=False)
    dkms.publish("lsof", "2")
    assert [(each.kernel, names(each.updates), each.driver) for each in dkms.plans()] == [
        (NEW_KERNEL, ["lsof"], None),
        (OLD_KERNEL, ["lsof"], None),
    ]


def test_a_runfiles_driver_keeps_the_kernel_back(dkms):
    dkms.machine.write("/usr/bin/nvidia-uninstall")
    dkms.publish_kernel(NEW_KERNEL)
    assert "the driver's owner is runfile" in waiting(dkms.plan())


def test_suse_links_its_module_into_the_new_kernel(tmp_path):
    suse = Patchable(RpmMachine(tmp_path, "sles", "15.6", "6.4.0-150600.23.65-default"))
    suse.has("nvidia-open-driver-G06-signed-cuda-kmp-default", f"{OLD_DRIVER}_k6.4.0_150600.23.65-1")
    suse.has("nvidia-compute-utils-G06", f"{OLD_DRIVER}-1")
    suse.has("kernel-default", "6.4.0-150600.23.65.1")
    suse.publish("kernel-default", "6.4.0-150600.23.73.1")
    patch = suse.plan()
    assert (patch.kernel, patch.driver, patch.warnings) == ("6.4.0-150600.23.73-default", None, [])


def kmod(kernel):
    return f"kmod-nvidia-{OLD_DRIVER}-{kernel.partition('.el')[0]}"


@pytest.fixture
def precompiled(tmp_path):
    rocky = Patchable(RpmMachine(tmp_path, "rocky", "9.6", f"{EL_OLD}.x86_64"))
    rocky.has("nvidia-driver-cuda", f"{OLD_DRIVER}-1.el9")
    for kernel in (EL_OLDEST, EL_OLD):
        rocky.has(f"kernel-core-{kernel}", kernel)
        rocky.has(kmod(kernel), f"{OLD_DRIVER}-3.el9")
    rocky.publish(f"kernel-core-{EL_NEW}", EL_NEW)
    rocky.publish(kmod(EL_NEW), f"{OLD_DRIVER}-3.el9")
    rocky.with_kernel = [Change(f"kernel-core-{EL_NEW}", None, EL_NEW)]
    return rocky


def test_dnf_may_drop_its_oldest_kernels_module_and_not_the_running_ones(precompiled):
    precompiled.with_kernel.append(Change(kmod(EL_OLDEST), f"{OLD_DRIVER}-3.el9", None))
    patch = precompiled.plan()
    assert (patch.kernel, list(patch.driver.install)) == (f"{EL_NEW}.x86_64", [kmod(EL_NEW)])
    precompiled.with_kernel.append(Change(kmod(EL_OLD), f"{OLD_DRIVER}-3.el9", None))
    with pytest.raises(Refusal, match=f"would change {kmod(EL_OLD)}"):
        precompiled.plan()


@pytest.mark.parametrize("pattern", ["kernel*", "kernel-core", f"kernel-core-{EL_NEW}"])
def test_a_kernel_that_failed_and_stayed_installed_can_be_excluded(precompiled, pattern):
    precompiled.with_kernel = []
    precompiled.has(f"kernel-core-{EL_NEW}", EL_NEW)
    precompiled.startup = replace(precompiled.startup, kernels=[f"{EL_OLD}.x86_64", f"{EL_NEW}.x86_64"])
    assert precompiled.plan().kernel == f"{EL_NEW}.x86_64"
    assert precompiled.plan(node_patch_exclude=[pattern]).is_empty


@pytest.mark.parametrize("seed", range(24))
def test_whatever_is_published_the_node_keeps_a_module_and_a_second_run_has_nothing_to_do(tmp_path, seed):
    dice = random.Random(seed)
    node = Ubuntu(tmp_path, prebuilt=seed % 2 == 0)
    variables = dice.choice([{}, SECURITY, {"host_driver_version": OLD_DRIVER}])
    for month in range(1, 4):
        if dice.random() < 0.5:
            node.publish_driver(f"580.{200 + month}.01")
        if dice.random() < 0.8:
            node.publish_kernel(
                f"6.8.0-{50 + month}-generic", complete=dice.random() < 0.7, security=dice.random() < 0.7
            )
        for name in ("lsof", "kubelet"):
            node.publish(name, str(month + 1), security=dice.random() < 0.5)
        before, patch = (node.machine.kernel, node.installed[LIBRARIES]), node.plan(**variables)
        node.carry_out(patch)
        assert bool(patch.reboot_reasons) == (before != (node.machine.kernel, node.installed[LIBRARIES]))
        assert f"{MODULES if node.prebuilt else 'linux-headers'}-{patch.kernel}" in node.installed
        assert (node.broken(node.installed), node.installed["kubelet"]) == ([], "1")
        assert node.plan(**variables).is_empty


def test_a_kernel_without_its_precompiled_module_waits_for_that_package(precompiled):
    del precompiled.offered[kmod(EL_NEW)]
    assert f"{kmod(EL_NEW)} cannot be installed" in waiting(precompiled.plan())


def test_an_update_that_the_manager_keeps_back_is_named_unless_it_is_meant_to_stay(dkms):
    dkms.publish("kubelet", "2")
    dkms.publish("lsof", "2", "kubelet=2")
    patch = dkms.plan()
    assert patch.is_empty
    assert "The update of lsof waits: apt keeps it back" in waiting(patch)
