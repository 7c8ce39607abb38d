"""Stop the services that have a GPU open, and start them again if the driver stays after all."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from .._common import paths
from .._common.commands import must_run
from .._common.files import write_file
from .._common.findings import Refusal
from .._common.host import Host
from .._common.operations import Reply
from .holders import loose_work, sort_holders

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

STOPPED = f"{paths.ROLLBACK_DATA}/stopped-services"


def stop_holders(module: AnsibleModule, host: Host, *, force: bool) -> Reply:
    holders = sort_holders(host)
    if holders.loose and not force:
        raise Refusal(loose_work(holders.loose))
    record = json.dumps(sorted({*_stopped(host), *holders.services}))
    write_file(module, host.path(STOPPED), record.encode(), backup=False)
    if holders.services:
        host.run(["systemctl", "stop", "--", *holders.services], timeout=300)
    return {"holders": asdict(holders)}


def start_holders(_module: AnsibleModule, host: Host) -> None:
    if services := _stopped(host):
        must_run(host, ["systemctl", "start", "--", *services])
    Path(host.path(STOPPED)).unlink(missing_ok=True)


def _stopped(host: Host) -> list[str]:
    return list(json.loads(host.read(STOPPED) or "[]"))
