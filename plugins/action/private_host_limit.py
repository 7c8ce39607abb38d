"""Refuses a play with too many hosts, before the first of them is contacted."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.task import Task
from ..plugin_utils._settings.limits import check_hosts


class ActionModule(ActionBase):
    _VALID_ARGS: frozenset[str] = frozenset()

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    check_hosts("The play", len(task.vars["ansible_play_hosts_all"]))
    return {"changed": False}
