"""One node's way out of service and back. Role node_rollout runs each method as a named task."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._cluster.checkpoint import Event, Passed
from ...module_utils._cluster.cordon import CORDONED, IN, OUT
from ...module_utils._cluster.losses import skip_finding
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.wait import polls
from .._clients.node import Result
from .._reports.tables import abridge
from . import queue as states
from .admission import Admission, slot_for
from .context import Context
from .hooks import delegates
from .operation import HOOKS, Operation
from .progress import Failure, NodeProgress, Obstacle
from .queue import Queue, may_go_on, reason_to_stop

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
            progress.call_off(obstacle)
        return {"started": obstacle is None}

    def observe(self) -> None:
        self._operation.observe(self._context, undoing=self._progress.must_undo)

    def plan(self) -> Result:
        context, operation, undoing = self._context, self._operation, self._progress.must_undo
        route = (operation.route_after_failure if undoing else operation.route)(context, self._entry)
        route = replace(route, steps=[step for step in route.steps if self._hooks.get(step, True)])
        with self._files.update(NodeProgress, self._host) as progress:
            if route.steps or not undoing:
                progress.route, progress.at_end = route, False
                progress.skipped_for = progress.skipped_for or route.skipped_for
        # No task of the cluster's comes before these, and a resumed node must be secured like any other.
        is_on_node = route.steps and route.steps[0] in operation.on_node and route.steps[0] not in ("swap", "settle")
        changed = bool(is_on_node) and self._pass(route.steps[0]).changed
        if is_on_node and (work := operation.in_cluster.get(route.steps[0])):
            work(context)
        return {
            "changed": changed,
            "steps": route.steps,
            "changes": any(step not in _ENGINES_STEPS for step in route.steps),
            "role": operation.role,
            "hooks": self._hooks,
            "node": self._entry.node or self._host,
            "direction": route.direction,
        }

    def in_cluster(self, step: str) -> Result:
        passed = Passed()
        if step == "drain" and self._drain_is_called_off():
            return {"called_off": True, "must_undo": True}
        if step not in _SEQUELS:
            self._announce(step)
            passed = self._pass(step)
        obstacle = passed.skipped_for or (self._wait_for_jobs() if step == "cordon" else None)
        work = self._operation.in_cluster.get(step)
        result = (work(self._context) if work and not obstacle else None) or {}
        with self._files.update(NodeProgress, self._host) as progress:
            progress.call_off(obstacle)
            progress.at_end = step == progress.route.steps[-1] and step not in self._operation.on_node
        return {
            **result,
            "changed": passed.changed or result.get("changed", False),
            "waited": passed.waited + result.get("waited", 0),
            "called_off": bool(obstacle),
            "delegates": delegates(self._context, self._hooks[step] or "") if step in HOOKS else [],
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

    @property
    def _hooks(self) -> dict[str, str | None]:
        return dict(zip(HOOKS, (self._context.options.before_drain, self._context.options.before_uncordon)))

    @property
    def _may_skip(self) -> bool:
        drain = self._operation.checkpoint(self._context, str(self._entry.node), "drain").drain
        return drain is not None and drain.may_skip

    def _drain_is_called_off(self) -> bool:
        """Hours may have passed since the node got its slot. A rollback's drain, after a failure, is another one."""
        progress = self._progress
        if progress.failures or progress.is_called_off:
            return not progress.failures
        is_stale = progress.seconds_waiting or progress.step == "before_drain" or self._entry.runs_etcd
        if not is_stale or self._entry.node is None or progress.step not in ("cordon", "before_drain"):
            return False
        admission = Admission(self._context, self._operation, ())
        obstacle = admission.confirm(lambda: self._pass(progress.step, is_repeated=True))
        if obstacle and not self._may_skip:
            if isinstance(obstacle, Finding):
                raise Refusal(replace(obstacle, severity="error"))
            return False
        with self._files.update(NodeProgress, self._host) as progress:
            progress.call_off(obstacle)
        return bool(obstacle)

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
            if passed.left_to_neighbour:
                context.say(f"Node {node} stays cordoned, because NVSentinel is working on it. Uncordon it afterwards.")
        with self._files.update(NodeProgress, self._host) as progress:
            if service == OUT:
                progress.since, progress.until = progress.since or passed.since or time.time(), None
            elif service in (IN, CORDONED):
                progress.since, progress.until = progress.since or passed.since, time.time()
        return passed

    def _wait_for_jobs(self) -> Obstacle | None:
        context, node, rules = self._context, self._entry.node, self._context.settings.node_maintenance
        if node is None or not rules.wait_timeout or self._progress.route.is_undo:
            return None
        told, is_too_late = None, False
        for waited in polls(rules.wait_timeout):
            if not (pods := context.looking.unfinished_pods(node, rules.drain_rules)):
                break
            if told is None:
                self._set_state(states.WAITING_FOR_JOBS)
            if pods != told:
                context.say(f"Waiting ({waited:.0f} of {rules.wait_timeout} s) for pod {abridge(pods)} to finish")
                told = pods
            if is_too_late := states.is_too_late(self._files.read(Queue), time.time(), context.options.deadline):
                break
            self._pass("cordon", is_repeated=True)
        if told is None:
            return None
        with self._files.update(NodeProgress, self._host) as progress:
            progress.seconds_waiting = waited
        # The deadline is no reason to evict.
        stays = pods if is_too_late or not rules.evict_jobs else []
        if self._may_skip:
            return stays or self._wait_for_canary()
        if stays:
            raise Refusal(replace(skip_finding(stays), severity="error"))
        self._set_state(states.RUNNING)
        return None

    def _wait_for_canary(self) -> str | None:
        """Other nodes have passed this one, so one of them may be the canary now, or may have failed."""
        for __ in polls(math.inf):
            with self._files.update(Queue) as queue:
                entry = queue.entry(self._host)
                if reason := reason_to_stop(queue, entry, time.time(), self._context.options.deadline):
                    return reason
                if self._progress.in_batch or may_go_on(queue, entry):
                    entry.state = states.RUNNING
                    break
            self._pass("cordon", is_repeated=True)
        return None

    def _set_state(self, state: str) -> None:
        with self._files.update(Queue) as queue:
            queue.entry(self._host).state = state


def _title(progress: NodeProgress) -> str:
    return "undo" if progress.route.is_undo else progress.route.direction
