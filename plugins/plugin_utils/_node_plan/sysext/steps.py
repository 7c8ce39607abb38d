"""What the sysext planners share."""

from __future__ import annotations

from dataclasses import asdict

from ....module_utils._common.codes import sysext as codes
from ..._clients.shell.changes import Change, Operation, Restart, operation
from ..builder import Draft, Impact, Step

ROLE = "sysext_guard"
SELECT, MERGE = "select", "merge"


def add_step(
    draft: Draft,
    name: str,
    summary: str,
    operations: list[Operation],
    impact: Impact = Impact.NONE,
    restart: Restart | None = None,
) -> None:
    draft.steps.append(Step(ROLE, name, summary, asdict(Change(operations, restart)), impact))


def refresh_impact(draft: Draft) -> Impact:
    """A refresh takes every extension out of /usr for a moment, the kubelet's too, and reloads systemd."""
    return Impact.RELOAD if draft.node.exposed_containers else Impact.RESTART


def awaited_restart(draft: Draft, *undo: Operation) -> Restart | None:
    """None for a runtime that does not answer now either."""
    runtime, timeout = draft.node.runtime, draft.settings.container_toolkit.restart_timeout
    if not (runtime.cri.ready and runtime.cri.pid):
        return None
    return Restart(runtime.socket, runtime.cri.pid, timeout, list(undo))


def unit(draft: Draft, verb: str, name: str) -> Operation:
    failure = codes.UNIT_FAILED.finding(f"{name} did not {verb}.", f"Read `journalctl -u {name}`.")
    return operation("unit", draft.settings.container_toolkit.restart_timeout, verb, f"{name}.service", failure=failure)
