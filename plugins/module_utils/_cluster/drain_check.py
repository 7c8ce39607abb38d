"""What taking Nodes out of service would meet, in a number of list calls that does not depend on theirs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._common.codes import cluster as codes
from .._common.findings import Finding, Refusal
from . import essentials, losses, marks, placement, pods, returning
from .budgets import Budgets, budget_finding
from .kubectl import Kubectl, Object
from .outlines import outlines_by_node


@dataclass(frozen=True)
class Needs:
    """What the drained Nodes need from the rest of the cluster."""

    # The GPU stack's, in which pods must start before a Node is uncordoned.
    namespaces: list[str] = field(default_factory=list)
    operators_driver: bool = False
    # The pod spec of an operator that is yet to be installed.
    new_operator: Object | None = None
    # Whether the run's plan has already accepted these Nodes.
    is_rechecked: bool = False
    test_namespace: str | None = None
    # Whether the Nodes get our taint besides the cordon.
    tainted: bool = True


@dataclass(frozen=True)
class DrainCheck:
    evictions: list[str]
    blockers: list[Finding]
    # Those with a Ready pod, other than the GPU stack's.
    daemon_sets: list[str]
    warnings: list[Finding] = field(default_factory=list)
    # Groups of Nodes of which one must stay in service, for an essential pod to go to. One Node has each group.
    refuges: list[list[str]] = field(default_factory=list)
    # By resource and then by owner, how many the drain does not free.
    kept_gpus: dict[str, dict[str, int]] = field(default_factory=dict)
    # The pods for which the Node is skipped, and those whose emptyDir data may not be deleted.
    awaited: list[str] = field(default_factory=list)
    with_data: list[str] = field(default_factory=list)
    # The pods that the cordoned Node waits for.
    waits_for: list[str] = field(default_factory=list)
    # Whether a drain would evict a GPU pod.
    is_busy: bool = False
    # The GPU stack's DaemonSets with a Ready pod.
    operands: list[str] = field(default_factory=list)


def drain_checks(kubectl: Kubectl, nodes: Mapping[str, losses.DrainRules], needs: Needs) -> dict[str, DrainCheck]:
    listed = kubectl.pods_on(next(iter(nodes))) if len(nodes) == 1 else kubectl.each("pods")
    budgets = Budgets(kubectl.items("poddisruptionbudgets", "--all-namespaces"))
    by_node = outlines_by_node(listed)
    present = {name: by_node[name] for name in nodes}
    roles, unchecked = _roles(kubectl, needs)
    taints = (placement.CORDON, marks.TAINT) if needs.tainted else (placement.CORDON,)
    needed = essentials.essentials_on(kubectl, present, roles, taints, needs.new_operator)
    found, told = {}, set[str]()
    for name, listed_here in present.items():
        rules = nodes[name]
        waits_for = losses.unfinished(listed_here, rules) if rules.waits else []
        # These will have ended before the drain, or there will be none.
        here = [pod for pod in listed_here if rules.evict_jobs or pods.name_of(pod) not in waits_for]
        held = [budget_finding(pod, budgets, is_rechecked=needs.is_rechecked) for pod in pods.evictable(here)]
        findings = [
            *losses.unmanaged_findings(here, rules),
            *filter(None, held),
            *(each.finding(name, taints) for each in needed[name] if each.is_lost_without([name])),
            *map(returning.warning, returning.may_return(here, taints)),
            *unchecked,
        ]
        others = (pod for pod in here if not _is_operand(pod))
        found[name] = DrainCheck(
            evictions=losses.eviction_lines(here),
            blockers=[each for each in findings if each.severity == "error"],
            daemon_sets=pods.ready_daemon_sets(others),
            warnings=[each for each in findings if each.severity != "error"],
            refuges=[each.refuges for each in needed[name] if each.role.name not in told],
            kept_gpus=_kept_gpus(here),
            awaited=losses.awaited(here, rules),
            with_data=losses.with_data_to_keep(here, rules),
            waits_for=waits_for,
            is_busy=any(map(pods.uses_gpus, pods.evictable(listed_here))),
            operands=pods.ready_daemon_sets(pod for pod in here if _is_operand(pod)),
        )
        told.update(each.role.name for each in needed[name])
    return found


def _is_operand(pod: Object) -> bool:
    return marks.follows_labels(pod["spec"].get("nodeSelector", {}))


def _kept_gpus(here: list[Object]) -> dict[str, dict[str, int]]:
    kept: dict[str, dict[str, int]] = {}
    for pod in filter(pods.uses_gpus, pods.staying(here)):
        owner = returning.owner_of(pod) if pods.daemon_set_of(pod) else f"Pod {pods.name_of(pod)}"
        for resource, count in pods.gpus_of(pod).items():
            kept.setdefault(resource, {})[owner] = count
    return kept


def _roles(kubectl: Kubectl, needs: Needs) -> tuple[list[essentials.Role], list[Finding]]:
    """An account that may not read webhooks gets a warning, and the other checks."""
    roles = essentials.FOR_OPERATORS_DRIVER if needs.operators_driver else essentials.access_roles(kubectl)
    try:
        return [*roles, *essentials.webhook_roles(kubectl, needs.namespaces, needs.test_namespace)], []
    except Refusal as refusal:
        if "forbidden" not in str(refusal).lower():
            raise
        unchecked = codes.WEBHOOKS_UNCHECKED.finding(
            "This account cannot see whether the drain would stop an admission webhook, and with it all new pods.",
            "Let it list validatingwebhookconfigurations, mutatingwebhookconfigurations, services and namespaces.",
        )
        return list(roles), [unchecked]
