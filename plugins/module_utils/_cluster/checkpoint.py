"""What every step of a rollout asks of the cluster: the slot, the Node's marks in one patch, an Event, and its pods."""

from __future__ import annotations

import contextlib
import json
import time
from dataclasses import dataclass, field

from .._common.findings import Refusal
from . import kured, lease, losses, marks, pods
from .cordon import CORDONED, IN, MAINTENANCE, OUT, REQUESTED, cordon_change, our_purpose
from .drain import drain, restart_daemon_pods, wait_for_operands_to_leave, wait_until_ready
from .kubectl import Kubectl, Object
from .neighbours import NVSENTINEL
from .relabel import NodePatch, patch_node
from .upgrade_marks import end_upgrade, has_upgrade_marks, has_upgrades_cordon


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    kind: str = "Normal"


@dataclass(frozen=True)
class Drain:
    rules: losses.DrainRules
    timeout: int
    # Whether the Node was drained before.
    again: bool = False
    # Whether pods that must finish end it in good time, instead of failing it.
    may_skip: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """A Node as one step needs it."""

    node: str
    # As in `cordon`. None leaves the cordon as it is, and so for the taint.
    service: str | None = None
    purpose: str = MAINTENANCE
    tainted: bool | None = None
    labels: dict[str, str | None] = field(default_factory=dict)
    # Whether the operation has a record on the Node. A `record` of None then removes it.
    keeps_record: bool = False
    record: Object | None = None
    # `forget` or `undo` an upgrade that the operator has begun.
    operators_upgrade: str | None = None
    # Seconds for which kured is kept from rebooting nodes. 0 ends that.
    kured_off: int | None = None
    drain: Drain | None = None
    # Whether a Node that is down is expected.
    rescuing: bool = False
    without_operands: bool = False
    # DaemonSets' pods, by their own name or their DaemonSet's.
    restart_pods: list[str] = field(default_factory=list)
    # Wait until the Node is Ready: in this boot, in any but that one, and with a Ready pod of these DaemonSets.
    boot_id: str | None = None
    old_boot_id: str | None = None
    daemon_sets: list[str] = field(default_factory=list)
    timeout: int = 600


@dataclass(frozen=True)
class Passed:
    changed: bool = False
    was_cordoned: bool = False
    # When the Node left service and when it returned, as its record has it.
    since: float | None = None
    until: float | None = None
    waited: float = 0
    # The pods for which nothing was evicted.
    skipped_for: list[str] = field(default_factory=list)
    left_to_neighbour: bool = False


def pass_checkpoint(
    kubectl: Kubectl, wanted: Checkpoint, slot: lease.SlotRequest | None, event: Event | None
) -> Passed:
    if slot:
        lease.renew(kubectl, slot)
    if wanted.kured_off is not None:
        kured.hold(kubectl, wanted.node, wanted.kured_off, wanted.timeout)
    node, changed = patch_node(kubectl, wanted.node, lambda found: _patch(wanted, found))
    times = _times(node, wanted.service)
    if _ends_upgrade(wanted, node):
        end_upgrade(kubectl, node, take_cordon=_takes_cordon(wanted, node))
        changed = patch_node(kubectl, wanted.node, lambda found: _patch(wanted, found))[1] or changed
    if event:
        post_event(kubectl, wanted.node, event)
    started, skipped_for = time.monotonic(), _late_jobs(kubectl, wanted)
    has_waited = not skipped_for and _settle_pods(kubectl, node, wanted)
    waited = time.monotonic() - started if has_waited else 0
    was_cordoned = bool(node["spec"].get("unschedulable"))
    is_left = _is_left_to_neighbour(wanted, node)
    return Passed(changed or has_waited, was_cordoned, times["since"], times["until"], waited, skipped_for, is_left)


def leave(kubectl: Kubectl, name: str, event: Event | None) -> Object:
    """Returns the Node as it is left."""
    if event:
        post_event(kubectl, name, event)
    # Test pods of a job that was killed.
    sweep = (f"--selector={pods.TRIAL_LABEL}", f"--field-selector=spec.nodeName={name},status.phase!=Running")
    kubectl.attempt("delete", "pods", "--all-namespaces", "--wait=false", *sweep)
    return kubectl.get("node", name)


