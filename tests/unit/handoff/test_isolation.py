"""Toolkits that ignore NVIDIA_VISIBLE_DEVICES in unprivileged containers, and the way there."""

import base64
import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.marks import STANDALONE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand, Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.shown_values import ACCEPT_VARIABLE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.toolkit import ACCEPT_UNPRIVILEGED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.gpu_containers import GpuContainer
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.variable_users import (
    VariableUsers,
    find_variable_users,
)

from tests.support.audit import ServedFleet, codes
from tests.support.drivers import candidate
from tests.support.handoff import CONTAINERD
from tests.support.machine import A100
from tests.support.planning import Archive
from tests.support.transition import LiveFleet

PLUGIN = {"stack": "device_plugin"}
BY_CDI = {"stack": "device_plugin", "device_list_strategy": "cdi-cri"}


@pytest.mark.parametrize(
    ("line", "strict"), [("{} = false # no", True), ("{}=true", False), ("#{} = false", False), ("", False)]
)
def test_the_setting_is_read_on_any_host(machine, line, strict):
    machine.add_device(A100)
    machine.write("/etc/nvidia-container-runtime/config.toml", line.format(ACCEPT_UNPRIVILEGED))
    assert candidate(Archive(machine), "migrate").member.strict_devices == strict


def test_the_plugin_gets_sys_admin_before_its_host_is_closed(fleet):
    fleet.add("a", strict_devices=False)
    fleet.plan(**PLUGIN, device_list_strategy="envvar")
    assert "securityContext" not in fleet.values
    fleet.plan(**PLUGIN)
    assert fleet.values["securityContext"] == {"capabilities": {"add": ["SYS_ADMIN"]}}


@pytest.mark.parametrize("values", [{"compatWithCPUManager": True}, {"securityContext": {"privileged": True}}])
def test_a_plugin_that_the_user_made_privileged_stays_so(fleet, values):
    fleet.add("a", strict_devices=True)
    fleet.plan(**BY_CDI, values=values)
    assert fleet.values.get("securityContext") == values.get("securityContext")


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({**PLUGIN, "device_list_strategy": "envvar"}, "device_list_strategy to cdi-cri"),
        ({**BY_CDI, "values": {"securityContext": {"capabilities": {"drop": ["ALL"]}}}}, "Add SYS_ADMIN"),
    ],
)
def test_values_that_leave_pods_without_gpus_are_refused(fleet, variables, remedy):
    fleet.add("a", strict_devices=True)
    with pytest.raises(Refusal, match=f"values_conflict. On a, .*{remedy}"):
        fleet.plan(**variables)


def warned(plan):
    return [f"{each.message} {each.remedy}" for each in plan.findings if each.code == "gpus_not_isolated"]


@pytest.mark.parametrize(
    ("runtime", "kubernetes", "strategy"),
    [
        ({}, "v1.34.3", "cdi-cri"),
        ({}, "v1.28.9", "cdi-annotations"),
        ({"version": "1.7.1"}, "v1.34.3", "cdi-annotations"),
        ({"version": "1.6.20", "cdi_enabled": False, "supports_cdi": False}, "v1.34.3", "volume-mounts"),
        ({"cdi_enabled": False}, "v1.34.3", "envvar"),
    ],
)
def test_the_plugin_leaves_the_variable_for_what_every_runtime_reads(fleet, runtime, kubernetes, strategy):
    fleet.add("a", strict_devices=False)
    fleet.add("b", strict_devices=False, runtime=replace(CONTAINERD, **runtime))
    fleet.state = replace(fleet.state, version=kubernetes)
    plan = fleet.plan(**PLUGIN)
    assert fleet.values["deviceListStrategy"] == strategy
    assert plan.closing == ([] if strategy == "envvar" else ["a", "b"])
    assert plan.mounting == (["a", "b"] if strategy == "volume-mounts" else [])


