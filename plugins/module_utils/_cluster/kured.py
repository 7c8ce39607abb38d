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
    """Its chart names it after the release."""
    found = kubectl.items("daemonsets", "--all-namespaces")
    return [each for each in found if each["metadata"]["name"] == "kured" or _runs_kured(each)]


def holders(kured: Object) -> list[str]:
    """Its lock names one Node, or with --concurrency a list of them."""
    return re.findall(r'"nodeID":\s*"([^"]+)"', kured["metadata"].get("annotations", {}).get(_annotation(kured), ""))


def hold(kubectl: Kubectl, node: str, seconds: int, timeout: int) -> None:
    """For this long, or no longer if that is 0. A reboot that kured has begun is waited for."""
    for __ in polls(timeout):
        if not (cause := next(filter(None, [_try(kubectl, each, node, seconds) for each in daemon_sets(kubectl)]), "")):
            return
    raise codes.NEIGHBOUR_AT_WORK.refusal(f"After {timeout} s, {cause}.", "Run again when that is done.")


def _try(kubectl: Kubectl, kured: Object, node: str, seconds: int) -> str | None:
    metadata, places = kured["metadata"], _concurrency(kured)
    try:
        stored = json.loads(metadata.get("annotations", {}).get(_annotation(kured)) or "{}")
        locks = [each for each in (stored.get("locks") or [] if places > 1 else [stored]) if _is_in_force(each)]
        theirs = [each for each in locks if not each["nodeID"].startswith(_OURS)]
    except (ValueError, TypeError, AttributeError):
        # kured cannot take a lock that it cannot read.
        return None
    if seconds and any(each["nodeID"] == node for each in theirs):
        return f"kured is still rebooting Node {node}"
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
        "created": time.strftime(f"{_TIME}Z", time.gmtime(time.time())),
        "TTL": max(1, round(until - time.time())) * 10**9,
    }
    # All places, since one would become free when kured ends a reboot elsewhere.
    wanted = [*theirs, *[lock] * (places if names else 0)]
    value = {"maxOwners": places, "locks": wanted} if places > 1 else lock
    change = {
        "resourceVersion": metadata["resourceVersion"],
        "annotations": {_annotation(kured): json.dumps(value) if wanted else None},
    }
    options = (f"--namespace={metadata['namespace']}", "--type=merge", f"--patch={json.dumps({'metadata': change})}")
    patched = kubectl.attempt("patch", "daemonset", metadata["name"], *options)
    if patched.ok or "Conflict" in patched.stderr:
        return None if patched.ok else "kured's lock keeps changing"
    raise codes.CLUSTER_UNREACHABLE.refusal(
        f"kured's lock cannot be taken: {last_line(patched)}", "The account needs the right to patch its DaemonSet."
    )


def _containers(daemon_set: Object) -> list[Object]:
    return list(daemon_set.get("spec", {}).get("template", {}).get("spec", {}).get("containers", ()))


def _runs_kured(daemon_set: Object) -> bool:
    programs = (
        name for each in _containers(daemon_set) for name in (each.get("image", ""), *each.get("command", ())[:1])
    )
    return any(re.search(r"(^|/)kured([:@][^/]*)?$", name) for name in programs)


def _annotation(kured: Object) -> str:
    return _option(kured, "lock-annotation") or LOCK


def _concurrency(kured: Object) -> int:
    text = _option(kured, "concurrency")
    return max(1, int(text)) if text.isdecimal() else 1


def _option(kured: Object, name: str) -> str:
    containers = _containers(kured)
    words = [word for each in containers for word in (*each.get("command", ()), *each.get("args", ()))]
    words += [
        f"{each['name']}={each.get('value', '')}" for container in containers for each in container.get("env", ())
    ]
    variable = f"KURED_{name.upper().replace('-', '_')}"
    return "".join(re.findall(rf"(?:--{name}[= ]|{variable}=)(\S+)", " ".join(words))[:1])


def _is_in_force(lock: Object) -> bool:
    return bool(lock.get("nodeID")) and (not lock.get("TTL") or _end(lock) > time.time())


def _end(lock: Object) -> float:
    return timegm(time.strptime(lock.get("created", "1970-01-01T00:00:00")[:19], _TIME)) + float(lock["TTL"]) / 10**9
