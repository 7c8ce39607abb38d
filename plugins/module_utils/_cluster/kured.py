"""kured's lock, which keeps it from rebooting any node (pkg/daemonsetlock in kubereboot/kured)."""

from __future__ import annotations

import json
import re
import time
from calendar import timegm

from .._common.codes import cluster as codes
from .._common.wait import polls
from .kubectl import Kubectl, Object, last_line

LOCK = "weave.works/kured-node-lock"
_OURS = "gpufleet/"
_TIME = "%Y-%m-%dT%H:%M:%S"


def daemon_sets(kubectl: Kubectl) -> list[Object]:
    return kubectl.items("daemonsets", "--all-namespaces", "--field-selector=metadata.name=kured")


def holders(kured: Object) -> list[str]:
    """Its lock names one Node, or with --concurrency a list of them."""
    return re.findall(r'"nodeID":\s*"([^"]+)"', kured["metadata"].get("annotations", {}).get(LOCK, ""))


def hold(kubectl: Kubectl, node: str, seconds: int, timeout: int) -> None:
    """For this long, or no longer if that is 0. A reboot that kured has begun is waited for."""
    for __ in polls(timeout):
        if not (cause := next(filter(None, [_try(kubectl, each, node, seconds) for each in daemon_sets(kubectl)]), "")):
            return
    raise codes.NEIGHBOUR_AT_WORK.refusal(f"After {timeout} s, {cause}.", "Run again when that is done.")


def _try(kubectl: Kubectl, kured: Object, node: str, seconds: int) -> str | None:
    metadata, places = kured["metadata"], _concurrency(kured)
    text = metadata.get("annotations", {}).get(LOCK)
    stored = json.loads(text or "{}")
    locks = [each for each in (stored.get("locks") or [] if places > 1 else [stored]) if _is_in_force(each)]
    theirs = [each for each in locks if not each["nodeID"].startswith(_OURS)]
    if theirs and places == 1:
        # An administrator's lock names no Node, and serves as well as ours.
        is_rebooting = seconds and kubectl.find("node", theirs[0]["nodeID"])
        return f"kured is still rebooting Node {theirs[0]['nodeID']}" if is_rebooting else None
    ours = [each for each in locks if each not in theirs]
    others = {name for each in ours for name in each["nodeID"].removeprefix(_OURS).split(",")} - {node}
    if not (seconds or ours):
        return None
    names = sorted({*others, node} if seconds else others)
    until = max([time.time() + seconds, *(map(_end, ours) if others else ())])
    lock = {
        "nodeID": _OURS + ",".join(names),
        "created": time.strftime(f"{_TIME}Z", time.gmtime()),
        "TTL": max(1, round(until - time.time())) * 10**9,
    }
    # All places, since one would become free when kured ends a reboot elsewhere.
    wanted = [*theirs, *[lock] * (places if names else 0)]
    value = {"maxOwners": places, "locks": wanted} if places > 1 else lock
    change = {
        "resourceVersion": metadata["resourceVersion"],
        "annotations": {LOCK: json.dumps(value) if wanted else None},
    }
    options = (f"--namespace={metadata['namespace']}", "--type=merge", f"--patch={json.dumps({'metadata': change})}")
    patched = kubectl.attempt("patch", "daemonset", metadata["name"], *options)
    if patched.ok or "Conflict" in patched.stderr:
        return None if patched.ok else "kured's lock keeps changing"
    raise codes.CLUSTER_UNREACHABLE.refusal(
        f"kured's lock cannot be taken: {last_line(patched)}", "The account needs the right to patch its DaemonSet."
    )


def _concurrency(kured: Object) -> int:
    containers = kured["spec"]["template"]["spec"]["containers"]
    words = [word for each in containers for word in (*each.get("command", ()), *each.get("args", ()))]
    words += [f"{each['name']}={each.get('value')}" for container in containers for each in container.get("env", ())]
    found = re.findall(r"(?:--concurrency[= ]|KURED_CONCURRENCY=)(\d+)", " ".join(words))
    return max(1, int(found[0])) if found else 1


def _is_in_force(lock: Object) -> bool:
    return "nodeID" in lock and (not lock.get("TTL") or _end(lock) > time.time())


def _end(lock: Object) -> float:
    return timegm(time.strptime(lock["created"][:19], _TIME)) + float(lock["TTL"]) / 10**9
