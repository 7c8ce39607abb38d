"""Playbook repair, with its real task files, on invented hosts."""

import stat
from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import cordon
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.neighbours import NVSENTINEL
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE, OPTIONS_CHANGED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.details import Details, GpuDetails
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.holders import loose_work
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan import outside_work

from tests.support.rollout import DEPLOY, STANDALONE

HEALTHY = "nothing to do: healthy"


def is_left_by_us(world):
    """Nothing of a rollout's stays, whether or not the Node is cordoned."""
    is_marked = cordon.ANNOTATION in world.annotations("a") or IN_MAINTENANCE in world.hosts["a"].files
    return not is_marked and world.labels("a")[f"{DEPLOY}device-plugin"] == "true"


@pytest.fixture
def quarantined(world):
    world.add("a", fault="failed", ended_by=())
    assert world.repair().texts == {"a": "QUARANTINED"}
    return world


@pytest.mark.parametrize(("step", "reboots"), [("reset", 0), ("reboot", 1)])
def test_it_stops_at_the_first_step_that_ends_the_fault(world, step, reboots):
    host, other = world.add("a", fault="pending", ended_by=(step,)), world.add("b")
    assert world.repair().texts == {"a": f"repaired by a {step}", "b": HEALTHY}
    assert (host.resets, host.reboots, other.resets, world.api.evictions) == (1, reboots, 0, ["web-a"])
    assert (world.is_cordoned("a"), is_left_by_us(world), world.repair_record("a")["tried"]) == (False, True, [])


def test_the_evidence_is_private_and_names_the_card(world):
    world.add("a", fault="pending")
    world.repair()
    (folder,) = world.evidence.iterdir()
    assert {stat.S_IMODE(each.stat().st_mode) & 0o77 for each in (folder, *folder.iterdir())} == {0}
    assert "Serial 1000" in (folder / "summary.txt").read_text()


def test_a_node_whose_evidence_cannot_be_saved_is_left_alone(world):
    host = world.add("a", fault="pending")
    world.evidence.write_text("in the way")
    assert (world.repair().codes("a"), host.resets, world.absences) == (["file_unwritable"], 0, [])


def test_without_a_permission_nothing_is_drained(world):
    world.add("a", fault="pending")
    job = world.repair(gpufleet_allow_reboot=False, gpufleet_allow_restart=False)
    assert (job.codes("a"), world.absences) == (["permission_missing"], [])


def test_a_fault_that_stays_costs_one_reboot_however_often_it_runs(world):
    host = world.add("a", fault="pending", ended_by=())
    assert [world.repair().texts["a"] for __ in range(3)] == ["QUARANTINED"] * 3
    assert (host.resets, host.reboots, world.is_cordoned("a"), is_left_by_us(world)) == (1, 1, True, True)


def test_a_fault_that_keeps_coming_back_is_mended_twice(world):
    host, ends = world.add("a"), []
    for __ in range(3):
        host.fault = "pending"
        ends.append(world.repair().texts["a"])
    assert (ends, host.resets) == (["repaired by a reset"] * 2 + ["QUARANTINED"], 2)


def test_many_nodes_with_one_fault_are_left_in_service(world):
    for name in "abc":
        world.add(name, fault="pending")
    assert (world.repair().codes("b"), world.absences) == (["fault_widespread"], [])
    assert sorted(each.name[0] for each in world.evidence.iterdir()) == ["a", "b", "c"]


def test_a_node_that_may_not_be_disturbed_gives_its_evidence_too(world, monkeypatch):
    monkeypatch.setattr(outside_work, "before_outage", lambda __: [loose_work(["python (7)"])])
    world.add("a", fault="pending")
    assert (world.repair().codes("a"), world.absences, len(list(world.evidence.glob("*")))) == (
        ["driver_in_use"],
        [],
        1,
    )


def test_a_standalone_plugin_that_follows_our_label_leaves_for_the_reset(world):
    host = world.add("a", STANDALONE, fault="pending")
    labels = world.labels("a")
    assert (world.repair().texts["a"], host.reboots, world.labels("a")) == ("repaired by a reset", 0, labels)


def test_a_plugin_that_cannot_leave_costs_no_drain_for_a_reset_that_would_fail(world):
    world.add("a", STANDALONE, fault="pending")
    world.api.named("daemonset", "nvidia-device-plugin")["spec"]["template"]["spec"]["nodeSelector"] = {}
    job = world.repair(gpufleet_allow_reboot=False)
    assert (job.codes("a"), world.absences) == (["permission_missing"], [])
    assert "keeps the GPUs open" in job.outcomes["a"].error
    job = world.repair()
    assert (job.texts["a"], ("a", "reset") in job.tasks) == ("repaired by a reboot", False)


def test_a_reboot_that_was_noted_and_never_came_is_still_taken(world):
    world.add("a", fault="pending", ended_by=("reboot",))
    world.go_back_to([each for each in world.kills("repair") if each.task == "Note the attempt on the Node"][-1])
    assert world.repair_record("a")["tried"] == ["reset", "reboot"]
    assert (world.repair().texts["a"], world.hosts["a"].reboots) == ("repaired by a reboot", 1)


