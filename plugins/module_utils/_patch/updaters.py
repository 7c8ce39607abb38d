"""Keep the system's automatic updates away from a node that is being patched, also across its reboot."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from .._common.codes.cluster import NEIGHBOUR_AT_WORK
from .._common.commands import must_run
from .._common.files import write_file
from .._common.host import Host
from .._common.paths import PATCH
from .._common.wait import polls
from .._node.systemd import observe_units

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_SERVICES = ("apt-daily-upgrade", "dnf-automatic", "dnf-automatic-install", "os-update")
_DROP_IN = "/etc/systemd/system/{}.service.d/gpufleet-patch.conf"
# One that is left behind does nothing once the record is gone.
_TEXT = f"# Managed by gpufleet.nvidia.\n[Unit]\nConditionPathExists=!{PATCH}\n"
_SECONDS = 1800


def keep_updaters_off(module: AnsibleModule, host: Host) -> None:
    """One that is at work is left to finish."""
    services = [name for name, unit in observe_units(host, _SERVICES).items() if unit.exists]
    if not services:
        return
    for name in services:
        write_file(module, host.path(_DROP_IN.format(name)), _TEXT.encode(), backup=False)
    must_run(host, ["systemctl", "daemon-reload"])
    for __ in polls(_SECONDS):
        if not (running := [name for name, unit in observe_units(host, services).items() if unit.running]):
            return
    raise NEIGHBOUR_AT_WORK.refusal(
        f"{running[0]}.service is still running after {_SECONDS} s.", f"Read `journalctl -u {running[0]}`."
    )


def let_updaters_back(host: Host) -> None:
    for file in (host.path(_DROP_IN.format(name)) for name in _SERVICES):
        with contextlib.suppress(OSError):
            os.unlink(file)
            os.rmdir(os.path.dirname(file))
