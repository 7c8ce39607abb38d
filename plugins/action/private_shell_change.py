"""Changes a node that has no Python."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.decode import decode
from ..plugin_utils._clients.shell.changes import Change, apply
from ..plugin_utils._clients.task import Task


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("changes",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    for change in [] if task.check_mode else task.args["changes"]:
        apply(task.shell, decode(Change, change))
    return {"changed": True}