def post_event(kubectl: Kubectl, node: str, event: Event) -> None:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    manifest = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{node[:200]}.{time.time_ns():x}", "namespace": "default"},
        # `kubectl describe node` looks for the name in the UID's place, where the kubelet puts it.
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
        "source": {"component": "gpufleet"},
        "type": event.kind,
        "reason": event.reason,
        "message": event.message[:1024],
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    with contextlib.suppress(Refusal):  # An Event is not worth a stranded node.
        kubectl.send([manifest], "create", "--validate=false")


def _patch(wanted: Checkpoint, node: Object) -> NodePatch:
    """One patch: the record never says less than what has happened, and the operator never sees half of the labels."""
    service, record = wanted.service, wanted.record and {**wanted.record, **_times(node, wanted.service)}
    if record and (_takes_cordon(wanted, node) or _is_to_be_uncordoned(node)):
        record["cordoned"], service = False, IN if service == CORDONED else service
    service = CORDONED if _is_left_to_neighbour(wanted, node) else service
    # Whose the cordon is shows only once the operator's upgrade is ended.
    cordoned, annotations = cordon_change(node, None if _ends_upgrade(wanted, node) else service, wanted.purpose)
    return NodePatch(
        labels=wanted.labels,
        annotations={
            **annotations,
            **({marks.RECORD: json.dumps(record) if record else None} if wanted.keeps_record else {}),
        },
        add_taints=[marks.TAINT] if wanted.tainted else [],
        remove_taints=[marks.TAINT] if wanted.tainted is False else [],
        cordoned=cordoned,
    )


def _is_left_to_neighbour(wanted: Checkpoint, node: Object) -> bool:
    """NVSentinel has found a fault since our cordon, which spared it one of its own."""
    is_labelled = NVSENTINEL in node["metadata"].get("labels", {})
    return is_labelled and wanted.service == IN and wanted.purpose != REQUESTED and bool(our_purpose(node))


def _ends_upgrade(wanted: Checkpoint, node: Object) -> bool:
    return wanted.operators_upgrade is not None and has_upgrade_marks(node)


def _takes_cordon(wanted: Checkpoint, node: Object) -> bool:
    return wanted.operators_upgrade == "undo" and has_upgrades_cordon(node)


def _times(node: Object, service: str | None) -> Object:
    """Only the Node knows when it left service, which an earlier job may have done."""
    annotations, now = node["metadata"].get("annotations", {}), round(time.time(), 1)
    stored = (
        json.loads(annotations[marks.RECORD]) if marks.step_of(annotations) not in (None, "done", "unknown") else {}
    )
    since, until = stored.get("since"), stored.get("until")
    if service == OUT:
        since, until = now if until else since or now, None
    elif service in (IN, CORDONED):
        until = now
    return {"since": since, "until": since and until}


def _is_to_be_uncordoned(node: Object) -> bool:
    """The plan took the operator's cordon for an administrator's, and an earlier step has corrected the record."""
    annotations = node["metadata"].get("annotations", {})
    return marks.is_out_of_service(annotations) and json.loads(annotations[marks.RECORD]).get("cordoned") is False


def _late_jobs(kubectl: Kubectl, wanted: Checkpoint) -> list[str]:
    """Those that have landed since the last look."""
    if wanted.drain is None or not wanted.drain.may_skip:
        return []
    return losses.awaited(kubectl.pods_on(wanted.node), wanted.drain.rules)


def _settle_pods(kubectl: Kubectl, node: Object, wanted: Checkpoint) -> bool:
    """Returns whether there was anything to wait for."""
    name, is_down, waited = wanted.node, wanted.rescuing and not pods.is_ready(node), False
    if desired := wanted.drain:
        waited = bool(drain(kubectl, name, desired.rules, desired.timeout, again=desired.again, node_is_down=is_down))
    if wanted.without_operands:
        waited = wait_for_operands_to_leave(kubectl, name, wanted.timeout, node_is_down=is_down) or waited
    if wanted.restart_pods:
        waited = bool(restart_daemon_pods(kubectl, name, wanted.restart_pods)) or waited
    if wanted.boot_id or wanted.old_boot_id or wanted.daemon_sets:
        wait_until_ready(kubectl, name, wanted.boot_id, wanted.daemon_sets, wanted.timeout, wanted.old_boot_id)
    return waited
