"""What taking Nodes out of service would meet, in two list calls for any number of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .._codes import migration as codes
from .._findings import Finding
from . import marks, pods
from .kubectl import Kubectl, Object

# Other controllers, such as Longhorn's, lift their own budgets once the Node is cordoned.
_BUILT_IN = ("ReplicaSet", "StatefulSet", "ReplicationController", "Job")


@dataclass(frozen=True)
class Outlook:
    evictions: list[str]
    objections: list[Finding]
    # Those with a Ready pod, other than the GPU stack's.
    daemon_sets: list[str]


def outlooks(kubectl: Kubectl, nodes: Mapping[str, pods.DrainRules]) -> dict[str, Outlook]:
    listed = kubectl.pods_on(next(iter(nodes))) if len(nodes) == 1 else kubectl.each("pods")
    budgets = kubectl.items("poddisruptionbudgets", "--all-namespaces")
    by_node = pods.outlines_by_node(listed)
    return {name: _outlook(by_node[name], budgets, rules) for name, rules in nodes.items()}


def _outlook(present: list[Object], budgets: list[Object], rules: pods.DrainRules) -> Outlook:
    stuck = filter(None, (_never_leaves(pod, budgets) for pod in pods.evictable(present)))
    return Outlook(
        pods.eviction_lines(present),
        [*pods.drain_objections(present, rules), *stuck],
        pods.ready_daemon_sets(pod for pod in present if not marks.follows_labels(pod["spec"].get("nodeSelector", {}))),
    )


def _never_leaves(pod: Object, budgets: list[Object]) -> Finding | None:
    covering = [budget for budget in budgets if pods.covers(budget, pod)]
    if not covering or not pods.is_ready(pod) or (pods.controller_of(pod) or {}).get("kind") not in _BUILT_IN:
        return None
    status = covering[0].get("status", {})
    if len(covering) > 1:
        why = f"it is under several budgets, {pods.names_of(covering)}, and the API evicts no such pod"
    elif status.get("desiredHealthy", 0) >= status.get("expectedPods", 0) > 0:
        why = f"budget {pods.name_of(covering[0])} wants {status['desiredHealthy']} of {status['expectedPods']} pods"
    else:
        return None
    return codes.BUDGET_UNMEETABLE.finding(
        f"Pod {pods.name_of(pod)} can never be evicted: {why}.", "Add a replica, or change the budget."
    )
