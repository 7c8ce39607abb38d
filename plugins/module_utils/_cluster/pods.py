"""Pods as a drain sees them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._common.redact import redact
from . import placement, room
from .kubectl import Object
from .resources import is_gpu_resource

TRIAL_LABEL = "gpufleet.nvidia/verify"
# A mesh's proxy would cut a pod's network off until it is up, and need its control plane and a share of the quota.
NO_MESH_LABELS, NO_MESH_ANNOTATIONS = {"sidecar.istio.io/inject": "false"}, {"linkerd.io/inject": "disabled"}
MIRROR = "kubernetes.io/config.mirror"
# The kubelet repeats these at every sync, and they stop no pod.
_HARMLESS = ("DNSConfigForming", "MissingClusterDNS")
_BEFORE_THE_SANDBOX = ("FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "NetworkNotReady")
_LOST_AT_REBOOT = 255
_NOT_BEGUN = ("ContainerCreating", "PodInitializing")


def name_of(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def names_of(items: Iterable[Object]) -> str:
    return ", ".join(map(name_of, items))


def is_ready(item: Object) -> bool:
    """For a pod or a Node."""
    conditions = item.get("status", {}).get("conditions") or []
    return any(entry["type"] == "Ready" and entry["status"] == "True" for entry in conditions)


def is_terminating(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def controller_of(pod: Object) -> Object | None:
    return next((owner for owner in pod["metadata"].get("ownerReferences", []) if owner.get("controller")), None)


def daemon_set_of(pod: Object) -> str | None:
    owner = controller_of(pod)
    return f"{pod['metadata']['namespace']}/{owner['name']}" if owner and owner["kind"] == "DaemonSet" else None


def ready_daemon_sets(pods: Iterable[Object]) -> list[str]:
    live = (pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"])
    return sorted(set(filter(None, map(daemon_set_of, live))))


def last_warnings(events: Iterable[Object]) -> dict[str, str]:
    """Each object's most telling recent warning, by its UID. "Error: ErrImagePull" and its like only repeat a cause."""
    # The API leaves out a field that is empty.
    filled = ({"reason": "Warning", **event} for event in events if event.get("message"))
    warnings = [event for event in filled if event["type"] == "Warning" and event["reason"] not in _HARMLESS]
    warnings.sort(
        key=lambda event: (not re.fullmatch(r"Error: \w+", event["message"]), event.get("lastTimestamp") or "")
    )
    return {event["involvedObject"].get("uid", ""): f"{event['reason']}: {event['message']}" for event in warnings}


def trouble_of(pod: Object, warnings: dict[str, str]) -> str:
    """The first container that is not running well, and the pod's event."""
    status, words = pod.get("status", {}), []
    cause = status.get("message")
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        state = next(iter(container["state"]), "waiting")
        detail = container["state"].get(state, {})
        if not container["ready"] and detail.get("exitCode") != 0:
            words.append(f"Container {container['name']} is {detail.get('reason', state)}.")
            # Events expire. An ended container's message is its own output, which may hold anything.
            cause = cause or container["state"].get("waiting", {}).get("message")
            break
    warning = warnings.get(pod["metadata"].get("uid", ""))
    if event := warning if warning and not _is_past(pod, warning.partition(":")[0]) else cause:
        words.append(f"Event: {redact(event).rstrip('.')}.")
    return " ".join(words)


def _is_past(pod: Object, reason: str) -> bool:
    """An event is kept for an hour, also when the pod has since done what it could not."""
    status = pod.get("status", {})
    states = [each["state"] for each in status.get("initContainerStatuses", []) + status.get("containerStatuses", [])]
    begun = [state for state in states if state.get("waiting", {}).get("reason") not in _NOT_BEGUN]
    if reason == "FailedScheduling":
        return bool(pod.get("spec", {}).get("nodeName"))
    if reason in _BEFORE_THE_SANDBOX:
        conditions = {each["type"]: each["status"] for each in status.get("conditions") or []}
        return conditions.get("PodReadyToStartContainers") == "True" or any(map(_has_sandbox, begun))
    failing = any("waiting" in state or state.get("terminated", {}).get("exitCode") for state in begun)
    return reason in ("Failed", "BackOff") and bool(begun) and not failing


def _has_sandbox(state: Object) -> bool:
    """After a reboot, containers that ran in the old sandbox are still listed."""
    return state.get("terminated", {}).get("exitCode") not in (0, _LOST_AT_REBOOT)


def evictable(pods: Iterable[Object]) -> list[Object]:
    """All but static pods, DaemonSets' pods, our own test pods and those that have ended."""
    return [
        pod
        for pod in pods
        if MIRROR not in pod["metadata"].get("annotations", {})
        and not daemon_set_of(pod)
        and TRIAL_LABEL not in pod["metadata"].get("labels", {})
        and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    ]


def staying(pods: Iterable[Object]) -> list[Object]:
    """Static pods and DaemonSets' pods, which outlast a drain and come back after a reboot."""
    return [
        pod
        for pod in pods
        if (MIRROR in pod["metadata"].get("annotations", {}) or daemon_set_of(pod))
        and not is_terminating(pod)
        and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    ]


def _gpu_limits(pod: Object) -> Object:
    containers = pod["spec"].get("containers", []) + pod["spec"].get("initContainers", [])
    limits = (each.get("resources", {}).get("limits", {}) for each in containers)
    return {name: count for each in limits for name, count in each.items() if is_gpu_resource(name, for_vms=True)}


def gpus_of(pod: Object) -> dict[str, int]:
    """By resource, for all of its containers."""
    requests = room.requests_of(pod)
    return {name: requests[name] // 1000 for name in _gpu_limits(pod)}


def uses_gpus(pod: Object) -> bool:
    return bool(pod["spec"].get("resourceClaims") or _gpu_limits(pod))


def returns_harmlessly(pod: Object) -> bool:
    """Some operators' pods tolerate the cordon, so their replacements land on the same Node for ever."""
    return placement.tolerates_all(pod["spec"], [placement.CORDON]) and not uses_gpus(pod)


def empty_dirs(pod: Object) -> list[Object]:
    return [volume for volume in pod["spec"].get("volumes", []) if "emptyDir" in volume]


def covers(budget: Object, pod: Object) -> bool:
    selector, labels = budget["spec"].get("selector"), pod["metadata"].get("labels", {})
    if selector is None or budget["metadata"]["namespace"] != pod["metadata"]["namespace"]:
        return False
    return placement.matches(selector, labels)
