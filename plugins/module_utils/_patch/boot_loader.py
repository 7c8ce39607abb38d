"""Keep one kernel as the default, and boot another once."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .._common.codes import patch as codes
from .._common.commands import must_run
from .._common.files import write_file
from .._common.host import Host
from .._common.paths import KERNEL_PIN
from .._node import boot_menu
from .._node.kernel import installed_kernels, natural_order, observe_kernel

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

# Debian's GRUB boots the newest kernel. Other systems' GRUB boots the one that its environment block has saved.
NEWEST, SAVED, SYSTEMD_BOOT = "grub", "grub with a saved entry", "systemd-boot"
# grub-reboot(8): on these GRUB cannot write its environment block, and so cannot forget a one-time entry.
_READ_ONLY = re.compile(r"\b(lvm|diskfilter|mdraid\w*|cryptodisk|luks2?|zfs|btrfs)\b")


@dataclass(frozen=True)
class BootLoader:
    kind: str = ""
    # The entry that it has stored as its default.
    default: str = ""
    # Why it cannot boot a kernel on trial.
    obstacle: str | None = None
    # Whether the boot after a failed one takes the default again.
    falls_back: bool = True


def observe_boot_loader(host: Host, running: str) -> BootLoader:
    if running not in installed_kernels(host):
        return BootLoader(obstacle="the running kernel is not in /boot, so something else chooses it")
    if boot_menu.is_systemd_boot(host):
        if _listed_entry(host, running) is None:
            return BootLoader(obstacle="`bootctl list --json=short` shows no entry for the running kernel")
        return BootLoader(SYSTEMD_BOOT, boot_menu.loader_variable(host, "LoaderEntryDefault"))
    if not (boot_menu.grub_entry_of(host, running) and host.which(_tool(host, "reboot"))):
        return BootLoader(obstacle="the node has neither GRUB nor systemd-boot with an entry for its kernel")
    probe = (_tool(host, "probe"), f"{boot_menu.grub_directory(host)}/grubenv")
    storage = " ".join(host.run([probe[0], f"--target={each}", probe[1]]).stdout for each in ("abstraction", "fs"))
    if "env_block" in boot_menu.grub_config(host):
        # This GRUB writes to the file system's header instead.
        storage = storage.replace("btrfs", "")
    falls_back, default = not _READ_ONLY.search(storage), boot_menu.grub_default(host, ignoring=KERNEL_PIN)
    if default == "saved":
        return BootLoader(SAVED, boot_menu.grub_environment(host).get("saved_entry", ""), None, falls_back)
    if default == "0" and host.which("update-grub"):
        return BootLoader(NEWEST, falls_back=falls_back)
    return BootLoader(obstacle=f"GRUB_DEFAULT is {default}, and not 0 or saved")


def pin(module: AnsibleModule, host: Host, loader: BootLoader, release: str) -> None:
    """Make this kernel the default, whatever is installed later, and forget any one-time entry."""
    entry = _entry(host, loader, release)
    if loader.kind == NEWEST:
        text = f"# Managed by gpufleet.nvidia. The next run of patch removes it.\nGRUB_DEFAULT='{entry}'\n"
        write_file(module, host.path(KERNEL_PIN), text.encode(), backup=False)
        must_run(host, ["update-grub"])
    _store(host, loader, entry)
    _require_next(host, release)


def boot_once(host: Host, loader: BootLoader, release: str) -> None:
    command = ["bootctl", "set-oneshot"] if loader.kind == SYSTEMD_BOOT else [_tool(host, "reboot")]
    must_run(host, [*command, _entry(host, loader, release)])
    _require_next(host, release)


def make_default(module: AnsibleModule, host: Host, loader: BootLoader, release: str) -> None:
    """As the administrator had it, where that leads to this kernel."""
    kernels = installed_kernels(host)
    names_kernel = re.search(r"\d+\.\d+\.\d+", loader.default)
    if names_kernel or release != max(kernels, key=natural_order, default=release):
        pin(module, host, loader, release)
        return
    if loader.kind == NEWEST:
        Path(host.path(KERNEL_PIN)).unlink(missing_ok=True)
        must_run(host, ["update-grub"])
    _store(host, loader, loader.default)
    if observe_kernel(host).next_boot != release:
        pin(module, host, loader, release)


def _store(host: Host, loader: BootLoader, default: str) -> None:
    if loader.kind == SYSTEMD_BOOT:
        must_run(host, ["bootctl", "set-oneshot", ""])
        must_run(host, ["bootctl", "set-default", default])
        return
    edit = [_tool(host, "editenv"), f"{boot_menu.grub_directory(host)}/grubenv"]
    must_run(host, [*edit, "unset", "next_entry"])
    if loader.kind == SAVED:
        must_run(host, [*edit, *(("set", f"saved_entry={default}") if default else ("unset", "saved_entry"))])


def _entry(host: Host, loader: BootLoader, release: str) -> str:
    entry = (_listed_entry if loader.kind == SYSTEMD_BOOT else boot_menu.grub_entry_of)(host, release)
    if entry is None:
        raise codes.BOOT_LOADER_UNFIT.refusal(
            f"The boot menu has no entry for kernel {release}.", "Generate the menu anew, and run again."
        )
    return entry


def _listed_entry(host: Host, release: str) -> str | None:
    """An older bootctl refuses the option, or ignores it."""
    text = host.run(["bootctl", "list", "--json=short"]).stdout
    listed = json.loads(text) if text.startswith("[") else []
    return next((each["id"] for each in listed if each.get("version") == release), None)


def _require_next(host: Host, release: str) -> None:
    if (found := observe_kernel(host).next_boot) != release:
        raise codes.BOOT_LOADER_UNFIT.refusal(
            f"Kernel {release} was chosen, and yet {found} would boot next.",
            "Look for what else sets the boot loader's default.",
        )


def _tool(host: Host, name: str) -> str:
    return f"{os.path.basename(boot_menu.grub_directory(host))}-{name}"
