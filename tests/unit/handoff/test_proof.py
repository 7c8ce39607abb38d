from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand, Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import Outcome
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import (
    once_free,
    pending_faults,
    proof_table,
    prove,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support.handoff import CONTAINERD, details
from tests.support.machine import A100

GPU = "nvidia.com/gpu"
LOST = Finding("gpu_lost", "error", "Lost.", "")


def fault(fleet, result="passed"):
    def run_pods(objects, selector, timeout):
        fleet.objects = objects
        return {item["metadata"]["name"]: Outcome(result, "Event: Failed") for item in objects}

    fleet.run_pods = run_pods
    stack, __, desired = read_handoff_settings({})
    return prove(fleet.members, fleet, stack, desired, run_pods=True)["a"]


@pytest.fixture
def served(fleet):
    fleet.runs("device_plugin")
    fleet.state.runtime_classes["nvidia"] = ""
    return fleet


@pytest.mark.parametrize(
    ("facts", "labels", "allocatable", "code"),
    [
        ({"device_ids": [A100] * 8}, {}, {GPU: 8}, None),
        ({"device_ids": [A100] * 8}, {}, {GPU: 7}, "gpu_count_mismatch"),
        ({}, {}, {GPU: 0}, "allocator_missing"),
        ({}, {"nvidia.com/gpu.replicas": "4"}, {f"{GPU}.shared": 4, GPU: 0}, None),
        (
            {},
            {"nvidia.com/device-plugin.config": "mps-4", "nvidia.com/gpu.replicas": "1"},
            {GPU: 1},
            "gpu_count_mismatch",
        ),
        ({"details": details(_1g_5gb=7)}, {}, {GPU: 7}, None),
        ({"details": details(_1g_5gb=7)}, {}, {GPU: 1}, "gpu_count_mismatch"),
        (
            {"details": details(_1g_5gb=2, _3g_20gb=1)},
            {},
            {"nvidia.com/mig-1g.5gb": 2, "nvidia.com/mig-3g.20gb": 1},
            None,
        ),
        ({"details": details(_1g_5gb=2, _3g_20gb=1)}, {}, {"nvidia.com/mig-1g.5gb": 3}, "gpu_count_mismatch"),
        ({"cuda_version": "13.0.2"}, {}, {GPU: 1}, None),
        ({"cuda_version": "13.1"}, {}, {GPU: 1}, "cuda_unsupported"),
    ],
)
def test_the_counts_must_agree(served, facts, labels, allocatable, code):
    served.add("a", labels=labels, **facts).allocatable.update(allocatable)
    found = fault(served)
    assert (found and found.code) == code


def test_a_mismatch_names_both_counts(served):
    served.add("a", details=details(_1g_5gb=7)).allocatable.update({GPU: 1, "nvidia.com/mig-3g.20gb": 0})
    assert fault(served).message.startswith(
        "Node node-a has 7 x 1g.5gb, but its allocatable resources are 1 x nvidia.com/gpu."
    )


def test_the_first_broken_layer_is_named_and_a_hosts_own_fault_is_not_waited_for(served):
    served.add("a", driver_fault=LOST, runtime=replace(CONTAINERD, has_handler=False))
    assert (fault(served).code, pending_faults(served.members, served.state)) == ("gpu_lost", [])
    served.members["a"] = replace(served.members["a"], driver_fault=None)
    assert fault(served).code == "runtime_handler_missing"


def test_the_validator_must_be_ready_and_the_earliest_waiting_pod_is_quoted(served):
    served.add("a").allocatable[GPU] = 1
    served.state = replace(served.state, policy=Policy(False, True, None, False))
    served.state.operands.append(Operand("node-a", "ns/validator", "nvidia-operator-validator", False, ""))
    served.state.operands.append(
        Operand("node-a", "ns/kit", "nvidia-container-toolkit-daemonset", False, "Event: no image")
    )
    assert "Pod ns/kit is not Ready. Event: no image" in fault(served).message
    assert [each.code for each in pending_faults(served.members, served.state)] == ["validator_not_ready"]


@pytest.mark.parametrize(
    ("result", "code", "severity"), [("failed", "test_pod_failed", "error"), ("busy", "gpus_busy", "error")]
)
def test_the_pod_has_the_last_word(served, result, code, severity):
    served.add("a").allocatable[GPU] = 1
    assert (fault(served, result).code, fault(served, result).severity) == (code, severity)
    spec = served.objects[0]["spec"]
    assert (spec["runtimeClassName"], spec["containers"][0]["resources"]["limits"][GPU]) == ("nvidia", "1")


@pytest.mark.parametrize(
    ("facts", "allocatable", "shown"),
    [
        ({}, {GPU: 1}, "1"),
        ({}, {GPU: 4}, "1 (4 shares)"),
        ({}, {GPU: 0, f"{GPU}.shared": 4}, "1 (4 shares)"),
        ({"details": details(_1g_5gb=7)}, {GPU: 7}, "1"),
        ({"details": details(_1g_5gb=7)}, {GPU: 14}, "1 (14 shares)"),
    ],
)
def test_the_table_has_the_shares_that_the_node_offers(served, facts, allocatable, shown):
    served.add("a", **facts).allocatable.update(allocatable)
    row = proof_table(["a"], served.members, {"a": None}, ran_pods=True, cluster=served.state)[1]
    assert row.partition("580.95.05")[0].removeprefix("a").strip() == shown


def test_a_busy_node_is_shown_as_not_checked(served):
    served.add("a").allocatable[GPU] = 1
    table = proof_table(["a"], served.members, {"a": fault(served, "busy")}, ran_pods=True)
    assert table[1].endswith("not checked: gpus_busy")


@pytest.mark.parametrize(
    ("results", "code"),
    [(["busy", "busy", "passed"], None), (["busy", "failed"], "test_pod_failed"), (["busy"] * 4, "gpus_busy")],
)
def test_a_drained_node_is_tried_until_it_has_room_or_the_time_is_up(served, monkeypatch, results, code):
    pauses, left = [], list(results)
    monkeypatch.setattr("time.sleep", pauses.append)
    monkeypatch.setattr("time.monotonic", lambda: sum(pauses))
    served.add("a").allocatable[GPU] = 1
    found = once_free(lambda: fault(served, left.pop(0)), 30, print)
    assert (found and found.code, left) == (code, [])


def test_under_dra_the_slices_count_and_the_pod_has_a_claim(fleet):
    fleet.runs("dra")
    node = fleet.add("a", device_ids=[A100] * 2)
    node.dra_devices.append("gpu")
    assert fault(fleet).code == "gpu_count_mismatch"
    node.dra_devices.append("gpu")
    assert fault(fleet) is None
    assert [item["kind"] for item in fleet.objects] == ["ResourceClaim", "Pod"]


def test_under_the_operators_cdi_the_pod_has_no_runtime_class_and_the_runtime_needs_cdi(served):
    served.add("a").allocatable[GPU] = 1
    served.runs("operator", labels={"app.kubernetes.io/version": "v26.7.0"})
    served.state = replace(served.state, policy=Policy(False, False, None, False, cdi=True))
    served.state.operands.append(Operand("node-a", "ns/validator", "nvidia-operator-validator", True, ""))
    assert (fault(served), "runtimeClassName" in served.objects[0]["spec"]) == (None, False)
    served.members["a"] = replace(served.members["a"], runtime=replace(CONTAINERD, cdi_enabled=False))
    assert fault(served).code == "cdi_disabled"


def test_facts_from_before_a_repartition_do_not_keep_the_first_wait_going(served):
    served.add("a", labels={"nvidia.com/mig.config.state": "success"}).allocatable[GPU] = 7
    assert [each.code for each in pending_faults(served.members, served.state)] == ["gpu_count_mismatch"]
    assert pending_faults(served.members, served.state, reads_again=True) == []
