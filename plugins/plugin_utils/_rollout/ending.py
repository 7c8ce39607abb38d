"""The end of one node's rollout: free its slot, and say how it is left."""

from __future__ import annotations

import time
from dataclasses import replace

from ...module_utils._cluster.checkpoint import Event
from ...module_utils._cluster.losses import skip_finding
from ...module_utils._common.codes.cluster import ETCD_QUORUM_AT_RISK, ROLLOUT_HALTED
from ...module_utils._common.codes.migration import MIGRATION_HALTED
from ...module_utils._common.codes.repair import NODE_QUARANTINED
from ...module_utils._common.findings import Refusal
from .._clients.node import Result
from .._reports.outcome import Outcome, skipped
from . import queue as states
from .admission import slot_for
from .context import Context
from .engine import Engine
from .operation import Left, Operation
from .progress import NodeProgress
from .queue import Queue


def end(context: Context, operation: Operation) -> Result:
    """Never refuses, so that the slot is freed and the table is shown."""
    engine, files, host, left = Engine(context, operation), context.files, context.host, None
    try:
        try:
            engine.close_record()
        except Refusal as refusal:
            engine.note_failure(str(refusal), refusal.findings)
        left = _leave(context, operation, files.find(NodeProgress, host) or NodeProgress())
    finally:
        # Whatever has happened, or the other nodes would wait for this one for ever.
        progress = files.find(NodeProgress, host) or NodeProgress()
        with files.update(Queue) as queue:
            _count(queue, host, progress, left)
    with files.update(Outcome, host) as outcome:
        _describe(outcome, context, operation, progress, left)
    for finding in filter(None, [progress.skipped, skip_finding(outcome.skipped_for) if outcome.skipped_for else None]):
        context.task.warn(finding, host)
    stopped = progress.not_started not in (None, states.PAST_DEADLINE)
    return {
        "outcome": outcome.text,
        "seconds": outcome.seconds,
        # For a role in the user's play, whose later tasks must not take the work for done.
        "error": outcome.last_word or (f"The node is left as it is: {progress.not_started}." if stopped else None),
    }


def _leave(context: Context, operation: Operation, progress: NodeProgress) -> Left | None:
    """None if the Node cannot be read."""
    queue = context.files.read(Queue)
    entry, node = queue.entry(context.host), None
    try:
        if entry.node and progress.started:
            reason = queue.operation.title().replace("_", "") + ("Failed" if progress.failures else "Skipped")
            cause = progress.failures[0].cause if progress.failures else str(skip_finding(progress.skipped_for))
            event = Event(reason, cause, "Warning") if progress.failures or progress.skipped_for else None
            node = context.acting.leave(entry.node, event)
        # Also for one that has not started, since a batch takes its slots together.
        if entry.node and operation.needs_slot(context):
            context.acting.free_slots(slot_for(context, queue, [entry], "done"), failed=_spends_budget(progress))
    except Refusal as refusal:
        if progress.started:
            context.task.warn(replace(refusal.findings[0], severity="warning"), context.host)
            return None
    return operation.left(context, node) if progress.route.steps else Left(is_out=False)


def _spends_budget(progress: NodeProgress) -> bool:
    """A member of etcd that stays up, or a card that is beyond repair, says nothing about the other nodes."""
    harmless = ([ETCD_QUORUM_AT_RISK.name], [NODE_QUARANTINED.name])
    return bool(progress.failures) and [each.code for each in progress.failures[0].findings] not in harmless


def _count(queue: Queue, host: str, progress: NodeProgress, left: Left | None) -> None:
    entry = queue.entry(host)
    entry.state = states.LEFT_OUT if progress.failures and (left is None or left.is_out) else states.ENDED
    queue.failures += _spends_budget(progress)
    if progress.started and progress.at_end and not (progress.must_undo or entry.resumed):
        queue.canary_passed = True
        queue.longest = max(queue.longest, time.time() - progress.started - progress.seconds_waiting)


def _describe(
    outcome: Outcome, context: Context, operation: Operation, progress: NodeProgress, left: Left | None
) -> None:
    outcome.seconds = round((progress.until or time.time()) - progress.since, 1) if progress.since else None
    if progress.failures:
        _describe_failure(outcome, context, operation, progress, left)
    elif progress.skipped_for:
        outcome.text, outcome.skipped_for = skipped(progress.skipped_for), progress.skipped_for
    elif progress.skipped:
        outcome.text, outcome.findings = f"skipped: {progress.skipped.code}", [*outcome.findings, progress.skipped]
    elif progress.not_started:
        outcome.text = f"not started: {progress.not_started}"
    else:
        outcome.text = (
            operation.finished(context) if progress.route.steps else f"nothing to do: {progress.route.reason}"
        )


def _describe_failure(
    outcome: Outcome, context: Context, operation: Operation, progress: NodeProgress, left: Left | None
) -> None:
    first, entry = progress.failures[0], context.files.read(Queue).entry(context.host)
    outcome.findings += [each for each in first.findings if each not in outcome.findings]
    causes = "\nGoing back failed too: ".join(failure.cause for failure in progress.failures)
    if left and left.outcome:
        outcome.text, outcome.error, outcome.last_word = (
            left.outcome,
            causes,
            f"{left.outcome}. Its failed task above has the cause.",
        )
        return
    name = f"Node {entry.node}" if entry.node else "The host"
    remedy = f"To try again, run: {context.command()()}"
    if left is None:
        outcome.text, state = f"FAILED at {first.step}", f"{name} cannot be read, and may be cordoned."
    elif left.is_unfinished:
        is_cordoned = left.is_out and entry.node is not None
        outcome.text = f"FAILED at {first.step}{', still cordoned' if is_cordoned else ''}"
        state = f"{name} {'stays cordoned' if is_cordoned else 'is not cordoned'}, and failed at step {first.step}."
        remedy = f"To resume, run: {context.command(context.host if left.resume_with else None, left.resume_with)()}"
        remedy += f"\nTo roll back, run: {context.command(context.host, left.undo_with)()}" if left.undo_with else ""
    elif progress.at_end:
        word = "restored" if progress.route.is_undo else "rolled back"
        outcome.text, state = f"FAILED, {word}", f"{name} is {word}."
    else:
        has_begun = bool(progress.route.steps)
        outcome.text = f"FAILED at {first.step}" if has_begun else "FAILED"
        state = f"{name} failed at step {first.step}." if has_begun else "This run did not change the node."
    code = MIGRATION_HALTED if operation.role == "node_migration" else ROLLOUT_HALTED
    outcome.error = str(code.finding(f"{causes}\n{state}\n", remedy))
    outcome.last_word = str(code.finding(f"{state} Its failed task above has the cause.\n", remedy))
