"""What the sysext planners share."""

from __future__ import annotations

from dataclasses import asdict

from ....module_utils._common.codes import sysext as codes
from ..._clients.shell.changes import Change, Operation, Restart, operation
from ..builder import Impact, PlanBuilder, Step

ROLE = "sysext_guard"
SELECT, MERGE = "select", "merge"


def add_step(
    builder: PlanBuilder,
    name: str,
    summary: str,
    operations: list[Operation],
    impact: Impact = Impact.NONE,
    restart: Restart | None = None,
) -> None:
    builder.steps.append(Step(ROLE, name, summary, asdict(Change(operations, restart)), impact))


def refresh_impact(builder: PlanBuilder) -> Impact:
    """A refresh takes every extension out of /usr for a moment, the kubelet's too, and reloads systemd."""
    return Impact.RELOAD if builder.node.exposed_containers else Impact.RESTART


def awaited_restart(builder: PlanBuilder, *undo: Operation) -> Restart | None:
    """None for a runtime that does not answer now either."""
    runtime, timeout = builder.node.runtime, builder.settings.container_toolkit.restart_timeout
    if not (runtime.cri.ready and runtime.cri.pid):
        return None
    return Restart(runtime.socket, runtime.cri.pid, timeout, list(undo))


def unit(builder: PlanBuilder, verb: str, name: str) -> Operation:
    failure = codes.UNIT_FAILED.finding(f"{name} did not {verb}.", f"Read `journalctl -u {name}`.")
    return operation(
        "unit", builder.settings.container_toolkit.restart_timeout, verb, f"{name}.service", failure=failure
    )
