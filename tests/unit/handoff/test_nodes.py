from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.value_tree import get
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.labels import DEPLOY, OPERANDS, SHARING, WORKLOAD
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.node_change import ANNOTATION

from tests.support.handoff import ADOPTED, FROM_OPERATOR, details

OWN = {f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"}
SERVED = {**FROM_OPERATOR, "toolkit": "operator"}


def labels(plan, host="a"):
    return plan.changes.get(f"node-{host}", {}).get("labels", {})


def test_a_host_driver_node_is_fenced_until_its_exclusions_can_hold(fleet):
    node = fleet.add("a")
    fleet.add("b", **SERVED)
    first = fleet.plan()
    assert (labels(first), first.adoptions, labels(first, "b")) == ({OPERANDS: "false"}, ["node-a"], {})
    fleet.apply(first)
    assert fleet.plan().changes == {}
    node.labels.update(ADOPTED)
    second = fleet.plan()
    assert labels(second) == {**OWN, OPERANDS: None}
    fleet.apply(second)
    assert fleet.plan().lines == []
    fleet.members["a"] = replace(fleet.members["a"], **SERVED)
    assert labels(fleet.plan()) == dict.fromkeys(OWN, "true")


def test_an_adopted_node_is_excluded_without_stopping_its_pods(fleet):
    fleet.add("a", labels=ADOPTED)
    fleet.add("b", **SERVED)
    assert labels(fleet.plan()) == OWN


def test_an_administrators_fence_stays(fleet):
    node = fleet.add("a", labels={OPERANDS: "false"})
    fleet.add("b", **SERVED)
    fleet.apply(fleet.plan())
    node.labels.update(ADOPTED)
    assert fleet.plan().changes == {}


def test_the_operators_toolkit_waits_for_the_restart_permission(fleet):
    fleet.add("a", allow_restart=False, **FROM_OPERATOR)
    plan = fleet.plan()
    assert (labels(plan), plan.findings[0].remedy) == (
        {OPERANDS: "false"},
        "To finish, run: again -e gpufleet_allow_restart=true",
    )
    fleet.apply(plan)
    fleet.members["a"] = replace(fleet.members["a"], allow_restart=True)
    plan = fleet.plan()
    assert (plan.changes, plan.node_work["a"].change["labels"], plan.node_work["a"].drain) == (
        {},
        {OPERANDS: None},
        False,
    )


def test_pre_installed_is_reset_on_a_node_without_a_driver(fleet):
    fleet.add("a", labels={**ADOPTED, f"{DEPLOY}driver": "pre-installed"}, **SERVED)
    assert labels(fleet.plan()) == {f"{DEPLOY}driver": "true"}


def test_a_sharing_label_follows_its_config_and_goes_with_the_wish(fleet):
    fleet.add("a", sharing=Sharing("time_slicing", 4))
    first = fleet.plan()
    assert labels(first) == {}
    fleet.apply(first)
    second = fleet.plan()
    assert labels(second) == {SHARING: "time-slicing-4"}
    fleet.apply(second)
    fleet.members["a"] = replace(fleet.members["a"], sharing=None)
    third = fleet.plan()
    assert (labels(third), third.deliver, third.retires_settings) == ({SHARING: None}, False, True)


def test_a_change_of_mps_waits_for_a_drain_and_keeps_the_old_config_until_then(fleet):
    node = fleet.add("a", labels={SHARING: "mps-2"}, sharing=Sharing("mps", 4))
    node.allocatable["nvidia.com/gpu"] = 2
    fleet.apply(fleet.plan())
    plan = fleet.plan()
    assert (plan.changes, plan.node_work["a"].change["labels"], plan.node_work["a"].drain) == (
        {},
        {SHARING: "mps-4"},
        True,
    )
    assert {"mps-2", "mps-4"} < set(fleet.values["devicePlugin"]["config"]["data"])


def test_a_node_in_a_driver_upgrade_is_not_fenced(fleet):
    paused = {**ADOPTED, f"{DEPLOY}driver": "true", f"{DEPLOY}container-toolkit": "paused-for-driver-upgrade"}
    fleet.add("a", labels=paused, allow_restart=False, driver_files_on_host=False, toolkit="none")
    fleet.has_release(policy=Policy(True, True, None, False))
    plan = fleet.plan()
    assert (plan.changes, plan.node_work, fleet.values["driver"]["enabled"]) == ({}, {}, True)


def test_an_administrators_switch_stays_off_and_is_reported(fleet):
    fleet.add("a", labels={**ADOPTED, f"{DEPLOY}driver": "false"}, **SERVED)
    plan = fleet.plan()
    assert (plan.changes, [finding.code for finding in plan.findings]) == ({}, ["operand_switched_off"])


def test_a_custom_layout_restarts_the_manager_and_may_not_be_dropped_under_its_node(fleet):
    fleet.add("a", labels=ADOPTED, mig_layout={"1g.5gb": 3})
    plan = fleet.plan()
    assert plan.node_work["a"].restart == ["gpu-operator/nvidia-mig-manager"]
    fleet.apply(plan, node_work=True)
    fleet.members["a"] = replace(fleet.members["a"], mig_layout=None)
    with pytest.raises(Refusal, match="mig_unmanaged"):
        fleet.plan()


@pytest.mark.parametrize(
    ("other_taint", "tolerated"),
    [("node-role.kubernetes.io/control-plane", False), ("node.kubernetes.io/not-ready", False), ("system", True)],
)
def test_the_operator_goes_to_reserved_nodes_only_if_no_other_takes_it(fleet, other_taint, tolerated):
    fleet.add("a")
    fleet.add("cpu", has_cards=False, device_ids=[]).taints.append({"key": other_taint, "effect": "NoSchedule"})
    fleet.apply(fleet.plan(taints="gpu:NoSchedule"))
    for pod in ("operator", "node-feature-discovery.master", "node-feature-discovery.gc"):
        keys = [each["key"] for each in get(fleet.values, f"{pod}.tolerations", [])]
        assert keys[-1:] == ["gpu"] * tolerated


def test_only_our_own_taints_are_taken_back(fleet):
    node = fleet.add("a")
    theirs = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    node.taints.append(theirs)
    fleet.apply(fleet.plan(taints="team=ml:NoSchedule, gpu:NoSchedule"))
    assert len(node.taints) == 2
    tolerated = {each["key"] for each in fleet.values["daemonsets"]["tolerations"]}
    assert tolerated == {"nvidia.com/gpu", "team", "gpu", "gpufleet.nvidia/maintenance"}
    plan = fleet.plan()
    fleet.apply(plan)
    assert (node.taints, [finding.code for finding in plan.findings]) == ([theirs], ["taint_not_tolerated"])


def test_a_layout_is_set_only_in_a_drained_turn_after_its_strategy(fleet):
    fleet.add("a", labels=ADOPTED, mig_layout="all-balanced")
    fleet.add("b", labels=ADOPTED, mig_layout="all-disabled")
    plan = fleet.plan()
    assert (plan.changes, list(plan.node_work), fleet.values["mig"]["strategy"]) == ({}, ["a"], "mixed")
    assert plan.node_work["a"].mig == {"1g.5gb": 2, "2g.10gb": 1, "3g.20gb": 1}
    assert "eviction" in [right.get("subresource") for right in fleet.rights]


@pytest.mark.parametrize(("layout", "node_work"), [("keep", []), ("all-disabled", ["a"])])
def test_the_mig_manager_stays_off_hand_made_partitions_until_a_turn(fleet, layout, node_work):
    fleet.add("a", labels=ADOPTED, details=details(_3g_20gb=2), mig_layout=layout)
    plan = fleet.plan()
    assert (labels(plan), list(plan.node_work)) == ({f"{DEPLOY}mig-manager": "false"}, node_work)


@pytest.mark.parametrize(("present", "drained"), [({}, False), (ADOPTED, True)])
def test_a_node_that_serves_pods_is_drained_before_it_goes_to_vms(fleet, present, drained):
    fleet.add("a", labels=present, workload="vm-passthrough", **FROM_OPERATOR)
    plan = fleet.plan()
    assert (plan.node_work["a"].change["labels"] if drained else labels(plan)) == {WORKLOAD: "vm-passthrough"}
    assert fleet.values["sandboxWorkloads"]["enabled"]


def test_cards_that_somebody_bound_to_vfio_are_left_alone(fleet):
    fleet.add("a", device_ids=[], driver="none", toolkit="none")
    assert labels(fleet.plan()) == {OPERANDS: "false"}


def test_a_version_1_record_is_read_and_a_newer_one_refused(fleet):
    node = fleet.add("a", labels={SHARING: "mps-2"})
    fleet.apply(fleet.plan())
    node.annotations[ANNOTATION] = f'{{"version": 1, "labels": ["{SHARING}"], "excluded": [], "taints": []}}'
    assert labels(fleet.plan()) == {SHARING: None}
    node.annotations[ANNOTATION] = '{"version": 2}'
    with pytest.raises(Refusal, match="record_unreadable"):
        fleet.plan()
