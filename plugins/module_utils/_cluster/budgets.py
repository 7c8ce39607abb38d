"""Disruption budgets that would hold a drain up, however healthy their pods are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from .._common.codes import migration as codes
from .._common.findings import Finding
from . import pods
from .kubectl import Object

# Other controllers, such as Longhorn's, lift their own budgets once the Node is cordoned.
_BUILT_IN = ("ReplicaSet", "StatefulSet", "ReplicationController", "Job")
# Zalando's Postgres operator sets no owner by default. It moves the primary off a cordoned Node.
_POSTGRES_ROLE = "spilo-role"


class Budgets:
    """Each is filed under its rarest label, so that a pod is tried against few of them."""

    def __init__(self, budgets: Sequence[Object]) -> None:
        keys = [_keys(budget, (budget["spec"].get("selector") or {}).get("matchLabels", {})) for budget in budgets]
        uses = Counter(key for own in keys for key in own)
        self._filed: dict[tuple[str, ...], list[Object]] = {}
        for budget, own in zip(budgets, keys):
            self._filed.setdefault(min(own[1:] or own, key=uses.__getitem__), []).append(budget)

    def covering(self, pod: Object) -> list[Object]:
        filed = (self._filed.get(key, ()) for key in _keys(pod, pod["metadata"].get("labels", {})))
        return sorted((budget for some in filed for budget in some if pods.covers(budget, pod)), key=pods.name_of)


def _keys(item: Object, labels: Mapping[str, str]) -> list[tuple[str, ...]]:
    """Its namespace alone, and then with each label."""
    namespace = item["metadata"]["namespace"]
    return [(namespace,), *((namespace, *label) for label in labels.items())]


def budget_finding(pod: Object, budgets: Budgets, *, is_rechecked: bool) -> Finding | None:
    """Only what stood in the plan and has no controller is refused. Rook blocks other Nodes until Ceph has healed."""
    if not pods.is_ready(pod) or (pods.controller_of(pod) or {}).get("kind") not in _BUILT_IN:
        return None
    covering = budgets.covering(pod)
    if not is_rechecked and (why := _obstacle([budget for budget in covering if not _is_managed(budget)])):
        return codes.BUDGET_UNMEETABLE.finding(
            f"Pod {pods.name_of(pod)} can never be evicted: {why}.", "Add a replica, or change the budget."
        )
    if why := _obstacle(covering):
        return codes.BUDGET_BLOCKING.finding(
            f"Pod {pods.name_of(pod)} cannot be evicted at present: {why}.",
            "The drain waits for that to change, for up to node_maintenance_drain_timeout.",
        )
    return None


def _is_managed(budget: Object) -> bool:
    selected = budget["spec"]["selector"].get("matchLabels", {})
    return bool(budget["metadata"].get("ownerReferences")) or _POSTGRES_ROLE in selected


def _obstacle(covering: Sequence[Object]) -> str | None:
    if len(covering) > 1:
        return f"it is under several budgets, {pods.names_of(covering)}, and the API evicts no such pod"
    status = covering[0].get("status", {}) if covering else {}
    if status.get("desiredHealthy", 0) >= status.get("expectedPods", 0) > 0:
        return f"budget {pods.name_of(covering[0])} wants {status['desiredHealthy']} of {status['expectedPods']} pods"
    return None
