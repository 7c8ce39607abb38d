"""Does the host's part of one step."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.decode import decode
from ..plugin_utils._clients.task import Task, refusing_lost_host
from ..plugin_utils._migration.host_access import ModuleHost
from ..plugin_utils._migration.host_steps import HostSteps
from ..plugin_utils._migration.node_plan import Journey
from ..plugin_utils._migration.play import Play
from ..plugin_utils._migration.report import registered


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("step",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    settings, journey = Play(task).settings, decode(Journey, registered(task.vars, "begun")["journey"])
    host = ModuleHost(task, settings)
    with refusing_lost_host():
        HostSteps(journey, host, force=settings.node_maintenance.force).run(task.args["step"])
    return {"changed": True, "waited": host.waited}
