"""Observes a node and plans its driver, toolkit and reboot."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.run_files import RunFiles
from ..plugin_utils._clients.task import Task, refusing_lost_host
from ..plugin_utils._operations.site_plan import plan_again, plan_first
from ..plugin_utils._reports.outcome import Outcome, Work, findings_in
from ..plugin_utils._settings.limits import check_hosts


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("roles", "operation"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        task = Task(self, task_vars, super().run(tmp, task_vars))
        result = task.run(_work)
        return _for_later_plays(task, result) if "operation" in task.args and not task.runs_once else result


def _work(task: Task) -> dict[str, Any]:
    if "roles" not in task.args:
        with refusing_lost_host():
            return plan_again(task, RunFiles())
    check_hosts("The play", len(task.vars["ansible_play_hosts_all"]))
    task.warn_of_unknown_variables()
    return plan_first(task, RunFiles(), str(task.args.get("operation", "site")), list(map(str, task.args["roles"])))


def _for_later_plays(task: Task, result: dict[str, Any]) -> dict[str, Any]:
    """A failure waits for the last play: Ansible would end the playbook, without a table, if it hit every host."""
    files, host = RunFiles(), task.vars["inventory_hostname"]
    if result.get("failed"):
        with files.update(Outcome, host) as outcome:
            if findings := findings_in(result):
                outcome.refuse(findings)
            else:
                outcome.fail(result, was_shown=False)
        result = {"changed": False, "has_work": False, "has_steps": False}
    if result.get("unreachable"):
        with files.update(Outcome, host) as outcome:
            outcome.fail(result, was_shown=True)
            outcome.text = "UNREACHABLE"
    else:
        with files.update(Work) as work:
            if result["has_work"]:
                work.hosts[host] = task.vars["ansible_play_hosts_all"].index(host)
            else:
                work.bystander = work.bystander or host
    return result
