"""Create pods, or ask whether the API server would, and tell whose denial is whose."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._common.codes import cluster as codes
from .._common.redact import redact
from .kubectl import Kubectl, Object
from .listing import objects_in

_ERROR = re.compile(r'(?m)^(?=Error from server|The \S+ (?:".*" )?is invalid)')
_DENIAL = re.compile(r"denied the request|is invalid|^Error from server \((Forbidden|Invalid|BadRequest|NotFound)\)")
# Concurrent requests update one quota's status, and the loser is told to try again.
_QUOTA_CONFLICT = "Operation cannot be fulfilled on resourcequotas"
_PREAMBLE = re.compile(r'^Error from server( \(\w+\))?: error when creating "[^"]*": ')


@dataclass(frozen=True)
class Answers:
    """By name, which a pod shares with its claim."""

    # As admission has changed them.
    pods: dict[str, Object]
    denials: dict[str, str]


def create(kubectl: Kubectl, objects: Sequence[Object], *, dry_run: bool) -> Answers:
    completed = kubectl.offer(objects, "create", "--output=json", f"--dry-run={'server' if dry_run else 'none'}")
    if completed.timed_out:
        raise _unanswered(completed.stderr)
    made = {_key(item): item for item in objects_in(completed.stdout)}
    missing = [item for item in objects if _key(item) not in made]
    # Admission's warnings come first. Then there is one error for each object, in order; a webhook's has no name in it.
    errors = _ERROR.split(completed.stderr)[1:]
    if len(errors) != len(missing):
        raise _unanswered(completed.stderr)
    denials: dict[str, str] = {}
    for item, error in zip(missing, errors):
        if error.startswith("Error from server (AlreadyExists)"):  # The call is being repeated after an outage.
            made[_key(item)] = item
        elif _DENIAL.search(error) or _QUOTA_CONFLICT in error:
            denials.setdefault(item["metadata"]["name"], _one_line(_PREAMBLE.sub("", error)))
        else:
            raise _unanswered(error)
    return Answers({name: pod for (kind, name), pod in made.items() if kind == "Pod" and name not in denials}, denials)


def waits_for_quota(denial: str) -> bool:
    return any(sign in denial for sign in ("exceeded quota", "status unknown for quota", _QUOTA_CONFLICT))


def _key(item: Object) -> tuple[str, str]:
    return item["kind"], item["metadata"]["name"]


def _one_line(text: str) -> str:
    return " ".join(redact(text).split())


def _unanswered(error: str) -> Exception:
    return codes.CLUSTER_UNREACHABLE.refusal(
        f"`kubectl create` failed: {_one_line(error)[-1000:]}",
        "See that the API server and its admission webhooks answer.",
    )
