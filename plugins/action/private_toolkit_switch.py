"""Changes how the host's toolkit takes a container's request for GPUs."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._node.toolkit import ACCEPT_MOUNTS, ACCEPT_UNPRIVILEGED, CONFIG
from ..plugin_utils._clients.shell.changes import perform
from ..plugin_utils._clients.shell.probed_host import ProbedHost
from ..plugin_utils._clients.task import Task
from ..plugin_utils._node_plan.toolkit_switches import set_switch


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("close",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    text = ProbedHost(task.shell).settle(lambda host: host.read(CONFIG)) or ""
    closes = task.args["close"]
    perform(task.shell, set_switch(text, ACCEPT_UNPRIVILEGED if closes else ACCEPT_MOUNTS, on=not closes))
    return {"changed": True}
