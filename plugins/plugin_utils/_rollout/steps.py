"""From the arguments of a task in role node_rollout to the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._common.redact import redact
from .._clients.node import Result
from .._reports.outcome import findings_in
from .context import Context
from .ending import end
from .engine import Engine
from .operation import Operation


def take_step(context: Context, operation: Operation, arguments: Mapping[str, Any]) -> Result:
    """`cluster` and `node` name a step of the route, and `step` one of the engine's own."""
    engine, failure = Engine(context, operation), arguments.get("failure", {})
    if "cluster" in arguments:
        return engine.in_cluster(str(arguments["cluster"]))
    if "node" in arguments:
        return engine.on_node(str(arguments["node"]))
    own: Mapping[str, Callable[[], Result | None]] = {
        "wait_for_slot": lambda: engine.wait_for_slot(arguments.get("batch") or []),
        "observe": engine.observe,
        "plan": engine.plan,
        "note_failure": lambda: engine.note_failure(redact(str(failure["msg"])), findings_in(failure)),
        "end": lambda: end(context, operation),
    }
    return own[arguments["step"]]() or {}
