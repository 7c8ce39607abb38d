"""GPU pods whose replacements land on the Node that they were evicted from."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence

from .._common.codes import cluster as codes
from .._common.findings import Finding, Refusal
from . import placement, pods
from .kubectl import Object


def may_return(listed: Iterable[Object], taints: Sequence[Mapping[str, str]] = (placement.CORDON,)) -> list[Object]:
    return [
        pod
        for pod in pods.evictable(listed)
        if pods.uses_gpus(pod) and pods.controller_of(pod) and placement.tolerates_all(pod["spec"], taints)
    ]


def owner_of(pod: Object) -> str:
    """What users edit: a ReplicaSet's Deployment, where it has one."""
    owner = pods.controller_of(pod) or {"kind": "Pod", "name": pod["metadata"]["name"]}
    kind, name = owner["kind"], owner["name"]
    suffix = f"-{pod['metadata'].get('labels', {}).get('pod-template-hash')}"
    if kind == "ReplicaSet" and name.endswith(suffix):
        kind, name = "Deployment", name.removesuffix(suffix)
    return f"{kind} {pod['metadata']['namespace']}/{name}"


def warning(pod: Object) -> Finding:
    return codes.POD_TOLERATES_CORDON.finding(
        f"GPU pod {pods.name_of(pod)} of {owner_of(pod)} {_cause(pod)}. If its replacement returns, the drain stops.",
        _remedy(pod),
    )


def refusal(pod: Object) -> Refusal:
    return codes.POD_RETURNED.refusal(
        f"{owner_of(pod)} put pod {pods.name_of(pod)} back on the cordoned Node {pod['spec']['nodeName']}: "
        f"it {_cause(pod)}.",
        _remedy(pod),
    )


def _toleration(pod: Object) -> Mapping[str, str] | None:
    return placement.toleration_of(pod["spec"].get("tolerations", []), placement.CORDON)


def _cause(pod: Object) -> str:
    if toleration := _toleration(pod):
        return f"tolerates the cordon with {json.dumps(toleration)}"
    return "bypasses the scheduler, as with nodeName in its template"


def _remedy(pod: Object) -> str:
    change = "Narrow that toleration to the taints that it needs" if _toleration(pod) else "Use a nodeSelector instead"
    return f"{change}, or stop {owner_of(pod)} for the run."
