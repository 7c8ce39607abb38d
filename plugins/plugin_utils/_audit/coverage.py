"""Which of the cluster's GPU Nodes the inventory has."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes.audit import NODE_NOT_IN_INVENTORY
from ...module_utils._common.findings import Finding
from ...module_utils._node.facts import System
from .._handoff.labels import is_gpu_node
from .._reports.tables import abridge


@dataclass(frozen=True)
class Inventory:
    hosts: Sequence[str] = ()
    # A host's ansible_host. It is slow, so it is asked only where a name does not settle the matter.
    address_of: Callable[[str], str] = str
    # Whether the run has a --limit.
    limited: bool = False
    # The hosts of each.
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    cluster_name: str | None = None

    def groups_by_host(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for group in sorted(self.groups.keys() - {"all", "ungrouped"}):
            for host in self.groups[group]:
                found.setdefault(host, []).append(group)
        return found


def split_nodes(
    nodes: Sequence[KubeNode], read: Mapping[str, System], inventory: Inventory
) -> tuple[list[KubeNode], list[KubeNode]]:
    """The GPU Nodes that the inventory has, and those that it lacks.

    A host that was not read has no boot ID to match, so its name or address stands in. That decides nothing else.
    """
    gpu_nodes = list(filter(is_gpu_node, nodes))
    boots, machines = {each.boot_id for each in read.values()}, {each.machine_id for each in read.values()}
    # As in match_node, clones share a machine ID, so it counts only for a Node that is down.
    known = {node.name for node in nodes if node.boot_id in boots or (not node.ready and node.machine_id in machines)}
    by_name = {name: node.name for node in nodes if node.name not in known for name in _names(node)}
    hosts = [host for host in inventory.hosts if host not in read]
    for name_of in (str, inventory.address_of):
        if all(node.name in known for node in gpu_nodes):
            break
        found = {host: _find(name_of(host), by_name) for host in hosts}
        known.update(filter(None, found.values()))
        hosts = [host for host, node in found.items() if node is None]
    # Under a limit, each Node that is left may well be one of the hosts that are left.
    unlisted = [] if inventory.limited and hosts else [node for node in gpu_nodes if node.name not in known]
    return [node for node in gpu_nodes if node.name in known], unlisted


def offers_gpus(node: KubeNode) -> bool:
    return node.ready and (any(node.allocatable.values()) or bool(node.dra_devices))


def unlisted_findings(unlisted: Sequence[Mapping[str, Any]]) -> list[Finding]:
    """`unlisted` is as in the report."""
    idle_first = sorted(unlisted, key=lambda node: bool(node["offers_gpus"]))
    names = [node["name"] + ("" if node["offers_gpus"] else " (offers no GPU)") for node in idle_first]
    finding = NODE_NOT_IN_INVENTORY.finding(
        f"These GPU Nodes were not checked, because no host in the inventory matches them: {abridge(names)}.",
        "Add their hosts to the inventory, or delete the Nodes of machines that are gone.",
    )
    return [finding] if names else []


def _names(node: KubeNode) -> list[str]:
    return [form for name in (node.name, *node.addresses) for form in _forms(name)]


def _find(name: str, by_name: dict[str, str]) -> str | None:
    return next((by_name[form] for form in _forms(name) if form in by_name), None)


def _forms(name: str) -> list[str]:
    """With and without its domain. An IPv4 address has none."""
    return [name.lower()] if name.replace(".", "").isdigit() else [name.lower(), name.lower().partition(".")[0]]
