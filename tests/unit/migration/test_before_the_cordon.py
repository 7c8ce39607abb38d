"""What the fleet's plan proves about the rest of the cluster."""

import random
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain_check import DrainCheck
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import Outcome
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.queue import Entry, Queue, batches

from tests.support.api_server import GPU
from tests.support.handoff import ADOPTED
from tests.support.transition import TARGET, ModelNode

SAMPLE = "mirror.example/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"
DIRECTIONS = ["migrate", "upgrade", "rollback"]


def ready_for(fleet, direction):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a", target=TARGET if direction == "upgrade" else None)
    if direction == "rollback":
        ModelNode(fleet, "a").run("migrate")


def answering(result, detail=""):
    return lambda objects, *__: {item["metadata"]["name"]: Outcome(result, detail) for item in objects}


def codes(plan):
    return [finding.code for findings in plan.refused.values() for finding in findings]


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_test_pod_that_would_be_denied_refuses_the_node_also_in_check_mode(fleet, direction):
    ready_for(fleet, direction)
    fleet.dry_run_pods = answering("denied", "failed quota: compute")
    plan = fleet.planner(direction).plan_fleet(None)
    assert (codes(plan), fleet.waves(), plan.moving) == (["pod_denied"], [], [])
    assert plan.lines == ["a: refused; the last task says why"]
    assert "failed quota: compute" in plan.refused["a"][0].message


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_test_image_that_cannot_be_pulled_refuses_the_node(fleet, direction):
    ready_for(fleet, direction)
    fleet.missing_images = {SAMPLE}
    assert codes(fleet.plan(direction, registry="mirror.example")) == ["test_image_unavailable"]
    assert fleet.rollout(direction, registry="mirror.example", verify_image="mirror.example/mine:1") == [["a"]]


def test_a_node_that_starts_no_pod_can_still_be_rolled_back(fleet):
    ready_for(fleet, "rollback")
    fleet.run_pods = answering("failed", "It is still Pending. Event: no runtime for nvidia.")
    assert fleet.rollout("rollback") == [["a"]]
    fleet.state.nodes[0], fleet.run_pods = replace(fleet.node("a"), ready=False), None
    assert fleet.rollout("rollback") == [["a"]]


def test_a_node_that_is_already_out_of_service_goes_on(fleet):
    ready_for(fleet, "migrate")
    ModelNode(fleet, "a").run("migrate", ("swap", True))
    fleet.dry_run_pods = answering("denied")
    assert fleet.rollout() == [["a"]]


def test_the_drains_warnings_are_the_plans(fleet):
    ready_for(fleet, "migrate")
    fleet.drain_check = DrainCheck([], [], [], [Finding("budget_blocking", "warning", "Held.", "")])
    assert [each.code for each in fleet.plan().warnings] == ["budget_blocking"]
    assert not fleet.needs.is_rechecked
    fleet.planner().plan_node_plans(is_rechecked=True)
    assert fleet.needs.is_rechecked


def test_the_operator_to_be_installed_is_placed_with_the_users_values(fleet):
    fleet.runs("device_plugin", "plugin", "nvdp")
    fleet.join("a", labels=ADOPTED)
    fleet.plan(values={"operator": {"nodeSelector": {"pool": "system"}, "tolerations": [{"key": "system"}]}})
    operator = fleet.needs.new_operator
    assert (operator["nodeSelector"], operator["tolerations"][-1]) == ({"pool": "system"}, {"key": "system"})
    assert (fleet.needs.namespaces, fleet.needs.test_namespace) == (["gpu-operator", "plugin"], "default")
    with pytest.raises(Refusal, match="setting_invalid"):
        fleet.plan(values={"operator": {"tolerations": ["system"]}})


def test_a_node_that_is_the_last_place_for_dns_waits_while_others_pass_it(fleet):
    fleet.operator()
    for host in "abcd":
        fleet.join(host, max_unavailable="3")
    fleet.drain_check = DrainCheck([], [], [], [], [["node-b", "node-c"]])
    assert fleet.rollout() == [["a"], ["b", "d"], ["c"]]


def test_batches_keep_order_and_size_and_never_hold_a_whole_group():
    rng = random.Random(2)
    for __ in range(300):
        hosts, size = list("abcdefgh")[: rng.randint(3, 8)], rng.randint(1, 5)
        groups = [rng.sample(hosts, rng.randint(2, 3)) for __ in range(rng.randrange(4))]
        parts = batches(Queue("site", [Entry(host, host) for host in hosts], size, refuges=groups), hosts)
        found = [batch for part in parts.values() for batch in part]
        assert [host for batch in found for host in batch] == hosts
        assert all(len(batch) <= size and not any(set(group) <= set(batch) for group in groups) for batch in found)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_daemon_set_that_leaves_the_test_pod_no_gpu_refuses_the_node(fleet, direction):
    ready_for(fleet, direction)
    fleet.node("a").allocatable[GPU] = 2
    fleet.drain_check = DrainCheck([], [], [], kept_gpus={GPU: {"DaemonSet ml/burn": 1}})
    assert fleet.rollout(direction) == [["a"]]
    fleet.drain_check.kept_gpus[GPU]["DaemonSet ml/mine"] = 1
    plan = fleet.planner(direction).plan_fleet(None)
    assert (codes(plan), fleet.waves()) == (["gpus_busy"], [])
    assert "DaemonSet ml/burn, DaemonSet ml/mine" in plan.refused["a"][0].message
