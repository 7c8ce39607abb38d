"""What a step has to work with."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from .._clients.cluster import ClusterClient
from .._clients.kubectl_host import connect, retrying
from .._clients.node import Result
from .._clients.run_files import RunFiles
from .._clients.task import Task
from .._settings.handoff import ALL_VARIABLES as HANDOFF_VARIABLES
from .._settings.handoff import NodeSettings, StackSettings, VerifySettings, read_handoff_settings
from .._settings.migration import ALL_VARIABLES, OWN_VARIABLES, MigrationSettings, read_migration_settings
from .._settings.node import VARIABLES, Settings, read_settings


class Context:
    """Each group of variables is read when a step first needs it, so that a mistake stops only what uses it."""

    def __init__(self, task: Task, files: RunFiles) -> None:
        self.task, self.files = task, files
        self.host: str = task.vars["inventory_hostname"]

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.task.variables(VARIABLES))

    @cached_property
    def options(self) -> MigrationSettings:
        """The deadline, the query and the hooks are among them, and serve every operation."""
        return read_migration_settings(self.task.variables(OWN_VARIABLES))

    @cached_property
    def handoff(self) -> tuple[StackSettings, NodeSettings, VerifySettings]:
        return read_handoff_settings(self.task.variables(HANDOFF_VARIABLES))

    @cached_property
    def looking(self) -> ClusterClient:
        return self._client(check_mode=True)

    @cached_property
    def acting(self) -> ClusterClient:
        return self._client(check_mode=self.task.check_mode)

    def say(self, news: str) -> None:
        self.task.say(f"{self.host}: {news}")

    def command(self, host: str | None = None, playbook: str | None = None) -> Callable[..., str]:
        """Repeats the run, or runs another playbook, with the named variables set to true."""
        return self.task.rerun(ALL_VARIABLES, host, playbook and f"gpufleet.nvidia.{playbook}")

    def _client(self, *, check_mode: bool) -> ClusterClient:
        fleet, seconds = self.settings.gpufleet, self.settings.node_maintenance.ready_timeout
        send = retrying(connect(self.task, fleet, check_mode=check_mode), self.files, seconds, self.task.say)
        return ClusterClient(send, fleet.ignored_daemonsets)


# Returns what the task's result gains.
Step = Callable[[Context], Result | None]
