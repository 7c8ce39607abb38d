"""Keep the operator's driver and toolkit off every GPU node that is not migrated, also those outside the run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...module_utils._cluster import marks, snapshot
from ...module_utils._cluster.snapshot import Cluster, KubeNode, Operand
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.remedies import READ_OPERATOR
from .._handoff import labels, serving
from .._handoff.installation import Installation
from .._handoff.member import HOST, Placed
from .._handoff.waiting import unadopted
from .node_labels import DRIVER, TOOLKIT


@dataclass
class OptOuts:
    # By Node.
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    # The standalone plugin's DaemonSets.
    confine: list[str] = field(default_factory=list)
    # By deploy label, the Nodes where its pod must not land.
    guarded: dict[str, list[str]] = field(default_factory=lambda: {DRIVER: [], TOOLKIT: []})
    findings: list[Finding] = field(default_factory=list)


def plan_opt_outs(seen: Sequence[Placed], cluster: Cluster, found: Installation) -> OptOuts:
    opt_outs, policy = OptOuts(), cluster.policy
    members = {placed.node.name: placed.member for placed in seen}
    for node in cluster.nodes:
        member = members.get(node.name)
        if marks.RECORD in node.annotations or not (member or _has_gpus(node)):
            continue
        # Once an operand is on, a Node that this run has not read may well be running it.
        own = {
            DRIVER: not (policy and policy.driver) or (member is not None and member.driver == HOST),
            TOOLKIT: not (policy and policy.toolkit) or (member is not None and member.toolkit == HOST),
        }
        keys = [key for key, has_own in own.items() if has_own]
        desired = _opt_outs_of(node, keys, opt_outs, has_operator=policy is not None)
        if changes := {key: value for key, value in desired.items() if node.labels.get(key) != value}:
            opt_outs.labels[node.name] = changes
        for key in keys:
            opt_outs.guarded[key].append(node.name)
    if policy is None:
        opt_outs.confine = _standalone_daemon_sets(found)
    return opt_outs


def _has_gpus(node: KubeNode) -> bool:
    """A broken node offers none, but keeps the resource's name."""
    return labels.is_gpu_node(node) or bool(node.allocatable)


def _opt_outs_of(node: KubeNode, keys: list[str], opt_outs: OptOuts, *, has_operator: bool) -> dict[str, str]:
    """Only `operands` survives until the operator has adopted a node, and it keeps a second plugin away too."""
    if not has_operator:
        return {labels.OPERANDS: "false", marks.STANDALONE: "true"}
    if not keys or node.labels.get(labels.OPERANDS) == "false":
        return {}
    if labels.is_adopted(node):
        return {key: "false" for key in keys if node.labels.get(key) not in labels.OFF}
    opt_outs.findings.append(
        handoff_codes.OPERAND_SWITCHED_OFF.finding(
            f"The operator has not adopted Node {node.name}, so only {labels.OPERANDS}=false can keep the operator "
            "off it.",
            f"Once it has, remove that label in the same command that sets {' and '.join(keys)} to false.",
        )
    )
    return {labels.OPERANDS: "false"}


def _standalone_daemon_sets(found: Installation) -> list[str]:
    """Only what is known to be NVIDIA's is patched."""
    roles = (snapshot.DEVICE_PLUGIN, snapshot.GFD, snapshot.MPS)
    parts = [each for each in found.others if each.role in roles and not each.confined]
    if unknown := [str(each) for each in parts if each.role == snapshot.DEVICE_PLUGIN and not each.certain]:
        raise handoff_codes.ALLOCATOR_CONFLICT.refusal(
            f"DaemonSet {', '.join(unknown)} looks like a GPU device plugin, but is not known to run NVIDIA's. "
            "It is not patched, and would stay beside the operator's plugin on migrated nodes.",
            f"If it serves GPUs, first label every GPU Node {marks.STANDALONE}=true, and then add that label to its "
            "nodeSelector. If not, list it in gpufleet_ignored_daemonsets.",
        )
    return [str(each) for each in parts if each.certain]


def unproven(opt_outs: OptOuts, moving: Collection[str], earlier: Collection[str], cluster: Cluster) -> list[Finding]:
    """What is still missing of the proof that nothing landed. `earlier` are the pods that were there before."""
    unmigrated = {node.name for node in cluster.nodes if marks.RECORD not in node.annotations}
    strays = [
        operand
        for key, names in opt_outs.guarded.items()
        for name in names
        for operand in cluster.operands_on(name)
        if name in unmigrated and is_pod_of(key, operand)
    ]
    faults = [
        codes.FENCE_BREACHED.finding(
            f"Pod {operand.name} is on Node {operand.node}, which is not migrated.",
            "Look for what rewrites that Node's nvidia.com/gpu.deploy labels, and check its runtime and driver.",
        )
        for operand in strays
    ]
    if {operand.name for operand in strays}.difference(earlier):
        raise Refusal(*faults)
    awaited = set(moving)
    faults += filter(None, (unadopted(cluster, node) for node in cluster.nodes if node.name in awaited))
    return faults + [_awaited(key) for key in (DRIVER, TOOLKIT) if not _is_settled(key, cluster)]


def is_pod_of(key: str, operand: Operand) -> bool:
    return serving.is_driver(operand) if key == DRIVER else "container-toolkit" in operand.app


def _is_settled(key: str, cluster: Cluster) -> bool:
    """Whether its DaemonSets are there, and have all the pods that they want."""
    daemon_sets = [each for each in cluster.daemon_sets if key in each.selector]
    if not daemon_sets or any(each.desired is None for each in daemon_sets):
        # An NVIDIADriver may get its DaemonSet only with its first node.
        return not daemon_sets and key == DRIVER and cluster.policy is not None and cluster.policy.driver_objects
    placed = sum(is_pod_of(key, operand) and bool(operand.node) for operand in cluster.operands)
    return sum(each.desired or 0 for each in daemon_sets) <= placed


def _awaited(key: str) -> Finding:
    return handoff_codes.OPERAND_NOT_READY.finding(
        f"The operator has not yet set up its {key.removeprefix(marks.DEPLOY)} DaemonSet.", READ_OPERATOR
    )
