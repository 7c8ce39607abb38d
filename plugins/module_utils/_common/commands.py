"""Run a command that changes the node."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from .codes import packages as codes
from .findings import Refusal
from .host import Completed, Host
from .redact import redact
from .wait import polls

# As long as apt-get waits for us.
_LOCK_SECONDS = 600
_LOCKED = re.compile(r"Could not get lock|locked by .* process")


def run_when_unlocked(
    host: Host, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
) -> Completed:
    """dpkg, apt-mark and `apt-get update` fail at once while another program has the package manager's lock."""
    for __ in polls(_LOCK_SECONDS, 2):
        completed = host.run(argv, timeout=timeout, env=env)
        if completed.ok or not _LOCKED.search(completed.stderr):
            break
    return completed


def failure(argv: Sequence[str], completed: Completed) -> Refusal:
    said = redact(completed.output)[-1500:] or "It printed nothing."
    return codes.COMMAND_FAILED.refusal(
        f"`{shlex.join(argv)}` failed with exit status {completed.rc}: {said}", "Fix that, and run again."
    )


def must_run(host: Host, argv: Sequence[str]) -> None:
    if argv and not (done := host.run(argv, timeout=1800)).ok:
        raise failure(argv, done)
