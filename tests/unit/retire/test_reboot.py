"""When retire reboots an invented host, and what a driver that stays needs for that."""

import json
from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.smi import OPERATOR_ROOT
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.fabric import BRIDGE_AT_BOOT

from tests.support.machine import A100, B200

DRIVER, TOOLKIT = {"nvidia-dkms-580", "nvidia-utils-580"}, {"nvidia-container-toolkit"}
VERSION, NEWER = "550.163.01", "6.12.99+deb13-amd64"


def leave_record(host, operation, notes):
    record = {"version": 1, "boot_id": "invented", "gpus": [], "cut_off": [], "operation": operation, "notes": notes}
    host.write(IN_MAINTENANCE, json.dumps(record))


def begin(host, *, has_notes=True):
    leave_record(host, "retire", asdict(host.plan().reboot) if has_notes else {})


def their_driver(host):
    host.working_driver(VERSION)
    host.installed |= DRIVER


def operators_driver(host):
    host.load_module(VERSION)
    host.write(f"{OPERATOR_ROOT}/usr/bin/nvidia-smi")


def add_bridged_switches(host):
    for __ in range(2):
        host.add_device(B200, driver="nvidia")
    host.add_switch_bridge()


def lose_bridge_modules(host, kernel):
    host.answers[f"modinfo -k {kernel} -n mlx5_ib ib_umad"] = Completed(1)


@pytest.mark.parametrize("has_notes", [True, False])
def test_after_a_kill_a_driver_that_stays_is_not_rebooted_into_a_kernel_without_its_module(host, has_notes):
    host.add_device(A100, driver="nvidia")
    their_driver(host)
    host.operate("install", TOOLKIT)
    begin(host, has_notes=has_notes)
    host.retire()
    host.add_kernel(NEWER)
    with pytest.raises(Refusal, match=r"reboot_unsafe.*6\.12\.99.* no NVIDIA module"):
        host.plan()
    host.install_module(VERSION, kernel=NEWER)
    assert (host.plan().lines, host.plan().reboot.is_due) == ([], True)


@pytest.mark.parametrize("has_notes", [True, False])
@pytest.mark.parametrize("ours", [TOOLKIT, DRIVER])
def test_a_runfile_that_is_there_after_a_kill_is_protected_also_without_the_running_kernel(host, ours, has_notes):
    host.add_device(A100, driver="nvidia")
    host.operate("install", ours)
    begin(host, has_notes=has_notes)
    host.retire()
    host.working_driver(VERSION)
    host.write("/usr/bin/nvidia-uninstall")
    host.add_kernel(NEWER)
    host.remove(f"/lib/modules/{host.kernel}/modules.dep")
    with pytest.raises(Refusal, match="no NVIDIA module"):
        host.plan()


def test_after_a_kill_the_operators_driver_is_not_rebooted_into_a_kernel_without_the_bridge_modules(host):
    add_bridged_switches(host)
    operators_driver(host)
    host.operate("install", TOOLKIT)
    begin(host)
    host.retire()
    host.add_kernel(NEWER)
    lose_bridge_modules(host, NEWER)
    with pytest.raises(Refusal, match="ib_umad"):
        host.plan()


def test_a_node_whose_cards_are_out_needs_no_module_for_its_next_kernel(host):
    their_driver(host)
    host.operate("install", TOOLKIT)
    host.add_kernel(NEWER)
    assert host.plan().reboot.is_due


def test_a_kill_brings_no_reboot_that_the_removal_does_not_need(host):
    host.add_device(A100, driver="nvidia")
    their_driver(host)
    host.operate("install", hold=DRIVER)
    host.add_kernel(NEWER)
    begin(host)
    assert not host.retire().reboot.is_due


@pytest.mark.parametrize("has_notes", [True, False])
@pytest.mark.parametrize("toolkit_left", [set(), TOOLKIT])
def test_a_killed_run_that_has_purged_our_module_reboots_although_their_libraries_stay(host, toolkit_left, has_notes):
    host.add_device(A100, driver="nvidia")
    host.load_module(VERSION)
    host.install_libraries(VERSION)
    host.installed.add("nvidia-utils-580")
    host.operate("install", DRIVER | toolkit_left)
    begin(host, has_notes=has_notes)
    host.installed.remove("nvidia-dkms-580")
    assert host.plan().reboot.is_due


def test_a_record_of_site_reboots_a_node_that_has_only_libraries(host):
    host.add_device(A100)
    host.install_libraries(VERSION)
    host.installed.add("nvidia-utils-580")
    host.operate("install", ["dkms"])
    leave_record(host, None, {})
    assert host.plan().reboot.is_due


@pytest.mark.parametrize("was_left_by_site", [False, True])
@pytest.mark.parametrize("driver", [their_driver, operators_driver])
def test_a_driver_that_stays_keeps_its_way_to_the_switches(host, driver, was_left_by_site):
    add_bridged_switches(host)
    driver(host)
    host.operate("install", [extra := f"linux-modules-extra-{host.kernel}", *TOOLKIT])
    host.write(BRIDGE_AT_BOOT, "ib_umad\n")
    if was_left_by_site:
        leave_record(host, None, {})
    assert f"through {extra}, {BRIDGE_AT_BOOT}" in str(host.retire().warnings)
    assert (host.installed & {extra, *TOOLKIT}, host.exists(BRIDGE_AT_BOOT), host.plan().lines) == ({extra}, True, [])


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_way_to_the_switches_goes_with_our_driver(host, is_killed):
    add_bridged_switches(host)
    host.working_driver(VERSION)
    host.operate("install", [f"linux-modules-extra-{host.kernel}", *DRIVER])
    host.write(BRIDGE_AT_BOOT, "ib_umad\n")
    if is_killed:
        begin(host)
        host.installed = {"bash"}
        lose_bridge_modules(host, host.kernel)
    assert (host.retire().reboot.is_due, host.installed, host.exists(BRIDGE_AT_BOOT)) == (True, {"bash"}, False)


@pytest.mark.parametrize("is_ours", [True, False])
def test_our_fabric_manager_stays_with_their_driver_and_loses_our_hold(host, is_ours):
    add_bridged_switches(host)
    host.working_driver(VERSION)
    host.fabric_manager(VERSION)
    host.operate("install", DRIVER) if is_ours else host.installed.update(DRIVER)
    host.operate("install", managers := {"nvidia-fabricmanager-580", "nvlsm", "infiniband-diags"}, hold=managers)
    host.retire()
    assert (host.installed, host.held) == ({"bash"} if is_ours else {"bash", *DRIVER, *managers}, set())
