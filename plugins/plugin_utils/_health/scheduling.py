"""The scheduling rules: whether the Node takes pods, and can serve them as they are written."""

from __future__ import annotations

from contextlib import suppress

from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes.cluster import NODE_NOT_READY
from ...module_utils._common.codes.repair import NODE_QUARANTINED
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.redact import redact
from .._handoff import serving
from .._repair.record import record_of
from .._reports.tables import abridge
from . import operands, requested, runtime
from .observed import Observed


def without_node(seen: Observed) -> Finding | None:
    return seen.unplaced


def not_ready(seen: Observed) -> Finding | None:
    node = seen.node
    if node is None or node.ready or runtime.down(seen):
        return None
    return NODE_NOT_READY.finding(
        f"Node {node.name} is not Ready.", f"Read `kubectl describe node {node.name}`, and the kubelet's log."
    )


def cordoned(seen: Observed) -> Finding | None:
    """The operator cordons for its own upgrade, which is a finding already."""
    node, ours = seen.node, seen.member.left_out_of_service
    if node is None or not node.cordoned or operands.upgrade_in_progress(node):
        return None
    if reason := _quarantined_for(node):
        return NODE_QUARANTINED.finding(redact(reason), "Once it is well, run gpufleet.nvidia.repair to release it.")
    return codes.NODE_CORDONED.finding(
        f"Node {node.name} is cordoned{', by a run that has not finished with it' if ours else ''}.",
        "Run that playbook again." if ours else f"When its work is done, run `kubectl uncordon {node.name}`.",
    )


def _quarantined_for(node: KubeNode) -> str | None:
    """`repair` names a damaged record."""
    with suppress(Refusal):
        return record_of(node).quarantined
    return None


def pods_without_claim(seen: Observed) -> Finding | None:
    node, cluster, around = seen.node, seen.cluster, seen.surroundings
    if not (node and cluster and around and around.unscheduled):
        return None
    if around.offers_resources or not serving.uses_dra(cluster, node):
        return None
    return codes.POD_WITHOUT_CLAIM.finding(
        f"No node offers the GPU resource that these pods wait for: {abridge(around.unscheduled)}.",
        "Give them a ResourceClaim of DeviceClass gpu.nvidia.com instead.",
    )


def pods_without_class(seen: Observed) -> Finding | None:
    node, cluster, around = seen.node, seen.cluster, seen.surroundings
    if not (node and cluster and around and "nvidia" in cluster.runtime_classes) or serving.uses_dra(cluster, node):
        return None
    by_cdi = serving.injects_by_cdi(cluster, node) or any(each.uses_cdi for each in cluster.components)
    if by_cdi or seen.member.runtime.nvidia_is_default or runtime.uses_crio_hook(seen):
        return None
    classless = [pod.name for pod in around.pods_on(node) if not pod.runtime_class]
    if not (names := abridge(classless, around.unscheduled_without_class)):
        return None
    return codes.POD_WITHOUT_RUNTIME_CLASS.finding(
        f"The default runtime gives no GPU, and these pods name no other: {names}.",
        "Add `runtimeClassName: nvidia` to them.",
    )


def pods_with_small_shm(seen: Observed) -> Finding | None:
    node, cluster, around = seen.node, seen.cluster, seen.surroundings
    cramped = [pod.name for pod in around.pods_on(node) if pod.default_shm] if node and around else []
    if not (node and cluster and cramped) or serving.uses_dra(cluster, node):
        return None
    return codes.POD_SHM_SMALL.finding(
        f"NCCL can run out of shared memory in these pods, whose /dev/shm is 64 MiB: {abridge(cramped)}.",
        "Mount an emptyDir with `medium: Memory` at /dev/shm.",
    )


def taints_differ(seen: Observed) -> list[Finding]:
    return requested.taint_findings(seen.node, seen.examined.taints) if seen.node and seen.examined else []
