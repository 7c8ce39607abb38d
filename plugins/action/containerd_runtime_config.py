"""Runs `containerd_runtime_config` from the controller, where tomlkit is."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._common.findings import Finding
from ..module_utils._containerd.options import ARGUMENT_SPEC
from ..plugin_utils._clients.task import Task
from ..plugin_utils._containerd.converge import MODULE, Options, converge


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(self._work)

    def _work(self, task: Task) -> dict[str, Any]:
        __, arguments = self.validate_argument_spec(ARGUMENT_SPEC)
        options = Options(**{name: value for name, value in arguments.items() if value is not None})
        result = converge(partial(task.execute, MODULE), options, task.check_mode)
        if not task.diff:
            result.pop("diff", None)
        for finding in result["findings"]:
            if finding["severity"] == "warning":
                task.warn(Finding(**finding))
        return result
