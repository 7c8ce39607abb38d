"""The values hold for every GPU node of the cluster, also for those that a run has not seen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import get
from .._charts.wanted import Wanted
from .._reports.tables import abridge
from .decide import Decision
from .labels import DEPLOY, OFF, OPERANDS, has_features, is_gpu_node, system_of
from .member import OPERATOR, Member, place
from .partitions import PRODUCT, card_of, lacks_card

_KERNEL = "feature.node.kubernetes.io/kernel-version.full"


def check_reach(
    members: Mapping[str, Member], failed: Sequence[str], cluster: Cluster, wanted: Wanted, *, allow_partial: bool
) -> list[Finding]:
    """For a run that changes the values."""
    seen = {member.system.boot_id for member in members.values()}
    outside = [node for node in cluster.nodes if node.boot_id not in seen]
    missed = [*failed, *(f"Node {node.name}" for node in outside if is_gpu_node(node))]
    before = (cluster.policy.driver, cluster.policy.toolkit) if cluster.policy else (False, False)
    # Off deletes every driver pod, and on restarts the runtime of each node that is not opted out.
    switches = before != (wanted.driver is not None, wanted.toolkit is not None)
    if missed and (switches or not allow_partial):
        way_out = "" if switches else ", or set operator_handoff_allow_partial=true"
        raise codes.FLEET_INCOMPLETE.refusal(
            f"{'The operator would switch its driver or toolkit' if switches else 'The values would change'} "
            f"for GPU nodes that this run has not read: {', '.join(missed[:10])}.",
            f"Run on all GPU hosts at once{way_out}.",
        )
    if unknown := unknown_nodes(members, cluster, wanted):
        return [
            codes.NODES_UNSEEN.finding(
                f"Nothing shows yet whether {abridge(unknown)} has a GPU, so label {OPERANDS}=false must keep "
                "the operator's driver and toolkit away from it. With delivery by Helm, this run sets it.",
                "Have every GPU node in the inventory. A run that reads such a node removes the label.",
            )
        ]
    return []


def check_reach_of_files(
    members: Mapping[str, Member],
    failed: Sequence[str],
    cluster: Cluster,
    decision: Decision,
    *,
    is_installed: bool,
    allow_partial: bool,
) -> list[Finding]:
    """A host that is down holds nothing up if its Node's labels say all that the files need of it."""
    unread = unread_gpu_nodes(members, cluster)
    # More running Nodes than lost hosts mean a run with a limit, or an inventory with gaps.
    are_down = sum(node.ready for node in unread) <= len(failed)
    is_same = is_installed and are_down and _add_nothing(unread, decision)
    findings = check_reach(members, failed, cluster, decision.wanted, allow_partial=allow_partial or is_same)
    if missed := [*failed, *(f"Node {node.name}" for node in unread)]:
        message = f"This run has not read {abridge(missed)}. The files keep what a Node's labels say."
        findings.append(codes.HOSTS_LEFT_OUT.finding(message, "Run again once it is back, if its variables changed."))
    return findings


def unread_gpu_nodes(members: Mapping[str, Member], cluster: Cluster) -> list[KubeNode]:
    seen = {placed.node.name for placed in place(members, cluster)[0]}
    return [node for node in cluster.nodes if node.name not in seen and is_gpu_node(node)]


def _add_nothing(unread: Sequence[KubeNode], decision: Decision) -> bool:
    """The operator's driver has an image for each system, and is checked against each card."""
    precompiled = get(decision.rendered.values, "driver.usePrecompiled")

    def kind(node: KubeNode) -> object:
        return system_of(node), card_of(node) or node.labels.get(PRODUCT), precompiled and node.labels.get(_KERNEL)

    served = {kind(each.node) for each in decision.fleet if each.member.driver == OPERATOR and system_of(each.node)}
    users = [node for node in unread if decision.wanted.driver and node.labels.get(f"{DEPLOY}driver") not in OFF]
    has_config = get(decision.rendered.values, "migManager.config.data")
    return all(kind(node) in served for node in users) and not (has_config and any(map(lacks_card, unread)))


def unknown_nodes(members: Mapping[str, Member], cluster: Cluster, wanted: Wanted) -> list[str]:
    """Those outside the run on which a driver or toolkit that is being turned on might land."""
    policy, seen = cluster.policy, {member.system.boot_id for member in members.values()}
    turns_on = (wanted.driver and not (policy and policy.driver)) or (
        wanted.toolkit and not (policy and policy.toolkit)
    )
    return [
        node.name
        for node in cluster.nodes
        if turns_on and node.boot_id not in seen and not (has_features(node) or OPERANDS in node.labels)
    ]
