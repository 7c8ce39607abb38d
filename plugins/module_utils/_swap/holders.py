"""What still has the GPUs open on a drained node."""

from __future__ import annotations

from dataclasses import dataclass

from .._common.codes import driver as codes
from .._common.findings import Finding
from .._common.host import Host
from .._driver.boot import PERSISTENCED
from .._driver.loading import find_holders
from .._node.systemd import observe_units


@dataclass(frozen=True)
class Holders:
    # These can be stopped, and started again.
    services: list[str]
    # These end with the reboot, and their DaemonSets bring them back.
    in_pods: list[str]
    # Nothing would bring these back.
    loose: list[str]


def sort_holders(host: Host) -> Holders:
    holders = Holders([PERSISTENCED] if observe_units(host, [PERSISTENCED])[PERSISTENCED].running else [], [], [])
    for holder in find_holders(host):
        if holder.pid is None:
            continue
        if holder.in_pod:
            holders.in_pods.append(str(holder))
        elif holder.is_loose:
            holders.loose.append(str(holder))
        elif holder.service and holder.service not in holders.services:
            holders.services.append(holder.service)
    return holders


def loose_work(processes: list[str]) -> Finding:
    return codes.DRIVER_IN_USE.finding(
        f"{', '.join(processes)} uses a GPU outside Kubernetes. No drain can move it, and nothing would restart it.",
        "Wait for it to end, or set node_maintenance_force=true.",
    )
