"""The cluster as one Node meets it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ...module_utils._cluster.gpu_pods import GpuPod
from ...module_utils._cluster.matching import NodesById
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from .._settings.advisories import Advisories


class Surroundings:
    """Indexed once, so that the time for a node does not grow with the fleet."""

    def __init__(self, cluster: Cluster, pods: list[GpuPod], advisories: Advisories | None = None) -> None:
        self.advisories = advisories or Advisories()
        self._cluster, self._by_id = cluster.indexed(), NodesById(cluster.nodes)
        self.nodes = cluster.nodes
        self._pods: dict[str, list[GpuPod]] = defaultdict(list)
        for pod in pods:
            self._pods[pod.node].append(pod)
        self.offers_resources = any(count for node in cluster.nodes for count in node.allocatable.values())
        # The names of the pods that no Node has yet.
        self.unscheduled = [pod.name for pod in self._pods[""]]
        self.unscheduled_without_class = [pod.name for pod in self._pods[""] if not pod.runtime_class]

    def around(self, boot_id: str, machine_id: str) -> Cluster:
        """With only the Nodes that may be this host's, and their operands."""
        nodes = self._by_id.candidates(boot_id, machine_id)
        operands = [operand for node in nodes for operand in self._cluster.operands_on(node.name)]
        return replace(self._cluster, nodes=nodes, operands=operands)

    def pods_on(self, node: KubeNode) -> list[GpuPod]:
        return self._pods[node.name]
