"""Plans a handoff for the whole cluster, and delivers it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._common.codes import node as codes
from ..plugin_utils._claims import Claims
from ..plugin_utils._clients.output_files import update_files
from ..plugin_utils._clients.task import Task
from ..plugin_utils._handoff.plan import Delivery, Plan, Request, plan_handoff
from ..plugin_utils._handoff.play import Play
from ..plugin_utils._handoff.waiting import Waiter
from ..plugin_utils._settings.handoff import ALL_VARIABLES


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("stage",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    play, stage = Play(task), task.args["stage"]
    return _deliver(task, play) if stage == "deliver" else _show(task, play, stage)


def _plan(task: Task, play: Play) -> tuple[Plan, Delivery | None]:
    request = Request(play.members, play.unread, play.stack, task.rerun(ALL_VARIABLES, None), play.verify)
    return plan_handoff(request, play.looking)


def _diff(task: Task, release: str, files: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    diffs = [*([{"prepared": release}] if release else []), *files]
    return {"diff": diffs} if diffs and task.diff else {}


def _deliver(task: Task, play: Play) -> dict[str, Any]:
    """Plans afresh, so that the values never pass through a registered result."""
    with Claims(play.acting.ask, play.fleet, task.say).on_release(play.stack.timeout):
        plan, delivery = _plan(task, play)
        waiter = Waiter(play.looking, task.say, play.stack.timeout)
        changed = delivery is not None and delivery.carry_out(play.acting, waiter)
    if delivery:
        delivery.refuse_unpullable(play.acting, play.verify, is_delivered=True)
    return {"changed": changed, **_diff(task, plan.release_diff)}


def _show(task: Task, play: Play, stage: str) -> dict[str, Any]:
    plan, delivery = _plan(task, play)
    if stage == "delivered" and plan.deliver:
        raise codes.STEP_INEFFECTIVE.refusal(
            f"The delivery ran without an error, but the cluster still needs it: {plan.lines[0]}.",
            "Look for another job or controller that changes the same release or object.",
        )
    for finding in plan.findings:
        task.warn(finding)
    if stage == "plan" and delivery and not task.check_mode:
        delivery.refuse_unpullable(play.acting, play.verify)
    files = {**plan.files, **dict.fromkeys(plan.obsolete_files)}
    written = update_files(plan.output_dir, files, check_mode=task.check_mode) if plan.output_dir else []
    return {
        "changed": bool(written) or (task.check_mode and bool(plan.lines) and not plan.held_back),
        **{name: value for name, value in asdict(plan).items() if name not in ("release_diff", "files")},
        **_diff(task, plan.release_diff if task.check_mode else "", written),
    }
