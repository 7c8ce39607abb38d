"""A kill after every change of a migration, a rollback and an upgrade. The world objects to any step that does harm."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import STEPS, parse_record, span
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._operations import migration_plan

from tests.support.rollout import BESIDE_OPERATOR, DEPLOY, STANDALONE

MIGRATED, AS_BEFORE, UPGRADED = ("operator", None, "done"), ("old", "host", None), ("new", "host", None)
slow = pytest.mark.slow
either_plugin = pytest.mark.parametrize(
    "labels", [pytest.param(BESIDE_OPERATOR, id="operator"), pytest.param(STANDALONE, id="standalone", marks=slow)]
)


def state(world):
    """Of a node that is back in service."""
    host = world.hosts["a"]
    assert (host.services, world.is_cordoned("a"), world.is_tainted("a")) == (True, False, False)
    assert set(world.annotations("a")) <= {marks.RECORD}
    return host.loaded, host.toolkit, world.record("a").get("step")


def finish(world, direction, **variables):
    job = world.run(direction, **variables)
    assert job.outcomes["a"].error is None, job.outcomes["a"].error
    return job


def stop_at(world, direction, step):
    """Just after the record has come to name that step."""
    world.go_back_to(next(each for each in world.kills(direction) if each.step == step))


@either_plugin
@pytest.mark.parametrize(("direction", "end"), [("migrate", MIGRATED), ("upgrade", UPGRADED)])
def test_the_same_command_finishes_with_one_reboot(world, labels, direction, end):
    world.add("a", labels)
    for moment in world.kills(direction):
        world.go_back_to(moment)
        finish(world, direction)
        assert (state(world), world.hosts["a"].reboots) == (end, 1)


@either_plugin
def test_a_killed_rollback_is_finished_by_the_next(world, labels):
    world.add("a", labels)
    finish(world, "migrate")
    for moment in world.kills("rollback"):
        world.go_back_to(moment)
        finish(world, "rollback")
        assert (state(world), world.labels("a"), world.hosts["a"].reboots) == (AS_BEFORE, labels, 2)
        assert paths.MIGRATION not in world.hosts["a"].files


@either_plugin
@pytest.mark.parametrize("direction", ["migrate", pytest.param("upgrade", marks=slow)])
def test_a_rollback_works_from_any_step_and_reboots_only_if_packages_were_touched(world, labels, direction):
    world.add("a", labels)
    moments = world.kills(direction)
    swapped = [each.step for each in moments].index("swap")
    for number, moment in enumerate(moments):
        world.go_back_to(moment)
        reboots = world.hosts["a"].reboots
        if (direction, moment.step) == ("upgrade", "settle"):
            assert world.run("rollback").codes("a") == ["migration_unfinished"]
            continue
        finish(world, "rollback")
        assert (state(world), world.labels("a")) == (AS_BEFORE, labels)
        assert world.hosts["a"].reboots - reboots == (number >= swapped)


@slow
@either_plugin
def test_changing_ones_mind_twice_does_no_harm(world, labels):
    def last_of_each_step(moments):
        return {each.step: each for each in moments}.values()

    world.add("a", labels)
    for first in last_of_each_step(world.kills("migrate")):
        world.go_back_to(first)
        for second in last_of_each_step(each for each in world.kills("rollback") if each.step != "settle"):
            world.go_back_to(second)
            finish(world, "migrate")
            assert state(world) == MIGRATED


@pytest.mark.parametrize("step", ["save", "cordon", "drain", "pause", "release"])
@pytest.mark.parametrize(
    ("direction", "end"),
    [
        ("migrate", AS_BEFORE),
        pytest.param("upgrade", AS_BEFORE, marks=slow),
        pytest.param("rollback", MIGRATED, marks=slow),
    ],
)
def test_a_failure_before_the_packages_change_restores_the_node(world, direction, end, step):
    host = world.add("a")
    if direction == "rollback":
        finish(world, "migrate")
    labels, reboots = world.labels("a"), host.reboots
    world.fail_at(step)
    assert world.run(direction).texts == {"a": "FAILED, restored"}
    assert (state(world), world.labels("a"), host.reboots, world.locks) == (end, labels, reboots, {})


def test_a_kill_while_the_node_is_restored_is_finished_by_a_rollback(world):
    world.add("a")
    world.fail_at("swap")
    moments = world.kills("migrate")
    for moment in moments[[each.step for each in moments].index("release") :]:
        world.go_back_to(moment)
        finish(world, "rollback")
        assert (state(world), world.labels("a"), world.hosts["a"].reboots) == (AS_BEFORE, BESIDE_OPERATOR, 0)


@pytest.mark.parametrize(
    "step",
    ["toolkit", "verify", *(pytest.param(each, marks=slow) for each in ("reboot", "prove", "relabel", "uncordon"))],
)
def test_a_later_failure_goes_back_only_on_request(world, step):
    world.add("a")
    start = world.moment()
    world.fail_at(step)
    assert world.run("migrate").texts["a"].endswith("still cordoned")
    assert (world.is_cordoned("a"), world.hosts["a"].packages, world.locks) == (True, None, {})
    world.go_back_to(start)
    world.fail_at(step)
    assert world.run("migrate", node_migration_rollback_on_failure=True).texts == {"a": "FAILED, rolled back"}
    assert (state(world), world.labels("a")) == (AS_BEFORE, BESIDE_OPERATOR)


@pytest.mark.parametrize("every", [6, pytest.param(1, marks=slow)])
def test_an_earlier_cordon_outlasts_any_kill(world, every):
    world.add("a")
    world.cordon("a")
    for moment in world.kills("migrate")[::every]:
        world.go_back_to(moment)
        finish(world, "migrate")
        assert (world.is_cordoned("a"), world.is_tainted("a"), set(world.annotations("a"))) == (
            True,
            False,
            {marks.RECORD},
        )


def test_a_node_that_somebody_uncordons_after_a_kill_is_secured_again(world):
    world.add("a")
    stop_at(world, "migrate", "swap")
    world.cordon("a", on=False)
    finish(world, "migrate")
    assert state(world) == MIGRATED


@pytest.mark.parametrize(
    "direction", ["migrate", *(pytest.param(each, marks=slow) for each in ("rollback", "upgrade"))]
)
def test_a_resumed_run_never_reboots_its_own_controller(world, monkeypatch, direction):
    world.add("a")
    if direction == "rollback":
        finish(world, "migrate")
    reboots, moments = world.hosts["a"].reboots, world.kills(direction)
    controller = SimpleNamespace(value=lambda __: world.hosts["a"].boot_id)
    monkeypatch.setattr(migration_plan, "Host", lambda: controller)
    for moment in (each for each in moments if each.step):
        world.go_back_to(moment)
        before = world.hosts["a"].reboots
        assert world.run(direction).codes("a") == (["reboot_unsafe"] if before == reboots else [])
        assert world.hosts["a"].reboots == before


def test_a_label_that_the_user_set_survives(world):
    world.add("a")
    finish(world, "migrate")
    assert world.labels("a")[f"{DEPLOY}dcgm-exporter"] == "false"


def test_a_failed_proof_is_followed_by_another_purge_and_reboot(world):
    host = world.add("a")
    world.before("prove", lambda: setattr(host, "loaded", "stray"))
    assert world.run("migrate").codes("a") == ["old_driver_remains"]
    finish(world, "migrate")
    assert (state(world), host.reboots) == (MIGRATED, 2)


@pytest.mark.parametrize("step", ["reboot", "done"])
def test_the_hosts_copy_stands_in_for_a_lost_annotation(world, step):
    world.add("a")
    stop_at(world, "migrate", step)
    del world.annotations("a")[marks.RECORD]
    finish(world, "rollback")
    assert state(world) == AS_BEFORE


def test_finished_and_untouched_nodes_are_no_ops(world):
    world.add("a")
    assert world.run("rollback").texts == {"a": "nothing to do: never migrated"}
    finish(world, "migrate")
    assert world.run("migrate").texts == {"a": "nothing to do: already migrated"}
    assert world.run("upgrade").texts == {"a": "nothing to do: the operator owns its driver"}


def test_a_newer_or_damaged_record_is_refused(world):
    world.add("a")
    stop_at(world, "migrate", "drain")
    record = world.record("a")
    for edit, words in (({"version": 2}, "format version 2"), ({"step": "x"}, "damaged"), ({"before": 1}, "damaged")):
        world.annotations("a")[marks.RECORD] = json.dumps({**record, **edit})
        assert words in world.run("migrate").outcomes["a"].error


def test_the_roles_take_the_planners_steps_in_its_order(world, hooks):
    world.add("a")
    taken = [step for __, step in finish(world, "migrate", **hooks).tasks if step in STEPS]
    assert tuple(dict.fromkeys(taken)) == span("save", "settle")


def test_a_record_of_format_version_1_opens_whole():
    text = (Path(__file__).parents[1] / "migration/fixtures/record-v1.json").read_text()
    stored = {key: value for key, value in json.loads(text).items() if key != "note"}
    assert parse_record(text, "the fixture").as_stored() == {**stored, "faults": None}
