"""What is kept of a GPU stack's DaemonSets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .._common.redact import redact
from . import pods
from .kubectl import Object


@dataclass(frozen=True)
class DaemonSet:
    name: str
    selector: dict[str, str]
    tolerations: list[dict[str, str]]
    # None until its controller has seen it.
    desired: int | None
    # It rises with each change of the pods' template.
    generation: str = ""
    # Whether every pod has the present template, also after a return to an earlier one.
    up_to_date: bool = True
    # Why the cluster refuses to create its pods, in Kubernetes' words.
    refusal: str = ""


def summarise_daemon_set(item: Object, warnings: Mapping[str, str] | None = None) -> DaemonSet:
    """`warnings` are the last events, by their object's UID."""
    spec, status = item["spec"]["template"]["spec"], item.get("status", {})
    observed = status.get("observedGeneration") == item["metadata"].get("generation")
    lacks_pods = not observed or status.get("currentNumberScheduled", 0) < status.get("desiredNumberScheduled", 0)
    warning = (warnings or {}).get(item["metadata"].get("uid", ""), "")
    return DaemonSet(
        name=pods.name_of(item),
        selector=spec.get("nodeSelector", {}),
        tolerations=tolerations_of(spec),
        desired=status.get("desiredNumberScheduled") if observed else None,
        generation=item["metadata"].get("annotations", {}).get("deprecated.daemonset.template.generation", ""),
        up_to_date=observed and status.get("updatedNumberScheduled", 0) >= status.get("currentNumberScheduled", 0),
        refusal=redact(warning) if lacks_pods and warning.startswith("Failed") else "",
    )


def tolerations_of(pod_spec: Object) -> list[dict[str, str]]:
    return [{key: str(value) for key, value in each.items()} for each in pod_spec.get("tolerations", [])]
