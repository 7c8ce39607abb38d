"""Carry out a step on a node without Python: a list of calls into change.sh, in one round trip."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._common.codes import toolkit as codes
from ....module_utils._common.codes.sysext import SHELL_FAILED
from ....module_utils._common.findings import Finding, Refusal
from ....module_utils._common.redact import redact
from ....module_utils._common.wait import polls
from ....module_utils._runtimes.cri import CriStatus, query_cri
from .probed_host import ProbedHost
from .transport import Shell, call

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Operation:
    words: list[str]
    # What its failure means. Its output is added to the message.
    failure: Finding | None = None


@dataclass(frozen=True)
class Restart:
    """A runtime that the operations restart, and that must then answer again."""

    socket: str
    old_pid: int
    timeout: int
    undo: list[Operation] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    operations: list[Operation]
    restart: Restart | None = None


def operation(*words: object, failure: Finding | None = None) -> Operation:
    return Operation([str(word) for word in words], failure)


def apply(shell: Shell, change: Change) -> None:
    perform(shell, change.operations)
    if change.restart and not (cri := _await_runtime(shell, change.restart)).ready:
        outcome = "No file of its own was changed for this restart."
        if change.restart.undo:
            perform(shell, change.restart.undo)
            is_back = _await_runtime(shell, replace(change.restart, old_pid=0)).ready
            outcome = f"The change is taken back, and the CRI {'works again' if is_back else 'is still down'}."
        raise codes.RUNTIME_RESTART_FAILED.refusal(
            f"After {change.restart.timeout} s, {cri.error}. {outcome}",
            "Read `journalctl -u containerd`, or under k0s `journalctl -u 'k0s*'`.",
        )


def perform(shell: Shell, operations: Sequence[Operation]) -> list[str]:
    """The output of each. The first that fails ends the work."""
    words = call(shell, "change.sh", (["attempt", *each.words] for each in operations))
    fields = words.decode(errors="replace").split("\0")[:-1]
    for each, status, output in zip(operations, fields[::2], fields[1::2]):
        if status != "0":
            failure = each.failure or SHELL_FAILED.finding(
                f"{' '.join(each.words[:2])} failed.", "Fix that, and run again."
            )
            said = redact(" ".join(output.split()))[-600:]
            raise Refusal(replace(failure, message=f"{failure.message} {said}".strip()))
    if len(fields) != 2 * len(operations):
        raise SHELL_FAILED.refusal("The script was ended midway.", "Run again.")
    return fields[1::2]


def _await_runtime(shell: Shell, restart: Restart) -> CriStatus:
    for __ in polls(restart.timeout, _POLL_SECONDS):
        cri = ProbedHost(shell).settle(lambda host: query_cri(host, restart.socket))
        if cri.pid == restart.old_pid > 1:
            cri = replace(cri, ready=False, error="the runtime has not restarted")
        if cri.ready:
            break
    return cri
