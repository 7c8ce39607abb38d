"""What changes between a node's slot and its drain, or between its cordon and its return."""

from functools import partial

import pytest
from ansible.errors import AnsibleConnectionFailure

from tests.support.rollout import BESIDE_OPERATOR, ETCD
from tests.support.rollout_task import WorldTask

from .test_window import REBOOTED, STOPPED, TWO, WAITS, add, either_record, in_seconds, is_untouched

NVSENTINEL = {"dgxc.nvidia.com/nvsentinel-state": "remediating"}


def is_up(host, state):
    return partial(setattr, host, "is_up", state)


@either_record
def test_a_member_of_etcd_is_not_drained_if_another_fails_while_it_waits_for_jobs(world, operation):
    hosts = add(world, "abc", {**BESIDE_OPERATOR, **ETCD})
    world.add_job_pod("train-a", "a", ends_after=20)
    world.after(5, is_up(hosts[2], False))
    job = world.run(operation, ["a"], **WAITS)
    assert ("etcd_quorum_at_risk" in job.codes("a"), is_untouched(world, "a")) == (True, True)


def test_two_short_outages_of_etcd_do_not_add_up_to_a_long_one(world):
    member = add(world, "abc", {**BESIDE_OPERATOR, **ETCD})[2]
    add(world, "w")[0].reboot_seconds, member.is_up = 60, False
    world._reconcile()
    for seconds, state in ((3, True), (59, False), (75, True)):
        world.after(seconds, is_up(member, state))
    assert world.run("reboot", ["a", "w"]).texts == {"a": REBOOTED, "w": REBOOTED}


@either_record
def test_a_node_that_nvsentinel_takes_during_the_wait_is_not_drained_and_stays_cordoned(world, operation):
    (host,) = add(world, "a")
    world.add_job_pod("train-a", "a", ends_after=20)
    world.after(5, lambda: world.node("a")["metadata"]["labels"].update(NVSENTINEL))
    job = world.run(operation, **WAITS)
    assert (job.texts["a"], host.reboots, world.is_cordoned("a")) == ("skipped: neighbour_at_work", 0, True)
    assert not world.annotations("a")


def test_a_failure_in_another_slice_stops_a_node_that_waits_for_jobs(world):
    add(world, "ab")
    world.add_job_pod("train-a", "a", ends_after=30)
    world.fail_at("verify", "b")
    slices = (partial(world.run, "reboot", [host], awx_workflow_job_id=7, **TWO, **WAITS) for host in "ab")
    first = world.clock.side_by_side(*slices)[0]
    assert (first.texts["a"], is_untouched(world, "a")) == ("not started: a node of another slice failed", True)


def test_a_node_that_another_slice_left_cordoned_fails_no_other(world):
    add(world, "ab")
    world.fail_at("verify", "a")
    world.run("reboot", ["a"], awx_workflow_job_id=7)
    assert world.run("reboot", ["b"], awx_workflow_job_id=7).texts == {
        "b": "not started: a node of another slice failed"
    }


def test_a_node_whose_jobs_have_ended_names_the_failure_that_stopped_it(world):
    add(world, "ab")
    world.add_job_pod("train-a", "a", ends_after=15)
    world.add_job_pod("train-b", "b", ends_after=1)
    world.fail_at("verify", "b")
    assert world.run("reboot", **TWO, **WAITS).texts["a"] == STOPPED


def test_the_wait_for_jobs_ends_while_the_node_could_still_be_back_by_the_deadline(world):
    for host in add(world, "ab"):
        host.reboot_seconds = 20
    world.add_job_pod("train-b", "b", ends_after=48)
    job = world.run("reboot", **WAITS, node_migration_deadline=in_seconds(50))
    assert (job.texts, is_untouched(world, "b")) == ({"a": REBOOTED, "b": "skipped for ml/train-b"}, True)


def test_the_deadline_evicts_no_job_for_a_requested_drain_either(world):
    add(world, "a")
    world.add_job_pod("train-a", "a")
    asked = {"node_maintenance_state": "drained", "node_maintenance_evict_jobs": True}
    job = world.run("node_maintenance", **WAITS, **asked, node_migration_deadline=in_seconds(5))
    assert ("pod_must_finish" in job.codes("a"), world.api.evictions) == (True, [])


def test_a_failed_node_that_somebody_has_uncordoned_is_not_drained_again_after_the_deadline(world):
    (host,) = add(world, "a")
    world.fail_at("reboot", "a")
    world.run("reboot")
    world.cordon("a", on=False)
    job = world.run("reboot", node_migration_deadline=in_seconds(-100))
    assert (job.texts, host.reboots) == ({"a": "not started: past the deadline"}, 0)


def test_a_node_in_the_middle_of_a_migration_is_not_put_back_in_service(world):
    add(world, "a")
    world.fail_at("verify", "a")
    world.run("migrate")
    job = world.run("node_maintenance", node_maintenance_state="in_service")
    assert (job.codes("a"), world.is_cordoned("a")) == (["migration_unfinished"], True)


@pytest.mark.parametrize(("seconds", "second"), [(20, REBOOTED), (10_000, STOPPED)])
def test_a_lost_kubectl_host_is_waited_for_and_never_hangs_the_run(world, monkeypatch, seconds, second):
    add(world, "ab")
    world.in_process, down, execute = False, [], WorldTask.execute

    def unless_down(task, module, *arguments, **options):
        if down == [True] and module.endswith("private_cluster"):
            raise AnsibleConnectionFailure("No route to host")
        return execute(task, module, *arguments, **options)

    def cut_off():
        if not down:
            down.append(True)
            world.after(seconds, partial(down.append, False))

    monkeypatch.setattr(WorldTask, "execute", unless_down)
    world.before("uncordon", cut_off)
    assert world.run("reboot").texts["b"] == second


def test_a_node_is_not_drained_if_its_hook_could_not_reach_its_delegate(world, tmp_path):
    add(world, "a")
    (tmp_path / "hook.yml").write_text("- {name: Hook, debug: {msg: Leave the pool}, delegate_to: balancer}")
    job = world.run("reboot", node_migration_before_drain=str(tmp_path / "hook.yml"))
    assert ("No route to balancer" in job.outcomes["a"].error, is_untouched(world, "a")) == (True, True)


def test_the_failure_of_a_task_with_no_log_is_not_quoted(world, hooks):
    add(world, "a")
    world.before("Hook", lambda: {"failed": True, "msg": "rejected s3cr3tvalue", "_ansible_no_log": True})
    error = world.run("reboot", **hooks).outcomes["a"].error
    assert ("A task with no_log failed." in error, "s3cr3tvalue" in error) == (True, False)


def test_a_node_is_not_cordoned_once_the_operators_driver_has_been_turned_off(world):
    add(world, "a")
    (policy,) = world.api.of_kind("clusterpolicies")
    policy["spec"]["driver"] = {"enabled": False}
    job = world.run("migrate")
    assert ("operand_switched_off" in job.codes("a"), world.absences, is_untouched(world, "a")) == (True, [], True)
