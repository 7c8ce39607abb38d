"""Does the cluster's part of one node's turn."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.task import Task
from ..plugin_utils._migration.turn import Turn


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("stage", "direction", "recovering", "step"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    arguments = dict(task.args)
    stage = getattr(Turn(task), arguments.pop("stage"))
    return {"changed": False, **stage(**arguments)}
