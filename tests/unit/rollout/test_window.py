"""Several nodes, several jobs and what may go wrong meanwhile, through the playbooks."""

import json
import time
from datetime import UTC, datetime
from functools import partial

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import lease
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths

from tests.support.rollout import BESIDE_OPERATOR, ETCD

REBOOTED, STOPPED = "drained, rebooted", "not started: an earlier node failed"
TWO = {"gpufleet_max_unavailable": 2}
WAITS = {"node_maintenance_wait_timeout": 60}
KURED = "weave.works/kured-reboot-in-progress"
DONE = {"reboot": REBOOTED, "migrate": "migrated"}
either_record = pytest.mark.parametrize("operation", DONE)


def add(world, names, labels=BESIDE_OPERATOR):
    return [world.add(name, labels, reboot_seconds=4) for name in names]


def order_of_return(world):
    return "".join(name for name, __, until in sorted(world.absences, key=lambda each: each[2]))


def is_untouched(world, name):
    host = world.hosts[name]
    has_record = {paths.IN_MAINTENANCE, paths.MIGRATION} & host.files.keys()
    return not (
        world.is_cordoned(name) or world.is_tainted(name) or world.annotations(name) or host.reboots or has_record
    )


def in_seconds(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()


def test_after_the_canary_the_others_pass_a_slow_node_with_more_hosts_than_forks(world):
    add(world, "abcde")[1].reboot_seconds = 25
    job = world.run("reboot", **TWO, ansible_forks=3)
    assert (set(job.texts.values()), order_of_return(world), world.most_out, world.locks) == (
        {REBOOTED},
        "acdeb",
        2,
        {},
    )
    assert all(since >= world.absences[0][2] for __, since, __ in world.absences[1:])


def test_a_role_in_the_users_play_goes_batch_by_batch(world):
    add(world, "abcd")
    job = world.run("node_maintenance", **TWO, node_maintenance_state="rebooted")
    assert (set(job.texts.values()), world.most_out, world.locks) == ({REBOOTED}, 2, {})
    a, b, c, d = world.absences
    assert a[2] <= b[1] == c[1] < c[2] <= d[1]


def test_a_node_with_gpu_pods_goes_after_the_idle_ones(world):
    add(world, "ab")
    world.add_job_pod("train-1", "a")
    world.run("reboot", node_maintenance_evict_jobs=True)
    assert order_of_return(world) == "ba"


def test_no_node_starts_that_would_end_after_the_deadline(world):
    add(world, "abc")
    job = world.run("reboot", node_migration_deadline=in_seconds(13))
    assert job.texts == {"a": REBOOTED, "b": REBOOTED, "c": "not started: past the deadline"}


@pytest.mark.parametrize("operation", ["reboot", "handoff", "upgrade"])
def test_the_hooks_run_before_the_drain_and_before_the_uncordon(world, hooks, operation):
    add(world, "a")
    job = world.run(operation, **hooks)
    assert [step for __, step in job.tasks if step in ("cordon", "Hook", "drain", "check", "uncordon")] == [
        *("cordon", "Hook", "drain", "check", "Hook", "uncordon")
    ]
    assert job.said.count(f"hook of {operation} on a") == 2


@either_record
def test_kubectl_on_another_host_serves_the_same_also_through_an_outage(world, operation):
    add(world, "a")
    world.in_process = False
    world.before("uncordon", partial(take_api_down, world, 2))
    assert world.run(operation).texts == {"a": DONE[operation]}


@either_record
def test_a_cordoned_node_waits_for_its_jobs_names_them_and_is_passed_meanwhile(world, operation):
    add(world, "abc")
    for name, ends in (("a", 40), ("b", 5), ("c", 5)):
        world.add_job_pod(f"train-{name}", name, ends_after=ends)
    job = world.run(operation, **TWO, **WAITS)
    assert (set(job.texts.values()), order_of_return(world), world.most_out) == ({DONE[operation]}, "bca", 2)
    assert job.has_said("a: Waiting (0 of 60 s) for pod ml/train-a to finish")


def test_a_selector_names_more_pods_to_wait_for(world):
    add(world, "a")
    world.api.named("pod", "web-a")["metadata"]["labels"]["work"] = "training"
    job = world.run("reboot", node_maintenance_wait_timeout=3, node_maintenance_wait_for="work=training")
    assert (job.texts, job.has_said("for pod ml/web-a to finish")) == ({"a": "skipped for ml/web-a"}, True)


@either_record
def test_at_the_timeout_the_node_is_uncordoned_and_skipped_and_the_next_goes_on(world, hooks, operation):
    add(world, "ab")
    world.add_job_pod("train-a", "a")
    world.add_job_pod("train-b", "b", ends_after=1)
    job = world.run(operation, **hooks, node_maintenance_wait_timeout=5)
    assert (job.texts, job.errors) == ({"a": "skipped for ml/train-a", "b": DONE[operation]}, [])
    assert (is_untouched(world, "a"), {"train-a", "web-a"} & set(world.api.evictions), world.locks) == (True, set(), {})


@either_record
def test_at_the_timeout_the_jobs_are_evicted_if_that_was_chosen(world, operation):
    add(world, "a")
    world.add_job_pod("train-a", "a")
    job = world.run(operation, node_maintenance_wait_timeout=5, node_maintenance_evict_jobs=True)
    assert (job.texts, "train-a" in world.api.evictions) == ({"a": DONE[operation]}, True)
    assert job.outcomes["a"].seconds >= 9


def test_the_deadline_ends_the_wait_and_evicts_nothing(world):
    add(world, "a")
    world.add_job_pod("train-a", "a")
    job = world.run("reboot", **WAITS, node_maintenance_evict_jobs=True, node_migration_deadline=in_seconds(5))
    assert (job.texts, world.api.evictions, is_untouched(world, "a")) == ({"a": "skipped for ml/train-a"}, [], True)


def test_a_node_whose_jobs_end_after_another_has_failed_is_not_drained(world):
    add(world, "ab")
    world.add_job_pod("train-a", "a", ends_after=15)
    world.add_job_pod("train-b", "b", ends_after=1)
    world.fail_at("verify", "b")
    world.run("reboot", **TWO, **WAITS)
    assert is_untouched(world, "a")


@either_record
def test_a_job_that_lands_just_before_the_drain_is_spared(world, operation):
    add(world, "a")
    world.before("drain", lambda: world.add_job_pod("late-1", "a") and None)
    assert world.run(operation).texts == {"a": "skipped for ml/late-1"}
    assert (is_untouched(world, "a"), world.api.evictions) == (True, [])


@pytest.mark.parametrize(
    ("operation", "step"),
    [("reboot", "drain"), ("reboot", "reboot"), ("handoff", "change"), ("migrate", "swap"), ("migrate", "reboot")],
)
def test_a_job_whose_lock_was_broken_stops_before_its_next_disruptive_step(world, operation, step):
    def break_lock():
        claims = {"a": {**world.locks["a"], "job": "another"}}
        stored = world.api.named("lease", lease.NAME)["metadata"]["annotations"]
        stored[lease.SLOTS] = json.dumps({"version": 1, "claims": claims})
        seen.append(json.dumps(world.node("a")))

    (host,), seen = add(world, "a"), []
    world.before(step, break_lock)
    assert world.run(operation).codes("a") == ["lock_lost"]
    assert ([json.dumps(world.node("a"))], host.reboots, world.locks["a"]["job"]) == (seen, 0, "another")


def take_api_down(world, seconds):
    world.api.is_down = True
    world.after(seconds, partial(setattr, world.api, "is_down", False))


@either_record
def test_an_outage_of_the_api_server_at_the_uncordon_is_outlasted(world, operation):
    add(world, "a")
    world.before("uncordon", partial(take_api_down, world, 20))
    job = world.run(operation)
    assert (job.texts, world.is_cordoned("a"), world.locks) == ({"a": DONE[operation]}, False, {})
    assert job.has_said("Waiting up to 30 s for the API server")


@either_record
def test_a_longer_outage_fails_the_node_and_the_next_run_finishes_it(world, operation):
    host, __ = add(world, "ab")
    world.before("uncordon", partial(take_api_down, world, 200))
    job = world.run(operation, ansible_forks=1, node_maintenance_ready_timeout=5)
    assert (job.texts, job.codes("a")) == ({"a": "FAILED at uncordon", "b": STOPPED}, ["cluster_unreachable"])
    world.clock.sleep(200)
    assert not world.run(operation, ["a"]).errors
    assert (world.is_cordoned("a"), host.reboots) == (False, 1)


@either_record
def test_a_host_that_is_lost_with_its_slot_fails_and_frees_it(world, operation):
    host, __ = add(world, "ab")
    world.before("Reboot", partial(setattr, host, "is_up", False))
    job = world.run(operation, node_maintenance_ready_timeout=3)
    assert (job.texts["a"].endswith("still cordoned"), job.texts["b"], world.locks) == (True, STOPPED, {})


def test_two_jobs_share_the_limit(world):
    add(world, "abcd")
    jobs = world.clock.side_by_side(*(partial(world.run, "reboot", list(hosts)) for hosts in ("ab", "cd")))
    assert ({text for job in jobs for text in job.texts.values()}, world.most_out) == ({REBOOTED}, 1)


def test_etcd_loses_one_member_at_a_time_across_two_jobs_whatever_the_limit(world):
    add(world, "abc", {**BESIDE_OPERATOR, **ETCD})
    runs = (partial(world.run, "reboot", list(hosts), gpufleet_max_unavailable=3) for hosts in ("ab", "c"))
    jobs = world.clock.side_by_side(*runs)
    assert ({text for job in jobs for text in job.texts.values()}, world.most_out) == ({REBOOTED}, 1)


def test_a_member_of_etcd_stays_up_while_another_is_down_and_the_workers_go_on(world):
    add(world, "abc", {**BESIDE_OPERATOR, **ETCD})[2].is_up = False
    add(world, "w")
    job = world.run("reboot", ["a", "w"], node_maintenance_ready_timeout=3)
    assert (job.codes("a"), is_untouched(world, "a"), job.texts["w"]) == (["etcd_quorum_at_risk"], True, REBOOTED)


@either_record
def test_a_node_that_a_neighbour_works_on_is_waited_for_and_passed(world, operation):
    add(world, "ab")
    world.annotations("a")[KURED] = "now"
    world.after(12, lambda: world.annotations("a").pop(KURED))
    job = world.run(operation)
    assert (set(job.texts.values()), order_of_return(world)) == ({DONE[operation]}, "ba")
    assert job.has_said("because kured is rebooting Node a")


def test_a_neighbour_that_never_ends_has_the_node_skipped(world):
    add(world, "a", {**BESIDE_OPERATOR, "dgxc.nvidia.com/nvsentinel-state": "draining"})
    job = world.run("reboot", node_maintenance_ready_timeout=3)
    assert (job.texts, is_untouched(world, "a")) == ({"a": "skipped: neighbour_at_work"}, True)


@pytest.mark.parametrize(("budget", "second"), [(0, STOPPED), (1, REBOOTED)])
def test_the_failure_budget_says_whether_the_next_node_starts(world, budget, second):
    add(world, "ab")
    world.fail_at("drain", "a")
    job = world.run("reboot", gpufleet_max_failures=budget)
    assert (job.texts, is_untouched(world, "a")) == ({"a": "FAILED, restored", "b": second}, True)


def test_a_node_that_stays_cordoned_keeps_counting_against_the_limit(world):
    add(world, "abc")
    world.fail_at("verify", "a")
    job = world.run("reboot", **TWO, gpufleet_max_failures=1)
    assert (job.texts["b"], job.texts["c"], world.most_out) == (REBOOTED, REBOOTED, 2)


@pytest.mark.parametrize(
    ("workflow", "budget", "second"),
    [(7, 0, "not started: a node of another slice failed"), (7, 1, REBOOTED), (8, 0, REBOOTED)],
)
def test_the_failure_budget_holds_across_the_slices_of_one_awx_job(world, workflow, budget, second):
    add(world, "ab")
    world.fail_at("drain", "a")
    world.run("reboot", ["a"], awx_workflow_job_id=7)
    job = world.run("reboot", ["b"], awx_workflow_job_id=workflow, gpufleet_max_failures=budget)
    assert (job.texts, world.locks) == ({"b": second}, {})


def test_a_node_that_was_healthy_and_is_not_stays_cordoned_until_a_run_finds_it_healthy(world):
    host, __ = add(world, "ab")
    host.plugin_seconds = 1000
    job = world.run("reboot", node_maintenance_ready_timeout=3)
    assert job.texts == {"a": "FAILED at verify, still cordoned", "b": STOPPED}
    assert "The node was healthy before" in job.outcomes["a"].error
    assert world.run("reboot", ["a"], node_maintenance_ready_timeout=3).texts == {"a": job.texts["a"]}
    world.clock.sleep(1000)
    assert not world.run("reboot", ["a"]).errors
    assert (world.is_cordoned("a"), host.reboots) == (False, 1)


def test_a_fault_from_before_the_drain_does_not_keep_the_node_cordoned(world):
    world.add("a", {key: "false" if "validator" in key else value for key, value in BESIDE_OPERATOR.items()})
    world.hosts["a"].plugin_seconds = 0
    assert (world.run("reboot").texts, world.is_cordoned("a")) == ({"a": REBOOTED}, False)


def test_a_batch_whose_canary_was_skipped_does_not_wait_for_itself(world):
    add(world, "abc")
    world.add_job_pod("train-a", "a")
    world.add_job_pod("train-c", "c", ends_after=8)
    job = world.run("node_maintenance", **TWO, node_maintenance_state="rebooted", node_maintenance_wait_timeout=5)
    assert job.texts == {"a": "skipped for ml/train-a", "b": REBOOTED, "c": REBOOTED}


@pytest.mark.parametrize("operation", ["reboot", pytest.param("migrate", marks=pytest.mark.slow)])
def test_a_job_that_is_killed_with_two_nodes_out_is_finished_within_the_limit(world, operation):
    for host in add(world, "abc"):
        host.plugin_seconds, host.reboot_seconds = 4, 1
    for moment in world.kills(operation, **TWO):
        world.go_back_to(moment)
        if len(world.absences) == 2 and all(each.is_up for each in world.hosts.values()):
            break
    assert len(world.absences) == 2
    job = world.run(operation, **TWO)
    assert (job.errors, any(map(world.is_cordoned, "abc")), world.most_out) == ([], False, 2)
