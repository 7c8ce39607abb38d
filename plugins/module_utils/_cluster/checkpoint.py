"""The cluster's part of one step of a migration: record it, and make sure that the Node is as the step needs it."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping
from typing import Any

from .._common.codes import migration as codes
from .._common.findings import Refusal
from .._common.wait import polls
from . import lease, losses, marks, pods
from .cordon import MIGRATION, cordon, disown, uncordon
from .drain import drain, wait_until_ready
from .kubectl import Kubectl, Object
from .relabel import patch_nodes
from .upgrade_marks import end_upgrade, has_upgrades_cordon

_POLL_SECONDS = 0.5


def pass_checkpoint(kubectl: Kubectl, options: Mapping[str, Any]) -> dict[str, Any]:
    """The record comes first, so that it never says less than what has happened."""
    name, service = options["node"], options["service"]
    lease.renew(kubectl, lease.Wish(options["job"], [name], options["seconds"], options["max_unavailable"]))
    node = kubectl.get("node", name, "--show-managed-fields")
    times = _times(node, service)
    record = options["record"] and {**options["record"], **times}
    takes_cordon = options["operators_upgrade"] == "undo" and has_upgrades_cordon(node)
    if record and (takes_cordon or _is_to_be_uncordoned(node)):
        record["cordoned"], service = False, "in" if service == "cordoned" else service
    _mark(kubectl, node, record, options["labels"], tainted=options["tainted"])
    if options["operators_upgrade"]:
        end_upgrade(kubectl, node, take_cordon=takes_cordon)
    recordoned = False
    if service == "out" and not node["spec"].get("unschedulable"):
        recordoned = cordon(kubectl, name, MIGRATION, None, check_mode=False) and marks.is_out_of_service(
            node["metadata"].get("annotations", {})
        )
    elif service == "in":
        uncordon(kubectl, name, MIGRATION, check_mode=False)
    elif service == "cordoned":
        cordon(kubectl, name, MIGRATION, None, check_mode=False)
        disown(kubectl, name, MIGRATION)
    post_event(kubectl, name, "Normal", **options["event"])
    skipped_for = _late_jobs(kubectl, name, options["drain"])
    waited = 0 if skipped_for else _clear(kubectl, node, options)
    return {"changed": True, "times": times, "recordoned": recordoned, "waited": waited, "skipped_for": skipped_for}


def leave(kubectl: Kubectl, options: Mapping[str, Any]) -> dict[str, Any]:
    """Give up the claim, and return the record as it is left."""
    name = options["node"]
    if options["event"]:
        post_event(kubectl, name, "Warning", **options["event"])
    # Test pods of a job that was killed.
    sweep = (f"--selector={pods.TRIAL_LABEL}", f"--field-selector=spec.nodeName={name},status.phase!=Running")
    kubectl.attempt("delete", "pods", "--all-namespaces", "--wait=false", *sweep)
    stored = kubectl.get("node", name)["metadata"].get("annotations", {}).get(marks.RECORD)
    lease.release(kubectl, options["job"], [name])
    return {"changed": False, "stored": stored}


def post_event(kubectl: Kubectl, node: str, kind: str, reason: str, message: str) -> None:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{node[:200]}.{time.time_ns():x}", "namespace": "default"},
        # `kubectl describe node` looks for the name in the UID's place, where the kubelet puts it.
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
        "source": {"component": "gpufleet"},
        "type": kind,
        "reason": reason,
        "message": message[:1024],
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    with contextlib.suppress(Refusal):  # An Event is not worth a stranded node.
        kubectl.send([event], "create", "--validate=false")


def _times(node: Object, service: str) -> Object:
    """Only the Node knows when it left service, which an earlier job may have done."""
    annotations, now = node["metadata"].get("annotations", {}), round(time.time(), 1)
    stored = json.loads(annotations[marks.RECORD]) if marks.is_unfinished(annotations) else {}
    since, until = stored.get("since"), stored.get("until")
    if service == "out":
        since, until = now if until else since or now, None
    elif service in ("in", "cordoned"):
        until = since and now
    return {"since": since, "until": until}


def _is_to_be_uncordoned(node: Object) -> bool:
    """The plan took the operator's cordon for an administrator's, and an earlier step has corrected the record."""
    annotations = node["metadata"].get("annotations", {})
    return marks.is_out_of_service(annotations) and json.loads(annotations[marks.RECORD]).get("cordoned") is False


def _mark(kubectl: Kubectl, node: Object, record: Object | None, labels: Object, *, tainted: bool) -> None:
    """One patch: the operator must never see half of the labels."""
    has_taint = any(taint["key"] == marks.TAINT["key"] for taint in node["spec"].get("taints", []))
    change = {
        "labels": labels,
        "annotations": {marks.RECORD: record and json.dumps(record)},
        "add_taints": [marks.TAINT] if tainted and not has_taint else [],
        "remove_taints": [marks.TAINT] if has_taint and not tainted else [],
    }
    patch_nodes(kubectl, {node["metadata"]["name"]: change})


def _late_jobs(kubectl: Kubectl, name: str, wish: Object | None) -> list[str]:
    """Those that have landed since the plan, while the packages were being saved."""
    if not wish or wish["again"]:
        return []
    return losses.awaited(kubectl.pods_on(name), losses.DrainRules(**wish["rules"]))


def _clear(kubectl: Kubectl, node: Object, options: Mapping[str, Any]) -> float:
    """Returns the seconds spent waiting for pods. A look that finds nothing to wait for is not counted."""
    name, timeout, started, waited = node["metadata"]["name"], options["timeout"], time.monotonic(), False
    is_down = options["rescuing"] and not pods.is_ready(node)
    if wish := options["drain"]:
        rules = losses.DrainRules(**wish["rules"])
        waited = bool(
            drain(kubectl, name, rules, wish["timeout"], check_mode=False, again=wish["again"], node_is_down=is_down)
        )
    if options["without_operands"]:
        waited = _wait_for_operands_to_leave(kubectl, name, timeout, node_is_down=is_down) or waited
    if options["daemon_sets"]:
        wait_until_ready(kubectl, name, None, options["daemon_sets"], timeout)
    return time.monotonic() - started if waited else 0


def _wait_for_operands_to_leave(kubectl: Kubectl, name: str, timeout: int, *, node_is_down: bool) -> bool:
    """A drain passes DaemonSets by. The toolkit's pod undoes its runtime config as it leaves."""
    leaving = {
        pods.name_of(daemon_set)
        for daemon_set in kubectl.items("daemonsets", "--all-namespaces")
        if marks.follows_labels(daemon_set["spec"]["template"]["spec"].get("nodeSelector", {}))
    }
    for waited in polls(timeout, _POLL_SECONDS):
        left = [
            pod
            for pod in kubectl.pods_on(name)
            if pods.daemon_set_of(pod) in leaving and not (node_is_down and pods.is_terminating(pod))
        ]
        if not left:
            return waited > 0
    raise codes.OPERANDS_STUCK.refusal(
        f"After {timeout} s, {pods.names_of(left)} is still on Node {name}.",
        "Read `kubectl describe pod` for it, and the kubelet's log.",
    )
