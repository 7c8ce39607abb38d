"""Which Nodes a pod may go to, as the scheduler judges it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._common.value_tree import get
from .kubectl import Object

CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def toleration_of(tolerations: Iterable[Mapping[str, str]], taint: Mapping[str, str]) -> Mapping[str, str] | None:
    """An empty key or effect matches every one."""
    matching = (
        each
        for each in tolerations
        if each.get("key", "") in ("", taint["key"])
        and each.get("effect", "") in ("", taint["effect"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
    )
    return next(matching, None)


def tolerates_all(spec: Object, taints: Iterable[Mapping[str, str]]) -> bool:
    hard = (taint for taint in taints if taint["effect"] != "PreferNoSchedule")
    return all(toleration_of(spec.get("tolerations") or [], taint) for taint in hard)


def matches(selector: Object, labels: Mapping[str, str]) -> bool:
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        _satisfied(expression, labels) for expression in selector.get("matchExpressions", [])
    )


def may_run_on(spec: Object, node: Object) -> bool:
    """By the Node's taints and labels."""
    metadata, labels = node["metadata"], node["metadata"].get("labels", {})
    taints = [*node["spec"].get("taints", []), *([CORDON] if node["spec"].get("unschedulable") else [])]
    return meets(terms_of(spec), metadata["name"], labels) and tolerates_all(spec, taints)


def terms_of(pod_spec: Object) -> list[list[Object]]:
    """Its nodeSelector and required node affinity. A Node must meet every requirement of one term."""
    selector = pod_spec.get("nodeSelector", {})
    always = [{"key": key, "operator": "In", "values": [value]} for key, value in selector.items()]
    terms = get(pod_spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")
    if terms is None:
        return [always]
    groups = (term.get("matchExpressions", []) + term.get("matchFields", []) for term in terms)
    # An empty term matches no Node.
    return [always + group for group in groups if group]


def meets(terms: list[list[Object]], node: str, labels: Mapping[str, str]) -> bool:
    known = {**labels, "metadata.name": node}
    return any(all(_satisfied(requirement, known) for requirement in term) for term in terms)


def _satisfied(expression: Object, labels: Mapping[str, str]) -> bool:
    key, operator = str(expression["key"]), str(expression["operator"])
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) == (operator == "Exists")
    if operator in ("Gt", "Lt"):
        value, bound = labels.get(key, ""), int(expression["values"][0])
        return value.isdigit() and (int(value) > bound if operator == "Gt" else int(value) < bound)
    return (labels.get(key) in expression["values"]) == (operator == "In")
