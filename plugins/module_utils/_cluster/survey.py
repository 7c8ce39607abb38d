"""Match hosts to Nodes and say what a drain would do, in a fixed number of list calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .._common.codes import cluster as codes
from .._common.codes import node as node_codes
from .._common.findings import Finding, Refusal, tally
from . import essentials, losses, placement, returning
from .kubectl import Kubectl, Object
from .outlines import outlines_by_node
from .snapshot import KubeNode, summarise_node


def survey(kubectl: Kubectl, hosts: Mapping[str, Object]) -> dict[str, Any]:
    """One host's trouble does not stop the others. Data at stake does, since one answer serves all its pods."""
    try:
        nodes = [summarise_node(node, []) for node in kubectl.each("nodes")]
        drains = any(wish["drain"] for wish in hosts.values())
        pods_by_node = outlines_by_node(kubectl.each("pods") if drains else ())
        present = {node.name: pods_by_node[node.name] for node in nodes}
        roles = essentials.access_roles(kubectl)
        needed = essentials.essentials_on(kubectl, present, roles, [placement.CORDON])
    except Refusal as refusal:
        return {"hosts": dict.fromkeys(hosts, refusal.as_result())}
    results, by_id, at_stake = {}, NodesById(nodes), {}
    for host, wish in hosts.items():
        try:
            node = by_id.match(wish["boot_id"], wish["machine_id"])
            if wish["mig_at_risk"] and not operator_partitions(node):
                raise Refusal(mig_loss(wish["mig_at_risk"]))
            rules = losses.DrainRules(**wish["rules"])
            here, essential = (present[node.name], needed[node.name]) if wish["drain"] else ([], [])
            awaited = losses.awaited(here, rules)
            if awaited and wish["may_skip"]:
                line = f"Skip Node {node.name}, where pod {', '.join(awaited)} must finish"
                results[host] = {"node": node.name, "findings": [], "lines": [line], "skipped_for": awaited}
                continue
            if not awaited and (names := losses.with_data_to_keep(here, rules)):
                at_stake[node.name] = names
            results[host] = _drain_plan(node.name, here, essential, rules)
        except Refusal as refusal:
            results[host] = refusal.as_result()
    if at_stake:
        return {**Refusal(losses.data_finding(at_stake)).as_result(), "failed": True, "hosts": results}
    return {"hosts": results}


class NodesById:
    """For matching many hosts, each in a time that does not grow with the cluster."""

    def __init__(self, nodes: Iterable[KubeNode]) -> None:
        self._booted: dict[str, list[KubeNode]] = {}
        self._down: dict[str, list[KubeNode]] = {}
        for node in nodes:
            if node.boot_id:
                self._booted.setdefault(node.boot_id, []).append(node)
            if not node.ready:
                self._down.setdefault(node.machine_id, []).append(node)

    def candidates(self, boot_id: str, machine_id: str) -> list[KubeNode]:
        """Ten are enough to show that several Nodes claim the host."""
        return (self._booted.get(boot_id) or self._down.get(machine_id, []))[:10]

    def match(self, boot_id: str, machine_id: str) -> KubeNode:
        return match_node(self.candidates(boot_id, machine_id), boot_id, machine_id)


def match_node(nodes: list[KubeNode], boot_id: str, machine_id: str) -> KubeNode:
    """Names differ between inventories and clusters, and clones share a machine ID, so the boot ID comes first."""
    # A Ready Node with another boot ID is a running machine, and not this one.
    matches = [node for node in nodes if boot_id and node.boot_id == boot_id] or [
        node for node in nodes if machine_id and node.machine_id == machine_id and not node.ready
    ]
    if len(matches) == 1:
        return matches[0]
    found = f"Nodes {', '.join(node.name for node in matches)} all claim" if matches else "No Node in the cluster has"
    raise codes.NODE_NOT_MATCHED.refusal(
        f"{found} this host's boot ID {boot_id} or machine ID {machine_id}.",
        "Point gpufleet_kubeconfig or gpufleet_kube_context at this host's cluster, and delete stale Nodes.",
    )


def mig_loss(instances: Mapping[str, int]) -> Finding:
    return node_codes.REBOOT_UNSAFE.finding(
        f"The node is not rebooted, because nothing would recreate its MIG instances ({tally(instances)}).",
        "Give it an operator_handoff_mig_layout, or set node_maintenance_accept_mig_loss=true.",
    )


def operator_partitions(node: KubeNode) -> bool:
    has_layout = node.labels.get("nvidia.com/mig.config", "all-disabled") != "all-disabled"
    return has_layout and node.labels.get("nvidia.com/gpu.deploy.mig-manager") == "true"


def _drain_plan(
    node: str, present: list[Object], needed: list[essentials.Essential], rules: losses.DrainRules
) -> dict[str, Any]:
    losses.refuse_losses(node, present, rules)
    if stranded := [each.finding(node, [placement.CORDON]) for each in needed if each.is_lost_without([node])]:
        raise Refusal(*stranded)
    warnings = map(returning.warning, returning.may_return(present))
    return {"node": node, "findings": [], "lines": [*losses.eviction_lines(present), *map(str, warnings)]}
