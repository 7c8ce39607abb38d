"""What GRUB and systemd-boot have in their menus, and which entry boots next."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from .._common.host import Host

# SUSE calls an arm64 kernel Image.
IMAGE = "(?:vmlinuz|Image)-"
_DEFAULT = re.compile(r"""(?m)^[ \t]*(?:export +)?GRUB_DEFAULT=(?:"([^"]*)"|'([^']*)'|([^\s;]*))""")
_LOADER_VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"


def loader_variable(host: Host, name: str) -> str:
    """Its text is UTF-16, after four bytes of attributes."""
    return (host.read(_LOADER_VARIABLE.format(name)) or "")[4:].replace("\0", "")


def is_systemd_boot(host: Host) -> bool:
    return loader_variable(host, "LoaderInfo").startswith("systemd-boot")


def grub_directory(host: Host) -> str:
    return "/boot/grub2" if host.exists("/boot/grub2") else "/boot/grub"


def grub_default(host: Host, ignoring: str = "") -> str:
    files = (file for file in ("/etc/default/grub", *host.glob("/etc/default/grub.d/*.cfg")) if file != ignoring)
    defaults = _DEFAULT.findall("\n".join(host.read(file) or "" for file in files))
    return "".join(defaults[-1] if defaults else ()) or "0"


def grub_config(host: Host) -> str:
    """Under UEFI, RHEL 8 has it only on the EFI partition, and a link to it."""
    return host.read(f"{grub_directory(host)}/grub.cfg") or host.read("/etc/grub2-efi.cfg") or ""


def grub_environment(host: Host) -> dict[str, str]:
    """On btrfs, SUSE's GRUB keeps next_entry in the file system's header, which only its editor reads."""
    directory = grub_directory(host)
    text = host.read(f"{directory}/grubenv") or ""
    if "\nenv_block=" in text:
        editor = f"{os.path.basename(directory)}-editenv"
        text += "\n" + host.run([editor, f"{directory}/grubenv", "list"]).stdout
    return dict(re.findall(r"(?m)^(\w+)=(.+)", text))


def grub_entry_of(host: Host, release: str) -> str | None:
    """As grub-reboot takes it. Not the menu's first entry, which is always the newest kernel's."""
    config = grub_config(host)
    if _reads_entries(config):
        files = (file for file in host.glob("/boot/loader/entries/*.conf") if _release_in(host.read(file)) == release)
        return next((os.path.basename(file).removesuffix(".conf") for file in files), None)
    submenu = ""
    for entry in re.split(r"(?m)^(?=[ \t]*(?:menuentry|submenu) )", config)[1:]:
        name = "".join(re.findall(r"(?:\$menuentry_id_option|--id) '([^']+)'", entry.partition("\n")[0]))
        if entry.startswith("submenu"):
            submenu = name
        elif release in name and _release_in(entry) == release:
            return f"{submenu}>{name}" if entry[0].isspace() else name
    return None


def next_entry(host: Host, order: Callable[[str], list[tuple[int, str]]]) -> str:
    """A text that has the release of the kernel that boots next, or none where that is the newest."""
    if is_systemd_boot(host):
        return loader_variable(host, "LoaderEntryOneShot") or loader_variable(host, "LoaderEntryDefault")
    entry, environment = grub_default(host), grub_environment(host)
    entry = environment.get("next_entry", environment.get("saved_entry", "0") if entry == "saved" else entry)
    if not re.fullmatch(r"\d+(>\d+)?", position := entry.strip("\"' \r")):
        return entry
    config, indexes = grub_config(host), [int(each) for each in position.split(">")]
    if not _reads_entries(config):
        return _grub_entry_at(config, indexes)
    # The RHEL family keeps a file for each kernel, and its GRUB lists them from the highest version down.
    files = sorted(host.glob("/boot/loader/entries/*.conf"), key=lambda file: order(file[:-5]), reverse=True)
    return _release_in(host.read(files[indexes[0]])) if indexes[0] < len(files) else ""


def _reads_entries(config: str) -> bool:
    return re.search(r"(?m)^[ \t]*blscfg\b", config) is not None


def _grub_entry_at(config: str, position: list[int]) -> str:
    """update-grub indents the entries of a submenu."""
    entries = re.split(r"(?m)^(?:menuentry|submenu) ", config)[1:]
    entry = "".join(entries[position[0] : position[0] + 1])
    if len(position) > 1:
        entry = "".join(re.split(r"(?m)^\s+menuentry ", entry)[position[1] + 1 : position[1] + 2])
    return _release_in(entry)


def _release_in(entry: str | None) -> str:
    return "".join(re.findall(rf"/{IMAGE}(\S+)", entry or "")[:1])
