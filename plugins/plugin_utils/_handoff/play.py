"""The hosts of the play and the settings, as the actions that run once for the cluster see them."""

from __future__ import annotations

from ...module_utils._common.findings import Finding
from .._clients.cluster import ClusterAccess
from .._clients.decode import decode
from .._clients.task import Task
from .._settings.handoff import ALL_VARIABLES, read_handoff_settings
from .._settings.node import read_settings
from .member import Member

# Where the role registers each host's observation.
_OBSERVED = "__operator_handoff_host"


class Play:
    def __init__(self, task: Task) -> None:
        variables = task.variables(ALL_VARIABLES)
        self.fleet = fleet = read_settings(variables).gpufleet
        self.stack, _, self.verify = read_handoff_settings(variables)
        self.looking, self.acting = ClusterAccess(task.look, fleet), ClusterAccess(task.execute, fleet)
        self.hosts: list[str] = list(task.vars["ansible_play_hosts_all"])
        observed = {host: task.vars["hostvars"][host].get(_OBSERVED) or {} for host in self.hosts}
        self.members = {host: decode(Member, each["member"]) for host, each in observed.items() if each.get("member")}
        self.lost_gpus = {
            host: Finding(**each["lost_gpus"]) for host, each in observed.items() if each.get("lost_gpus")
        }
        self.unread = [host for host in self.hosts if host not in self.members]
