"""What each step asks of the cluster."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._cluster.checkpoint import Checkpoint, Drain
from ...module_utils._cluster.cordon import CORDONED, IN, MIGRATION, OUT
from .._settings.node import MaintenanceSettings
from .node_plan import NodePlan
from .record import MIGRATE, ROLLBACK, UPGRADE, Record, span

_SUMMARIES = {
    "save": "save the packages for a rollback, and download",
    "cordon": "cordon",
    "before_drain": "run the tasks before the drain",
    "drain": "drain",
    "pause": "take the GPU stack's pods off the node",
    "release": "stop what else holds the GPUs",
    "reboot": "reboot",
    "prove": "prove that the host has the wanted driver",
    "relabel": "bring the GPU stack's pods back",
    "verify": "verify",
    "before_uncordon": "run the tasks before the uncordon",
    "uncordon": "restore the cordon's state",
    "settle": "let the DaemonSets recover",
    "done": "done",
}
_BY_DIRECTION = {
    MIGRATE: {"swap": "purge the driver", "toolkit": "remove the toolkit", "prove": "prove the old driver gone"},
    ROLLBACK: {
        "save": "fetch what the saved packages need",
        "swap": "reinstall the saved packages",
        "toolkit": "restore the runtime",
    },
    UPGRADE: {"swap": "change the packages", "toolkit": "check the next boot's module"},
}


def summary_of(node_plan: NodePlan, step: str) -> str:
    if node_plan.is_undo and step == "release":
        return "start again what was stopped"
    return {**_SUMMARIES, **_BY_DIRECTION[node_plan.record.direction]}[step]


def record_at(node_plan: NodePlan, step: str) -> Record | None:
    """Only a migrated node keeps its record."""
    record = replace(node_plan.record, step=step)
    if step == "done":
        return record if record.direction == MIGRATE else None
    if node_plan.is_undo:
        return record
    return replace(
        record,
        paused=record.paused or step in span("pause", "settle"),
        swapped=record.swapped or step in span("swap", "settle"),
    )


def checkpoint(node_plan: NodePlan, step: str, rules: MaintenanceSettings) -> Checkpoint:
    """Every step secures the Node anew, so that neither a resumed run nor somebody's uncordon gets past it."""
    record, direction = record_at(node_plan, step), node_plan.record.direction
    advancing = not node_plan.is_undo
    is_paused = advancing and step in span("pause", "prove")
    drain = Drain(
        rules.drain_rules, rules.drain_timeout, step != "drain", step == "drain" and not node_plan.record.swapped
    )
    return Checkpoint(
        node=node_plan.node,
        service=_service(node_plan, step),
        purpose=MIGRATION,
        tainted=step in span("cordon", "before_uncordon" if node_plan.keeps_taint else "prove"),
        labels=node_plan.labels_in if step == "relabel" else node_plan.labels_out if is_paused else {},
        keeps_record=True,
        record=record.as_stored() if record else None,
        operators_upgrade=_operators_upgrade(direction, step) if advancing else None,
        drain=drain if advancing and step in span("drain", "reboot") else None,
        # What a rollback must fix may be the runtime itself.
        rescuing=direction == ROLLBACK,
        without_operands=bool(node_plan.labels_out) and is_paused and step != "prove",
        daemon_sets=node_plan.record.daemon_sets if step == "settle" else [],
        timeout=rules.ready_timeout,
    )


def _operators_upgrade(direction: str, step: str) -> str | None:
    """Only while the Node has no driver pod. With the next one, the operator would finish and lift our cordon."""
    if direction == ROLLBACK:
        return "undo" if step in span("swap", "uncordon") else None
    return "forget" if step in span("swap", "prove") else None


def _service(node_plan: NodePlan, step: str) -> str | None:
    if step == "uncordon":
        return CORDONED if node_plan.record.cordoned else IN
    return OUT if step in span("cordon", "before_uncordon") else None
