"""Drains and reboots against real evictions and disruption budgets."""

import re

import pytest

from tests.lab.commands import wait_for
from tests.support.fleet import (
    REBOOT,
    add_budget,
    failures,
    is_cordoned,
    pod_spec,
    ready_pods,
    refused,
    role_playbook,
    run,
    start,
)
from tests.support.jobs import Job
from tests.support.runner import launch

SHARES_LAB = True
ONE = "--limit=gpu1"
BRIEF_DRAIN = {"gpufleet_allow_reboot": "true", "node_maintenance_drain_timeout": "2"}
SHM = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]


@pytest.fixture
def maintenance(fleet, tmp_path):
    playbook = role_playbook(tmp_path, "node_maintenance")
    return lambda state, *arguments, rc=0: run(fleet, playbook, f"-enode_maintenance_state={state}", *arguments, rc=rc)


@pytest.fixture
def due(fleet):
    """Both GPU nodes, each in need of a reboot."""
    for node in fleet.gpu_nodes:
        node.run("mkdir -p /run/gpufleet; touch /run/gpufleet/module-options-changed")
    yield fleet.gpu_nodes
    for node in fleet.gpu_nodes:
        node.run("rm -rf /run/gpufleet")


def add_replica(fleet, name):
    """The budget then allows one eviction, whose replacement has nowhere to go."""
    fleet.kubectl("scale", f"deployment/{name}", "--replicas=2")
    fleet.kubectl("wait", f"pdb/{name}", "--for=jsonpath={.status.disruptionsAllowed}=1")


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node.kubernetes_name}}


@pytest.mark.slow
def test_nodes_reboot_one_by_one_and_an_earlier_cordon_stays(fleet, due):
    first, second = due
    start(fleet, "DaemonSet", "agent", pod_spec(), pods=3)
    fleet.kubectl("cordon", second.kubernetes_name, fleet.node("cpu1").kubernetes_name)
    start(fleet, "Deployment", "web", pod_spec(volumes=SHM), pods=2)
    fleet.kubectl("uncordon", fleet.node("cpu1").kubernetes_name)
    add_budget(fleet, "web", 1)
    boot_ids = [node.boot_id() for node in due]

    outcome = run(fleet, "site", REBOOT)
    assert outcome.text.count("its emptyDir data is deleted") == 2
    assert not {node.boot_id() for node in due} & set(boot_ids)
    assert (is_cordoned(fleet, first), is_cordoned(fleet, second)) == (False, True)
    assert set(ready_pods(fleet, "web").values()) == {fleet.node("cpu1").kubernetes_name}
    assert len(ready_pods(fleet, "agent")) == 3
    steps = re.findall(r"(gpu\d): +\d+ s: site (cordon|uncordon)", outcome.text)
    assert [host for host, __ in steps] == ["gpu1", "gpu1", "gpu2", "gpu2"]


def test_a_budget_stops_the_rollout_at_the_deadline_and_is_named(fleet, due):
    start(fleet, "Deployment", "db", pod_spec(**on(due[0])))
    add_budget(fleet, "db", 1)
    refused(fleet, due[0], "budget_unmeetable", REBOOT)
    add_replica(fleet, "db")
    boot_ids = [node.boot_id() for node in due]
    outcome = launch("site", fleet.env, "failed", limit="gpu1,gpu2", **BRIEF_DRAIN)
    left = {host: (node["failed"], node["pending"]) for host, node in outcome.nodes.items()}
    assert left == {"gpu1": (True, "reboot"), "gpu2": (False, "reboot")}
    cause = "is held by disruption budget default/db"
    assert failures(outcome.text, cause) == 1
    assert cause in outcome.nodes["gpu1"]["error"]
    assert ([node.boot_id() for node in due], len(ready_pods(fleet, "db")) >= 1) == (boot_ids, True)
    assert not any(is_cordoned(fleet, node) for node in due)


@pytest.mark.slow
def test_two_nodes_that_fail_within_the_budget_are_both_reported(fleet, due):
    for node in due:
        start(fleet, "Deployment", f"db-{node.name}", pod_spec(**on(node)))
        add_budget(fleet, f"db-{node.name}", 1)
        add_replica(fleet, f"db-{node.name}")
    job = launch("site", fleet.env, "failed", gpufleet_max_failures="1", **BRIEF_DRAIN)
    assert [host for host, node in job.nodes.items() if node["failed"]] == ["gpu1", "gpu2"]
    assert all(f"budget default/db-{node.name}" in job.nodes[node.name]["error"] for node in due)
    assert job.text.count("FAILED: reboot") == 2 * job.text.count("PENDING")


def test_a_pod_without_a_controller_stops_the_drain(fleet, due):
    start(fleet, "Pod", "notebook", pod_spec(**on(due[0])))
    assert "default/notebook" in refused(fleet, due[0], "pod_unmanaged", REBOOT)
    assert not is_cordoned(fleet, due[0])
    job = launch("site", fleet.env, "failed", limit="gpu1", **BRIEF_DRAIN)
    assert [finding["code"] for finding in job.nodes["gpu1"]["findings"]] == ["pod_unmanaged"]


