"""One node's way out of service and back. Role node_rollout runs each method as a named task."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._cluster.checkpoint import Event, Passed
from ...module_utils._cluster.cordon import CORDONED, IN, OUT
from ...module_utils._common.findings import Finding
from ...module_utils._common.wait import polls
from .._clients.node import Result
from .._reports.tables import abridge
from . import queue as states
from .admission import Admission, slot_for
from .context import Context
from .operation import HOOKS, Operation
from .progress import Failure, NodeProgress
from .queue import Queue, may_go_on

_ENGINES_STEPS = ("save", "cordon", "drain", "verify", "uncordon", "settle", "done", *HOOKS)
# These go on with the step before them.
_SEQUELS = {"observe_again": "verify", "check": "verify", "reach": None}


class Engine:
    def __init__(self, context: Context, operation: Operation) -> None:
        self._context, self._operation, self._files, self._host = context, operation, context.files, context.host
        self._queue = self._files.read(Queue)
        self._entry = self._queue.entry(self._host)

    def wait_for_slot(self, batch: Sequence[str]) -> Result:
        self._files.write(NodeProgress(in_batch=bool(batch)), self._host)
        obstacle = Admission(self._context, self._operation, batch).wait()
        with self._files.update(NodeProgress, self._host) as progress:
            progress.started = None if obstacle else time.time()
            if isinstance(obstacle, Finding):
                progress.skipped = obstacle
            else:
                progress.not_started = obstacle
        return {"started": obstacle is None}

    def observe(self) -> None:
        self._operation.observe(self._context, undoing=self._progress.must_undo)

    def plan(self) -> Result:
        context, operation, undoing = self._context, self._operation, self._progress.must_undo
        route = (operation.route_after_failure if undoing else operation.route)(context, self._entry)
        hooks = {"before_drain": context.options.before_drain, "before_uncordon": context.options.before_uncordon}
        route = replace(route, steps=[step for step in route.steps if hooks.get(step, True)])
        with self._files.update(NodeProgress, self._host) as progress:
            if route.steps or not undoing:
                progress.route, progress.at_end = route, False
                progress.skipped_for = progress.skipped_for or route.skipped_for
        # No task of the cluster's comes before these, and a resumed node must be secured like any other.
        is_on_node = route.steps and route.steps[0] in operation.on_node and route.steps[0] not in ("swap", "settle")
        return {
            "changed": bool(is_on_node) and self._pass(route.steps[0]).changed,
            "steps": route.steps,
            "changes": any(step not in _ENGINES_STEPS for step in route.steps),
            "role": operation.role,
            "hooks": hooks,
            "node": self._entry.node or self._host,
            "direction": route.direction,
        }

    def in_cluster(self, step: str) -> Result:
        passed = Passed()
        if step == "drain" and self._cordon_was_in_vain():
            return {"skipped_for": self._progress.skipped_for, "must_undo": True}
        if step not in _SEQUELS:
            self._announce(step)
            passed = self._pass(step)
        skipped_for = passed.skipped_for or (self._wait_for_jobs() if step == "cordon" else [])
        work = self._operation.in_cluster.get(step)
        result = (work(self._context) if work and not skipped_for else None) or {}
        with self._files.update(NodeProgress, self._host) as progress:
            progress.skipped_for = skipped_for or progress.skipped_for
            progress.at_end = step == progress.route.steps[-1] and step not in self._operation.on_node
        return {
            **result,
            "changed": passed.changed or result.get("changed", False),
            "waited": passed.waited + result.get("waited", 0),
            "skipped_for": skipped_for,
            "must_undo": progress.must_undo,
            "timeout": self._context.settings.node_maintenance.reboot_timeout,
        }

    def on_node(self, step: str) -> Result:
        if step == "reach":
            # Ansible goes on past a hook's task that cannot connect.
            self._context.task.shell(b"true")
            return {}
        if step not in _SEQUELS and step != self._progress.step:
            self._announce(step)
        work = self._operation.on_node.get(step)
        result = (work(self._context) if work else None) or {}
        if step == "settle":
            with self._files.update(NodeProgress, self._host) as progress:
                progress.at_end = True
        return result

    def note_failure(self, cause: str, findings: Sequence[Finding]) -> Result:
        with self._files.update(NodeProgress, self._host) as progress:
            progress.failures.append(Failure(progress.step, cause, list(findings)))
            progress.at_end = False
        return {"must_undo": progress.must_undo}

    def close_record(self) -> None:
        if self._progress.at_end and "done" in self._progress.route.steps:
            self._announce("done")
            self._pass("done")

    @property
    def _progress(self) -> NodeProgress:
        return self._files.read(NodeProgress, self._host)

    def _cordon_was_in_vain(self) -> bool:
        """A rollback's drain, after a failure, is another one."""
        return bool(self._progress.skipped_for) and not self._progress.failures

    def _announce(self, step: str) -> None:
        with self._files.update(NodeProgress, self._host) as progress:
            progress.step = step
        summary, elapsed = self._operation.summary(self._context, step), time.time() - (progress.started or 0)
        self._context.say(f"{elapsed:3.0f} s: {_title(progress)} {step}: {summary}")

    def _pass(self, step: str, *, is_repeated: bool = False) -> Passed:
        """Checks the slot, saves the progress on the Node, and makes sure that the Node is as the step needs it."""
        context, node, progress = self._context, self._entry.node, self._progress
        passed, service = Passed(), {"cordon": OUT, "uncordon": IN}.get(step)
        if node is not None:
            wanted = self._operation.checkpoint(context, node, step)
            slot = slot_for(context, self._queue, [self._entry], step) if self._operation.needs_slot(context) else None
            title, summary = _title(progress), self._operation.summary(context, step)
            event = Event(f"{title}_{step}".title().replace("_", ""), f"gpufleet.nvidia.{title}: {summary}")
            passed, service = (
                context.acting.pass_checkpoint(wanted, slot, None if is_repeated else event),
                wanted.service,
            )
            if service == OUT and progress.since and not passed.was_cordoned:
                context.say(f"somebody uncordoned Node {node}; it is cordoned again")
        with self._files.update(NodeProgress, self._host) as progress:
            if service == OUT:
                progress.since, progress.until = progress.since or passed.since or time.time(), None
            elif service in (IN, CORDONED):
                progress.since, progress.until = progress.since or passed.since, time.time()
        return passed

    def _wait_for_jobs(self) -> list[str]:
        """Returns the pods for which the node is skipped."""
        context, node, rules = self._context, self._entry.node, self._context.settings.node_maintenance
        if node is None or not rules.wait_timeout or self._progress.route.is_undo:
            return []
        until_deadline = math.inf if context.options.deadline is None else context.options.deadline - time.time()
        seconds, pods, told = max(0, min(rules.wait_timeout, until_deadline)), [], None
        for waited in polls(seconds):
            if not (pods := context.looking.unfinished_pods(node, rules.drain_rules)):
                break
            if told is None:
                self._set_state(states.WAITING_FOR_JOBS)
            if pods != told:
                context.say(f"Waiting ({waited:.0f} of {seconds:.0f} s) for pod {abridge(pods)} to finish")
                told = pods
            self._pass("cordon", is_repeated=True)
        if told is None:
            return []
        with self._files.update(NodeProgress, self._host) as progress:
            progress.seconds_waiting = waited
        may_skip = self._operation.checkpoint(context, node, "drain").drain
        if may_skip is None or not may_skip.may_skip:
            self._set_state(states.RUNNING)
            return []
        # The window's end is no reason to evict.
        if pods and (not rules.evict_jobs or seconds < rules.wait_timeout):
            return pods
        return [] if self._may_drain() else told

    def _may_drain(self) -> bool:
        """Other nodes have passed this one, so one of them may be the canary now, or may have failed."""
        for __ in polls(math.inf):
            with self._files.update(Queue) as queue:
                entry = queue.entry(self._host)
                if queue.failures > queue.max_failures:
                    return False
                if self._progress.in_batch or may_go_on(queue, entry):
                    entry.state = states.RUNNING
                    break
            self._pass("cordon", is_repeated=True)
        return True

    def _set_state(self, state: str) -> None:
        with self._files.update(Queue) as queue:
            queue.entry(self._host).state = state


def _title(progress: NodeProgress) -> str:
    return "undo" if progress.route.is_undo else progress.route.direction
