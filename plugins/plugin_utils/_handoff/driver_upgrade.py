"""Where the operator's own driver upgrade stands on a Node (pkg/upgrade in NVIDIA/k8s-operator-libs)."""

from __future__ import annotations

import re
from dataclasses import replace

from ...module_utils._cluster import marks
from ...module_utils._cluster.snapshot import Cluster, KubeNode, Operand, per_cluster
from ...module_utils._common.codes.audit import OPERAND_IMAGE_UNAVAILABLE
from ...module_utils._common.codes.handoff import OPERATOR_DRIVER_OUTDATED
from ...module_utils._common.codes.migration import OPERATOR_UPGRADING
from ...module_utils._common.findings import Finding
from . import serving
from .labels import DEPLOY, UPGRADE_STATE
from .running_driver import configured_version, runs_other_version

REQUIRED, RESTARTING, DONE, FAILED = "upgrade-required", "pod-restart-required", "upgrade-done", "upgrade-failed"
WAITING_FOR_JOBS = "wait-for-jobs-required"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
# The container's state, since the event of a failed pull outlives a later success.
_CANNOT_PULL = re.compile(r"Container \S+ is (ErrImagePull|ImagePullBackOff|InvalidImageName|ErrImageNeverPull)")
_HANDOFF = "gpufleet.nvidia.handoff with gpufleet_allow_restart=true"


def state_of(node: KubeNode) -> str:
    """Empty where the operator does not upgrade. It leaves the label behind on a Node that has lost its driver pod."""
    return node.labels.get(UPGRADE_STATE, "") if is_deployed(node, "driver") else ""


def is_deployed(node: KubeNode, operand: str) -> bool:
    return node.labels.get(f"{DEPLOY}{operand}", "").startswith(("true", "paused"))


def is_skipped(node: KubeNode) -> bool:
    return node.labels.get(SKIP) == "true"


def driver_pod(cluster: Cluster, node: KubeNode) -> Operand | None:
    return next(filter(serving.is_driver, cluster.operands_on(node.name)), None)


def is_current(cluster: Cluster, pod: Operand) -> bool:
    """Whether it was made from its DaemonSet's present template."""
    return any(
        each.name == pod.daemon_set and (each.up_to_date or each.generation == pod.generation)
        for each in cluster.daemon_sets
    )


def cannot_pull(pod: Operand) -> bool:
    return not pod.ready and _CANNOT_PULL.match(pod.trouble) is not None


def dead_end(cluster: Cluster, node: KubeNode) -> Finding | None:
    """A state that the operator does not leave by itself. The Node stays cordoned, and the others wait behind it."""
    state = state_of(node)
    if state not in (FAILED, RESTARTING) or (pod := driver_pod(cluster, node)) is None:
        return None
    if state == RESTARTING:
        # A failed pull is no restart, so the operator never gives up. A pod of an earlier template it replaces.
        return _image_missing(node, pod) if cannot_pull(pod) and is_current(cluster, pod) else None
    return None if pod.ready and is_current(cluster, pod) else _failed(cluster, node, pod)


def upgrade_fault(cluster: Cluster, node: KubeNode) -> Finding | None:
    """Why the Node does not rest on the driver that the operator is told to run."""
    if marks.is_unfinished(node.annotations) or not is_deployed(node, "driver"):
        return None
    if stuck := dead_end(cluster, node):
        return stuck
    state, pod, wanted = state_of(node), driver_pod(cluster, node), configured_version(cluster, node)
    outdated = f" It runs {pod.image}, and {wanted} is wanted." if pod and runs_other_version(pod, wanted) else ""
    if state in ("", DONE) or (state == REQUIRED and is_skipped(node)):
        return _outdated(node, pod, outdated) if pod and outdated else None
    ahead = _stuck_nodes(cluster) if state == REQUIRED else []
    return OPERATOR_UPGRADING.finding(
        f"The operator's driver upgrade of Node {node.name} is at {state}.{outdated} "
        f"{f'It waits behind Node {ahead[0]}, whose upgrade is stuck.' if ahead else trouble_of(pod)}".rstrip(),
        f"Fix Node {ahead[0]} first."
        if ahead
        else "If this lasts, read the operator's log. Cordoned and NotReady GPU nodes count against its limit.",
    )


def goes_on(cluster: Cluster, node: KubeNode) -> bool:
    """Whether waiting may end the Node's `upgrade_fault`."""
    state = state_of(node)
    if state == REQUIRED:
        return not (is_skipped(node) or _stuck_nodes(cluster))
    return bool(state) and not dead_end(cluster, node)


@per_cluster
def _stuck_nodes(cluster: Cluster) -> list[str]:
    return [node.name for node in cluster.nodes if dead_end(cluster, node)]


def trouble_of(pod: Operand | None) -> str:
    return f"Pod {pod.name} is not Ready. {pod.trouble}".rstrip() if pod and not pod.ready else ""


def _image_missing(node: KubeNode, pod: Operand) -> Finding:
    return OPERAND_IMAGE_UNAVAILABLE.finding(
        f"The operator's driver upgrade is stuck at {RESTARTING} on Node {node.name}, which stays cordoned: "
        f"the pod for {pod.image} cannot pull an image. {pod.trouble}",
        f"Publish the image, or run {_HANDOFF} and an operator_handoff_driver_version that has one.",
    )


def _failed(cluster: Cluster, node: KubeNode, pod: Operand) -> Finding:
    if pod.ready:
        cause = (
            f"It still runs {pod.image}, and {configured_version(cluster, node)} is wanted: the operator could not "
            "evict a GPU pod, which has an emptyDir, no controller or a budget that forbids it. Its log names the pod."
        )
        fix = "Move that pod, or allow it under driver.upgradePolicy.gpuPodDeletion in the values"
    else:
        cause, fix = trouble_of(pod), "Read that pod's log, and fix the cause or name another driver version"
    return OPERATOR_UPGRADING.finding(
        f"The operator's driver upgrade has ended in {FAILED} on Node {node.name}, which stays cordoned. {cause}",
        f"{fix}. Then run {_HANDOFF}; under GitOps, "
        f"`kubectl label node {node.name} --overwrite {UPGRADE_STATE}={REQUIRED}`.",
    )


def _outdated(node: KubeNode, pod: Operand, versions: str) -> Finding:
    message = f"Node {node.name} does not have the driver that the operator is told to run.{versions}"
    if is_skipped(node) and state_of(node):
        remedy = f"To let the operator upgrade it, run `kubectl label node {node.name} {SKIP}-`."
        return replace(OPERATOR_DRIVER_OUTDATED.finding(message, remedy), severity="warning")
    if state_of(node):
        return OPERATOR_DRIVER_OUTDATED.finding(message, "The operator has not begun the upgrade. Read its log.")
    namespace, __, name = pod.name.partition("/")
    return OPERATOR_DRIVER_OUTDATED.finding(
        message,
        "With autoUpgrade off or sandbox workloads on, the operator replaces no driver pod. "
        f"Drain the Node, run `kubectl delete pod -n {namespace} {name}`, and uncordon it once the new pod is Ready.",
    )
