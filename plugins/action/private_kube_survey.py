"""Runs the module of this name as every other call to the cluster is run."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._cluster.losses import skip_finding
from ..plugin_utils._clients.task import Task


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    result = task.execute("gpufleet.nvidia.private_kube_survey", task.args)
    for host, found in result.get("hosts", {}).items():
        if found.get("skipped_for"):
            task.warn(skip_finding(found["skipped_for"]), host)
    return result
