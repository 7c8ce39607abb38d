"""Ansible's own reboot, less the two modules with which it finds the command, so that it needs no Python."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action.reboot import ActionModule as Reboot

from ..plugin_utils._clients.task import Task, refusing_lost_host


class ActionModule(Reboot):
    def get_distribution(self, task_vars: dict[str, Any]) -> dict[str, str]:
        return {"name": "", "version": "", "family": ""}

    def get_shutdown_command(self, task_vars: dict[str, Any], distribution: dict[str, str]) -> str:
        return "systemctl"

    def get_shutdown_command_args(self, distribution: dict[str, str]) -> str:
        return "reboot"

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, {}).run(self._reboot)

    def _reboot(self, task: Task) -> dict[str, Any]:
        with refusing_lost_host():
            return dict(super().run(None, task.vars))
