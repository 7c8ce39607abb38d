"""Network cards are offered under nvidia.com/ too."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_pods import summarise_pod
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.pods import returns_harmlessly
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.service import must_serve, service_fault

from tests.support.api_objects import cluster_policy, node, observe
from tests.support.audit import ServedFleet
from tests.support.handoff import Fleet
from tests.support.transition import TARGET, LiveFleet

GPUS = [f"nvidia.com/{name}" for name in ("gpu", "gpu.shared", "mig-1g.5gb", "mig-1c.3g.20gb.shared", "mig-1g.10gb.me")]
NICS = [f"nvidia.com/{name}" for name in ("hostdev", "mlnxnics", "gpudirect_rdma", "gpu0-rail", "mig-net", "rdma_a")]
ONE_GPU, NIC, CARD = {"nvidia.com/gpu": 1}, {"nvidia.com/hostdev": 8}, {"nvidia.com/GA102GL_A10": 2}


def pod(resource):
    containers = [{"resources": {"limits": {resource: "2"}}}]
    spec = {"containers": containers, "tolerations": [{"operator": "Exists"}]}
    return {"metadata": {"namespace": "y", "name": "x"}, "spec": spec}


@pytest.mark.parametrize("resource", GPUS + NICS)
def test_nodes_drains_and_the_audit_agree_on_what_a_gpu_is(machine, resource):
    (seen,) = observe(machine, [], [node("a", allocatable={resource: 2})]).nodes
    verdicts = {bool(seen.allocatable), not returns_harmlessly(pod(resource)), bool(summarise_pod(pod(resource)).gpus)}
    assert verdicts == {resource in GPUS}


def test_a_resource_named_after_a_card_counts_only_on_a_node_for_vms(machine):
    labelled = {"nvidia.com/gpu.workload.config": "vm-passthrough"}
    nodes = [node("a", labelled, CARD | NIC), node("b", allocatable=CARD | NIC)]
    cluster = observe(machine, [cluster_policy(sandboxWorkloads={"enabled": True})], nodes)
    assert [each.allocatable for each in cluster.nodes] == [CARD, {}]
    assert not returns_harmlessly(pod(*CARD))


def test_a_storage_node_with_network_cards_does_not_stop_a_handoff(machine):
    fleet = Fleet()
    fleet.add("a")
    fleet.state = observe(machine, [], [node("a"), node("storage", allocatable=NIC)])
    assert fleet.plan().deliver


def test_network_cards_are_not_taken_for_shared_gpus_or_for_a_node_to_label(machine):
    fleet = LiveFleet()
    fleet.join("a")
    fleet.state = observe(machine, [], [node("a", allocatable=ONE_GPU | NIC), node("storage", allocatable=NIC)])
    fleet.runs("device_plugin", "plugin", "plugin")
    plan = fleet.plan()
    assert (plan.refused, plan.node_plans["a"].record.resources) == ({}, ONE_GPU)
    assert list(fleet.preparation().opt_outs.labels) == ["node-a"]


@pytest.mark.parametrize("gpus", [ONE_GPU, {}])
def test_a_stored_record_that_lists_network_cards_does_not_wait_for_them(gpus):
    fleet = LiveFleet()
    rebooted = replace(fleet.join("a", target=TARGET), boot_id="later", allocatable=gpus)
    node_plan = fleet.plan("upgrade").node_plans["a"]
    node_plan = replace(node_plan, record=replace(node_plan.record, resources=gpus | NIC))
    assert (must_serve(node_plan), service_fault(node_plan, fleet.state, rebooted)) == (bool(gpus), None)


def test_network_cards_do_not_hide_a_pod_that_waits_for_a_gpu_resource_under_dra(machine):
    fleet = ServedFleet()
    fleet.serve("a")
    (seen,) = observe(machine, [], [node("a", allocatable=NIC)]).nodes
    fleet.change(nodes=[replace(seen, dra_devices=["gpu"])])
    fleet.pods.append(summarise_pod(pod("nvidia.com/gpu")))
    assert "pod_without_claim" in str(fleet.report())
