"""The wait for a slot: first within this job, then among the cluster's other controllers and jobs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...module_utils._cluster.lease import SlotRequest
from ...module_utils._common.codes import cluster as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.wait import growing_pause, polls
from .._clients.job import this_job
from .._settings.node import MaintenanceSettings
from . import queue as states
from .context import Context
from .operation import HOOKS, Operation
from .queue import Entry, Queue, admit, reason_to_stop
from .slots import Slots

_LOCAL_POLL = 0.2
# What a package manager or a user's hook may take.
_UNTIMED_WORK = 3600
_MARGIN = 300
_OTHER_SLICE = "a node of another slice failed"


def longest_step(rules: MaintenanceSettings) -> int:
    return _MARGIN + rules.ready_timeout + rules.drain_timeout + max(_UNTIMED_WORK, rules.reboot_timeout)


def slot_for(context: Context, queue: Queue, entries: Sequence[Entry], step: str) -> SlotRequest:
    """For as long as the step may take."""
    rules = context.settings.node_maintenance
    is_timed = step in ("cordon", "drain", "uncordon", "settle", "done")
    # The slices of an AWX job are the jobs of one workflow job.
    workflow = str(context.task.vars.get("awx_workflow_job_id", ""))
    return SlotRequest(
        job=this_job(),
        names=[each.node for each in entries if each.node],
        seconds=_MARGIN + rules.ready_timeout + rules.drain_timeout if is_timed else longest_step(rules),
        max_unavailable=queue.limit,
        uncordoned=queue.uncordoned,
        guards_quorum=any(each.runs_etcd for each in entries),
        group=f"{queue.operation}/{workflow}" if workflow.isdigit() else None,
    )


class Admission:
    def __init__(self, context: Context, operation: Operation, batch: Sequence[str]) -> None:
        """The hosts of a `batch` go in step, so they take their slots together and never wait for each other."""
        self._context, self._operation, self._batch = context, operation, batch
        self._slots = Slots(context.acting, context.task.say, break_lock=context.settings.gpufleet.break_lock)
        rules = context.settings.node_maintenance
        self._longest_wait = max(rules.ready_timeout, rules.wait_timeout)
        self._held_since: float | None = None

    def wait(self) -> str | Finding | None:
        """None once the node has its slot. Otherwise why it does not start, or why it is skipped."""
        context, next_question = self._context, 0.0
        for waited in polls(math.inf, _LOCAL_POLL):
            with context.files.update(Queue) as queue:
                entry = queue.entry(context.host)
                if reason := reason_to_stop(queue, entry, time.time(), context.options.deadline):
                    return reason
                verdict = states.START if self._batch else admit(queue, entry, waited)
                asks = verdict == states.START and waited >= next_question
                if asks or verdict == states.HOLD or entry.state == states.PENDING:
                    entry.state = states.RUNNING if asks else states.HELD if verdict == states.HOLD else states.WAITING
            self._held_since = self._held_since if verdict == states.START else None
            if not asks:
                continue
            verdict_of_cluster = self._ask_cluster(queue, entry, self._slots)
            if verdict_of_cluster not in (states.WAITING, states.HELD):
                return verdict_of_cluster
            with context.files.update(Queue) as queue:
                queue.entry(context.host).state = str(verdict_of_cluster)
            next_question = waited + growing_pause(waited)
        raise AssertionError("the wait has no limit")

    def confirm(self, keep_slot: Callable[[], object]) -> str | Finding | None:
        """Asks the cluster again, for a node that has its slot."""
        context, queue = self._context, self._context.files.read(Queue)
        only_asking = Slots(context.looking, context.task.say, break_lock=False)
        for __ in polls(math.inf):
            keep_slot()
            if (verdict := self._ask_cluster(queue, queue.entry(context.host), only_asking)) != states.HELD:
                return None if verdict == states.WAITING else verdict
        raise AssertionError("the wait has no limit")

    def _ask_cluster(self, queue: Queue, entry: Entry, slots: Slots) -> str | Finding | None:
        context = self._context
        if entry.node is None or not self._operation.needs_slot(context):
            return None
        minds = self._operation.minds_neighbours and not entry.resumed
        if minds and (neighbour := context.looking.neighbour_at_work(entry.node)):
            if self._may_wait_for(neighbour):
                return states.HELD
            return codes.NEIGHBOUR_AT_WORK.finding(
                f"The node is skipped, because after {self._longest_wait} s {neighbour}.",
                "Run again when that is done.",
            )
        together = [each for each in queue.entries if each.host in self._batch and each.state != states.ENDED]
        request = slot_for(context, queue, together or [entry], HOOKS[0])
        try:
            answer = slots.attempt(request)
        except Refusal as refusal:
            is_full = refusal.findings[0].code == codes.TOO_MANY_UNAVAILABLE.name and not entry.resumed
            if is_full and request.group and slots.attempt(replace(request, names=[], guards_quorum=False)).failed:
                return _OTHER_SLICE
            raise
        elsewhere = set(answer.failed) - {each.node for each in queue.entries}
        if queue.failures + len(elsewhere) > queue.max_failures and not entry.resumed:
            return _OTHER_SLICE
        if answer.quorum and not self._may_wait_for(answer.quorum):
            raise codes.ETCD_QUORUM_AT_RISK.refusal(
                f"Node {entry.node} is left as it is, because after {self._longest_wait} s {answer.quorum}.",
                "Bring that member back, or delete its Node if it is gone for good, and run again.",
            )
        self._held_since = self._held_since if answer.quorum else None
        slots.tell(answer)
        return states.WAITING if answer.is_full else states.HELD if answer.quorum or answer.in_the_way else None

    def _may_wait_for(self, cause: str) -> bool:
        if self._held_since is None:
            self._held_since = time.monotonic()
            self._context.say(f"Waiting up to {self._longest_wait} s, because {cause}")
        return time.monotonic() - self._held_since < self._longest_wait
