"""The running kernel, the one that boots next, and what they load."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from .._common.host import Host
from .._packages.managers import APT, manager_of
from .compiler import missing_compilers

_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
# Set by `mokutil --disable-validation`.
_SHIM_INSECURE = "/sys/firmware/efi/efivars/MokSBStateRT-605dab50-e046-4300-abb6-3dd810dd8b23"
# SUSE calls an arm64 kernel Image.
_IMAGE = "(?:vmlinuz|Image)-"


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
    images = (re.fullmatch(f"{_IMAGE}(.+)", name) for name in host.listdir("/boot"))
    installed = [image[1] for image in images if image]
    # A kernel that is not in /boot came from the hypervisor or the network, and will again.
    next_boot = running
    if running in installed:
        next_boot = _grub_choice(host, installed) or max(installed, key=natural_order)
    return Kernel(
        running=running,
        next_boot=next_boot,
        demands_signatures=demands_signatures(host),
        next_boot_has_headers=host.exists(f"/lib/modules/{next_boot}/build"),
        missing_compilers=missing_compilers(host, {running, next_boot}) if manager_of(host) == APT else [],
    )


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


def _grub_choice(host: Host, installed: list[str]) -> str | None:
    """The kernel that GRUB's default names. Its first entry, the usual default, is the highest version."""
    files = ("/etc/default/grub", *host.glob("/etc/default/grub.d/*.cfg"))
    defaults = re.findall(r"(?m)^GRUB_DEFAULT=(.*)", "\n".join(host.read(file) or "" for file in files))
    entry = defaults[-1] if defaults else "0"
    directory = "/boot/grub2" if host.exists("/boot/grub2") else "/boot/grub"
    environment = dict(re.findall(r"(?m)^(\w+)=(.+)", host.read(f"{directory}/grubenv") or ""))
    if entry.strip("\"' \r") == "saved":
        entry = environment.get("saved_entry", "0")
    entry = environment.get("next_entry", entry)
    if re.fullmatch(r"\d+(>\d+)?", position := entry.strip("\"' \r")):
        config, indexes = host.read(f"{directory}/grub.cfg") or "", [int(index) for index in position.split(">")]
        reads_entries = re.search(r"(?m)^[ \t]*blscfg\b", config)
        entry = _loader_entry_at(host, indexes[0]) if reads_entries else _grub_entry_at(config, indexes)
    return max((release for release in installed if release in entry), key=len, default=None)


def _grub_entry_at(config: str, position: list[int]) -> str:
    """The kernel line of a menu entry. update-grub indents the entries of a submenu."""
    entries = re.split(r"(?m)^(?:menuentry|submenu) ", config)[1:]
    entry = "".join(entries[position[0] : position[0] + 1])
    if len(position) > 1:
        entry = "".join(re.split(r"(?m)^\s+menuentry ", entry)[position[1] + 1 : position[1] + 2])
    return _image_in(entry)


def _loader_entry_at(host: Host, position: int) -> str:
    """The RHEL family keeps a file for each kernel, and its GRUB lists them from the highest version down."""
    files = sorted(host.glob("/boot/loader/entries/*.conf"), key=lambda file: natural_order(file[:-5]), reverse=True)
    return _image_in(host.read(files[position]) or "") if position < len(files) else ""


def _image_in(entry: str) -> str:
    return "".join(re.findall(rf"/{_IMAGE}\S+", entry)[:1])