def test_a_node_of_nvsentinel_is_left_to_it(world):
    host = world.add("a", fault="pending")
    world.node("a")["metadata"]["labels"][NVSENTINEL] = "draining"
    assert (world.repair().has_said("NVSentinel is working"), host.resets, world.absences) == (True, 0, [])


def test_a_quarantine_holds_up_no_other_node_and_only_repair_lifts_it(quarantined):
    world = quarantined
    world.add("b")
    assert (world.run("reboot").texts["b"], world.is_cordoned("a")) == ("drained, rebooted", True)
    world.hosts["a"].fault = None
    assert (world.repair().texts["a"], world.is_cordoned("a"), world.annotations("a")) == ("released", False, {})


@pytest.mark.parametrize("whose", ["administrator's", "requested"])
def test_a_cordon_from_before_the_quarantine_outlasts_it(world, whose):
    host = world.add("a", fault="failed")
    world.run("node_maintenance", node_maintenance_state="drained") if whose == "requested" else world.cordon("a")
    assert world.repair().codes("a") == ["node_quarantined"]
    host.fault = None
    assert (world.repair().texts["a"], world.is_cordoned("a")) == ("released", True)


def test_a_repair_is_finished_after_any_kill(world):
    world.add("a", fault="pending")
    for moment in world.kills("repair"):
        world.go_back_to(moment)
        assert (world.repair().errors, world.is_cordoned("a"), is_left_by_us(world)) == ([], False, True)


@pytest.mark.parametrize("fault", [pytest.param("pending", marks=pytest.mark.slow), "failed"])
def test_a_quarantine_is_finished_after_any_kill_with_one_reboot_at_most(world, fault):
    world.add("a", fault=fault, ended_by=())
    for moment in world.kills("repair"):
        world.go_back_to(moment)
        assert (world.repair().texts["a"], world.is_cordoned("a"), is_left_by_us(world)) == ("QUARANTINED", True, True)
        assert world.hosts["a"].reboots <= 1


def test_a_release_is_finished_after_any_kill(quarantined):
    world = quarantined
    world.hosts["a"].fault = None
    for moment in world.kills("repair"):
        world.go_back_to(moment)
        assert (world.repair().errors, world.is_cordoned("a"), world.annotations("a")) == ([], False, {})


def test_a_healthy_node_that_another_playbook_has_taken_out_stays_out(world):
    host = world.add("a")
    host.files[OPTIONS_CHANGED] = ""
    world.fail_at("reboot")
    world.run("site")
    assert (world.repair().texts["a"], world.is_cordoned("a"), IN_MAINTENANCE in host.files) == (HEALTHY, True, True)


def test_a_node_is_not_released_in_the_middle_of_another_jobs_reboot(quarantined):
    world = quarantined
    world.hosts["a"].fault = None
    world.before("reboot", lambda: world.clock.sleep(60))

    def repair_meanwhile():
        world.clock.sleep(20)
        return world.repair().texts["a"]

    ends = world.clock.side_by_side(lambda: world.run("reboot").texts["a"], repair_meanwhile)
    assert (ends, len(world.absences), world.absences[0][2] > 60) == (["drained, rebooted", "released"], 1, True)


def test_a_node_is_released_while_another_has_failed(quarantined):
    world = quarantined
    world.add("b")
    world.fail_at("booted")
    world.run("reboot", ["b"])
    world.hosts["a"].fault = None
    assert (world.repair().texts["a"], world.is_cordoned("b")) == ("released", True)


def test_a_repair_that_is_called_off_forgets_nothing(world):
    world.add("a", fault="pending", ended_by=())
    world.repair(gpufleet_allow_reboot=False)
    record = world.repair_record("a")
    world.fail_at("save")
    assert (world.repair().texts["a"], world.repair_record("a")) == ("QUARANTINED", record)
    assert (record["tried"], world.is_cordoned("a")) == (["reset"], True)


def test_a_repair_that_was_cut_off_takes_no_step_once_nvsentinel_has_the_node(world):
    world.add("a", fault="pending")
    world.go_back_to(next(each for each in world.kills("repair") if "monitors" in each.task))
    world.node("a")["metadata"]["labels"][NVSENTINEL] = "remediating"
    world.repair()
    assert (world.hosts["a"].reboots, world.is_cordoned("a"), is_left_by_us(world)) == (0, True, True)


def test_a_gpu_that_the_plugin_keeps_withholding_gets_a_reboot(world):
    host = world.add("a", withholds=True)
    assert (world.repair().texts["a"], host.resets, host.reboots) == ("repaired by a reboot", 0, 1)


@pytest.mark.parametrize("fault", [{"withholds": True}, {"fault": "pending"}])
def test_no_step_takes_mig_instances_that_nothing_would_make_again(world, monkeypatch, fault):
    host = world.add("a", **fault)
    gpus = [GpuDetails(40960, True, True, {"7g.40gb": 1}), GpuDetails(40960, False, False, {})]
    facts = {**host.facts(), "details": asdict(Details("13.0", gpus, False))}
    monkeypatch.setattr(host, "facts", lambda: facts)
    assert "7g.40gb" in world.repair().outcomes["a"].error
    assert (host.resets, host.reboots, world.absences) == (0, 0, [])
