"""The third layer: whether the cluster offers the GPUs that the host has."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.findings import Finding
from .._handoff import partitions, serving
from .._handoff.member import NOBODY, Placed
from .._handoff.proof import cluster_fault
from . import operands
from .host import as_error
from .layer import Layer


def allocator_layer(placed: Placed, cluster: Cluster, below: list[Layer]) -> Layer:
    node, dra = placed.node, serving.uses_dra(cluster, placed.node)
    owner = "dra" if dra else "device_plugin" if serving.has_stack(cluster) or serving.offered(node) else NOBODY
    can_serve = node.ready and all(layer.works for layer in below)
    fault = _doubled_allocator(node) or (_fault(placed, cluster, dra=dra) if can_serve else None)
    told = {(each.code, each.severity) for layer in below for each in layer.findings}
    findings = [fault] if fault and (fault.code, fault.severity) not in told else []
    named = {each.code for layer in below for each in layer.findings} | {each.code for each in findings}
    # It is not why the Node is unserved now, but it stops the next pod.
    if (obstacle := operands.obstacle(cluster, node, operands.ANY)) and obstacle.code not in named:
        findings.append(replace(obstacle, severity="warning"))
    return Layer(owner, findings + operands.doubled_nfd(cluster, node), waits=not can_serve)


def _fault(placed: Placed, cluster: Cluster, *, dra: bool) -> Finding | None:
    upgrade, unserved = operands.upgrade_in_progress(placed.node), cluster_fault(placed, cluster)
    cause = unserved and as_error(operands.obstacle(cluster, placed.node, operands.ALLOCATOR) or upgrade or unserved)
    return _mig_fault(placed, dra=dra) or cause or upgrade


def _doubled_allocator(node: KubeNode) -> Finding | None:
    if not (node.dra_devices and serving.offered(node)):
        return None
    return handoff_codes.ALLOCATOR_CONFLICT.finding(
        "A device plugin and the DRA driver both offer the GPUs, so two pods can get the same one.",
        "Uninstall one of them, or keep it off this Node.",
    )


def _mig_fault(placed: Placed, *, dra: bool) -> Finding | None:
    details, state = placed.member.details, placed.node.labels.get(partitions.STATE)
    if state == "failed":
        return serving.mig_failure(placed.node.name)
    # The DRA driver can make instances as pods ask for them.
    empty = sum(gpu.mig_mode and not gpu.mig_instances for gpu in details.gpus) if details and not dra else 0
    if not empty or state == "pending":
        return None
    return codes.MIG_INSTANCES_MISSING.finding(
        f"{empty} of the GPUs are in MIG mode without an instance, as after a reboot, and so serve no pod.",
        "Give the node an operator_handoff_mig_layout, make the instances again, or turn MIG off.",
    )
