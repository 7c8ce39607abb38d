"""Observes a host for a handoff."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.node import ModuleInquiry
from ..plugin_utils._clients.task import Task
from ..plugin_utils._handoff.member import describe_member
from ..plugin_utils._node_plan.builder import Draft
from ..plugin_utils._node_plan.driver import refuse_change_of_owner
from ..plugin_utils._node_plan.gpu_count import lost_gpus
from ..plugin_utils._node_plan.node import require_root
from ..plugin_utils._node_plan.result import drained_turn
from ..plugin_utils._node_plan.sysext.plan import refuse_other_owner
from ..plugin_utils._node_plan.sysext.proof import notes
from ..plugin_utils._settings.handoff import ALL_VARIABLES, read_handoff_settings
from ..plugin_utils._settings.node import read_settings


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    variables = task.variables(ALL_VARIABLES)
    settings, (stack, wish, _) = read_settings(variables), read_handoff_settings(variables)
    inquiry = ModuleInquiry(task.look, task.shell)
    draft = Draft(inquiry.node(settings.host_driver.probe_timeout, details=True), settings, inquiry)
    if draft.node.pci.cards:
        require_root(draft)
        (refuse_other_owner if draft.sysext else refuse_change_of_owner)(draft)
    return {
        "changed": False,
        "member": asdict(describe_member(draft, stack, wish)),
        "lost_gpus": asdict(lost) if (lost := lost_gpus(draft)) else None,
        "turn": drained_turn(draft),
        "notes": [str(note) for note in notes(draft)],
    }
