"""Playbook repair on invented hosts that another playbook has out of service."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import cordon, marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE, PATCH
from ansible_collections.gpufleet.nvidia.plugins.module_utils._patch.boot_loader import BootLoader
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.plan import Patch
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.record import Record

from tests.support.machine import KERNEL


def marks_of_the_other(world):
    records = {key: world.annotations("a").get(key) for key in (marks.RECORD, cordon.ANNOTATION)}
    return records, dict(world.hosts["a"].files), world.labels("a"), world.is_tainted("a"), world.is_cordoned("a")


def keep_out(world, operation, ended_by, **variables):
    """The fault comes just before the operation's check."""
    host = world.add("a", ended_by=())
    world.before("verify", lambda: setattr(host, "fault", "pending"))
    assert "This fault is new" in world.run(operation, **variables).outcomes["a"].error
    host.ended_by = ended_by
    return host


def leave_to_patch(world, step, playbook="patch", **changes):
    """The marks of an outage, under that playbook's name."""
    host = keep_out(world, "reboot", ("reset", "reboot"))
    host.files[IN_MAINTENANCE] = json.dumps({**json.loads(host.files[IN_MAINTENANCE]), "operation": playbook})
    record = Record(Patch("9.9.9"), BootLoader(), KERNEL, None, [], [], False, [], step=step)
    host.files |= {PATCH: replace(record, **changes).as_text()} if step else {}
    return host


@pytest.mark.parametrize("step", ["reset", "reboot"])
@pytest.mark.parametrize(
    ("operation", "variables", "finisher"),
    [
        ("migrate", {"node_migration_rollback_on_failure": True}, "rollback"),
        ("migrate", {}, "migrate"),
        ("upgrade", {}, "upgrade"),
    ],
)
def test_it_mends_the_fault_and_names_the_playbook_that_then_finishes(world, operation, variables, finisher, step):
    keep_out(world, operation, (step,), **variables)
    before, job = marks_of_the_other(world), world.repair()
    assert (job.errors, job.texts["a"]) == ([], f"repaired by a {step}; now run {finisher}")
    assert (marks_of_the_other(world), job.has_said(f"Run: gpufleet.nvidia.{finisher}")) == (before, True)
    assert (world.run(finisher, **variables).errors, world.is_cordoned("a")) == ([], False)
    assert world.repair().texts["a"] == "nothing to do: healthy"


@pytest.mark.parametrize(("playbook", "step"), [("patch", "restoring"), ("patch", "done"), ("upgrade", None)])
def test_it_mends_a_node_whose_record_is_on_the_host(world, playbook, step):
    leave_to_patch(world, step, playbook)
    before = marks_of_the_other(world)
    assert (world.repair().texts["a"], marks_of_the_other(world)) == (
        f"repaired by a reset; now run {playbook}",
        before,
    )


@pytest.mark.parametrize(
    ("playbook", "step", "changes"),
    [
        ("patch", "installing", {}),
        ("patch", "booting", {}),
        ("patch", "restoring", {"old_kernel": "1.1.1"}),
        ("retire", None, {}),
    ],
)
def test_a_node_in_the_middle_of_a_change_only_gives_its_evidence(world, playbook, step, changes):
    host = leave_to_patch(world, step, playbook, **changes)
    job = world.repair()
    assert (job.codes("a"), f"gpufleet.nvidia.{playbook}" in job.outcomes["a"].error) == (["rollout_unfinished"], True)
    assert (host.resets, host.reboots, len(list(world.evidence.iterdir()))) == (0, 1, 1)


def test_a_migration_that_was_killed_before_its_check_gets_no_step(world):
    world.add("a")
    for moment in {each.step: each for each in world.kills("migrate") if each.step not in ("verify", "done")}.values():
        world.go_back_to(moment)
        host = world.hosts["a"]
        host.fault, before = "pending", (marks_of_the_other(world), host.reboots)
        if moment.step:
            world.repair()
            assert (host.resets, (marks_of_the_other(world), host.reboots)) == (0, before)


def test_a_fault_that_stays_costs_one_reboot_and_is_forgotten_once_it_is_gone(world):
    host = keep_out(world, "migrate", (), node_migration_rollback_on_failure=True)
    before, reboots = marks_of_the_other(world), host.reboots
    for __ in range(2):
        job = world.repair()
        assert (job.texts["a"], "gpufleet.nvidia.rollback" in job.outcomes["a"].error) == ("NOT REPAIRED", True)
        assert (marks_of_the_other(world), host.reboots) == (before, reboots + 1)
    host.fault = None
    assert (world.repair().texts["a"], world.repair_record("a")["tried"]) == ("well; now run rollback", [])
    assert world.repair().texts["a"] == "nothing to do: rollback has not finished with it"
    assert (world.run("rollback").errors, world.is_cordoned("a")) == ([], False)


def test_the_others_marks_outlast_any_kill(world):
    keep_out(world, "migrate", ("reboot",))
    before = marks_of_the_other(world)
    for moment in world.kills("repair"):
        world.go_back_to(moment)
        assert (world.repair().errors, world.hosts["a"].fault, marks_of_the_other(world)) == ([], None, before)


def test_a_node_that_the_other_playbook_has_taken_up_since_the_plan_gets_no_step(world):
    host = leave_to_patch(world, "restoring")
    record = host.files[PATCH].replace("restoring", "installing")
    world.before("Check the cluster, and show the plan", lambda: host.files.update({PATCH: record}))
    assert ("changed since the plan" in world.repair().outcomes["a"].error, host.resets) == (True, 0)


@pytest.mark.parametrize("holder", ["patch", "migrate"])
def test_a_held_node_that_the_query_leaves_out_gets_no_step(world, holder):
    host = leave_to_patch(world, "restoring") if holder == "patch" else keep_out(world, holder, ("reset",))
    job = world.repair(node_migration_query="name == 'b'")
    assert (job.texts["a"], host.resets) == ("nothing to do: not selected", 0)
    assert world.repair(node_migration_query="name == 'a'").texts["a"] == f"repaired by a reset; now run {holder}"


def test_a_node_that_reboot_left_cordoned_gets_no_step_outside_the_query(world):
    host = keep_out(world, "reboot", ("reset",))
    assert (world.repair(node_migration_query="name == 'b'").texts["a"], host.resets) == (
        "nothing to do: not selected",
        0,
    )
