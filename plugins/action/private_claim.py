"""Claims Nodes for this job, or gives them up."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._claims import Claims
from ..plugin_utils._clients.cluster import ClusterAccess
from ..plugin_utils._clients.task import Task
from ..plugin_utils._settings.node import VARIABLES, read_settings


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("state", "nodes", "seconds"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    fleet = read_settings(task.variables(VARIABLES)).gpufleet
    claims = Claims(ClusterAccess(task.execute, fleet).ask, fleet, task.say)
    if task.args["state"] == "released":
        claims.release(task.args["nodes"])
    elif task.check_mode:
        claims.attempt(task.args["nodes"], 0)
    else:
        claims.take(task.args["nodes"], int(task.args["seconds"]))
    return {"changed": False}