@pytest.mark.slow
def test_a_forced_drain_returns_when_the_pods_are_gone_and_lasts_until_taken_back(fleet, maintenance):
    node = fleet.node("gpu1")
    start(fleet, "Pod", "slow", pod_spec(**on(node), terminationGracePeriodSeconds=4))
    maintenance("drained", ONE, "-enode_maintenance_force=yes")
    assert fleet.kubectl("get", "pods", "-o", "name").stdout == ""
    assert "[too_many_unavailable]" in maintenance("drained", "--limit=gpu2", rc=2).text
    run(fleet, "site", ONE, REBOOT)
    assert is_cordoned(fleet, node)
    maintenance("in_service", ONE)
    assert not is_cordoned(fleet, node)


@pytest.mark.slow
def test_a_pod_that_tolerates_the_cordon_does_not_keep_the_drain_going(fleet, maintenance):
    node = fleet.node("gpu1")
    start(fleet, "Deployment", "operator", pod_spec(**on(node), tolerations=[{"operator": "Exists"}]))
    before = ready_pods(fleet, "operator")
    maintenance("drained", ONE, "-enode_maintenance_drain_timeout=20")
    assert not before.keys() & ready_pods(fleet, "operator").keys()


@pytest.mark.slow
def test_a_run_killed_after_the_reboot_is_finished_by_the_next(fleet, due):
    node, boot_id = due[0], due[0].boot_id()
    with Job(fleet, "site", ONE, REBOOT):
        wait_for("the reboot", lambda: node.boot_id() not in ("", boot_id))
    node.wait_until_ready()
    assert is_cordoned(fleet, node)
    run(fleet, "site", ONE)
    assert not is_cordoned(fleet, node)
    assert run(fleet, "site", ONE).changed == 0


@pytest.mark.slow
def test_the_role_reboots_in_turns_and_only_with_permission(fleet, maintenance):
    boot_ids = {node.boot_id() for node in fleet.gpu_nodes}
    assert "[reboot_pending]" in maintenance("rebooted").text
    assert {node.boot_id() for node in fleet.gpu_nodes} == boot_ids
    maintenance("rebooted", REBOOT)
    assert not {node.boot_id() for node in fleet.gpu_nodes} & boot_ids
    assert not any(is_cordoned(fleet, node) for node in fleet.gpu_nodes)


def start_protected(fleet, node):
    start(fleet, "Deployment", "notebook", pod_spec(**on(node)))
    fleet.kubectl("annotate", "pods", "--selector=app=notebook", "karpenter.sh/do-not-disrupt=true")
    return ready_pods(fleet, "notebook")


def test_a_node_with_a_protected_pod_is_skipped_and_the_others_go_on(fleet, due):
    pods, boot_ids = start_protected(fleet, due[0]), [node.boot_id() for node in due]
    job = launch("site", fleet.env, "successful", gpufleet_allow_reboot="true")
    name = f"default/{next(iter(pods))}"
    assert (job.nodes["gpu1"]["skipped_for"], job.nodes["gpu2"]["skipped_for"]) == ([name], [])
    assert f"SKIPPED for {name}: reboot" in job.text
    assert [node.boot_id() == old for node, old in zip(due, boot_ids, strict=True)] == [True, False]
    assert (ready_pods(fleet, "notebook"), is_cordoned(fleet, due[0])) == (pods, False)


@pytest.mark.slow
def test_a_pod_that_is_protected_after_the_plan_still_keeps_its_node(fleet, due):
    boot_id = due[1].boot_id()
    with Job(fleet, "site", REBOOT) as job:
        job.wait_for("site cordon:")
        pods = start_protected(fleet, due[1])
        job.wait_for("SKIPPED for default/notebook")
    assert (due[1].boot_id(), ready_pods(fleet, "notebook"), is_cordoned(fleet, due[1])) == (boot_id, pods, False)


@pytest.mark.slow
def test_a_requested_drain_fails_for_a_protected_pod_until_it_may_be_evicted(fleet, maintenance):
    pods = start_protected(fleet, fleet.node("gpu1"))
    assert "[pod_must_finish]" in maintenance("drained", ONE, rc=2).text
    assert not is_cordoned(fleet, fleet.node("gpu1"))
    maintenance("drained", ONE, "-enode_maintenance_evict_jobs=true")
    assert not pods.keys() & ready_pods(fleet, "notebook").keys()
    maintenance("in_service", ONE)


def test_emptydir_data_on_disk_refuses_the_whole_run_once(fleet, due):
    start(fleet, "Deployment", "cache", pod_spec(**on(due[1]), volumes=[{"name": "work", "emptyDir": {}}]))
    boot_ids = [node.boot_id() for node in due]
    job = launch("site", fleet.env, "failed", gpufleet_allow_reboot="true")
    assert f"{next(iter(ready_pods(fleet, 'cache')))} on Node {due[1].kubernetes_name}" in job.text
    assert [finding["code"] for finding in job.nodes["gpu2"]["findings"]] == ["pod_local_data"]
    assert ([node.boot_id() for node in due], "changed: [" in job.text) == (boot_ids, False)


@pytest.mark.slow
def test_no_reboot_under_a_shells_gpu_work(fleet, due):
    due[0].run("systemd-run --scope --quiet sh -c 'sleep 60 </dev/nvidia0 >/dev/null 2>&1 &'")
    try:
        assert re.search(r"sleep \(pid \d+\)", refused(fleet, due[0], "driver_in_use", REBOOT))
    finally:
        due[0].run("pkill -xf 'sleep 60'")
