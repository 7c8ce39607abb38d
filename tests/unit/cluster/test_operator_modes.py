"""Sandbox workloads and NRI, read from the ClusterPolicy as the operator reads them."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.node_plan import NodeWork
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import prove
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.waiting import Waiter
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.service import service_fault
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support.api_objects import cluster_policy, observe
from tests.support.audit import VALIDATOR, ServedFleet
from tests.support.handoff import ADOPTED, CONTAINERD, FROM_OPERATOR, Fleet
from tests.support.transition import SERVED, TARGET, LiveFleet

WORKLOAD, VM, SANDBOX_VALIDATOR = "nvidia.com/gpu.workload.config", "vm-passthrough", "nvidia-sandbox-validator"
ON, OFF = {"enabled": True}, {"enabled": False}
VM_BY_DEFAULT = {**ON, "defaultWorkload": VM}
WORKLOADS = pytest.mark.parametrize(
    ("sandbox", "label", "for_vms"),
    [
        (ON, VM, True),
        (ON, "vm-vgpu", True),
        (ON, None, False),
        (ON, "vm-typo", False),
        (OFF, VM, False),
        ({**VM_BY_DEFAULT, **OFF}, None, False),
        (VM_BY_DEFAULT, None, True),
        (VM_BY_DEFAULT, "typo", True),
        (VM_BY_DEFAULT, "container", False),
    ],
)


@pytest.fixture
def configure(machine):
    def run(fleet, **spec):
        read = observe(machine, [cluster_policy(**{"driver": OFF, "toolkit": OFF, **spec})]).policy
        known = replace(read, setup=fleet.state.policy.setup) if fleet.state.policy else read
        fleet.state = replace(fleet.state, policy=known)

    return run


def faults(fleet):
    stack, __, desired = read_handoff_settings({})
    return prove(fleet.members, fleet, stack, desired, run_pods=False)


def ready(app):
    return Operand("node-a", f"gpu-operator/{app}-x", app, True, "")


@WORKLOADS
def test_verify_and_audit_skip_only_a_node_whose_gpus_go_to_vms(configure, sandbox, label, for_vms):
    fleet = ServedFleet()
    node = fleet.serve("a")
    node.labels.update({WORKLOAD: label} if label else {})
    node.allocatable.clear()
    configure(fleet, sandboxWorkloads=sandbox)
    assert ("a" in faults(fleet), "allocator_missing" in str(fleet.report())) == (not for_vms, not for_vms)


@WORKLOADS
@pytest.mark.parametrize("installed", [True, False])
def test_a_node_that_would_get_no_driver_pod_is_not_migrated(configure, installed, sandbox, label, for_vms):
    fleet = LiveFleet()
    fleet.join("a", {**SERVED, **({WORKLOAD: label} if label else {})})
    if installed:
        fleet.operator()
        configure(fleet, sandboxWorkloads=sandbox)
    plan = fleet.plan(values={} if installed else {"sandboxWorkloads": sandbox})
    assert [each.code for each in plan.refused.get("a", [])] == ["migration_unsupported"] * for_vms


def test_an_upgraded_node_for_vms_waits_for_its_own_validator(configure):
    fleet = LiveFleet()
    fleet.operator()
    configure(fleet, sandboxWorkloads=ON)
    node = fleet.join("a", {**ADOPTED, WORKLOAD: VM}, target=TARGET)
    node.allocatable.update({"nvidia.com/gpu": 0, "nvidia.com/GA102GL_A10": 1})
    node_plan, rebooted = fleet.plan("upgrade").node_plans["a"], replace(node, boot_id="later")
    assert f"no Ready {SANDBOX_VALIDATOR}" in service_fault(node_plan, fleet.state, rebooted).message
    fleet.state.operands.append(ready(SANDBOX_VALIDATOR))
    assert service_fault(node_plan, fleet.state, rebooted) is None
    assert service_fault(node_plan, fleet.state, replace(rebooted, allocatable={})).code == "gpu_count_mismatch"


@pytest.mark.parametrize(
    ("workload", "operands", "before", "after"),
    [
        (VM, OFF, [VALIDATOR], [SANDBOX_VALIDATOR]),
        ("container", ON, [SANDBOX_VALIDATOR], [VALIDATOR]),
        ("container", OFF, ["nvidia-vfio-manager"], []),
    ],
)
def test_a_change_of_workload_is_waited_for(configure, workload, operands, before, after):
    fleet = Fleet()
    fleet.add("a", labels={**ADOPTED, WORKLOAD: workload})
    configure(fleet, sandboxWorkloads=ON, driver=operands, toolkit=operands)
    waiter, work = Waiter(fleet, print, 0), NodeWork("node-a", {"labels": {WORKLOAD: workload}}, drain=True)
    fleet.state.operands[:] = map(ready, before)
    with pytest.raises(Refusal):
        waiter.for_work(work)
    fleet.state.operands[:] = map(ready, after)
    waiter.for_work(work)


@pytest.mark.parametrize(("workload", "drained"), [(VM, False), ("container", True)])
def test_a_node_that_is_for_vms_by_default_is_drained_only_to_leave_them(configure, workload, drained):
    fleet = Fleet()
    fleet.has_release()
    configure(fleet, sandboxWorkloads=VM_BY_DEFAULT)
    fleet.add("a", labels=ADOPTED, workload=workload, device_ids=[], **FROM_OPERATOR)
    plan = fleet.plan()
    change = plan.node_work["a"].change if drained else plan.changes["node-a"]
    assert (change["labels"][WORKLOAD], bool(plan.node_work)) == (workload, drained)


@pytest.mark.parametrize(("nri", "standalone"), [(True, False), (False, False), (True, True)])
def test_nri_mode_needs_no_handler_even_with_the_runtime_class(configure, nri, standalone):
    fleet = ServedFleet()
    node = fleet.serve("a", runtime=replace(CONTAINERD, has_handler=False), toolkit="operator")
    node.labels.update({marks.STANDALONE: "true"} if standalone else {})
    configure(fleet, toolkit=ON, cdi={**ON, "nriPluginEnabled": nri})
    fault = faults(fleet)["a"]
    assert (fault and fault.code) == (None if nri and not standalone else "runtime_handler_missing")


ONLY_FOR_VMS = {"sandboxWorkloads": VM_BY_DEFAULT, "driver": OFF, "devicePlugin": OFF, "gfd": OFF}


@pytest.mark.parametrize("in_use", [False, True])
def test_a_fleet_of_only_vm_hosts_needs_no_device_plugin(configure, in_use):
    fleet = Fleet()
    if in_use:
        fleet.has_release()
        configure(fleet, sandboxWorkloads=VM_BY_DEFAULT)
    fleet.add("a", labels=ADOPTED, **({"device_ids": []} if in_use else {"workload": VM}), **FROM_OPERATOR)
    plan = fleet.plan(values=ONLY_FOR_VMS)
    assert (fleet.values["devicePlugin"]["enabled"], fleet.values["sandboxWorkloads"]) == (False, VM_BY_DEFAULT)
    assert "operands" not in str(plan.changes)


@pytest.mark.parametrize("read", [True, False])
def test_one_node_for_containers_needs_the_device_plugin(read):
    fleet = Fleet()
    fleet.add("a", labels=ADOPTED, workload=VM, **FROM_OPERATOR)
    fleet.add("b", labels=ADOPTED)
    if not read:
        del fleet.members["b"]
    with pytest.raises(Refusal, match=r"devicePlugin\.enabled"):
        fleet.plan(values=ONLY_FOR_VMS, allow_partial=True)


def test_a_new_default_does_not_take_the_gpus_from_the_vms_of_an_unread_node(configure):
    fleet = Fleet()
    fleet.has_release()
    configure(fleet, sandboxWorkloads=VM_BY_DEFAULT)
    fleet.add("a", labels={**ADOPTED, WORKLOAD: "container"})
    unread = fleet.add("b", labels=ADOPTED)
    del fleet.members["b"]
    with pytest.raises(Refusal, match="would take the GPUs of Node node-b"):
        fleet.plan(allow_partial=True)
    unread.labels[WORKLOAD] = VM
    assert fleet.plan(allow_partial=True).deliver