@pytest.mark.parametrize(
    "variables",
    [
        {**PLUGIN, "device_list_strategy": "envvar"},
        {**PLUGIN, "values": {"deviceListStrategy": "envvar,cdi-cri"}},
        {**PLUGIN, "values": {"config": {"name": "mine"}}},
        {**PLUGIN, "values": {"securityContext": {"capabilities": {"drop": ["ALL"]}}}},
        {"chart_version": "25.3"},
        {"device_list_strategy": "envvar"},
        {"values": {"devicePlugin": {"env": [{"name": "DEVICE_LIST_STRATEGY", "value": "envvar"}]}}},
    ],
)
def test_a_node_whose_allocator_depends_on_the_variable_stays_open(fleet, variables):
    fleet.add("a", strict_devices=False)
    plan = fleet.plan(**variables)
    assert (plan.closing, plan.node_work, len(warned(plan))) == ([], {}, 1)


@pytest.mark.parametrize("users", [VariableUsers(allocated=["ml/a"]), VariableUsers(unallocated=["ml/a"])])
def test_a_node_with_pods_that_depend_on_it_is_closed_only_drained_and_with_permission(fleet, users):
    fleet.add("a", strict_devices=False, variable_users=users)
    fleet.add("b", strict_devices=False, variable_users=users, allow_restart=False)
    plan = fleet.plan(**PLUGIN)
    assert (plan.closing, [(host, work.drain, work.closes) for host, work in plan.node_work.items()]) == (
        [],
        [("a", True, True)],
    )
    assert ["pod ml/a" in text and "gpufleet_allow_restart=true" in text for text in warned(plan)] == [True]


def test_containers_that_no_drain_moves_keep_their_node_open(fleet):
    fleet.add("a", strict_devices=False, variable_users=VariableUsers(outside_kubernetes=["container 3f2a"]))
    plan = fleet.plan()
    assert (plan.closing, plan.node_work, len(warned(plan))) == ([], {}, 1)


def test_a_node_is_closed_without_a_drain_but_only_after_its_old_plugin_pod_has_gone(fleet):
    node = fleet.add("a", strict_devices=False, variable_users=VariableUsers(unallocated=["plugin/old"]))
    fleet.state.operands.append(Operand(node.name, "plugin/old", "nvidia-device-plugin", True, "", needs_variable=True))
    fleet.apply(plan := fleet.plan(**PLUGIN))
    assert (plan.closing, plan.node_work) == (["a"], {})
    plan = fleet.plan(**PLUGIN)
    assert (plan.closing, "plugin/old" in warned(plan)[0]) == ([], True)


@pytest.mark.parametrize(
    ("facts", "closed"),
    [
        ({"toolkit": "none", "allow_restart": False}, True),
        ({}, True),
        ({"allow_restart": False}, False),
        ({"variable_users": VariableUsers(allocated=["ml/a"])}, False),
        ({"variable_users": VariableUsers(unallocated=["ml/a"])}, False),
        ({"runtime": replace(CONTAINERD, cdi_enabled=False, supports_cdi=False)}, False),
    ],
)
def test_the_operators_toolkit_is_closed_when_that_costs_no_pod_its_gpu(fleet, facts, closed):
    fleet.add("a", **{"toolkit": "operator", **facts})
    plan = fleet.plan()
    assert ({"name": ACCEPT_VARIABLE, "value": "false"} in fleet.values["toolkit"]["env"]) == closed
    assert bool(warned(plan)) != closed


def test_a_closed_operators_toolkit_is_never_opened_again(fleet):
    fleet.add("a", toolkit="operator", allow_restart=False)
    policy = Policy(False, True, None, False, cdi=True, toolkit_variables={ACCEPT_VARIABLE: "false"})
    fleet.has_release(policy=policy)
    fleet.plan()
    assert {"name": ACCEPT_VARIABLE, "value": "false"} in fleet.values["toolkit"]["env"]


