"""Why the GPU stack's pods do not serve a Node."""

from __future__ import annotations

import re
from dataclasses import replace

from ...module_utils._cluster import marks, snapshot
from ...module_utils._cluster.snapshot import Cluster, DaemonSet, KubeNode
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes.migration import OPERATOR_UPGRADING
from ...module_utils._common.findings import Finding
from ...module_utils._common.remedies import READ_DRIVER_POD
from .._charts.catalogue import is_listed, numbers
from .._charts.defaults import operator_images
from .._charts.wanted import OPERATOR
from .._handoff import driver_upgrade, labels, serving
from .._handoff.member import HOST, Member

DRIVER, TOOLKIT, ANY = serving.DRIVER_PODS, "container-toolkit", ""
ALLOCATOR = "device-plugin|kubelet-plugin|validator"

_PULL_FAILURES = "ErrImagePull|ImagePullBackOff|InvalidImageName|ErrImageNeverPull"
_RUN_AGAIN = "Delete the operator's pod for it on this Node, to run it again."


def obstacle(cluster: Cluster, node: KubeNode, operand: str) -> Finding | None:
    """What keeps the pods whose names match `operand` from starting at all."""
    for pod in cluster.operands_on(node.name):
        if not pod.ready and re.search(operand, pod.app) and re.search(_PULL_FAILURES, pod.trouble):
            return codes.OPERAND_IMAGE_UNAVAILABLE.finding(
                f"Pod {pod.name} cannot pull an image. {pod.trouble}",
                "Check the image's name and tag in the chart's values, and the node's access to the registry.",
            )
    sets = [each for each in _meant_for(cluster, node) if re.search(operand, each.name.partition("/")[2])]
    for taint in node.taints:
        # The DaemonSet controller tolerates Kubernetes' own taints by itself.
        counts = taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith("node.kubernetes.io/")
        if counts and (barred := [each.name for each in sets if not labels.tolerates(each.tolerations, taint)]):
            return handoff_codes.TAINT_NOT_TOLERATED.finding(
                f"Taint {labels.taint_text(taint)} keeps new pods of {', '.join(barred)} off the Node.",
                "List it in operator_handoff_tolerated_taints, and run gpufleet.nvidia.handoff.",
            )
    return None


def switched_off(node: KubeNode, operand: str) -> Finding | None:
    for label in (labels.OPERANDS, f"{labels.DEPLOY}{operand}"):
        if node.labels.get(label) in labels.OFF and marks.STANDALONE not in node.labels:
            return handoff_codes.OPERAND_SWITCHED_OFF.finding(
                f"The node has no {operand}, and label {label}={node.labels[label]} keeps the operator's away.",
                f"Run `kubectl label node {node.name} --overwrite {label}=true`, or give the host its own.",
            )
    return None


def upgrade_in_progress(node: KubeNode) -> Finding | None:
    state = "" if _keeps_own_driver(node) else node.labels.get(labels.UPGRADE_STATE, "")
    paused = [key for key, value in node.labels.items() if key.startswith(labels.DEPLOY) and "paused" in value]
    if state in ("", "upgrade-done") and not paused:
        return None
    signs = [f"{key}={node.labels[key]}" for key in ([labels.UPGRADE_STATE] if state else []) + paused[:1]]
    finding = OPERATOR_UPGRADING.finding(
        f"The operator is changing the node's driver or partitions, or has stopped halfway: {', '.join(signs)}.",
        "If this lasts, read the log of its driver pod or MIG manager, which names what holds the GPUs.",
    )
    return finding if paused or state == "upgrade-failed" else replace(finding, severity="warning")


def upgrade_as_cause(cluster: Cluster, node: KubeNode) -> Finding | None:
    """During a migration the labels are that run's doing, and explain no fault."""
    if marks.is_unfinished(node.annotations):
        return None
    fault = driver_upgrade.upgrade_fault(cluster, node)
    return fault if fault and fault.code == OPERATOR_UPGRADING.name else upgrade_in_progress(node)


def with_trouble(fault: Finding, cluster: Cluster, node: KubeNode, otherwise: str = _RUN_AGAIN) -> Finding:
    """`otherwise` is the remedy if all pods are Ready."""
    trouble = serving.operand_trouble(cluster, node)
    return replace(fault, message=fault.message + trouble, remedy=READ_DRIVER_POD if trouble else otherwise)


def _keeps_own_driver(node: KubeNode) -> bool:
    return node.labels.get(f"{labels.DEPLOY}driver") in labels.OFF or marks.STANDALONE in node.labels


def stale_upgrade(node: KubeNode) -> Finding | None:
    """The operator looks only at Nodes with a driver pod."""
    state = node.labels.get(labels.UPGRADE_STATE, "")
    if state in ("", driver_upgrade.DONE) or not _keeps_own_driver(node):
        return None
    uncordon = f" If the cordon is from that upgrade, run `kubectl uncordon {node.name}`." if node.cordoned else ""
    return codes.UPGRADE_STATE_STALE.finding(
        f"The Node has its own driver, and still {labels.UPGRADE_STATE}={state}, which the operator never clears.",
        f"Run `kubectl label node {node.name} {labels.UPGRADE_STATE}-`.{uncordon}",
    )


def doubled_nfd(cluster: Cluster, node: KubeNode) -> Finding | None:
    workers = {str(each) for each in cluster.components if each.role == snapshot.NFD and "topology" not in each.name}
    here = [each.name for each in _meant_for(cluster, node) if each.name in workers]
    if len(here) < 2:
        return None
    return codes.NFD_DOUBLED.finding(
        f"{' and '.join(here)} all label the Node, and can undo each other's labels.",
        "Keep one. gpufleet.nvidia.handoff leaves out its own where it finds another.",
    )


def ignored_pin(cluster: Cluster, node: KubeNode, member: Member) -> Finding | None:
    """The chart always names a driver, so only another version than its own is a pin."""
    policy = cluster.policy
    if policy is None or member.driver != HOST:
        return None
    # A node that was opted out on purpose awaits its migration.
    if policy.driver and node.labels.get(f"{labels.DEPLOY}driver") != "pre-installed":
        return None
    pin = policy.setup.driver.version
    known = [version for version in serving.operator_versions(cluster) if is_listed(OPERATOR, version)]
    own = [operator_images(numbers(version))["driver"].rpartition(":")[2] for version in known]
    if not (pin and own) or pin in own or f"{member.driver_version}.".startswith(f"{pin}."):
        return None
    return codes.OPERATOR_PIN_IGNORED.finding(
        f"The operator pins driver {pin}, but leaves the host's own, {member.driver_version}, in place.",
        "Run gpufleet.nvidia.upgrade to change the host's driver, or gpufleet.nvidia.migrate for the operator's.",
    )


def _meant_for(cluster: Cluster, node: KubeNode) -> list[DaemonSet]:
    """The snapshot keeps only NVIDIA's labels and those that a component selects by."""

    def selects(daemon_set: DaemonSet) -> bool:
        wanted = {key: value for key, value in daemon_set.selector.items() if key != "kubernetes.io/os"}
        return wanted.items() <= node.labels.items()

    stack = {str(each): each.may_run_on(node) for each in cluster.components}
    ours = (each for each in cluster.daemon_sets if stack.get(each.name, "/nvidia-" in each.name))
    return [each for each in ours if selects(each)]
