"""The OS versions that a node can boot: by systemd-boot on Bluefin Server, and by update_engine on Flatcar."""

from __future__ import annotations

import re

from .._common.host import Host
from .._node.kernel import natural_order

_DIRECTORIES = ("/boot/EFI/Linux", "/efi/EFI/Linux")
# After the plus sign come the boot tries that are left, and those that are used.
_KERNEL_IMAGE = re.compile(r"bluefin-server[-_](\d[\w.~^-]*?)(?:\+(\d+)(?:-\d+)?)?\.efi")
_LOADER_VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
_UPDATE_STAGED = "/run/update_engine_autoupdate_completed"
UNNAMED_UPDATE = "unknown"


def observe_slots(host: Host, booted: str) -> tuple[str, list[str]]:
    """The version that boots next, and those that a rollback could boot in its place."""
    names = (_KERNEL_IMAGE.fullmatch(entry) for directory in _DIRECTORIES for entry in host.listdir(directory))
    versions = sorted({name[1] for name in names if name and name[2] != "0"}, key=natural_order)
    chosen = (_chosen(host, variable) for variable in ("LoaderEntryOneShot", "LoaderEntryDefault"))
    next_boot = next((version for version in chosen if version in versions), None) or (versions or [booted])[-1]
    return next_boot, [version for version in versions if version != next_boot]


def observe_flatcar_update(host: Host) -> str | None:
    """The version that is staged for the next boot.

    The marker decides, because the client waits 30 s for a stopped daemon, and a restarted daemon says 0.0.0.
    """
    if not host.exists(_UPDATE_STAGED):
        return None
    status = host.run(["update_engine_client", "-status"], timeout=5).stdout
    version = re.search(r"(?m)^NEW_VERSION=([1-9][\w.+-]*)$", status)
    return version[1] if version else UNNAMED_UPDATE


def _chosen(host: Host, variable: str) -> str | None:
    """What `bootctl set-oneshot` or `set-default` stored, in UTF-16."""
    entry = _KERNEL_IMAGE.search((host.read(_LOADER_VARIABLE.format(variable)) or "").replace("\0", ""))
    return entry[1] if entry else None
