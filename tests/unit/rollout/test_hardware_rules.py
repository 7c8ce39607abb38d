"""The hardware's rules before an uncordon and in verify, on invented hosts."""

import pytest

from tests.support.faulty_world import FaultyWorld


@pytest.fixture
def world(monkeypatch, tmp_path):
    return FaultyWorld(monkeypatch, tmp_path)


def break_at_the_drain(world):
    host = world.add("a", ended_by=())
    world.before("drain", lambda: setattr(host, "fault", "failed"))
    return host


@pytest.mark.parametrize("operation", ["reboot", "migrate"])
def test_a_fault_from_before_is_only_named(world, operation):
    world.add("a", fault="failed", ended_by=())
    job = world.run(operation)
    assert (job.errors, job.has_said("had this fault before"), world.is_cordoned("a")) == ([], True, False)


@pytest.mark.parametrize(("operation", "way_back"), [("reboot", "reboot"), ("migrate", "rollback")])
def test_a_new_fault_stays_new_and_keeps_the_node_out_until_it_is_gone(world, operation, way_back):
    host = break_at_the_drain(world)
    for playbook in (operation, way_back):
        assert ("This fault is new" in world.run(playbook).outcomes["a"].error, world.is_cordoned("a")) == (True, True)
    host.fault = None
    assert (world.run(way_back).errors, world.is_cordoned("a")) == ([], False)


def test_repair_takes_over_a_node_that_a_new_fault_has_kept_out(world):
    host = break_at_the_drain(world)
    world.run("reboot")
    assert world.repair().texts["a"] == "QUARANTINED"
    host.fault = None
    assert (world.repair().texts["a"], world.is_cordoned("a")) == ("released", False)


def test_verify_fails_a_node_whose_pod_runs_on_a_gpu_that_needs_repair(world):
    world.add("a", fault="pending")
    world.add("b")
    job = world.run("verify")
    assert (job.codes("a"), job.codes("b")) == (["gpu_repair_pending"], [])
