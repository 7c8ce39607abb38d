"""The variables of the play's other hosts, for a task that runs once and so spares Ansible a worker for each."""

from __future__ import annotations

from copy import copy

from .task import Task


class TaskFor(Task):
    """Reads variables as the task would on that host. `hostvars` lacks those of the play and its roles."""

    def __init__(self, task: Task, host: str) -> None:
        action = copy(task._action)
        manager = action._task.get_variable_manager()
        # Without the lists, Ansible would make them anew of the whole play for each host.
        variables = manager.get_vars(
            play=action._task.get_play(),
            host=manager._inventory.get_host(host),
            task=action._task,
            _hosts=[host],
            _hosts_all=[host],
        )
        action._templar = action._templar.copy_with_new_env(available_variables=variables)
        super().__init__(action, variables, {})
