"""Reset GPUs on a drained node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._common.commands import must_run
from .._common.host import Host
from .._common.operations import Reply
from .._hardware.kernel_log import reset_marker
from .._swap.holders import sort_holders
from .boot import PERSISTENCED
from .owner import driver_chroot

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_SECONDS = 300


def reset_gpus(_module: AnsibleModule, host: Host, uuids: Sequence[str]) -> Reply:
    """Returns nvidia-smi's error, if any. Fabric Manager stays, since a GPU behind NVSwitches needs it for this."""
    smi = [*driver_chroot(host), "nvidia-smi"]
    monitors = [name for name in sort_holders(host).services if name != PERSISTENCED]
    modes = host.run([*smi, "--query-gpu=uuid,persistence_mode", "--format=csv,noheader"], timeout=_SECONDS).stdout
    persistent = [uuid for uuid in uuids if f"{uuid}, Enabled" in modes]
    try:
        _command_all(host, "stop", monitors)
        for uuid in persistent:
            host.run([*smi, "-pm", "0", "-i", uuid], timeout=_SECONDS)
        # In one call, which linked GPUs before Ampere need.
        done = host.run([*smi, "--gpu-reset", "-i", ",".join(uuids)], timeout=_SECONDS)
        for uuid in uuids if done.ok else ():
            # The kernel takes each write for one line.
            with open(host.path("/dev/kmsg"), "a") as log:
                log.write(f"{reset_marker(uuid).rstrip()}\n")
    finally:
        for uuid in persistent:
            host.run([*smi, "-pm", "1", "-i", uuid], timeout=_SECONDS)
        _command_all(host, "start", monitors)
    return {"error": None if done.ok else " ".join(done.output.split())[:500] or f"It exited with {done.rc}."}


def _command_all(host: Host, verb: str, units: Sequence[str]) -> None:
    if units:
        must_run(host, ["systemctl", verb, "--", *units])
