"""What would stop the operator halfway through replacing its pods."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._cluster.driver_source import DriverSource
from ...module_utils._cluster.gpu_holders import GpuHolder
from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.codes import cluster as codes
from ...module_utils._common.codes.handoff import POD_NOT_EVICTABLE
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import Values, get
from .._charts.catalogue import numbers
from .._charts.driver import os_tag
from .._reports.tables import abridge
from . import labels
from .member import Member
from .pulling import Image
from .rolls import Target

_KERNEL = "feature.node.kubernetes.io/kernel-version.full"
_DELETION = "driver.upgradePolicy.gpuPodDeletion"


def awaited_pods(spec: Values) -> str:
    """The label selector of the pods that the operator lets finish, however long they take."""
    waiting = get(spec, "driver.upgradePolicy.waitForCompletion", {})
    return "" if waiting.get("timeoutSeconds") else str(waiting.get("podSelector") or "")


def eviction_blockers(
    holders: Sequence[GpuHolder], nodes: Sequence[KubeNode], spec: Values, sparing: Collection[str]
) -> list[Finding]:
    """The operator evicts with kubectl's own drain filters, and drains the whole node instead if it may.

    On the Nodes in `sparing`, jobs may not be evicted.
    """
    by_name = {node.name: node for node in nodes}
    pods = [each for each in holders if each.node in by_name and (by_name[each.node].dra_devices or not each.by_claim)]
    drain = get(spec, "driver.upgradePolicy.drain", {})
    ways = [get(spec, _DELETION, {}), *([drain] if drain.get("enable") else [])]
    may_force, may_lose_data = (any(way.get(key) for way in ways) for key in ("force", "deleteEmptyDir"))
    causes = (
        (
            POD_NOT_EVICTABLE,
            [each for each in pods if each.controller in ("DaemonSet", "Node") and not drain.get("enable")],
            "is a DaemonSet's or a static pod",
            "Take it off these nodes for the time of the upgrade.",
        ),
        (
            codes.POD_UNMANAGED,
            [each for each in pods if not (each.controller or may_force)],
            "has no controller",
            f"Wait for it to end, or set {_DELETION}.force to true in operator_handoff_values to delete it.",
        ),
        (
            codes.POD_LOCAL_DATA,
            [each for each in pods if each.local_data and not may_lose_data],
            "has an emptyDir",
            f"Stop it, or set {_DELETION}.deleteEmptyDir to true in operator_handoff_values to delete its data.",
        ),
    )
    blockers = [
        code.finding(
            f"GPU pod {abridge([f'{each.name} on Node {each.node}' for each in found])} {cause}, so the operator's "
            "driver upgrade would fail there and leave the Node cordoned.",
            remedy,
        )
        for code, found, cause, remedy in causes
        if found
    ]
    return blockers + _lost_work([each for each in pods if each.must_finish and each.node in sparing])


def _lost_work(pods: Sequence[GpuHolder]) -> list[Finding]:
    """The operator picks the nodes itself, so none can be skipped."""
    finding = codes.POD_MUST_FINISH.finding(
        "The operator's driver upgrade would end the work of GPU pod "
        f"{abridge([f'{each.name} on Node {each.node}' for each in pods])}.",
        "To have it wait, select such pods with driver.upgradePolicy.waitForCompletion.podSelector in "
        "operator_handoff_values. To evict them, set node_maintenance_evict_jobs=true.",
    )
    return [replace(finding, severity="error")] if pods else []


def images_for(
    node: KubeNode, member: Member | None, target: Target, spec: Values, *, driver: bool, toolkit: bool
) -> Image | None:
    """What the Node's new pods run. Of a Node outside the run, NFD's labels tell the system."""
    system = (member.system.os_id, member.system.os_version) if member else labels.system_of(node)
    kernel = member.kernel if member else node.labels.get(_KERNEL, "")
    # With the OS tag that the operator adds, if any.
    sections: list[tuple[Mapping[str, Any], str]] = []
    if driver and system and (own := _driver_spec(node, target, spec)):
        tag = os_tag(system, numbers(target.version))
        sidecars = [own[name] for name in ("gds", "gdrcopy") if get(own, f"{name}.enabled")]
        sections += [(own, tag), (get(own, "manager", {}), ""), *((each, tag) for each in sidecars)]
    if toolkit and get(spec, "toolkit.enabled"):
        sections += [(spec["toolkit"], ""), (spec["validator"], "")]
    sources = [(DriverSource().updated(section), tag) for section, tag in sections]
    references = [source.reference(tag, kernel) for source, tag in sources if source.repository and source.version]
    secrets = sorted({name for source, __ in sources for name in source.pull_secrets})
    return Image(node.name, references[0], references[1:], secrets) if references else None


def _driver_spec(node: KubeNode, target: Target, spec: Values) -> Mapping[str, Any] | None:
    if target.uses_objects:
        return dict(get(target.object_for(node), "spec", {}))
    sidecars = {name: spec.get(name) for name in ("gds", "gdrcopy")}
    return {**spec["driver"], **sidecars} if get(spec, "driver.enabled") else None
