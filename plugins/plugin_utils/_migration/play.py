"""The settings and the hosts' registered results, as the migration's actions see them."""

from __future__ import annotations

from collections.abc import Iterable

from .._claims import Claims
from .._clients.decode import decode
from .._clients.task import Task
from .._settings.handoff import read_handoff_settings
from .._settings.migration import ALL_VARIABLES, read_migration_settings
from .._settings.node import read_settings
from .access import MigrationAccess, patiently
from .candidate import Candidate
from .plan import Request
from .report import registered


class Play:
    def __init__(self, task: Task, *, patient: bool = False) -> None:
        self._task = task
        variables = task.variables(ALL_VARIABLES)
        self.settings, self.wish = read_settings(variables), read_migration_settings(variables)
        self.stack, self.node_wish, self.verify = read_handoff_settings(variables)
        fleet, seconds = self.settings.gpufleet, self.settings.node_maintenance.ready_timeout
        look, execute = (patiently(run, seconds, task.say) if patient else run for run in (task.look, task.execute))
        self.looking, self.acting = MigrationAccess(look, fleet), MigrationAccess(execute, fleet)
        self.claims, self.peeks = (Claims(each.ask, fleet, task.say) for each in (self.acting, self.looking))

    def request(self, direction: str, hosts: Iterable[str]) -> Request:
        observed = {host: registered(self._task.vars["hostvars"][host], "observed") for host in hosts}
        candidates = {
            host: decode(Candidate, each["candidate"]) for host, each in observed.items() if "candidate" in each
        }
        return Request(
            direction,
            candidates,
            self.stack,
            self.verify,
            self.wish,
            self._task.rerun(ALL_VARIABLES, None),
            self.settings.gpufleet.advisories,
        )

    def command(self, playbook: str | None) -> str:
        """The same command, or another playbook on this host alone."""
        if playbook is None:
            return self._task.rerun(ALL_VARIABLES, None)()
        host = self._task.vars["inventory_hostname"]
        return self._task.rerun(ALL_VARIABLES, host, f"gpufleet.nvidia.{playbook}")()
