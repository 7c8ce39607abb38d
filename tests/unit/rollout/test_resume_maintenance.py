"""A kill after every change of the operations that keep no record of their steps on the Node."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths

from tests.support.rollout import SHARING

DRAINED, IN_SERVICE = ({"node_maintenance_state": state} for state in ("drained", "in_service"))


def is_back(world):
    return not (world.is_cordoned("a") or world.annotations("a") or paths.IN_MAINTENANCE in world.hosts["a"].files)


def resumed(world, operation, **variables):
    """Yields after each kill and its rerun."""
    for moment in world.kills(operation, **variables):
        world.go_back_to(moment)
        job = world.run(operation, **variables)
        assert (job.errors, job.outcomes["a"].error) == ([], None)
        yield


def test_site_finishes_a_reboot_after_any_kill_and_reboots_once(world):
    world.add("a").files[paths.OPTIONS_CHANGED] = ""
    for __ in resumed(world, "site"):
        assert (is_back(world), world.hosts["a"].reboots) == (True, 1)


def test_site_finishes_a_restart_after_any_kill_and_never_drains_for_it(world):
    world.add("a", has_handler=False)
    for __ in resumed(world, "site"):
        assert (is_back(world), world.hosts["a"].restarts, world.absences, world.api.evictions) == (True, 1, [], [])


def test_reboot_does_not_repeat_the_reboot_of_a_killed_run(world):
    world.add("a")
    for moment in world.kills("reboot"):
        world.go_back_to(moment)
        # Without its record, a host cannot tell a rerun from a new request.
        was_done = world.hosts["a"].reboots and is_back(world)
        assert not world.run("reboot").errors
        assert (is_back(world), world.hosts["a"].reboots) == (True, 2 if was_done else 1)


def test_handoff_finishes_a_drained_change_after_any_kill(world):
    world.add("a")
    for __ in resumed(world, "handoff"):
        assert (is_back(world), world.labels("a")[SHARING]) == (True, "mps")


def test_a_requested_drain_is_finished_after_any_kill(world):
    world.add("a")
    for __ in resumed(world, "node_maintenance", **DRAINED):
        assert (world.is_cordoned("a"), world.api.named("pod", "web-a"), world.locks) == (True, None, {})


def test_a_requested_return_is_finished_after_any_kill(world):
    world.add("a")
    world.run("node_maintenance", **DRAINED)
    for __ in resumed(world, "node_maintenance", **IN_SERVICE):
        assert is_back(world)


@pytest.mark.parametrize(("operation", "variables"), [("node_maintenance", DRAINED), ("handoff", {})])
def test_in_service_takes_a_node_back_from_any_kill(world, operation, variables):
    world.add("a")
    for moment in world.kills(operation, **variables):
        world.go_back_to(moment)
        assert not world.run("node_maintenance", **IN_SERVICE).errors
        assert is_back(world)


@pytest.mark.slow
def test_an_administrators_cordon_outlasts_any_kill(world):
    world.add("a")
    world.cordon("a")
    for __ in resumed(world, "reboot"):
        assert (world.is_cordoned("a"), world.annotations("a")) == (True, {})


def test_a_requested_drain_outlasts_a_reboot(world):
    world.add("a")
    world.run("node_maintenance", **DRAINED)
    assert world.run("reboot").texts == {"a": "drained, rebooted"}
    assert world.is_cordoned("a")


def test_a_requested_drain_outlasts_a_failure_of_the_same_request(world):
    world.add("a")
    world.run("node_maintenance", **DRAINED)
    world.fail_at("drain")
    assert world.run("node_maintenance", **DRAINED).errors
    assert world.is_cordoned("a")


def test_another_controller_waits_for_the_dead_jobs_lock_unless_told_to_break_it(world):
    world.add("a")
    moment = next(each for each in world.kills("reboot") if each.task == "Drain")
    world.forget_jobs()
    world.go_back_to(moment)
    world.clock.sleep(5)
    assert world.run("reboot", gpufleet_break_lock=True).texts == {"a": "drained, rebooted"}
    assert world.clock.now < 60
    world.go_back_to(moment)
    lock = world.locks["a"]
    world.clock.now += lock["until"] - lock["made"] - 20
    job = world.run("reboot")
    assert (job.texts, job.has_said("gpufleet_break_lock=true")) == ({"a": "drained, rebooted"}, True)
