"""`audit`, `verify` and the check before an uncordon judge a node by the same rules."""

import json
import random
from dataclasses import asdict, replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.details import Details, GpuDetails
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.layers import judge
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.surroundings import Surroundings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.decode import decode
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import Member, place
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import first_fault, pending_faults, prove
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._health import check
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._health.rule import DRIVER, Effect, Fix, Rule
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support.audit import ServedFleet, codes
from tests.support.handoff import CONTAINERD, details

GPU, DEPLOY = "nvidia.com/gpu", marks.DEPLOY
UPGRADE, MIG_STATE = "nvidia.com/gpu-driver-upgrade-state", "nvidia.com/mig.config.state"
NO_INSTANCES = Details("13.0", [GpuDetails(40960, True, True, {})], False)
TAINT = {"key": "team", "effect": "NoSchedule"}
STACK, __, VERIFY = read_handoff_settings({})


def error(code):
    return Finding(code, "error", f"Invented {code}.", "Fix it.")


@pytest.fixture
def fleet():
    return ServedFleet()


def audited(fleet):
    return fleet.report()["nodes"]["a"]


def verified(fleet):
    return prove(fleet.members, fleet, STACK, VERIFY, run_pods=False).get("a")


def before_uncordon(fleet):
    (placed,) = place(fleet.members, fleet.state)[0]
    return first_fault(placed, fleet.state)


def answers(fleet):
    """The audit's first fault, verify's, the rollout's, and whether verify waits."""
    others = [each and each.code for each in (verified(fleet), before_uncordon(fleet))]
    return audited(fleet)["first_fault"], *others, bool(pending_faults(fleet.members, fleet.state))


def random_node(seed):
    """Mostly healthy in each respect, so that every layer gets to be the first that is broken."""
    dice, fleet = random.Random(seed), ServedFleet()

    def pick(usual, *others):
        return dice.choice(others) if dice.random() < 0.12 else usual

    def some(*names):
        return pick([], *([error(name)] for name in names))

    service = some("runtime_down", "cri_disabled")
    found = {
        "driver": some("gpu_lost", "driver_absent", "driver_not_loaded") + some("next_boot_without_driver", "refused"),
        "runtime": service or some("toolkit_out_of_step", "cgroup_driver_mismatch"),
        "runtime_up": not service or (service[0].code == "cri_disabled" and dice.random() < 0.5),
        "nvidia_is_default": pick(False, True),
        "handler": pick(None, error("runtime_handler_missing")),
        "stale_specs": some("cdi_spec_stale"),
        "taints": pick([], [TAINT]),
    }
    runtime = replace(
        CONTAINERD,
        kind=pick("containerd", "cri-o"),
        has_handler=pick(True, False, None),
        cdi_enabled=pick(True, False),
        binary_fault=pick(None, error("toolkit_absent")),
    )
    node = fleet.serve(
        "a",
        found,
        runtime=runtime,
        driver=dice.choice(["host", "operator", "none"]),
        toolkit=dice.choice(["host", "host", "operator", "none"]),
        in_cluster=pick(True, True, False),
        workload=pick(None, "vm-passthrough", "container"),
        lost_gpus=pick(None, None, Finding("gpu_lost", "error", "Fewer than recorded.", "")),
        hook_fault=pick(None, error("cdi_hook_missing")),
        cuda_version=pick(None, "14.0"),
        details=pick(details(), details(_1g_5gb=7), NO_INSTANCES, None),
        sharing=pick(None, Sharing("time_slicing", 4)),
    )
    node.allocatable[GPU] = pick(1, 0, 0, 2)
    node.taints.extend(pick([], [TAINT]))
    node.dra_devices.extend(pick([], ["gpu"]))
    node.labels[f"{DEPLOY}driver"] = dice.choice(["true", "false"])
    node.labels.update(pick({}, {UPGRADE: "upgrade-failed"}, {UPGRADE: "drain-required"}))
    node.labels.update(pick({}, {MIG_STATE: "failed"}, {f"{DEPLOY}device-plugin": "paused-for-mig-change"}))
    fleet.state.operands[0] = replace(fleet.state.operands[0], ready=pick(True, False))
    app = dice.choice(["nvidia-driver-daemonset", "nvidia-container-toolkit-daemonset", "nvidia-device-plugin"])
    fleet.state.operands.extend(pick([], [Operand(node.name, "ns/pod", app, False, "ImagePullBackOff")]))
    policy = replace(fleet.state.policy, driver=dice.random() < 0.5, toolkit=dice.random() < 0.5, cdi=pick(True, False))
    fleet.change(
        nodes=[replace(node, ready=pick(True, False), cordoned=pick(False, True))],
        policy=pick(policy, None),
        runtime_classes=pick({"nvidia": ""}, {}),
        nvidia_class_handler=pick("nvidia", "runc"),
    )
    return fleet


