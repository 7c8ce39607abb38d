"""Whether the cluster serves a node again as it must after its migration."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._cluster.resources import is_gpu_resource
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import cluster as cluster_codes
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding, tally
from .._handoff import cdi_hook, labels, serving
from .._handoff.waiting import without_validator
from .node_plan import NodePlan, resources_of
from .record import MIGRATE, Record


def must_serve(node_plan: NodePlan) -> bool:
    """A node that offered no GPUs with its own driver is not expected to now."""
    record = node_plan.record
    if node_plan.is_undo or record.target:
        return bool(_gpus_before(record, for_vms=True))
    return record.direction == MIGRATE or record.before.served


def service_fault(node_plan: NodePlan, cluster: Cluster, node: KubeNode) -> Finding | None:
    """The validator takes either driver and checks only when it starts. Step pause has made sure that it is new."""
    record, look = node_plan.record, _look_at(node)
    if not node.ready or (node.boot_id == record.boot_id and not node_plan.is_undo):
        return cluster_codes.NODE_NOT_READY.finding(
            f"The kubelet of Node {node.name} has not reported Ready.", f"Read `kubectl describe node {node.name}`."
        )
    if not must_serve(node_plan):
        return None
    trouble = serving.operand_trouble(cluster, node)
    ready = [operand for operand in cluster.operands_on(node.name) if operand.ready]
    if record.direction == MIGRATE and not any(map(serving.is_driver, ready)):
        return codes.OPERAND_NOT_READY.finding(f"Node {node.name} has no Ready driver pod.{trouble}", look)
    return offer_fault(_gpus_before(record, for_vms=labels.is_for_vms(cluster, node)), cluster, node)


def offer_fault(before: Mapping[str, int], cluster: Cluster, node: KubeNode) -> Finding | None:
    """Why the Node does not yet offer these again."""
    offered, trouble, look = resources_of(node), serving.operand_trouble(cluster, node), _look_at(node)
    # It may be more: a reboot brings back a GPU that the plugin had marked unhealthy.
    if not offered or any(offered.get(name, 0) < count for name, count in before.items()):
        return codes.GPU_COUNT_MISMATCH.finding(
            f"Node {node.name} offered {tally(before)}, and now offers {tally(offered)}.{trouble}", look
        )
    hook = cdi_hook.running_hook(cluster) if cdi_hook.is_deployed(cluster) else None
    if hook and (fault := cdi_hook.unprovided(hook, cluster, node)):
        return fault
    return without_validator(cluster, node) if serving.has_validator(cluster, node) else None


def _look_at(node: KubeNode) -> str:
    return f"Read `kubectl get pods -A --field-selector spec.nodeName={node.name}`."


def _gpus_before(record: Record, *, for_vms: bool) -> dict[str, int]:
    """An older release's record also lists network cards."""
    return {
        name: count
        for name, count in record.resources.items()
        if is_gpu_resource(name, for_vms=for_vms) or not name.startswith("nvidia.com/")
    }
