"""What the operator's driver upgrade leaves on a Node. It clears none of it once the Node has no driver pod."""

from __future__ import annotations

from .cordon import MIGRATION, cordon_setters, setters_of, take_over
from .kubectl import Kubectl, Object
from .relabel import NodePatch, patch_nodes

STATE = "nvidia.com/gpu-driver-upgrade-state"
_WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
# From pkg/upgrade/consts.go of k8s-operator-libs.
_ANNOTATIONS = (
    _WAS_CORDONED,
    "nvidia.com/gpu-driver-upgrade.driver-wait-for-safe-load",
    "nvidia.com/gpu-driver-upgrade-wait-for-pod-completion-start-time",
    "nvidia.com/gpu-driver-upgrade-validation-start-time",
    "nvidia.com/gpu-driver-upgrade-requested",
)
_WITHOUT_CORDON = ("", "upgrade-required", "upgrade-done")


def has_upgrade_marks(node: Object) -> bool:
    metadata = node["metadata"]
    return STATE in metadata.get("labels", {}) or not metadata.get("annotations", {}).keys().isdisjoint(_ANNOTATIONS)


def has_upgrades_cordon(node: Object) -> bool:
    """The operator notes a cordon from before its upgrade. A later one shows only in who set the field."""
    metadata = node["metadata"]
    if metadata.get("labels", {}).get(STATE, "") in _WITHOUT_CORDON or _WAS_CORDONED in metadata.get("annotations", {}):
        return False
    labellers = setters_of(node, "metadata", "labels", STATE)
    return bool(node["spec"].get("unschedulable") and _programs(cordon_setters(node)) & _programs(labellers))


def end_upgrade(kubectl: Kubectl, node: Object, *, take_cordon: bool) -> None:
    """The cordon comes first, since only the marks tell whose it is."""
    name = node["metadata"]["name"]
    if take_cordon:
        take_over(kubectl, name, MIGRATION)
    patch_nodes(kubectl, {name: NodePatch({STATE: None}, dict.fromkeys(_ANNOTATIONS))})


def _programs(managers: list[str]) -> set[str]:
    """One program may write under several names, as kubectl does with kubectl-label."""
    return {manager.partition("-")[0] for manager in managers}
