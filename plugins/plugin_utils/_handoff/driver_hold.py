"""Keep the operator's own upgrade off its Nodes while the driver's version changes."""

from __future__ import annotations

import json

from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from . import driver_upgrade
from .driver_upgrade import SKIP
from .running_driver import configured_version, runs_other_version

# That the Node's skip label is ours.
HOLD = "gpufleet.nvidia/driver-upgrade"
FORMAT_VERSION = 1
RELEASE = NodePatch({SKIP: None}, {HOLD: None})


def holds(cluster: Cluster) -> dict[str, NodePatch]:
    """For every Node with a driver pod, since all share the version. That pod is replaced only when it is deleted."""
    patch = NodePatch({SKIP: "true"}, {HOLD: json.dumps({"version": FORMAT_VERSION})})
    nodes = (node for node in cluster.nodes if driver_upgrade.is_deployed(node, "driver"))
    return {node.name: patch for node in nodes if not driver_upgrade.is_skipped(node)}


def held_nodes(cluster: Cluster) -> list[KubeNode]:
    return [node for node in cluster.nodes if HOLD in node.annotations]


def is_in_step(cluster: Cluster, node: KubeNode) -> bool:
    """Whether the operator would leave its driver pod alone."""
    pod = driver_upgrade.driver_pod(cluster, node)
    return pod is None or (
        driver_upgrade.is_current(cluster, pod) and not runs_other_version(pod, configured_version(cluster, node))
    )
