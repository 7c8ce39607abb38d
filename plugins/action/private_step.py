"""Takes one step of an operation."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.run_files import RunFiles
from ..plugin_utils._clients.task import Task, refusing_lost_host
from ..plugin_utils._operations.table import OPERATIONS, STEPS
from ..plugin_utils._reports.outcome import Outcome, RunFindings, findings_in
from ..plugin_utils._rollout.context import Context
from ..plugin_utils._rollout.queue import Queue
from ..plugin_utils._rollout.steps import take_step
from ..plugin_utils._settings.limits import check_hosts


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("operation", "step", "cluster", "node", "batch", "direction", "failure", "settled"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        task = Task(self, task_vars, super().run(tmp, task_vars))
        result = task.run(_work)
        if "operation" in task.args and (result.get("failed") or (result.get("unreachable") and task.runs_once)):
            _keep_for_the_results(task, result)
        return result


def _work(task: Task) -> dict[str, Any]:
    context = Context(task, RunFiles())
    if "operation" in task.args:
        check_hosts("The play", len(task.vars["ansible_play_hosts_all"]))
        if task.args["step"] in ("observe", "merge"):
            task.warn_of_unknown_variables(is_audit=task.args["operation"] == "audit")
        return {"changed": False, **(STEPS[task.args["operation"]][task.args["step"]](context) or {})}
    with refusing_lost_host():
        return {"changed": False, **take_step(context, OPERATIONS[context.files.read(Queue).operation](), task.args)}


def _keep_for_the_results(task: Task, result: dict[str, Any]) -> None:
    if task.runs_once:
        with RunFiles().update(RunFindings) as run:
            run.findings, run.error = run.findings + findings_in(result), str(result.get("msg"))
    else:
        with RunFiles().update(Outcome, task.vars["inventory_hostname"]) as outcome:
            outcome.fail(result, was_shown=True)
