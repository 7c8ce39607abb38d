"""The one table of operating systems: each one's package manager, and whose package names it uses."""

from __future__ import annotations

from typing import NamedTuple

from .._common.host import Host
from .._common.os_release import os_release

APT, DNF, ZYPPER = "apt", "dnf", "zypper"


class Distribution(NamedTuple):
    manager: str
    # Its file in the planner's `systems`.
    family: str


# By os-release's ID and not by which programs exist, since Debian and Ubuntu package rpm and dnf too.
SYSTEMS = {
    "debian": Distribution(APT, "debian"),
    "ubuntu": Distribution(APT, "ubuntu"),
    "rhel": Distribution(DNF, "rhel"),
    "rocky": Distribution(DNF, "rhel"),
    "almalinux": Distribution(DNF, "rhel"),
    "amzn": Distribution(DNF, "amazon"),
    "sles": Distribution(ZYPPER, "suse"),
    "opensuse-leap": Distribution(ZYPPER, "suse"),
}


def manager_for(os_id: str) -> str | None:
    return SYSTEMS[os_id].manager if os_id in SYSTEMS else None


def manager_of(host: Host) -> str | None:
    """A derivative has its parent's, so that its driver is still seen to come from packages."""
    release = os_release(host)
    return next(filter(None, map(manager_for, (release.get("ID", ""), *release.get("ID_LIKE", "").split()))), None)
