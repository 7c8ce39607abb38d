"""Publishes a playbook's results. set_stats does the same, but would first evaluate the nodes' text as templates."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.task import Task
from ..plugin_utils._reports.results import as_stats, has_met_site, results_of


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("playbook", "with_first_play"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    playbook, in_play = task.args["playbook"], task.vars["ansible_play_hosts_all"]
    hosts = {host: task.vars["hostvars"][host] for host in in_play}
    if task.args.get("with_first_play"):
        hosts = {host: variables for host, variables in task.vars["hostvars"].items() if has_met_site(variables)}
    results = results_of(playbook, hosts, failed=set(in_play) - set(task.vars["ansible_play_hosts"]))
    return {"changed": False, "ansible_stats": as_stats(playbook, task.vars, results)}
