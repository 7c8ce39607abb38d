"""Which package manager a system has."""

from __future__ import annotations

from .._common.host import Host
from .._common.os_release import os_release

APT, DNF, ZYPPER = "apt", "dnf", "zypper"
# By name and not by which programs exist, since Debian and Ubuntu package rpm and dnf too.
_MANAGERS = {"rhel": DNF, "rocky": DNF, "almalinux": DNF, "amzn": DNF, "sles": ZYPPER, "opensuse-leap": ZYPPER}


def manager_for(os_id: str) -> str:
    return _MANAGERS.get(os_id, APT)


def manager_of(host: Host) -> str:
    return manager_for(os_release(host).get("ID", ""))
