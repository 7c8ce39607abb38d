"""Match hosts to Nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._common.codes import cluster as codes
from .._common.codes import node as node_codes
from .._common.findings import Finding, tally
from .nodes import KubeNode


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
