"""The fourth layer: whether the Node takes pods, and can serve them as they are written."""

from __future__ import annotations

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes import cluster as cluster_codes
from ...module_utils._common.findings import Finding
from .._handoff import serving
from .._handoff.member import Placed
from .._handoff.proof import uses_crio_hook
from .._reports.tables import abridge
from .host import Examined
from .layer import Layer
from .operands import upgrade_in_progress
from .surroundings import Surroundings


def scheduling_layer(examined: Examined, placed: Placed, cluster: Cluster, surroundings: Surroundings) -> Layer:
    node, findings = placed.node, []
    if not node.ready and examined.runtime_up:
        findings.append(
            cluster_codes.NODE_NOT_READY.finding(
                f"Node {node.name} is not Ready.", f"Read `kubectl describe node {node.name}`, and the kubelet's log."
            )
        )
    # The operator cordons for its own upgrade, which is a finding already.
    if node.cordoned and not upgrade_in_progress(node):
        ours = placed.member.left_out_of_service
        findings.append(
            codes.NODE_CORDONED.finding(
                f"Node {node.name} is cordoned{', by a run that has not finished with it' if ours else ''}.",
                "Run that playbook again." if ours else f"When its work is done, run `kubectl uncordon {node.name}`.",
            )
        )
    pods = _pod_findings(
        cluster, node, surroundings, any_runtime_serves=examined.nvidia_is_default or uses_crio_hook(placed, cluster)
    )
    return Layer("kubelet", findings + pods)


def _pod_findings(
    cluster: Cluster, node: KubeNode, surroundings: Surroundings, *, any_runtime_serves: bool
) -> list[Finding]:
    present, waiting = surroundings.pods_on(node), surroundings.unscheduled
    if serving.uses_dra(cluster, node):
        if not waiting or surroundings.offers_resources:
            return []
        return [
            codes.POD_WITHOUT_CLAIM.finding(
                f"No node offers the GPU resource that these pods wait for: {abridge(waiting)}.",
                "Give them a ResourceClaim of DeviceClass gpu.nvidia.com instead.",
            )
        ]
    findings = []
    needs_class = "nvidia" in cluster.runtime_classes and not (
        any_runtime_serves or serving.injects_by_cdi(cluster, node) or any(each.uses_cdi for each in cluster.components)
    )
    classless = [pod.name for pod in present if not pod.runtime_class]
    if needs_class and (names := abridge(classless, surroundings.unscheduled_without_class)):
        findings.append(
            codes.POD_WITHOUT_RUNTIME_CLASS.finding(
                f"The default runtime gives no GPU, and these pods name no other: {names}.",
                "Add `runtimeClassName: nvidia` to them.",
            )
        )
    if cramped := [pod.name for pod in present if pod.default_shm]:
        findings.append(
            codes.POD_SHM_SMALL.finding(
                f"NCCL can run out of shared memory in these pods, whose /dev/shm is 64 MiB: {abridge(cramped)}.",
                "Mount an emptyDir with `medium: Memory` at /dev/shm.",
            )
        )
    return findings