def test_the_audit_reports_a_node_that_is_still_open():
    fleet, runtime = ServedFleet(), replace(CONTAINERD, nvidia_handlers=["nvidia"])
    fleet.serve("closed", runtime=runtime)
    fleet.serve("open", runtime=runtime, strict_devices=False)
    assert [codes(entry) for entry in fleet.report()["nodes"].values()] == [[], ["gpus_not_isolated"]]


def test_the_kubelets_checkpoint_tells_which_running_pods_were_served_through_the_variable(machine):
    answers = {
        "by-variable": b"NVIDIA_VISIBLE_DEVICES GPU-1",
        "ended": b"NVIDIA_VISIBLE_DEVICES GPU-2",
        "by-cdi": b"k8s.device-plugin.nvidia.com/gpu=GPU-3",
        "by-mounts": b"NVIDIA_VISIBLE_DEVICES /var/run/nvidia-container-devices",
    }
    entries = [
        {"PodUID": uid, "ResourceName": "nvidia.com/gpu", "AllocResp": base64.b64encode(answer).decode()}
        for uid, answer in answers.items()
    ]
    checkpoint = json.dumps({"Data": {"PodDeviceEntries": entries}})
    machine.write("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint", checkpoint)
    machine.write("/var/lib/kubelet/dra_manager_state", '{"PodUIDs":{"by-claim":{}}}')
    running = ("by-variable", "by-cdi", "by-mounts", "by-claim", "taker")
    for uid in running:
        notes = {f"io.kubernetes.cri.sandbox-{key}": uid for key in ("name", "uid")}
        bundle = {"annotations": {**notes, "io.kubernetes.cri.sandbox-namespace": "ml"}}
        machine.write(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{uid}/config.json", json.dumps(bundle))
    containers = [GpuContainer(uid, f"ml/{uid}", None, uid) for uid in running[1:]]
    containers += [GpuContainer("a", "ml/exporter", None, "e", has_sys_admin=True), GpuContainer("3f2a", None, None)]
    found = find_variable_users(machine, containers, "/var/lib/kubelet")
    assert found == VariableUsers(["ml/by-variable"], ["ml/taker"], ["container 3f2a"])


def test_the_operators_plugin_is_not_moved_to_the_variable_under_closed_hosts(fleet):
    fleet.add("a")
    with pytest.raises(Refusal, match=r"values_conflict.*DEVICE_LIST_STRATEGY"):
        fleet.plan(values={"devicePlugin": {"env": [{"name": "DEVICE_LIST_STRATEGY", "value": "envvar"}]}})


def test_a_plugin_whose_config_file_may_name_the_variable_keeps_its_node_open_beside_the_operator(fleet):
    node = fleet.add("a", labels={STANDALONE: "true"}, strict_devices=False)
    fleet.state.operands.append(Operand(node.name, "plugin/old", "nvidia-device-plugin", True, "", needs_variable=None))
    plan = fleet.plan()
    assert (plan.closing, "plugin/old" in warned(plan)[0]) == ([], True)


@pytest.mark.parametrize("cdi", [False, None])
def test_a_node_that_joins_a_cdi_fleet_without_cdi_stays_open_and_is_named(fleet, cdi):
    fleet.add("a", strict_devices=False, runtime=replace(CONTAINERD, cdi_enabled=cdi))
    plan = fleet.plan(**BY_CDI)
    assert (plan.closing, "CDI" in warned(plan)[0]) == ([], True)


def test_a_migration_does_not_open_a_closed_node():
    fleet = LiveFleet()
    fleet.operator()
    fleet.join("a", member={"strict_devices": True})
    assert [each.code for each in fleet.plan().refused["a"]] == ["feature_lost"]
    closed = {"toolkit": {"env": [{"name": ACCEPT_VARIABLE, "value": "false"}]}}
    assert fleet.plan(values=closed).refused == {}
