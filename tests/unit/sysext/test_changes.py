import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import SYSEXT_STORE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._sysext.observe import FLATCAR_LIST, FLATCAR_STORE
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.gate import Stage
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.node import Progress

from tests.support.machine import A100, V100
from tests.support.planning import codes, refusal, steps
from tests.support.sysext import BOOTED, GUARD, NEWER, OLDER, OPEN_595, OPEN_615, SysextNode

SWITCH = {"sysext_guard_flavour": OPEN_615, "sysext_guard_switch": True}
DRAINED = {"progress": Progress(GUARD, Stage.DRAINED), "gpufleet_allow_reboot": True}


def names(planned_steps):
    return [step.name for step in planned_steps]


def calls(details):
    return [each["words"] for each in details["operations"]]


def seen(node):
    return observe_node(node.machine, 30).sysext


def test_first_enablement_takes_the_only_flavour(bare):
    planned = bare.plan()
    assert names(planned.now) == ["fetch_toolkit", "fetch", "select", "merge", "activate"]
    transfer = f"/usr/lib/sysupdate.d/33-{OPEN_595}.transfer"
    assert calls(steps(planned)["fetch"]) == [["sysupdate", "1800", SYSEXT_STORE, "", transfer, "--", "update", BOOTED]]
    bare.stage(OPEN_595, directory=SYSEXT_STORE)
    bare.carry_out(planned.now[2])
    assert (list(seen(bare).enabled), [image.version for image in seen(bare).staged]) == ([OPEN_595], [BOOTED])
    assert names(bare.plan().now) == ["fetch_toolkit", "merge", "activate"]


def test_a_flavour_is_not_guessed_among_several(bare):
    bare.define(OPEN_615)
    assert f"{OPEN_595} and {OPEN_615}" in refusal(bare.plan(), "sysext_flavour_unknown")
    assert f"it has {OPEN_595}" in refusal(bare.plan(sysext_guard_flavour="nvidia-open-1"), "sysext_flavour_unknown")


def test_a_member_is_not_refreshed_without_permission(bare):
    bare.machine.add_process(9, "/usr/bin/kubelet")
    planned = bare.plan()
    assert (names(planned.now), codes(planned)) == (["fetch_toolkit", "fetch", "select"], ["restart_pending"] * 2)
    planned = bare.plan(gpufleet_allow_restart=True)
    assert (names(planned.later), planned.slot_stage) == (["merge", "activate"], Stage.IN_SLOT)


def test_a_newer_release_is_not_installed_for_its_driver(bare):
    bare.released = [NEWER]
    assert "sysext_guard_source_url" in refusal(bare.plan(gpufleet_allow_reboot=True), "sysext_fetch_failed")


def test_the_stamp_of_the_os_does_not_stop_a_fetch(bare):
    bare.machine.write(f"/var/lib/bluefin-sysext-fetch/{BOOTED}")
    assert "fetch" in steps(bare.plan())


def test_a_staged_update_gets_its_image_too(working):
    working.install_os(NEWER)
    working.released = [NEWER]
    planned = working.plan()
    assert (names(planned.now), planned.later, codes(planned)) == (["fetch", "select"], [], [])
    assert calls(steps(planned)["fetch"])[0][-1] == NEWER


def test_the_image_for_a_rollback_comes_from_the_named_source(working):
    working.install_os(OLDER)
    working.released = [OLDER]
    planned = working.plan(sysext_guard_source_url="https://mirror.example/old/")
    assert (names(planned.now), codes(planned)) == (["fetch", "select"], [])
    assert {"https://mirror.example/old/", OLDER} < set(calls(steps(planned)["fetch"])[0])


def test_the_image_for_a_rollback_is_not_enough_for_a_switch(working):
    working.define(OPEN_615)
    working.install_os(OLDER)
    working.released = [OLDER]
    refusal(working.plan(**SWITCH, **DRAINED, sysext_guard_source_url="file:///old/"), "sysext_fetch_failed")


def test_a_driver_that_only_the_staged_update_has_waits_for_the_reboot(bare):
    bare.install_os(NEWER)
    bare.released = [NEWER]
    planned = bare.plan()
    assert names(planned.now) == ["fetch", "select"]
    assert codes(planned) == ["sysext_boot_without_driver", "reboot_pending"]


def test_a_feature_that_somebody_switched_off_is_enabled_only_by_name(working):
    working.enable(OPEN_595, "false")
    assert (working.plan().now, codes(working.plan())) == ([], ["sysext_boot_without_driver"])
    working.carry_out(*working.plan(sysext_guard_flavour=OPEN_595).now)
    assert list(seen(working).enabled) == [OPEN_595]


