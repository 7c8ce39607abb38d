"""All that can be asked of the cluster. The controller calls these itself, or through module private_cluster."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from .._common.host import Host
from . import checkpoint, lease, losses, objects, package_probe, relabel, trial_pods
from .checkpoint import Checkpoint, Drain, Event, Passed
from .drain_check import DrainCheck, Needs, drain_checks
from .gpu_access import Offender, observe_offenders
from .gpu_holders import GpuHolder, observe_gpu_holders
from .gpu_pods import GpuPod, observe_gpu_pods
from .helm import Helm, Release, ReleaseChange, WantedRelease
from .helm_charts import ChartOwners, observe_chart_owners
from .kubectl import Kubectl, Object
from .neighbours import neighbour_at_work
from .nodes import KubeNode, summarise_node
from .setting_digests import setting_digests
from .snapshot import Cluster, Discovery, observe_cluster


@dataclass(frozen=True)
class Session:
    host: Host
    kubeconfig: str | None
    context: str | None
    check_mode: bool

    @cached_property
    def kubectl(self) -> Kubectl:
        return Kubectl(self.host, self.kubeconfig, self.context)

    def helm(self, name: str, namespace: str) -> Helm:
        return Helm(self.host, name, namespace, self.kubeconfig, self.context)


def read_cluster(session: Session, ignored: list[str], only: str | None, known: Discovery | None) -> Cluster:
    return observe_cluster(session.kubectl, ignored, only, known)


def read_nodes(session: Session) -> list[KubeNode]:
    return [summarise_node(node, []) for node in session.kubectl.each("nodes")]


def read_gpu_pods(session: Session) -> list[GpuPod]:
    return observe_gpu_pods(session.kubectl)


def read_gpu_holders(session: Session, awaited: str) -> list[GpuHolder]:
    return observe_gpu_holders(session.kubectl, awaited)


def read_offenders(session: Session, exempt: list[str]) -> list[Offender]:
    return observe_offenders(session.kubectl, exempt)


def read_chart_owners(session: Session, kinds: list[str]) -> ChartOwners:
    return observe_chart_owners(session.kubectl, kinds)


def read_config_map(session: Session, namespace: str, name: str) -> dict[str, str]:
    return dict((session.kubectl.find("configmap", name, f"--namespace={namespace}") or {}).get("data", {}))


def read_neighbour(session: Session, node: str) -> str | None:
    return neighbour_at_work(session.kubectl, node)


def read_unfinished_pods(session: Session, node: str, rules: losses.DrainRules) -> list[str]:
    return losses.unfinished(session.kubectl.pods_on(node), rules)


def check_drains(session: Session, nodes: dict[str, losses.DrainRules], needs: Needs) -> dict[str, DrainCheck]:
    return drain_checks(session.kubectl, nodes, needs)


def require_rights(session: Session, rights: list[dict[str, str]]) -> None:
    objects.require_rights(session.kubectl, rights)


def read_release(session: Session, name: str, namespace: str) -> Release | None:
    helm = session.helm(name, namespace)
    release = helm.release()
    return release and replace(release, settings=setting_digests(helm.values()))


def read_chart_version(session: Session, name: str, namespace: str, chart: list[str]) -> str:
    return session.helm(name, namespace).chart_version(chart)


def read_chart_defaults(session: Session, name: str, namespace: str, chart: list[str]) -> str:
    return session.helm(name, namespace).chart_defaults(chart)


def ensure_release(session: Session, name: str, namespace: str, wanted: WantedRelease) -> ReleaseChange:
    return session.helm(name, namespace).ensure(wanted, check_mode=session.check_mode)


def ensure_objects(session: Session, wanted: list[Object], unwanted: list[Object]) -> list[str]:
    return objects.ensure_objects(session.kubectl, wanted, unwanted, check_mode=session.check_mode)


def set_driver_version(session: Session, names: list[str], version: str) -> None:
    if not session.check_mode:
        objects.set_driver_version(session.kubectl, names, version)


def patch_nodes(session: Session, patches: dict[str, relabel.NodePatch], confine: list[str]) -> None:
    if not session.check_mode:
        relabel.patch_nodes(session.kubectl, patches)
        relabel.confine(session.kubectl, confine)


def try_pods(session: Session, pods: list[Object], selector: str | None, timeout: int) -> dict[str, trial_pods.Outcome]:
    """Without a selector, only those that would be denied."""
    if session.check_mode or selector is None:
        return trial_pods.find_denials(session.kubectl, pods)
    return trial_pods.run_pods(session.kubectl, pods, selector, timeout)


def probe_packages(
    session: Session, questions: dict[str, Object], selector: str, timeout: int
) -> dict[str, package_probe.Answer]:
    asked = {host: {**each, "pod": None} if session.check_mode else each for host, each in questions.items()}
    return package_probe.probe(session.kubectl, asked, selector, timeout)


def take_slots(session: Session, desired: lease.SlotRequest) -> lease.Answer:
    return lease.acquire(session.kubectl, desired, check_mode=session.check_mode)


def free_slots(session: Session, desired: lease.SlotRequest, failed: bool) -> None:
    if not session.check_mode:
        lease.release(session.kubectl, desired, failed=failed)


def pass_checkpoint(
    session: Session, wanted: Checkpoint, slot: lease.SlotRequest | None, event: Event | None
) -> Passed:
    return checkpoint.pass_checkpoint(session.kubectl, wanted, slot, event)


def leave_node(session: Session, node: str, event: Event | None) -> KubeNode:
    return summarise_node(checkpoint.leave(session.kubectl, node, event), [])


_READING = (read_cluster, read_nodes, read_gpu_pods, read_gpu_holders, read_chart_owners, read_config_map)
_CHECKING = (
    read_offenders,
    read_neighbour,
    read_unfinished_pods,
    check_drains,
    require_rights,
    try_pods,
    probe_packages,
)
_HELM = (read_release, read_chart_version, read_chart_defaults, ensure_release)
_CHANGING = (ensure_objects, set_driver_version, patch_nodes, take_slots, free_slots, pass_checkpoint, leave_node)
_ALL: tuple[Callable[..., object], ...] = (*_READING, *_CHECKING, *_HELM, *_CHANGING)
_REQUESTS = {request.__name__: request for request in _ALL}
# Python 3.9 cannot evaluate these classes' annotations, so each argument says what it is.
_CLASS = "__class__"
_ARGUMENTS = (
    Checkpoint,
    Discovery,
    Drain,
    Event,
    Needs,
    WantedRelease,
    lease.SlotRequest,
    losses.DrainRules,
    relabel.NodePatch,
)
_CLASSES = {kind.__name__: kind for kind in _ARGUMENTS}


def as_text(request: Callable[..., object], arguments: tuple[object, ...]) -> str:
    def tagged(value: Any) -> Object:
        return {_CLASS: type(value).__name__, **_fields_of(value)}

    return json.dumps({"request": request.__name__, "arguments": arguments}, default=tagged)


def answer(session: Session, text: str) -> object:
    """Carries out what `as_text` wrote, and returns the reply in JSON's types."""
    call = json.loads(
        text, object_hook=lambda found: _CLASSES[found.pop(_CLASS)](**found) if _CLASS in found else found
    )
    return json.loads(json.dumps(_REQUESTS[call["request"]](session, *call["arguments"]), default=_fields_of))


def _fields_of(value: Any) -> Object:
    return {each.name: getattr(value, each.name) for each in fields(value)}
