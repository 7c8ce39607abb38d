"""Plans a migration, a rollback or an upgrade for the fleet, and prepares the fleet."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._cluster.lease import RELEASE
from ..module_utils._findings import Refusal
from ..plugin_utils._action import Task
from ..plugin_utils._handoff.waiting import Waiter
from ..plugin_utils._migration.fence import unproven
from ..plugin_utils._migration.plan import Planner, Request
from ..plugin_utils._migration.play import Play
from ..plugin_utils._migration.report import registered


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("direction", "stage"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    play = Play(task)
    request = play.request(task.args["direction"], task.vars["ansible_play_hosts"])
    return (_plan if task.args["stage"] == "plan" else _prepare)(task, play, request)


def _plan(task: Task, play: Play, request: Request) -> dict[str, Any]:
    # A release that another job is changing looks stuck.
    play.peeks.take([RELEASE], 0)
    plan = Planner(request, play.looking).plan_fleet(None if task.check_mode else play.acting)
    for batch in plan.batches[:1]:
        play.peeks.attempt([plan.journeys[host].node for host in batch], 0)
    for warning in plan.warnings:
        task.warn(warning)
    result = asdict(plan)
    diff = result.pop("diff")
    can_start = any(journey.resumed for journey in plan.journeys.values()) or not play.wish.is_past_deadline()
    return {
        **result,
        **({"diff": {"prepared": diff}} if diff and task.diff else {}),
        "changed": task.check_mode and bool(plan.batches),
        "prepares": bool(plan.moving) and can_start and not task.check_mode,
    }


def _prepare(task: Task, play: Play, request: Request) -> dict[str, Any]:
    """Plans afresh under the claim, which also keeps the values out of any registered result."""
    with play.claims.on_release(play.stack.timeout):
        planner, hosts = Planner(request, play.looking), registered(task.vars, "plan")["moving"]
        moving = [placed for placed in planner.seen if placed.host in hosts]
        if (preparation := planner.preparation(moving)) is None:
            return {"changed": False, "pending": False}
        preparation.carry_out(play.acting)
    changed = bool(preparation.delivers or preparation.fence.labels or preparation.fence.confine)
    if preparation.pending:
        task.warn(preparation.pending)
        return {"changed": changed, "pending": True, "files": preparation.files, "output_dir": play.stack.output_dir}
    nodes, earlier = [placed.node.name for placed in moving], [each.name for each in planner.cluster.operands]
    waiter = Waiter(play.looking, task.say, play.stack.timeout)
    if faults := waiter.until_none(partial(unproven, preparation.fence, nodes, earlier)):
        raise Refusal(*faults)
    return {"changed": changed, "pending": False}