def test_a_switch_only_fetches_without_permission(working):
    working.define(OPEN_615)
    planned = working.plan(**SWITCH)
    assert (names(planned.now), planned.later, set(codes(planned))) == (["fetch"], [], {"reboot_pending"})
    planned = working.plan(**SWITCH, gpufleet_allow_reboot=True)
    assert (names(planned.later), planned.slot_stage) == (["select", "reboot"], Stage.DRAINED)


@pytest.mark.parametrize("released", [[], [OLDER], None])
def test_the_old_flavour_stays_if_the_new_cannot_be_fetched(working, released):
    working.define(OPEN_615)
    working.released = released
    refusal(working.plan(**SWITCH, **DRAINED), "sysext_fetch_failed")


def test_a_switch_needs_the_image_of_the_os_that_boots_next(working):
    working.define(OPEN_615)
    working.install_os(NEWER)
    assert f"not for {NEWER}" in refusal(working.plan(**SWITCH, **DRAINED), "sysext_fetch_failed")


def test_a_switch_never_holds_two_and_can_be_resumed_at_any_point(working):
    working.define(OPEN_615)
    working.stage(OPEN_595, OLDER, "/etc/extensions")
    working.enable(OPEN_595, name="zz-vendor.conf", top="/usr/lib")
    working.stage(OPEN_615, directory=SYSEXT_STORE)

    def check():
        assert len(seen(working).held_flavours) <= 1
        assert names(working.plan(**SWITCH, **DRAINED).now) in (["select"], ["reboot"])

    working.carry_out(*working.plan(**SWITCH, **DRAINED).now, after_each=check)
    assert names(working.plan(**SWITCH, **DRAINED).now) == ["reboot"]
    assert (list(seen(working).enabled), seen(working).held_flavours) == ([OPEN_615], {OPEN_615})
    assert {image.flavour for image in seen(working).stored} == {OPEN_595}


def test_a_second_flavour_that_is_not_merged_is_set_aside_without_a_drain(working):
    working.stage(OPEN_615)
    planned = working.plan(sysext_guard_flavour=OPEN_595, sysext_guard_switch=True)
    working.carry_out(*planned.now)
    assert (planned.slot_stage, working.plan().now, codes(working.plan())) == (None, [], [])


def test_removal_is_drained_and_rebooted(working):
    assert working.plan(sysext_guard_state="absent").now == []
    working.carry_out(*working.plan(sysext_guard_state="absent", **DRAINED).now)
    assert seen(working).held_flavours == set()
    assert names(working.plan(sysext_guard_state="absent", **DRAINED).now) == ["reboot"]


def test_a_removal_ends_only_with_the_module_and_then_deletes_the_images(bare):
    bare.stage(OPEN_595, directory=SYSEXT_STORE)
    bare.machine.load_module("595.112.07")
    assert names(bare.plan(sysext_guard_state="absent", **DRAINED).now) == ["reboot"]
    bare.machine.remove("/proc/driver/nvidia/version")
    bare.carry_out(*bare.plan(sysext_guard_state="absent").now)
    assert (seen(bare).stored, bare.plan(sysext_guard_state="absent").now) == ([], [])


def test_a_merged_driver_is_loaded_by_its_units(bare):
    bare.enable(OPEN_595)
    bare.stage(OPEN_595)
    bare.merge(f"{OPEN_595}_{BOOTED}", loads=False)
    assert ["unit", "300", "start", "nvidia-load.service"] in calls(steps(bare.plan())["load"])


def test_a_diskless_node_is_not_changed_and_gets_its_booty_entry(bare):
    bare.machine.write("/run/machines/rootdisk.raw")
    planned = bare.plan(gpufleet_allow_reboot=True, gpufleet_allow_restart=True)
    assert (planned.now, planned.later, codes(planned)) == ([], [], ["sysext_diskless"])
    assert f"extensions: [{OPEN_595}, nvidia-container-toolkit]" in planned.findings[0].remedy


def test_a_diskless_node_is_switched_by_booty_alone(working):
    working.machine.write("/run/machines/rootdisk.raw")
    assert (working.plan().now, codes(working.plan())) == ([], [])
    assert f"extensions: [{OPEN_615}," in refusal(working.plan(**SWITCH, **DRAINED), "sysext_flavour_conflict")


OPEN_570, CLOSED_550 = "nvidia-drivers-570-open", "nvidia-drivers-550"


