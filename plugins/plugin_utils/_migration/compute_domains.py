"""The DRA plugin for multi-node NVLink allocates no GPU, but has one driver root for all nodes."""

from __future__ import annotations

from ...module_utils._cluster.snapshot import Cluster, Component, KubeNode
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding
from .node_plan import NodePlan
from .record import MIGRATE

_OPERATORS_ROOT = "/run/nvidia/driver"
# GPU Feature Discovery sets it on a node that is part of an NVLink domain.
_CLIQUE = "nvidia.com/gpu.clique"


def losing_driver(node_plan: NodePlan, cluster: Cluster, node: KubeNode) -> list[Component]:
    """Those whose pod here will wait for a driver that is no longer where it looks."""
    if node_plan.record.target:  # An upgrade leaves the driver where it is.
        return []
    has_operators_driver = node_plan.record.direction == MIGRATE
    return [
        each
        for each in cluster.compute_domains
        if each.may_run_on(node) and (each.driver_root.rstrip("/") == _OPERATORS_ROOT) != has_operators_driver
    ]


def blockers(node_plan: NodePlan, cluster: Cluster, node: KubeNode) -> list[Finding]:
    """Of a migration. A node outside an NVLink domain has no use for compute domains."""
    if _CLIQUE not in node.labels:
        return []
    return [
        codes.FEATURE_LOST.finding(
            f"The node is in an NVLink domain, and DaemonSet {each} would go on looking for the driver in "
            f"{each.driver_root}, so compute domains would stop working on it.",
            f"Set nvidiaDriverRoot={_OPERATORS_ROOT} in that release's values. "
            "Each node then has no compute domains until it is migrated.",
        )
        for each in losing_driver(node_plan, cluster, node)
    ]
