"""What evicting a node's pods would destroy, and what the user has allowed of that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .._common.codes import cluster as codes
from .._common.findings import Finding, Refusal
from . import placement, pods
from .kubectl import Object

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = f"{_SAFE_TO_EVICT}-local-volumes"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
ANNOTATIONS = (_SAFE_TO_EVICT, _SAFE_VOLUMES, _DO_NOT_DISRUPT)


@dataclass(frozen=True)
class DrainRules:
    force: bool = False
    delete_emptydir_data: bool = False
    evict_jobs: bool = False
    # A label selector for more pods that must finish, and whether a cordoned node waits for them.
    wait_for: Object | None = None
    waits: bool = False


def must_finish(pod: Object) -> bool:
    """A pod without a controller is `force`'s to decide on, unless it is marked."""
    annotations, owner = pod["metadata"].get("annotations", {}), pods.controller_of(pod)
    if annotations.get(_SAFE_TO_EVICT) == "false" or annotations.get(_DO_NOT_DISRUPT, "false") != "false":
        return True
    if owner is None or not pods.uses_gpus(pod):
        return False
    # Kubeflow's PyTorchJob and its like also allow the policy Always.
    return bool(owner["kind"].endswith("Job") or pod["spec"].get("restartPolicy", "Always") != "Always")


def has_local_data(pod: Object) -> bool:
    """By the cluster autoscaler's rules. An emptyDir in memory or in huge pages is a cache or shared memory."""
    annotations = pod["metadata"].get("annotations", {})
    cleared = {name.strip() for name in annotations.get(_SAFE_VOLUMES, "").split(",")}
    return annotations.get(_SAFE_TO_EVICT) != "true" and any(
        not (volume["emptyDir"] or {}).get("medium") and volume["name"] not in cleared
        for volume in pods.empty_dirs(pod)
    )


def _at_stake(present: Iterable[Object]) -> list[Object]:
    """A pod that is being deleted is past saving."""
    return [pod for pod in pods.evictable(present) if not pods.is_terminating(pod)]


def unfinished(present: Iterable[Object], rules: DrainRules) -> list[str]:
    """The pods whose work a drain would end."""
    return [
        pods.name_of(pod)
        for pod in _at_stake(present)
        if must_finish(pod) or (rules.wait_for and placement.matches(rules.wait_for, pod["metadata"].get("labels", {})))
    ]


def awaited(present: Iterable[Object], rules: DrainRules) -> list[str]:
    """Those of them that may not be evicted."""
    return [] if rules.evict_jobs else unfinished(present, rules)


def with_data_to_keep(present: Iterable[Object], rules: DrainRules) -> list[str]:
    return [] if rules.delete_emptydir_data else list(map(pods.name_of, filter(has_local_data, _at_stake(present))))


def skip_finding(names: Sequence[str]) -> Finding:
    return codes.POD_MUST_FINISH.finding(
        f"The node is not drained, because that would end the work of pod {', '.join(names)}.",
        "To wait for it, set node_maintenance_wait_timeout. To evict it, set node_maintenance_evict_jobs=true.",
    )


def data_finding(by_node: Mapping[str, Sequence[str]]) -> Finding:
    listed = "; ".join(f"{', '.join(names)} on Node {node}" for node, names in by_node.items())
    return codes.POD_LOCAL_DATA.finding(
        f"A drain would delete the emptyDir data of pod {listed}.",
        f"Where that data may go, annotate the pod and its template with {_SAFE_TO_EVICT}=true. "
        "For all pods, set node_maintenance_delete_emptydir_data=true.",
    )


def unmanaged_findings(present: Iterable[Object], rules: DrainRules) -> list[Finding]:
    unmanaged = [pod for pod in pods.evictable(present) if not pods.controller_of(pod)]
    if rules.force or not unmanaged:
        return []
    return [
        codes.POD_UNMANAGED.finding(
            f"No controller would recreate {pods.names_of(unmanaged)}, so the node is not drained.",
            "Wait for the pod to end, or set node_maintenance_force=true to delete it.",
        )
    ]


def refuse_losses(node: str, present: Sequence[Object], rules: DrainRules) -> None:
    """The last look before a cordon or an eviction."""
    if names := awaited(present, rules):
        raise Refusal(replace(skip_finding(names), severity="error"))
    findings = unmanaged_findings(present, rules)
    if names := with_data_to_keep(present, rules):
        findings.append(data_finding({node: names}))
    if findings:
        raise Refusal(*findings)


def eviction_lines(present: Iterable[Object]) -> list[str]:
    return [
        f"Evict pod {pods.name_of(pod)}"
        + ("; its work is not finished" if must_finish(pod) else "")
        + ("; its emptyDir data is deleted" if pods.empty_dirs(pod) else "")
        for pod in pods.evictable(present)
    ]