@pytest.fixture
def flatcar(tmp_path):
    node = SysextNode(tmp_path, "flatcar")
    machine = node.machine
    machine.add_device(A100)
    machine.write(FLATCAR_LIST, f"# {CLOSED_550}\nzfs\n{OPEN_570} # GPUs\n")
    machine.write(f"{FLATCAR_STORE}/flatcar-{OPEN_570}-{BOOTED}.raw", "image")
    machine.link(f"/etc/extensions/flatcar-{OPEN_570}.raw", f"../flatcar/sysext/flatcar-{OPEN_570}-{BOOTED}.raw")
    machine.write("/usr/lib/extension-release.d/extension-release.nvidia-runtime")
    node.merge(f"flatcar-{OPEN_570}")
    return node


def test_flatcar_is_guarded(flatcar):
    assert (flatcar.plan().now, codes(flatcar.plan())) == ([], [])
    flatcar.machine.write(FLATCAR_LIST, f"{OPEN_570}\n{CLOSED_550}\n")
    assert f"{CLOSED_550} is enabled in {FLATCAR_LIST}" in refusal(flatcar.plan(), "sysext_flavour_conflict")


def test_flatcar_is_switched_only_to_an_image_that_it_has(flatcar):
    switch = {"sysext_guard_flavour": CLOSED_550, "sysext_guard_switch": True, **DRAINED}
    image = f"{FLATCAR_STORE}/flatcar-{CLOSED_550}-{BOOTED}.raw"
    assert image in refusal(flatcar.plan(**switch), "sysext_fetch_failed")
    flatcar.machine.write(image, "image")
    flatcar.carry_out(*flatcar.plan(**switch).now)
    assert flatcar.machine.read(FLATCAR_LIST) == f"# {CLOSED_550}\nzfs\n{CLOSED_550}\n"
    assert (flatcar.machine.listdir("/etc/extensions"), names(flatcar.plan(**switch).now)) == ([], ["reboot"])


def test_flatcar_has_closed_modules_for_older_cards(tmp_path):
    node = SysextNode(tmp_path, "flatcar")
    node.machine.add_device(V100)
    node.machine.write(f"{FLATCAR_STORE}/flatcar-{CLOSED_550}-{BOOTED}.raw", "image")
    refusal(node.plan(sysext_guard_flavour=OPEN_570), "driver_wrong_flavour")
    refusal(node.plan(sysext_guard_flavour=OPEN_595), "sysext_flavour_unknown")
    assert names(node.plan(sysext_guard_flavour=CLOSED_550, **DRAINED).now) == ["select"]


def test_the_driver_that_flatcar_compiles_is_left_alone(tmp_path):
    node = SysextNode(tmp_path, "flatcar")
    node.machine.add_device(A100)
    node.machine.working_driver()
    assert (node.plan().now, codes(node.plan())) == ([], [])
    refusal(node.plan(sysext_guard_flavour=OPEN_570), "driver_owner_conflict")


def stage_update(node, version):
    """Invented, in the format of update_engine_client. None is a daemon that does not answer."""
    status = (
        "LAST_CHECKED_TIME=1790000000\nPROGRESS=0.000000\nCURRENT_OP=UPDATE_STATUS_UPDATED_NEED_REBOOT\n"
        f"NEW_VERSION={version}\nNEW_SIZE=480000000\n"
    )
    node.machine.write("/run/update_engine_autoupdate_completed")
    node.machine.answers["update_engine_client -status"] = Completed(0, status) if version else Completed(1)


@pytest.mark.parametrize("staged", [NEWER, "0.0.0", None])
def test_flatcar_is_not_switched_without_the_image_for_a_staged_update(flatcar, staged):
    switch = {"sysext_guard_flavour": CLOSED_550, "sysext_guard_switch": True, **DRAINED}
    flatcar.machine.write(f"{FLATCAR_STORE}/flatcar-{CLOSED_550}-{BOOTED}.raw", "image")
    stage_update(flatcar, staged)
    assert codes(flatcar.plan()) == []
    image = f"{FLATCAR_STORE}/flatcar-{CLOSED_550}-{NEWER}.raw"
    assert (image if staged == NEWER else "does not name") in refusal(flatcar.plan(**switch), "sysext_fetch_failed")
    flatcar.machine.write(image, "image")
    assert names(flatcar.plan(**switch).now) == (["select"] if staged == NEWER else [])


def test_flatcar_is_not_rebooted_on_request_into_a_download(flatcar):
    request = {"roles": ["node_maintenance"], "node_maintenance_state": "rebooted", "gpufleet_allow_reboot": True}
    assert names(flatcar.plan(**request).later) == ["reboot"]
    assert ["update_engine_client", "-status"] not in flatcar.machine.commands
    stage_update(flatcar, NEWER)
    assert f"for OS {NEWER}" in refusal(flatcar.plan(**request), "reboot_unsafe")
    flatcar.machine.write(f"{FLATCAR_STORE}/flatcar-{OPEN_570}-{NEWER}.raw", "image")
    assert names(flatcar.plan(**request).later) == ["reboot"]
