"""What the cluster has against a node's migration."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ...module_utils._cluster import marks
from ...module_utils._cluster.drain_check import DrainCheck
from ...module_utils._cluster.matching import mig_loss
from ...module_utils._cluster.snapshot import Cluster, KubeNode, per_cluster
from ...module_utils._common.codes import cluster as cluster_codes
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding
from ...module_utils._packages.installed import TOOLKIT_PACKAGES
from .._handoff import driver_upgrade, labels, serving
from .._handoff.labels import UPGRADE_STATE
from .._reports.tables import abridge
from . import compute_domains, final_test, node_labels
from .candidate import Candidate
from .image_check import for_vms
from .node_plan import NodePlan
from .record import MIGRATE, ROLLBACK
from .service import must_serve


def blockers(
    node_plan: NodePlan, candidate: Candidate, node: KubeNode, cluster: Cluster, drain_check: DrainCheck
) -> list[Finding]:
    """A node that is already out of service is only helped by going on."""
    if not node_plan.leaves_service:
        return []
    findings = [*drain_check.blockers, *_operator_at_work(node_plan, cluster, node)]
    if candidate.mig_at_risk and not node_labels.keeps_partitions(node, node_plan.record):
        findings.append(mig_loss(candidate.mig_at_risk))
    if not node.ready and node_plan.record.direction != ROLLBACK:
        findings.append(
            cluster_codes.NODE_NOT_READY.finding(
                f"Node {node.name} is not Ready.", f"Fix that first: read `kubectl describe node {node.name}`."
            )
        )
    if must_serve(node_plan):
        findings += final_test.without_room(node, drain_check.kept_gpus)
    if node_plan.record.direction == MIGRATE:
        findings += _against_migration(node, cluster)
        findings += compute_domains.blockers(node_plan, cluster, node)
    return [replace(finding, severity="error") for finding in findings]


def refuse_mixed_rollback(candidates: Mapping[str, Candidate]) -> None:
    """A rollback that is meant for one change must not undo another. Nodes that are skipped or refused count too."""
    if not any(each.upgraded for each in candidates.values()):
        return
    groups: dict[str, list[str]] = {}
    for host, candidate in candidates.items():
        if candidate.selected and (record := candidate.stored or candidate.upgraded):
            toolkit = record.before.versions.get(TOOLKIT_PACKAGES[0], "none")
            change = f"an upgrade from driver {record.before.driver_version} and toolkit {toolkit}"
            groups.setdefault(change if record.target else "a migration", []).append(host)
    if len(groups) > 1:
        raise codes.ROLLBACK_AMBIGUOUS.refusal(
            "Nothing is changed, because this would undo different changes: "
            f"{'; '.join(f'on {abridge(hosts)} {change}' for change, hosts in groups.items())}.",
            "Name the hosts of one of them with --limit.",
        )


def _operator_at_work(node_plan: NodePlan, cluster: Cluster, node: KubeNode) -> Iterator[Finding]:
    """A rollback is the way out of a stuck upgrade, so only its own node counts for it."""
    is_rollback = node_plan.record.direction == ROLLBACK
    if is_rollback and _is_stuck(cluster, node):
        return
    busy, trouble = ({}, "") if is_rollback else _upgrades_under_way(cluster)
    paused = (value for value in node_labels.steering(node).values() if "paused-for" in value)
    if state := _upgrade_state(node) or next(paused, ""):
        busy, trouble = {node.name: state, **busy}, _driver_trouble(cluster, node) or trouble
    if found := [f"{name} is {state}" for name, state in busy.items()]:
        yield codes.OPERATOR_UPGRADING.finding(
            f"The operator is at work on its own: Node {', '.join(found[:5])}. {trouble}".rstrip(),
            "Let it finish. If it cannot, fix that pod, or go back to the earlier values with gpufleet.nvidia.handoff "
            "and gpufleet_allow_restart=true.",
        )


@per_cluster
def _upgrades_under_way(cluster: Cluster) -> tuple[dict[str, str], str]:
    """The states of the first five such Nodes, and the first trouble of any of their driver pods."""
    busy = [node for node in cluster.nodes if _upgrade_state(node) and not marks.is_unfinished(node.annotations)]
    trouble = next(filter(None, (_driver_trouble(cluster, node) for node in busy)), "")
    return {node.name: _upgrade_state(node) for node in busy[:5]}, trouble


def _upgrade_state(node: KubeNode) -> str:
    state = node.labels.get(UPGRADE_STATE, "")
    is_at_rest = state == driver_upgrade.DONE or (state == driver_upgrade.REQUIRED and driver_upgrade.is_skipped(node))
    return state if not is_at_rest and node.labels.get(node_labels.DRIVER) == "true" else ""


def _driver_trouble(cluster: Cluster, node: KubeNode) -> str:
    return driver_upgrade.trouble_of(driver_upgrade.driver_pod(cluster, node))


def _is_stuck(cluster: Cluster, node: KubeNode) -> bool:
    state = driver_upgrade.state_of(node)
    return state == driver_upgrade.FAILED or (bool(state) and not driver_upgrade.goes_on(cluster, node))


def upgrade_lines(node_plan: NodePlan, cluster: Cluster) -> list[str]:
    state = _upgrade_states(cluster).get(node_plan.node)
    if not state or node_plan.record.direction != ROLLBACK:
        return []
    return [f"End the operator's upgrade ({state}): remove its label, and lift the cordon if the operator set it"]


@per_cluster
def _upgrade_states(cluster: Cluster) -> dict[str, str]:
    return {node.name: _upgrade_state(node) for node in cluster.nodes}


def next_in_line(node_plans: Collection[NodePlan], cluster: Cluster) -> list[Finding]:
    """A stuck Node holds the operator's one upgrade slot, and a rollback frees it."""
    leaving = {node_plan.node for node_plan in node_plans if node_plan.record.direction == ROLLBACK}
    stuck = [node.name for node in cluster.nodes if node.name in leaving and driver_upgrade.dead_end(cluster, node)]
    waiting = [
        node.name
        for node in cluster.nodes
        if driver_upgrade.state_of(node) == driver_upgrade.REQUIRED and not driver_upgrade.is_skipped(node)
    ]
    if not (stuck and waiting):
        return []
    finding = codes.OPERATOR_UPGRADING.finding(
        f"Once Node {stuck[0]} is rolled back, the operator tries the same upgrade on {abridge(waiting)}.",
        f"Correct the driver's values with gpufleet.nvidia.handoff, or label them {driver_upgrade.SKIP}=true.",
    )
    return [replace(finding, severity="warning")]


def _against_migration(node: KubeNode, cluster: Cluster) -> Iterator[Finding]:
    if serving.uses_dra(cluster, node):
        yield codes.MIGRATION_UNSUPPORTED.finding(
            "Its GPUs are allocated through DRA, whose one driver root cannot serve a half-migrated fleet.",
            "Keep the host's driver.",
        )
    if labels.is_for_vms(cluster, node):
        yield for_vms()
    if cluster.policy is None or marks.STANDALONE in node.labels:
        return
    if node.labels.get(labels.OPERANDS) == "false":
        yield handoff_codes.OPERAND_SWITCHED_OFF.finding(
            f"Node {node.name} has {labels.OPERANDS}=false, which the migration would lift.",
            f"Run `kubectl label node {node.name} {labels.OPERANDS}-` first.",
        )
    elif not labels.is_adopted(node):
        yield handoff_codes.NODE_NOT_ADOPTED.finding(
            f"Node {node.name} lacks NFD's PCI label or {labels.PRESENT}.", "See that NFD's worker runs on it."
        )
