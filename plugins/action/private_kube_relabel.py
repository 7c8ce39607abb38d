"""Runs the module of this name as every other call to the cluster is run."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.task import Task


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    return task.execute("gpufleet.nvidia.private_kube_relabel", task.args)
