"""Match hosts to their Nodes and check their drains, for the operations whose work is a `Downtime`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils._cluster import marks
from ...module_utils._cluster.drain_check import DrainCheck, Needs
from ...module_utils._cluster.losses import skip_finding
from ...module_utils._cluster.matching import NodesById, mig_loss, operator_partitions
from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED
from ...module_utils._common.findings import Finding, Refusal
from .._clients.cluster import ClusterClient
from .._node_plan.absence import left_alone
from .._node_plan.downtime import Downtime
from .._reports.outcome import Outcome, last_words, skipped
from .context import Context
from .preflight import NO_DRAIN, Lineup, drain_lines, lacks_spare_members, spare_work


@dataclass
class Checked:
    """By host."""

    lineup: Lineup = field(default_factory=Lineup)
    lines: dict[str, list[str]] = field(default_factory=dict)
    warnings: dict[str, list[Finding]] = field(default_factory=dict)
    skipped_for: dict[str, list[str]] = field(default_factory=dict)
    refused: dict[str, list[Finding]] = field(default_factory=dict)


def check_downtimes(cluster: ClusterClient, downtimes: Mapping[str, Downtime]) -> Checked:
    """One host's trouble does not stop the others. Data at stake does."""
    checked = Checked(warnings={host: [left_alone(each.left_to)] for host, each in downtimes.items() if each.left_to})
    downtimes = {host: each for host, each in downtimes.items() if not each.left_to}
    nodes, drain_checks = _read(cluster, downtimes, checked)
    spared = spare_work(drain_checks)
    for host, downtime in downtimes.items():
        if host in checked.refused:
            continue
        node = nodes.get(host)
        drain_check = drain_checks.get(node.name, NO_DRAIN) if node else NO_DRAIN
        if node and node.name in spared and downtime.may_skip:
            checked.skipped_for[host] = spared[node.name]
            checked.lines[host] = [f"Skip Node {node.name}, where pod {', '.join(spared[node.name])} must finish"]
        elif blockers := blockers_of(downtime, drain_check):
            checked.refused[host] = blockers
        else:
            checked.lineup.add(host, node, drain_check, downtime.limit, resumed=is_resumed(downtime))
            checked.lines[host] = _lines(downtime, node, drain_check, checked.lineup)
            checked.warnings[host] = drain_check.warnings
    return checked


def note_checked(context: Context, checked: Checked) -> dict[str, str]:
    """Returns the message of each refused host."""
    for host, pods in checked.skipped_for.items():
        context.task.warn(skip_finding(pods), host)
        with context.files.update(Outcome, host) as outcome:
            outcome.text, outcome.skipped_for = skipped(pods), pods
    for host, warnings in checked.warnings.items():
        for warning in warnings:
            context.task.warn(warning, host)
    for entry in checked.lineup.entries:
        with context.files.update(Outcome, entry.host) as outcome:
            outcome.text, outcome.skipped_for = "planned" if context.task.check_mode else "", []
    for host, findings in checked.refused.items():
        with context.files.update(Outcome, host) as outcome:
            outcome.refuse(findings)
    return last_words({host: context.files.read(Outcome, host) for host in checked.refused})


def is_resumed(downtime: Downtime) -> bool:
    return downtime.unfinished or downtime.request == "in_service"


def blockers_of(downtime: Downtime, drain_check: DrainCheck) -> list[Finding]:
    if drain_check.awaited and not downtime.may_skip:
        finding = skip_finding(drain_check.awaited)
        return [Finding(finding.code, "error", finding.message, finding.remedy)]
    return drain_check.blockers


def _read(
    cluster: ClusterClient, downtimes: Mapping[str, Downtime], checked: Checked
) -> tuple[dict[str, KubeNode], dict[str, DrainCheck]]:
    members = {host: each for host, each in downtimes.items() if each.in_cluster}
    nodes = {}
    try:
        checked.lineup.nodes = cluster.nodes() if members else []
        by_id = NodesById(checked.lineup.nodes)
        for host, downtime in members.items():
            try:
                nodes[host] = _match(by_id, downtime)
            except Refusal as refusal:
                checked.refused[host] = list(refusal.findings)
        draining = {node.name: members[host].rules for host, node in nodes.items() if members[host].drains}
        tested_in = next(filter(None, (each.test_namespace for each in members.values())), None)
        return nodes, cluster.drain_checks(draining, Needs(test_namespace=tested_in, tainted=False))
    except Refusal as refusal:
        checked.refused.update({host: list(refusal.findings) for host in members})
        return {}, {}


def _match(by_id: NodesById, downtime: Downtime) -> KubeNode:
    node = by_id.match(downtime.boot_id, downtime.machine_id)
    if downtime.request == "in_service" and marks.is_out_of_service(node.annotations):
        raise MIGRATION_UNFINISHED.refusal(
            f"A migration, rollback or upgrade has taken Node {node.name} out of service.",
            "Run that playbook again, or gpufleet.nvidia.rollback.",
        )
    if downtime.mig_at_risk and not operator_partitions(node):
        raise Refusal(mig_loss(downtime.mig_at_risk))
    return node


def _lines(downtime: Downtime, node: KubeNode | None, drain_check: DrainCheck, lineup: Lineup) -> list[str]:
    if node is None:
        return downtime.lines
    is_only_member = downtime.request is None and lacks_spare_members(node, lineup.nodes)
    details = [f"  {line}" for line in drain_lines(drain_check, is_only_member=is_only_member)]
    first = f"Drain Node {node.name}" if downtime.drains else f"With its pods still on Node {node.name}:"
    return [first, *details, *downtime.lines]