def test_what_verify_names_is_among_the_audits_findings():
    named = set()
    for seed in range(3000):
        fleet = random_node(seed)
        # Without the report, whose schema is slow to check.
        fault, (__, layers) = verified(fleet), judge("a", fleet.examined["a"], Surroundings(fleet.state, []))
        listed = [(each.code, each.message) for layer in layers for each in layer.findings]
        named.add(fault and fault.code)
        if fault:
            assert (fault.code, fault.message) in listed, seed
        if fleet.members["a"].in_cluster:
            assert before_uncordon(fleet) == fault, seed
            assert fault or not pending_faults(fleet.members, fleet.state), seed
    assert None in named
    assert len(named) >= 18, named


@pytest.mark.parametrize(
    ("effect", "fix", "stops", "waits"),
    [
        (Effect.DOWN, Fix.BY_HAND, True, False),
        (Effect.DOWN, Fix.BY_CLUSTER, True, True),
        (Effect.UNFIT, Fix.ON_HOST, True, False),
        (Effect.SUSPECT, Fix.BY_HAND, False, False),
        (Effect.SERVES, Fix.BY_HAND, False, False),
    ],
)
def test_a_new_rule_reaches_all_three(fleet, monkeypatch, effect, fix, stops, waits):
    fleet.serve("a")
    monkeypatch.setattr(check, "RULES", [Rule(DRIVER, lambda seen: error("too_hot"), effect, fix), *check.RULES])
    stopped = "too_hot" if stops else None
    assert answers(fleet) == ("too_hot", stopped, stopped, waits)


def test_a_rollouts_own_marks_are_no_fault_to_it_and_hide_none(fleet):
    node = fleet.serve("a")
    node.labels.update({UPGRADE: "upgrade-required", f"{DEPLOY}driver": "true"})
    fleet.change(nodes=[replace(node, cordoned=True, annotations={marks.RECORD: '{"step": "verify"}'})])
    assert answers(fleet) == ("migration_unfinished", None, None, False)
    node.allocatable.clear()
    assert answers(fleet) == ("migration_unfinished", "allocator_missing", "allocator_missing", True)


@pytest.mark.parametrize(
    ("found", "facts", "code"),
    [
        ({}, {"sharing": Sharing("time_slicing", 4)}, "sharing_differs"),
        ({"taints": [TAINT]}, {}, "taints_differ"),
        ({"unpatched_driver": [error("unpatched")]}, {}, "unpatched"),
        ({"runtime": [error("cri_disabled")]}, {}, "cri_disabled"),
        ({"runtime": [error("runtime_down")], "runtime_up": False}, {}, "runtime_down"),
    ],
)
def test_only_an_audit_fails_a_node_that_still_serves(fleet, found, facts, code):
    fleet.serve("a", found, **facts)
    assert answers(fleet) == (code, None, None, False)


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        ({"lost_gpus": error("gpu_lost")}, "gpu_lost"),
        ({"driver_fault": error("driver_incomplete"), "doubled_driver": error("drivers_doubled")}, "drivers_doubled"),
        ({"runtime": replace(CONTAINERD, binary_fault=error("toolkit_absent"))}, "toolkit_absent"),
        ({"runtime": replace(CONTAINERD, has_handler=False), "toolkit": "none"}, "toolkit_absent"),
    ],
)
def test_all_three_name_a_hosts_fault_by_its_cause(fleet, facts, code):
    fleet.serve("a", **facts).allocatable.clear()
    assert answers(fleet) == (code, code, code, False)
    assert decode(Member, json.loads(json.dumps(asdict(fleet.members["a"])))) == fleet.members["a"]


def test_a_taint_that_keeps_the_plugin_away_is_named_and_waited_for(fleet):
    node = fleet.serve("a")
    node.taints.append(TAINT)
    node.allocatable.clear()
    assert answers(fleet) == (*["taint_not_tolerated"] * 3, True)


def test_a_runtime_that_is_down_is_why_the_node_is_not_ready_and_may_come_back(fleet):
    node = fleet.serve("a", {"runtime": [error("runtime_down")], "runtime_up": False})
    fleet.change(nodes=[replace(node, ready=False)])
    assert answers(fleet) == (*["runtime_down"] * 3, True)


def test_a_mig_fault_stops_only_a_node_that_does_not_serve(fleet):
    node = fleet.serve("a")
    node.labels[MIG_STATE] = "failed"
    assert answers(fleet) == ("mig_failed", None, None, False)
    node.allocatable.clear()
    assert answers(fleet) == (*["mig_failed"] * 3, True)


def test_a_node_without_any_instance_fails_although_its_counts_agree(fleet):
    fleet.serve("a", details=NO_INSTANCES).allocatable.clear()
    assert answers(fleet) == (*["mig_instances_missing"] * 3, False)


def test_a_fault_that_only_an_audit_reads_hides_none_that_verify_names(fleet):
    fleet.serve("a", {"stale_specs": [error("cdi_spec_stale")]}).allocatable.clear()
    assert (codes(audited(fleet)), verified(fleet).code) == (
        ["cdi_spec_stale", "allocator_missing"],
        "allocator_missing",
    )
