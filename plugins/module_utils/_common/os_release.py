"""Which distribution a node runs."""

from __future__ import annotations

from .env_file import parse_env
from .host import Host


def os_release(host: Host) -> dict[str, str]:
    """systemd reads this file with the parser of its environment files."""
    return parse_env(host.read("/etc/os-release") or host.read("/usr/lib/os-release") or "")
