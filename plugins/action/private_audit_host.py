"""Observes a host for an audit."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._common.codes.audit import HOST_UNREAD
from ..module_utils._common.findings import Finding, Refusal
from ..module_utils._common.redact import redact
from ..plugin_utils._audit.host import examine
from ..plugin_utils._clients.node import ModuleCrashed, ModuleInquiry
from ..plugin_utils._clients.task import Task, refusing_lost_host
from ..plugin_utils._handoff.member import describe_member
from ..plugin_utils._node_plan.builder import Draft
from ..plugin_utils._node_plan.node import require_root
from ..plugin_utils._settings.audit import ALL_VARIABLES, read_audit_settings
from ..plugin_utils._settings.handoff import read_handoff_settings
from ..plugin_utils._settings.node import read_settings


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    """A host's trouble is a result, so that the host stays in the play for the report."""
    try:
        with refusing_lost_host():
            return {"changed": False, "examined": _examine(task)}
    except Refusal as refusal:
        return _unread(refusal.findings[0])
    except (ModuleCrashed, AnsibleError) as error:
        stderr = error.result.get("module_stderr", "") if isinstance(error, ModuleCrashed) else ""
        cause = stderr.strip().rpartition("\n")[2] or str(error)
        return _unread(HOST_UNREAD.finding(redact(" ".join(cause.split())), "Try `ansible HOST -b -m ping -vvv`."))


def _examine(task: Task) -> dict[str, Any]:
    variables = task.variables(ALL_VARIABLES)
    settings, (stack, wish, _) = read_settings(variables), read_handoff_settings(variables)
    read_audit_settings(variables).selection()  # A typing error is refused before any host is asked.
    inquiry = ModuleInquiry(task.look, task.shell)
    draft = Draft(inquiry.node(settings.host_driver.probe_timeout, details=True), settings, inquiry)
    if draft.node.pci.cards:
        require_root(draft)
    return asdict(examine(draft, describe_member(draft, stack, wish), stack.taints))


def _unread(finding: Finding) -> dict[str, Any]:
    return {"changed": False, "unread": asdict(finding)}
