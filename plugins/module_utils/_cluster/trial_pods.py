"""Run pods to their end without displacing any other, and remove them whatever happens."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from .._common.host import Completed
from .._common.redact import redact
from .._common.wait import growing_pause, pause
from . import admission, pods, room
from .kubectl import Kubectl, Object, last_line

# Enough for CUDA to start, and for a package manager to read its indexes.
LIMITS = {"cpu": "500m", "memory": "512Mi"}
# The annotation of a pod whose result is in its log.
KEEPS_LOG = "gpufleet.nvidia/keeps-log"
_LONGEST_LOG = 1 << 20
_POLL_SECONDS = 1
_NO_ROOM = re.compile(r"Insufficient \S|Too many pods|cannot allocate all claims")
_UNPULLABLE = re.compile(r"ErrImageNeverPull|InvalidImageName|ImagePullBackOff")
# The kubelet retries these for ever, to the same end.
_HOPELESS = re.compile(rf'{_UNPULLABLE.pattern}|no runtime for|CreateContainer\w*Error|configmap "\S+" not found')
# A device may be published, or given back, a moment after the first look.
_BUSY_SECONDS = 5
# The quota's controller takes a moment to notice that a pod has gone, and another job's test pod may still run.
_QUOTA_SECONDS = 30


@dataclass(frozen=True)
class Outcome:
    # passed, busy, denied or failed
    result: str
    detail: str
    # Whether the node has all of its images.
    pulled: bool = False
    # Of its first container.
    exit_code: int | None = None
    # Of a pod with KEEPS_LOG. It is not redacted, since that could break its JSON.
    log: str = ""

    @property
    def is_unpullable(self) -> bool:
        """Other failures leave open whether the images could be had."""
        return _UNPULLABLE.search(self.detail) is not None


def find_denials(kubectl: Kubectl, objects: Sequence[Object]) -> dict[str, Outcome]:
    """By pod name, those that would not be admitted. Nothing is created."""
    return _fit(kubectl, objects, None)[1]


def run_pods(kubectl: Kubectl, objects: Sequence[Object], selector: str, timeout: int) -> dict[str, Outcome]:
    """By pod name. `objects` are pods and their claims of the same name, in one namespace and matching `selector`.

    Pods that a quota does not let run together take it in rounds.
    """
    outcomes: dict[str, Outcome] = {}
    recounted: set[str] = set()
    last_run = time.monotonic()
    while objects:
        fitting, found = _fit(kubectl, objects, cache(partial(_free_room, kubectl, objects)))
        full = {name for name, outcome in found.items() if outcome.result == "busy"} - recounted
        if fitting:
            found.update(_run(kubectl, fitting, selector, timeout))
        if any(outcome.result in ("passed", "failed") for outcome in found.values()):
            last_run = time.monotonic()
        has_time = time.monotonic() - last_run < min(timeout, _QUOTA_SECONDS)
        queued = {
            name
            for name, outcome in found.items()
            if has_time and outcome.result == "denied" and admission.waits_for_quota(outcome.detail)
        }
        recounted |= full
        outcomes.update({name: outcome for name, outcome in found.items() if name not in full | queued})
        if objects := _named(objects, full | queued):
            pause(_BUSY_SECONDS if full else _POLL_SECONDS)
    return outcomes


def _named(objects: Sequence[Object], names: Collection[str]) -> list[Object]:
    return [item for item in objects if item["metadata"]["name"] in names]


def _node_of(pod: Object) -> str:
    if "nodeName" in pod["spec"]:
        return str(pod["spec"]["nodeName"])
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])


def _free_room(kubectl: Kubectl, objects: Sequence[Object]) -> dict[str, Counter[str]]:
    """The scheduler would make room by evicting pods of a lower priority. Only a PriorityClass can forbid that."""
    first, *others = names = {_node_of(item) for item in objects if item["kind"] == "Pod"}
    free: dict[str, Counter[str]] = defaultdict(Counter)
    for node in kubectl.each("nodes", fields=None if others else f"metadata.name={first}"):
        free[node["metadata"]["name"]] = room.capacity_of(node)
    # Room is also kept for a pod that has preempted others.
    for scope in [""] if others else [f",spec.nodeName={first}", f",spec.nodeName=,status.nominatedNodeName={first}"]:
        for pod in kubectl.each("pods", fields=f"status.phase!=Succeeded,status.phase!=Failed{scope}"):
            if (name := pod["spec"].get("nodeName") or pod["status"].get("nominatedNodeName")) in names:
                free[name] -= room.requests_of(pod)
    return free


def _fit(
    kubectl: Kubectl, objects: Sequence[Object], free: Callable[[], Mapping[str, Counter[str]]] | None
) -> tuple[list[Object], dict[str, Outcome]]:
    """The objects in a size that is admitted and has room, and the outcomes of the pods that have none.

    `free` may list all pods of the cluster, so it is asked only once one of ours is admitted.
    """
    fitting: list[Object] = []
    unfit: dict[str, Outcome] = {}
    for size in (_as_given, _without_cpu_and_memory, _guaranteed):
        sized = [_resized(item, size) if item["kind"] == "Pod" else item for item in objects]
        answers = admission.create(kubectl, sized, dry_run=True)
        for name, denial in answers.denials.items():
            if name not in unfit or not (unfit[name].result == "busy" or admission.waits_for_quota(unfit[name].detail)):
                unfit[name] = Outcome("denied", denial)
        for name, pod in answers.pods.items():
            unfit.pop(name, None)
            if free is not None and (lacks := room.lacking(pod, free()[_node_of(pod)])):
                unfit[name] = Outcome("busy", f"Node {_node_of(pod)} has no free {', '.join(lacks)}.")
        fitting += [item for item in sized if item["metadata"]["name"] not in unfit]
        if not (objects := _named(objects, unfit)):
            break
    return fitting, unfit


def _as_given(resources: Object) -> Object:
    return resources


def _without_cpu_and_memory(resources: Object) -> Object:
    """A LimitRange then fills in what it accepts, and a node whose CPUs are all requested still has room."""
    amounts = {part: resources.get(part, {}).items() for part in ("requests", "limits")}
    return {**resources, **{part: {k: v for k, v in items if k not in LIMITS} for part, items in amounts.items()}}


def _guaranteed(resources: Object) -> Object:
    """For a policy that demands limits, or bounds their ratio to the requests."""
    limits = {**LIMITS, **resources.get("limits", {})}
    return {**resources, "requests": limits, "limits": limits}


def _resized(pod: Object, size: Callable[[Object], Object]) -> Object:
    containers = [{**each, "resources": size(each.get("resources", {}))} for each in pod["spec"]["containers"]]
    return {**pod, "spec": {**pod["spec"], "containers": containers}}


def _run(kubectl: Kubectl, objects: Sequence[Object], selector: str, timeout: int) -> dict[str, Outcome]:
    try:
        answers = admission.create(kubectl, objects, dry_run=False)
        started = [item for item in _named(objects, answers.pods) if item["kind"] == "Pod"]
        denied = {name: Outcome("denied", denial) for name, denial in answers.denials.items()}
        return {**denied, **(_await(kubectl, started, selector, timeout) if started else {})}
    finally:
        kubectl.send(objects, "delete", "--ignore-not-found", "--timeout=60s")


def _await(kubectl: Kubectl, started: Sequence[Object], selector: str, timeout: int) -> dict[str, Outcome]:
    """A pod that something else deletes has no outcome."""
    namespace, began = f"--namespace={started[0]['metadata']['namespace']}", time.monotonic()
    containers = {pod["metadata"]["name"]: [each["name"] for each in pod["spec"]["containers"]] for pod in started}
    outcomes: dict[str, Outcome] = {}
    while True:
        listed = kubectl.items("pods", namespace, f"--selector={selector}")
        running = _named(listed, containers.keys() - outcomes.keys())
        events = pods.last_warnings(kubectl.items("events", namespace, "--field-selector=type=Warning"))
        for pod in running:
            name = pod["metadata"]["name"]
            outcome = _judge(pod, containers[name], pods.trouble_of(pod, events), time.monotonic() - began, timeout)
            logs = ("logs", name, namespace, f"--container={containers[name][0]}")
            if outcome and outcome.pulled and KEEPS_LOG in pod["metadata"].get("annotations", {}):
                outcome = _with_log(outcome, kubectl.attempt(*logs, f"--limit-bytes={_LONGEST_LOG}"))
            elif outcome and outcome.result == "failed" and outcome.exit_code is not None:
                log = kubectl.attempt(*logs, "--tail=5").stdout
                ending = f" Its log ends: {redact(log.strip())}" if log.strip() else ""
                outcome = replace(outcome, detail=f"{outcome.detail}{ending}".strip())
            outcomes.update({name: outcome} if outcome else {})
        if all(pod["metadata"]["name"] in outcomes for pod in running):
            return outcomes
        pause(max(_POLL_SECONDS, growing_pause(time.monotonic() - began)))


def _with_log(outcome: Outcome, logs: Completed) -> Outcome:
    if logs.ok:
        return replace(outcome, log=logs.stdout)
    return replace(outcome, detail=f"{outcome.detail} Its log cannot be read: {last_line(logs)}".strip())


def _judge(pod: Object, ours: Sequence[str], trouble: str, waited: float, timeout: int) -> Outcome | None:
    """By our own containers: one that a webhook has added may never end."""
    phase, listed = pod["status"]["phase"], {each["name"]: each for each in pod["status"].get("containerStatuses", [])}
    statuses = [listed.get(name, {}) for name in ours]
    exits = [status.get("state", {}).get("terminated", {}).get("exitCode") for status in statuses]
    pulled = all(status.get("imageID") for status in statuses)
    if all(code == 0 for code in exits):
        return Outcome("passed", "", pulled=True, exit_code=0)
    if None not in exits or phase == "Failed":
        return Outcome("failed", trouble, pulled, exits[0])
    if not pod["spec"].get("nodeName") and _NO_ROOM.search(trouble) and waited >= _BUSY_SECONDS:
        return Outcome("busy", trouble)
    if _HOPELESS.search(trouble) or waited > timeout:
        return Outcome("failed", f"It is still {phase}. {trouble}", pulled)
    return None
