"""The values hold for every GPU node of the cluster, also for those that a run has not seen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from .._charts.wanted import Wanted
from .._reports.tables import abridge
from .labels import OPERANDS, has_features, is_gpu_node
from .member import Member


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
