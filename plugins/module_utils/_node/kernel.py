"""The running kernel, the one that boots next, and what they load."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from .._common.host import Host
from .._packages.managers import APT, manager_of
from .boot_menu import IMAGE, next_entry
from .compiler import missing_compilers

_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
# Set by `mokutil --disable-validation`.
_SHIM_INSECURE = "/sys/firmware/efi/efivars/MokSBStateRT-605dab50-e046-4300-abb6-3dd810dd8b23"


@dataclass(frozen=True)
class Kernel:
    running: str
    next_boot: str
    # Whether it loads only signed modules, as under Secure Boot.
    demands_signatures: bool = False
    next_boot_has_headers: bool = False
    # The packages of the compilers that built these two kernels, where the node lacks them.
    missing_compilers: list[str] = field(default_factory=list)


def observe_kernel(host: Host) -> Kernel:
    running = host.value("/proc/sys/kernel/osrelease") or os.uname().release
    installed = installed_kernels(host)
    # A kernel that is not in /boot came from the hypervisor or the network, and will again.
    next_boot = running
    if running in installed:
        entry = next_entry(host, natural_order)
        named = max((release for release in installed if release in entry), key=len, default=None)
        next_boot = named or max(installed, key=natural_order)
    return Kernel(
        running=running,
        next_boot=next_boot,
        demands_signatures=demands_signatures(host),
        next_boot_has_headers=host.exists(f"/lib/modules/{next_boot}/build"),
        missing_compilers=missing_compilers(host, {running, next_boot}) if manager_of(host) == APT else [],
    )


def installed_kernels(host: Host) -> list[str]:
    images = (re.fullmatch(f"{IMAGE}(.+)", name) for name in host.listdir("/boot"))
    return [image[1] for image in images if image]


def demands_signatures(host: Host) -> bool:
    if host.value("/sys/module/module/parameters/sig_enforce") == "Y":
        return True
    # Distributions' kernels enforce Secure Boot by locking down. Where that cannot be read, the firmware is asked.
    if lockdown := host.value("/sys/kernel/security/lockdown"):
        return "[none]" not in lockdown
    # An EFI variable's value follows four bytes of attributes.
    secure_boot, insecure = ((host.read(variable) or "")[4:] == "\x01" for variable in (_SECURE_BOOT, _SHIM_INSECURE))
    return secure_boot and not insecure


def natural_order(version: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdigit() else (-1, part) for part in re.findall(r"\d+|[a-z]+", version)]


def loaded_modules(host: Host, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if host.exists(f"/sys/module/{name}")]
