"""What a former owner has left on a node, and what would pass for that owner without a look at the cluster."""

from __future__ import annotations

from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.findings import Finding
from ...module_utils._driver import owner
from ...module_utils._driver.smi import OPERATOR_ROOT
from ...module_utils._node.toolkit import LEFTOVER_REMEDY, OPERATOR_DIRECTORY
from .._handoff.member import OPERATOR, Placed
from .host import Examined


def of_driver(examined: Examined, cluster: Cluster) -> Finding | None:
    if examined.driver_owner != owner.OPERATOR or not examined.driver_mounted:
        return None
    if any(each.code == codes.DRIVERS_DOUBLED.name for each in examined.driver):
        return None
    if cluster.has_gpu_cluster or cluster.driver_objects or (cluster.policy and cluster.policy.driver):
        return None
    return codes.OWNER_LEFTOVERS.finding(
        f"A driver is mounted at {OPERATOR_ROOT}, but no operator in the cluster runs one, so the next boot has none.",
        "Drain and reboot the node, and run gpufleet.nvidia.site. Or turn the operator's driver on again.",
    )


def of_toolkit(examined: Examined, placed: Placed, cluster: Cluster) -> Finding | None:
    if placed.member.toolkit != OPERATOR or examined.toolkit_pod or (cluster.policy and cluster.policy.toolkit):
        return None
    return codes.OWNER_LEFTOVERS.finding(
        f"The nvidia handler runs from {OPERATOR_DIRECTORY}, but no operator in the cluster keeps a toolkit there.",
        LEFTOVER_REMEDY,
    )
