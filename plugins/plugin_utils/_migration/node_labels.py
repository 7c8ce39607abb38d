"""The labels that steer the GPU stack on and off a Node."""

from __future__ import annotations

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.marks import DEPLOY, STANDALONE, TAINT, follows_labels
from ...module_utils._cluster.matching import operator_partitions
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from .._handoff.labels import OPERANDS, tolerates
from .record import MIGRATE, ROLLBACK, Record

DRIVER, TOOLKIT = f"{DEPLOY}driver", f"{DEPLOY}container-toolkit"
_MIG_MANAGER = f"{DEPLOY}mig-manager"
Patch = dict[str, "str | None"]


def steering(node: KubeNode) -> dict[str, str]:
    return {key: value for key, value in node.labels.items() if follows_labels({key: value})}


def to_pause(node: KubeNode, record: Record, cluster: Cluster) -> Patch:
    """The operator would erase the deploy labels too, but the drain may have left it nowhere to run."""
    if cluster.policy is None and STANDALONE not in record.labels:
        return {}
    return {**dict.fromkeys([*record.labels, *steering(node)]), OPERANDS: "false"}


def to_resume(record: Record, cluster: Cluster, *, undo: bool) -> Patch:
    """Lifting `operands` defaults every missing deploy label to true, so all that matters goes in this one patch."""
    labels = dict(record.before.labels if record.direction == ROLLBACK and not undo else record.labels)
    cleared: Patch = {OPERANDS: None, STANDALONE: None}
    if undo or record.target:
        return {**cleared, **labels}
    if record.direction == MIGRATE:
        # Where partitions are given up, the manager must be let in to turn MIG off.
        manager = {} if record.resources or _MIG_MANAGER not in labels else {_MIG_MANAGER: "true"}
        return {**labels, **cleared, **manager, DRIVER: "true", TOOLKIT: "true"}
    plugin_remains = any(each.confined and each.role == snapshot.DEVICE_PLUGIN for each in cluster.components)
    if STANDALONE in labels and (plugin_remains or not record.before.served):
        return {**labels}
    driver = "pre-installed" if labels.get(DRIVER) == "pre-installed" else "false"
    return {**labels, **cleared, DRIVER: driver, TOOLKIT: "false" if record.before.host_toolkit else "true"}


def tolerates_our_taint(cluster: Cluster) -> bool:
    allocators = {str(each) for each in cluster.components if each.role in (snapshot.DEVICE_PLUGIN, snapshot.DRA)}
    needed = [each for each in cluster.daemon_sets if follows_labels(each.selector) or each.name in allocators]
    return all(tolerates(each.tolerations, TAINT) for each in needed)


def keeps_partitions(node: KubeNode, record: Record) -> bool:
    """Whether the operator's MIG manager will be there after the reboot, to make the instances again."""
    return operator_partitions(node) and not (record.direction == ROLLBACK and STANDALONE in record.before.labels)
