"""How the node is set up to bring its driver back at boot."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from .._common.host import Host
from .._common.paths import MODULE_OPTIONS, NOUVEAU_BLACKLIST
from .._node.kernel import Kernel
from .._node.systemd import Unit

PERSISTENCED = "nvidia-persistenced"
_MODPROBE_DIRECTORIES = ("/etc/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d")


@dataclass(frozen=True)
class Persistenced:
    exists: bool
    running: bool
    starts_at_boot: bool
    command: list[str]


@dataclass(frozen=True)
class Boot:
    nouveau_blacklisted: bool
    # "update-initramfs", "dracut", or None on a system that boots without an initramfs of its own.
    initramfs_tool: str | None
    # Whether the next kernel's initramfs predates our modprobe files.
    initramfs_stale: bool
    persistenced: Persistenced
    initramfs_kib: int = 0


def modprobe_files(host: Host) -> list[str]:
    return [file for directory in _MODPROBE_DIRECTORIES for file in host.glob(f"{directory}/*.conf")]


def observe_boot(host: Host, kernel: Kernel, persistenced: Unit) -> Boot:
    configs = (host.read(file) or "" for file in modprobe_files(host))
    names = (f"/boot/initrd.img-{kernel.next_boot}", f"/boot/initramfs-{kernel.next_boot}.img")
    image = next(filter(host.exists, names), names[0])
    built = host.mtime(image)
    written = max(host.mtime(file) or 0 for file in (NOUVEAU_BLACKLIST, MODULE_OPTIONS))
    tool = next((name for name in ("update-initramfs", "dracut") if built and host.which(name)), None)
    return Boot(
        nouveau_blacklisted=any(re.search(r"(?m)^[ \t]*blacklist\s+nouveau\s*$", config) for config in configs),
        initramfs_tool=tool,
        initramfs_kib=math.ceil(host.size(image) / 1024) if tool else 0,
        initramfs_stale=built is not None and built < written,
        persistenced=Persistenced(
            exists=persistenced.exists,
            running=persistenced.running,
            # A static unit is started by the package's udev rule.
            starts_at_boot=persistenced.file_state != "disabled",
            command=list(persistenced.argv),
        ),
    )
