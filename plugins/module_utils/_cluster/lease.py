"""The Lease in which jobs take a slot for each Node that they disrupt. Every write is a compare-and-swap."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from .._common.codes import cluster as codes
from .._common.findings import Refusal
from .._common.records import read_record
from .._common.wait import pause
from . import marks, quorum
from .cordon import ANNOTATION as CORDON_ANNOTATION
from .cordon import our_purpose
from .kubectl import Kubectl, Object

NAMESPACE, NAME = "kube-system", "gpufleet"
SLOTS, FAILURES = "gpufleet.nvidia/claims", "gpufleet.nvidia/failures"
FORMAT_VERSION = 1
# Taken like a Node's slot, by the job that changes the operator's values. It counts against no limit.
RELEASE = "the Helm release"
_CONFLICT_ATTEMPTS = 20
# Until then an expired slot stays, so that a slow job can tell that nobody took its Node.
_FORGOTTEN_AFTER = 86400
# Spares a write at the next steps.
_SLACK = 120


@dataclass(frozen=True)
class Slot:
    job: str
    # Seconds since the epoch.
    made: int
    until: int


Slots = dict[str, Slot]


@dataclass(frozen=True)
class SlotRequest:
    job: str
    names: Sequence[str]
    seconds: int
    max_unavailable: int = 1
    # Jobs that are known to have ended.
    ended: Sequence[str] = ()
    # Nodes that the plan found out of service although they are not cordoned.
    uncordoned: Sequence[str] = ()
    # Whether one of the names is a member of etcd.
    guards_quorum: bool = False
    # The slices of one AWX job share their failures under this name.
    group: str | None = None


@dataclass(frozen=True)
class Answer:
    """Nothing is in the way once the slots are ours."""

    in_the_way: dict[str, Slot] = field(default_factory=dict)
    # Whether only the limit keeps the Nodes waiting, as it would any other.
    is_full: bool = False
    # Why etcd could not bear the loss.
    quorum: str | None = None
    # The group's Nodes that have failed.
    failed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _State:
    slots: Slots
    # By group and Node, when it failed.
    failures: dict[str, dict[str, int]]


def obstacles(
    slots: Slots, out_of_service: Collection[str], desired: SlotRequest, now: float, etcd: Mapping[str, str]
) -> Answer:
    """Refuses if no waiting would help. `etcd` is what is wrong with each member.

    A job gets all of its names or none, or two jobs with half a batch each would wait for each other.
    """
    live = {name: slot for name, slot in slots.items() if slot.until > now}
    if taken := {name: slot for name, slot in live.items() if name in desired.names and slot.job != desired.job}:
        return Answer(taken)
    wanted, out = set(desired.names) - {RELEASE}, {*out_of_service, *live} - {RELEASE}
    peers = {name: trouble for name, trouble in etcd.items() if name not in wanted}
    if busy := {name: slot for name, slot in live.items() if name in peers}:
        return Answer(busy)
    for name, trouble in peers.items():
        # Two members that are both out must be able to come back.
        if trouble or (name in out and not wanted <= out):
            return Answer(quorum=f"etcd's member {name} {trouble or 'is out of service'}")
    if wanted <= out or len(wanted | out) <= desired.max_unavailable:
        return Answer()
    staying = out - live.keys()
    if len(wanted | staying) <= desired.max_unavailable:
        return Answer({name: slot for name, slot in live.items() if name in out - wanted}, is_full=True)
    raise codes.TOO_MANY_UNAVAILABLE.refusal(
        f"gpufleet_max_unavailable is {desired.max_unavailable}, and "
        f"{', '.join(sorted(staying - wanted or wanted))} is still out of service.",
        "Finish that node first, with the playbook that took it out. To leave it cordoned and have it count no more, "
        f"run `kubectl annotate node {min(staying - wanted or wanted)} {CORDON_ANNOTATION}- {marks.RECORD}-`.",
    )


def acquire(kubectl: Kubectl, desired: SlotRequest, *, check_mode: bool) -> Answer:
    answer = Answer()

    def change(state: _State) -> _State:
        nonlocal answer
        slots = {name: slot for name, slot in state.slots.items() if slot.job not in desired.ended}
        # Read after the Lease: a job cordons only with a slot, and gives that up only after the uncordon.
        etcd = quorum.members(kubectl) if desired.guards_quorum else {}
        answer = obstacles(slots, _out_of_service(kubectl, desired), desired, time.time(), etcd)
        is_free, answer = (
            answer == Answer(),
            replace(answer, failed=sorted(state.failures.get(desired.group or "", ()))),
        )
        return replace(state, slots={**slots, **_taken(desired)}) if is_free and not check_mode else state

    _update(kubectl, change)
    return answer


def renew(kubectl: Kubectl, desired: SlotRequest) -> None:
    """Refuses if the slots are no longer ours."""

    def change(state: _State) -> _State:
        slots, now = state.slots, time.time()
        lost = [name for name in desired.names if name not in slots or slots[name].job != desired.job]
        if not lost and any(slots[name].until <= now for name in desired.names):
            etcd = quorum.members(kubectl) if desired.guards_quorum else {}
            lost = (
                list(desired.names)
                if obstacles(slots, _out_of_service(kubectl, desired), desired, now, etcd).in_the_way
                else []
            )
        if lost:
            raise codes.LOCK_LOST.refusal(
                f"This job's lock on {', '.join(lost)} expired or was broken, and another job has its place.",
                "Let that job end, then run again.",
            )
        lasts = all(slots[name].until >= now + desired.seconds for name in desired.names)
        return state if lasts else replace(state, slots={**slots, **_taken(desired)})

    _update(kubectl, change)


def release(kubectl: Kubectl, desired: SlotRequest, *, failed: bool) -> None:
    def change(state: _State) -> _State:
        kept = {
            name: slot for name, slot in state.slots.items() if slot.job != desired.job or name not in desired.names
        }
        if not (failed and desired.group):
            return replace(state, slots=kept)
        ours = {**state.failures.get(desired.group, {}), **dict.fromkeys(desired.names, int(time.time()))}
        return _State(kept, {**state.failures, desired.group: ours})

    _update(kubectl, change)


def _taken(desired: SlotRequest) -> Slots:
    now = int(time.time())
    return dict.fromkeys(desired.names, Slot(desired.job, now, now + desired.seconds + _SLACK))


def _out_of_service(kubectl: Kubectl, desired: SlotRequest) -> list[str]:
    if set(desired.names) <= {RELEASE}:
        return []
    scopes = ("spec.unschedulable=true", *(f"metadata.name={name}" for name in desired.uncordoned))
    return [
        node["metadata"]["name"]
        for fields in scopes
        for node in kubectl.each("nodes", fields=fields)
        if our_purpose(node) or marks.is_out_of_service(node["metadata"].get("annotations", {}))
    ]


def _update(kubectl: Kubectl, change: Callable[[_State], _State]) -> None:
    find = partial(kubectl.find, "lease", NAME, f"--namespace={NAMESPACE}")
    for attempts_left in reversed(range(_CONFLICT_ATTEMPTS)):
        found = find()
        metadata = found["metadata"] if found else {"name": NAME, "namespace": NAMESPACE}
        before = _read(metadata)
        try:
            after = change(before)
        except Refusal:
            # A job that took a slot and cordoned since the Lease was read would look like an abandoned Node.
            if attempts_left and find() != found:
                continue
            raise
        if after == before:
            return
        try:
            kubectl.send([_lease(metadata, after)], "replace" if found else "create", "--validate=false")
            return
        except Refusal as refusal:
            if not attempts_left or not any(word in str(refusal) for word in ("(Conflict)", "(AlreadyExists)")):
                raise
        # Or the same writers would collide again.
        pause(random.uniform(0, 0.5))


def _read(metadata: Object) -> _State:
    def stored(annotation: str, key: str) -> Object:
        text = metadata.get("annotations", {}).get(annotation)
        return dict(read_record(text, FORMAT_VERSION, (key,), f"Lease {NAMESPACE}/{NAME}")[key]) if text else {}

    long_ago = time.time() - _FORGOTTEN_AFTER
    return _State(
        {name: Slot(**slot) for name, slot in stored(SLOTS, "claims").items() if slot["until"] > long_ago},
        {group: nodes for group, nodes in stored(FAILURES, "groups").items() if max(nodes.values()) > long_ago},
    )


def _lease(metadata: Object, state: _State) -> Object:
    records = {
        SLOTS: {"claims": {name: asdict(slot) for name, slot in state.slots.items()}},
        FAILURES: {"groups": state.failures},
    }
    ours = {name: json.dumps({"version": FORMAT_VERSION, **record}) for name, record in records.items()}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {**metadata, "annotations": {**metadata.get("annotations", {}), **ours}},
        # For people who run `kubectl get lease`.
        "spec": {"holderIdentity": ", ".join(sorted({slot.job for slot in state.slots.values()}))},
    }
