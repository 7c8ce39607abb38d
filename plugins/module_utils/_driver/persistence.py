"""Persistence mode. Without it every call of nvidia-smi starts each GPU anew: 35 s for eight, against 2 s."""

from __future__ import annotations

import re

from .._common.host import Host
from .._node.pci import Pci
from .._node.systemd import observe_units
from .boot import PERSISTENCED

_PID_FILE = f"/run/{PERSISTENCED}/{PERSISTENCED}.pid"


def is_persistent(host: Host, pci: Pci) -> bool:
    """Whether the daemon holds every GPU open. False where that cannot be told."""
    # Through the shell probe the answer would come rounds after nvidia-smi has been asked.
    pid = host.value(_PID_FILE) if host.is_local else ""
    if not pid.isdigit():
        return False
    files = {host.readlink(f"/proc/{pid}/fd/{fd}") or "" for fd in host.listdir(f"/proc/{pid}/fd")}
    return sum(re.fullmatch(r"/dev/nvidia\d+", file) is not None for file in files) >= len(pci.managed_gpus)


def smi_timeout(pci: Pci, timeout: float, *, persistent: bool) -> float:
    return timeout if persistent else timeout * max(len(pci.cards), 1)


def enable_persistence(host: Host, pci: Pci, timeout: float) -> None:
    """For this boot, and only through the daemon. A failure is left to the check that follows."""
    if not observe_units(host, [PERSISTENCED])[PERSISTENCED].exists:
        return
    allowed = smi_timeout(pci, timeout, persistent=False)
    if host.run(["systemctl", "start", PERSISTENCED], timeout=allowed).ok and not is_persistent(host, pci):
        # Ubuntu's unit starts with the mode off.
        host.run(["nvidia-smi", "-pm", "1"], timeout=allowed)
