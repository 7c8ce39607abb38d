"""Observes a node and plans its steps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._common.host import Host
from ..plugin_utils._clients.node import ModuleInquiry
from ..plugin_utils._clients.task import Task
from ..plugin_utils._node_plan.builder import Draft
from ..plugin_utils._node_plan.node import Progress, Run, plan_node
from ..plugin_utils._node_plan.result import as_result, notes_to_show, warnings_to_show
from ..plugin_utils._settings.node import VARIABLES, read_settings


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("progress", "stage"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    host = task.vars["inventory_hostname"]
    settings = read_settings(task.variables(VARIABLES))
    progress = Progress(**task.args["progress"])
    progress = replace(progress, stage=int(task.args.get("stage", progress.stage)))
    inquiry = ModuleInquiry(task.look, task.shell)
    draft = Draft(inquiry.node(settings.host_driver.probe_timeout), settings, inquiry)
    plan = plan_node(draft, progress, Run(task.rerun(VARIABLES, host), Host().value("/proc/sys/kernel/random/boot_id")))
    for warning in warnings_to_show(plan, check_mode=task.check_mode):
        task.warn(warning, host)
    for note in notes_to_show(plan, check_mode=task.check_mode):
        task.say(f"{host}: {note}")
    return as_result(draft, plan)
