"""A kill at every step, in every direction, against the planner alone."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Component
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.codes.node import REBOOT_UNSAFE
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.node_plan import direction_after_failure
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import (
    STEPS,
    parse_record,
    record_of_node,
    span,
)

from tests.support.handoff import ADOPTED
from tests.support.transition import DEPLOY, SERVED, ModelNode

FENCED = {
    **SERVED,
    f"{DEPLOY}driver": "false",
    f"{DEPLOY}container-toolkit": "false",
    f"{DEPLOY}dcgm-exporter": "false",
}
ALONE = {**ADOPTED, f"{DEPLOY}operands": "false", marks.STANDALONE: "true"}
KILLS = [(step, done) for step in STEPS[:-1] for done in (False, True)]
every_kill = pytest.mark.parametrize("kill_at", KILLS, ids=lambda kill: f"{'after' if kill[1] else 'in'}-{kill[0]}")


@pytest.fixture(params=[FENCED, ALONE], ids=["operator", "standalone"])
def labels(request):
    return request.param


@pytest.fixture
def node(fleet, labels):
    fleet.operator(driver=True, toolkit=True)
    if labels is ALONE:
        fleet.state.components.append(Component("device_plugin", "kube-system", "plugin", {}, {}, [], [], True))
    fleet.join("a", labels=labels)
    return ModelNode(fleet, "a")


def state(machine):
    found = record_of_node(machine.node)
    assert machine.services
    return machine.loaded, machine.toolkit, machine.node.cordoned or machine.tainted, found and found.step


MIGRATED, AS_BEFORE, UPGRADED = (
    ("operator", None, False, "done"),
    ("old", "host", False, None),
    ("new", "host", False, None),
)


@every_kill
@pytest.mark.parametrize(("direction", "end"), [("migrate", MIGRATED), ("upgrade", UPGRADED)])
def test_the_same_command_finishes_with_one_reboot(node, direction, end, kill_at):
    assert not node.run(direction, kill_at)
    node.run(direction)
    assert (state(node), node.reboots) == (end, 1)


@every_kill
def test_a_killed_rollback_is_finished_by_the_next(node, labels, kill_at):
    node.run("migrate")
    assert not node.run("rollback", kill_at)
    node.run("rollback")
    assert (state(node), node.node.labels, node.reboots) == (AS_BEFORE, labels, 2)


@every_kill
@pytest.mark.parametrize("direction", ["migrate", "upgrade"])
def test_a_rollback_works_from_any_step_and_reboots_only_if_packages_were_touched(node, labels, direction, kill_at):
    node.run(direction, kill_at)
    if (direction, kill_at[0]) == ("upgrade", "settle"):
        with pytest.raises(AssertionError, match="migration_unfinished"):
            node.run("rollback")
        return
    reboots = node.reboots
    node.run("rollback")
    assert (state(node), node.node.labels) == (AS_BEFORE, labels)
    assert node.reboots - reboots == (kill_at[0] in span("swap", "settle"))


@pytest.mark.parametrize("first", [kill for kill in KILLS if kill[1]], ids=lambda kill: kill[0])
def test_changing_ones_mind_twice_does_no_harm(fleet, labels, first):
    fleet.operator(driver=True, toolkit=True)
    for number, second in enumerate(kill for kill in KILLS if kill[0] != "settle"):
        fleet.candidates.clear()
        fleet.state.nodes.clear()
        fleet.join(f"n{number}", labels=labels)
        machine = ModelNode(fleet, f"n{number}")
        machine.run("migrate", first)
        machine.run("rollback", second)
        machine.run("migrate")
        assert state(machine) == MIGRATED, second


@pytest.mark.parametrize("step", span("save", "release"))
@pytest.mark.parametrize(("direction", "end"), [("migrate", AS_BEFORE), ("upgrade", AS_BEFORE), ("rollback", MIGRATED)])
def test_a_failure_before_the_packages_change_restores_the_node(node, direction, end, step):
    if direction == "rollback":
        node.run("migrate")
    labels, reboots = dict(node.node.labels), node.reboots
    node.run(direction, (step, True))
    node.run(direction_after_failure(record_of_node(node.node), rollback=False))
    assert (state(node), node.node.labels, node.reboots) == (end, labels, reboots)


@pytest.mark.parametrize("step", span("swap", "uncordon"))
def test_a_later_failure_goes_back_only_on_request(node, step):
    node.run("migrate", (step, False))
    found = record_of_node(node.node)
    assert [direction_after_failure(found, rollback=wish) for wish in (False, True)] == [None, "rollback"]


@every_kill
def test_an_earlier_cordon_outlasts_any_kill(fleet, node, kill_at):
    fleet.state.nodes[0] = replace(node.node, cordoned=True)
    node.run("migrate", kill_at)
    node.run("migrate")
    assert (node.node.cordoned, node.tainted) == (True, False)


@every_kill
@pytest.mark.parametrize("direction", ["migrate", "rollback", "upgrade"])
def test_a_resumed_run_never_reboots_its_own_controller(fleet, node, direction, kill_at):
    if direction == "rollback":
        node.run("migrate")
    reboots = node.reboots
    node.run(direction, kill_at)
    unsafe = REBOOT_UNSAFE.finding("ansible-playbook runs on this node.", "")
    fleet.candidates["a"] = replace(fleet.candidates["a"], objections=[unsafe])
    if node.reboots == reboots:
        with pytest.raises(AssertionError, match="reboot_unsafe"):
            node.run(direction)
    else:
        assert node.run(direction)


def test_a_label_that_the_user_set_survives(node, labels):
    node.run("migrate")
    assert node.node.labels.get(f"{DEPLOY}dcgm-exporter") == labels.get(f"{DEPLOY}dcgm-exporter")


def test_a_failed_proof_is_followed_by_another_purge_and_reboot(node):
    node.run("migrate", ("prove", False))
    node.loaded = "stray"
    node.run("migrate")
    assert (state(node), node.reboots) == (MIGRATED, 2)


@pytest.mark.parametrize("kill_at", [("toolkit", True), None])
def test_the_hosts_copy_stands_in_for_a_lost_annotation(node, kill_at):
    node.run("migrate", kill_at)
    node.node.annotations.clear()
    node.run("rollback")
    assert (node.loaded, node.toolkit) == ("old", "host")


def test_finished_and_untouched_nodes_are_no_ops(fleet, node):
    assert fleet.plan("rollback").passed_over == {"a": "never migrated"}
    node.run("migrate")
    assert fleet.plan().passed_over == {"a": "already migrated"}
    assert fleet.plan("upgrade").passed_over == {"a": "the operator owns its driver"}


@pytest.mark.parametrize(
    ("edit", "words"), [({"version": 2}, "format version 2"), ({"step": "x"}, "damaged"), ({"before": 1}, "damaged")]
)
def test_a_newer_or_damaged_record_is_refused(fleet, node, edit, words):
    node.run("migrate", ("drain", True))
    node.node.annotations[marks.RECORD] = json.dumps({**json.loads(node.node.annotations[marks.RECORD]), **edit})
    assert words in fleet.plan().refused["a"][0].message


def test_the_role_has_the_planners_steps_in_its_order():
    tasks = yaml.safe_load((Path(__file__).parents[3] / "roles/node_migration/tasks/steps.yml").read_text())
    named = [task["vars"]["__node_migration_step"] for task in tasks if "vars" in task]
    assert (*named, tasks[-1]["gpufleet.nvidia.private_migration_turn"]["step"]) == STEPS


def test_a_record_of_format_version_1_opens_whole():
    text = (Path(__file__).parent / "fixtures/record-v1.json").read_text()
    stored = {key: value for key, value in json.loads(text).items() if key != "note"}
    assert parse_record(text, "the fixture").as_stored() == stored
