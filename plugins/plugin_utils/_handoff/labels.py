"""The operator's labels, and what they must say of a Node."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ...module_utils._cluster import marks, placement, workloads
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from .._charts.wanted import DEVICE_PLUGIN, OPERATOR, Sharing, Wanted
from . import partitions
from .member import HOST, NOBODY, Placed

DEPLOY = marks.DEPLOY
PRESENT = "nvidia.com/gpu.present"
OPERANDS = f"{DEPLOY}operands"
SHARING = "nvidia.com/device-plugin.config"
WORKLOAD = workloads.LABEL
UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
OFF = ("false", "pre-installed")

Taint = Mapping[str, str]


def taint_text(taint: Taint) -> str:
    return f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"


def tolerates(tolerations: list[dict[str, str]], taint: Taint) -> bool:
    return placement.toleration_of(tolerations, taint) is not None


def is_gpu_node(node: KubeNode) -> bool:
    return (
        _has_pci_label(node)
        or node.labels.get(PRESENT) == "true"
        or node.labels.get(WORKLOAD) in workloads.FOR_VMS
        or any(node.allocatable.values())
        or bool(node.dra_devices)
    )


def is_for_vms(cluster: Cluster, node: KubeNode) -> bool:
    return workloads.workload_of(node.labels, cluster.default_workload) in workloads.FOR_VMS


def system_of(node: KubeNode) -> tuple[str, str] | None:
    """A GPU node's ID and VERSION_ID, as NFD reports them."""
    name, release = (
        node.labels.get(f"feature.node.kubernetes.io/system-os_release.{key}") for key in ("ID", "VERSION_ID")
    )
    return (name, release) if name and release and is_gpu_node(node) else None


def has_features(node: KubeNode) -> bool:
    """Whether NFD has looked at it, and would have seen a GPU."""
    return "feature.node.kubernetes.io/system-os_release.ID" in node.labels


def is_adopted(node: KubeNode) -> bool:
    """Until then the operator erases every deploy label but `operands`."""
    return _has_pci_label(node) and node.labels.get(PRESENT) == "true"


def exclusions(placed: Placed, wanted: Wanted) -> dict[str, str]:
    """The operands that must stay off this node, because it has its own."""
    member = placed.member
    own = {
        "driver": wanted.driver and member.driver == HOST,
        "container-toolkit": wanted.toolkit and member.toolkit == HOST,
        "mig-manager": _has_operands(wanted)
        and (member.mig_layout == partitions.KEEP or partitions.is_hand_made(placed)),
    }
    return {f"{DEPLOY}{name}": "false" for name, excluded in own.items() if excluded and member.runs_containers}


def needed(placed: Placed, wanted: Wanted) -> list[str]:
    """The deploy labels that must be true, because the node has none of its own."""
    member = placed.member
    lacking = {
        "driver": wanted.driver and member.driver != HOST,
        "container-toolkit": wanted.toolkit and member.toolkit != HOST,
    }
    return [f"{DEPLOY}{name}" for name, lacks in lacking.items() if lacks and member.runs_containers]


def awaits_toolkit(placed: Placed, wanted: Wanted) -> bool:
    """The operator's toolkit restarts the runtime when its pod arrives, so the node is let in only with a slot."""
    return bool(wanted.toolkit) and placed.member.runs_containers and placed.member.toolkit == NOBODY


def sharing_of(node: KubeNode) -> Sharing | None:
    ours = re.fullmatch(r"(time-slicing|mps)-(\d+)", node.labels.get(SHARING, ""))
    return Sharing(ours[1].replace("-", "_"), int(ours[2])) if ours else None


def is_shut_out(placed: Placed, wanted: Wanted) -> bool:
    """Cards that somebody else bound to vfio are left alone."""
    return _has_operands(wanted) and not placed.member.device_ids and placed.member.workload is None


def awaits_adoption(placed: Placed, wanted: Wanted) -> bool:
    return bool(exclusions(placed, wanted)) and not is_adopted(placed.node)


def _has_operands(wanted: Wanted) -> bool:
    return (wanted.stack, wanted.allocator) == (OPERATOR, DEVICE_PLUGIN)


def _has_pci_label(node: KubeNode) -> bool:
    return any(key.endswith("10de.present") and value == "true" for key, value in node.labels.items())
