"""The Lease in which jobs claim the Nodes that they disrupt. Every write is a compare-and-swap."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass

from .._common.codes import cluster as codes
from .._common.findings import Refusal
from .._common.records import read_record
from . import marks
from .cordon import ANNOTATION as CORDON_ANNOTATION
from .cordon import our_purpose
from .kubectl import Kubectl, Object

NAMESPACE, NAME = "kube-system", "gpufleet"
ANNOTATION = "gpufleet.nvidia/claims"
FORMAT_VERSION = 1
# Claimed like a Node, by the job that changes the operator's values. It counts against no limit.
RELEASE = "the Helm release"
_CONFLICT_ATTEMPTS = 20
# Until then an expired claim stays, so that a slow job can tell that nobody took its Node.
_FORGOTTEN_AFTER = 86400


@dataclass(frozen=True)
class Claim:
    job: str
    # Seconds since the epoch.
    made: int
    until: int


Claims = dict[str, Claim]


@dataclass(frozen=True)
class Wish:
    job: str
    names: Sequence[str]
    seconds: int
    max_unavailable: int = 1
    # Jobs that are known to have ended.
    ended: Collection[str] = ()


def obstacles(claims: Claims, out_of_service: Collection[str], wish: Wish, now: float) -> Claims:
    """The other jobs' claims to wait for. Refuses if no waiting would help.

    A job gets all of its names or none, or two jobs with half a batch each would wait for each other.
    """
    live = {name: claim for name, claim in claims.items() if claim.until > now}
    theirs = {name: claim for name, claim in live.items() if claim.job != wish.job}
    if taken := {name: claim for name, claim in theirs.items() if name in wish.names}:
        return taken
    wanted, out = set(wish.names) - {RELEASE}, {*out_of_service, *live} - {RELEASE}
    if wanted <= out or len(wanted | out) <= wish.max_unavailable:
        return {}
    staying = out - theirs.keys()
    if len(wanted | staying) <= wish.max_unavailable:
        return {name: claim for name, claim in theirs.items() if name != RELEASE}
    raise codes.TOO_MANY_UNAVAILABLE.refusal(
        f"gpufleet_max_unavailable is {wish.max_unavailable}, and "
        f"{', '.join(sorted(staying - wanted or wanted))} is still out of service.",
        "Finish that node first, with the playbook that took it out. To leave it cordoned and have it count no more, "
        f"remove its annotations {CORDON_ANNOTATION} and {marks.RECORD}.",
    )


def acquire(kubectl: Kubectl, wish: Wish, *, check_mode: bool) -> Claims:
    """Empty once the names are ours; otherwise the claims in the way."""
    in_the_way: Claims = {}

    def change(claims: Claims) -> Claims | None:
        nonlocal in_the_way
        claims = {name: claim for name, claim in claims.items() if claim.job not in wish.ended}
        # Read after the Lease: a job cordons only under a claim, and gives that up only after the uncordon.
        in_the_way = obstacles(claims, _out_of_service(kubectl), wish, time.time())
        return None if in_the_way or check_mode else {**claims, **dict.fromkeys(wish.names, _claim(wish))}

    _update(kubectl, change)
    return in_the_way


def renew(kubectl: Kubectl, wish: Wish) -> None:
    def change(claims: Claims) -> Claims:
        lost, now = [name for name in wish.names if name not in claims or claims[name].job != wish.job], time.time()
        if not lost and any(claims[name].until <= now for name in wish.names):
            lost = list(wish.names) if obstacles(claims, _out_of_service(kubectl), wish, now) else []
        if lost:
            raise codes.LOCK_LOST.refusal(
                f"This job's claim on {', '.join(lost)} expired or was broken, and another job has its place.",
                "Let that job end, then run again.",
            )
        return {**claims, **dict.fromkeys(wish.names, _claim(wish))}

    _update(kubectl, change)


def release(kubectl: Kubectl, job: str, names: Sequence[str]) -> None:
    def change(claims: Claims) -> Claims | None:
        kept = {name: claim for name, claim in claims.items() if claim.job != job or name not in names}
        return None if kept == claims else kept

    _update(kubectl, change)


def _claim(wish: Wish) -> Claim:
    now = int(time.time())
    return Claim(wish.job, now, now + wish.seconds)


def _out_of_service(kubectl: Kubectl) -> list[str]:
    return [
        node["metadata"]["name"]
        for node in kubectl.each("nodes")
        if our_purpose(node) or marks.is_out_of_service(node["metadata"].get("annotations", {}))
    ]


def _update(kubectl: Kubectl, change: Callable[[Claims], Claims | None]) -> None:
    for attempts_left in reversed(range(_CONFLICT_ATTEMPTS)):
        found = kubectl.find("lease", NAME, f"--namespace={NAMESPACE}")
        metadata = found["metadata"] if found else {"name": NAME, "namespace": NAMESPACE}
        if (claims := change(_read(metadata))) is None:
            return
        try:
            kubectl.send([_lease(metadata, claims)], "replace" if found else "create", "--validate=false")
            return
        except Refusal as refusal:
            if not attempts_left or not any(word in str(refusal) for word in ("(Conflict)", "(AlreadyExists)")):
                raise


def _read(metadata: Object) -> Claims:
    text = metadata.get("annotations", {}).get(ANNOTATION)
    stored = read_record(text, FORMAT_VERSION, ("claims",), f"Lease {NAMESPACE}/{NAME}")["claims"] if text else {}
    return {name: Claim(**claim) for name, claim in stored.items() if claim["until"] > time.time() - _FORGOTTEN_AFTER}


def _lease(metadata: Object, claims: Claims) -> Object:
    record = {"version": FORMAT_VERSION, "claims": {name: asdict(claim) for name, claim in claims.items()}}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {**metadata, "annotations": {**metadata.get("annotations", {}), ANNOTATION: json.dumps(record)}},
        # For people who run `kubectl get lease`.
        "spec": {"holderIdentity": ", ".join(sorted({claim.job for claim in claims.values()}))},
    }
