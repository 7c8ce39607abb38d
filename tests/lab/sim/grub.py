"""GRUB and its tools. A node shares the host's kernel, so the entry that boots only decides which release it shows."""

import re
import subprocess
import sys
from pathlib import Path

from .release import BOOTED

_BOOT = Path("/boot")
_ENTRIES = _BOOT / "loader/entries"
_HOME = _BOOT / ("grub" if Path("/usr/sbin/update-grub").exists() else "grub2")
_DISK = "0b5e1ab0-0000-4000-8000-000000000001"
_PANICS = Path("/var/lib/lab/faults/kernel-panics")


def main(arguments: list[str]) -> int:
    commands = {
        "boot": boot,
        "mkconfig": write_menu,
        "add-entry": add_entry,
        "reboot": lambda entry: _edit(next_entry=entry),
        "set-default": lambda entry: _edit(saved_entry=entry, next_entry=None),
        "editenv": _editenv,
        "probe": lambda target, __: print("ext2" if target == "--target=fs" else ""),
    }
    commands[arguments[0]](*arguments[1:])
    return 0


def boot() -> None:
    release = _choose()
    # With panic=N the machine starts again, and by then the one-time entry is gone.
    if _PANICS.exists() and _PANICS.read_text().strip() == release:
        release = _choose()
    BOOTED.parent.mkdir(parents=True, exist_ok=True)
    BOOTED.write_text(f"{release}\n")
    subprocess.run(["/usr/bin/mount", "--bind", "-o", "ro", BOOTED, "/proc/sys/kernel/osrelease"], check=True)


def write_menu() -> None:
    script = 'for file in /etc/default/grub /etc/default/grub.d/*.cfg; do [ ! -e "$file" ] || . "$file"; done'
    default = subprocess.check_output(["/bin/sh", "-c", f'{script}; echo "${{GRUB_DEFAULT:-0}}"'], text=True).strip()
    lines = ['set default="{}"'.format("${saved_entry}" if default == "saved" else default)]
    releases = _newest_first([path.name.removeprefix("vmlinuz-") for path in _BOOT.glob("vmlinuz-*")])
    if _ENTRIES.exists():
        lines.append("blscfg")
    elif releases:
        lines += _entry("Linux", "simple", releases[0], "")
        lines.append(f"submenu 'Advanced options' $menuentry_id_option 'gnulinux-advanced-{_DISK}' {{")
        for release in releases:
            lines += _entry(f"Linux {release}", f"{release}-advanced", release, "\t")
            lines += _entry(f"Linux {release} (recovery mode)", f"{release}-recovery", release, "\t")
        lines.append("}")
    _HOME.mkdir(exist_ok=True)
    (_HOME / "grub.cfg").write_text("".join(f"{line}\n" for line in lines))


def add_entry(release: str) -> None:
    """As kernel-install does on the RHEL family, where UPDATEDEFAULT makes each new kernel the default."""
    name = f"{Path('/etc/machine-id').read_text().strip()}-{release}"
    _ENTRIES.mkdir(parents=True, exist_ok=True)
    (_ENTRIES / f"{name}.conf").write_text(f"title Linux ({release})\nversion {release}\nlinux /vmlinuz-{release}\n")
    write_menu()
    _edit(saved_entry=name)


def _entry(title: str, name: str, release: str, indent: str) -> list[str]:
    start = f"menuentry '{title}' --class gnu-linux $menuentry_id_option 'gnulinux-{name}-{_DISK}' {{"
    return [indent + line for line in (start, f"\tlinux\t/boot/vmlinuz-{release} root=UUID={_DISK} ro", "}")]


def _choose() -> str:
    """An entry that does not exist gives the first."""
    menu, environment = (_HOME / "grub.cfg").read_text(), _environment()
    default = re.findall(r'set default="(.*)"', menu)[0].replace("${saved_entry}", environment.get("saved_entry", ""))
    wanted = environment.get("next_entry") or default
    if environment.get("next_entry"):
        _edit(next_entry="")
    files = _newest_first([path.stem for path in _ENTRIES.glob("*.conf")])
    entries = {name: name.partition("-")[2] for name in files}
    for indent, name, release in re.findall(r"(?m)^(\t?)menuentry .*'(\S+)' \{\n\s+linux\s+\S+?vmlinuz-(\S+)", menu):
        entries[f"gnulinux-advanced-{_DISK}>{name}" if indent else name] = release
    release = entries.get(wanted) or next(iter(entries.values()))
    if not (_BOOT / f"vmlinuz-{release}").exists():
        sys.exit(f"error: file `/boot/vmlinuz-{release}' not found.")
    return release


def _editenv(_file: str, verb: str, *words: str) -> None:
    if verb == "list":
        print("".join(f"{name}={value}\n" for name, value in _environment().items()), end="")
    else:
        _edit(**(dict.fromkeys(words) if verb == "unset" else dict(word.split("=", 1) for word in words)))


def _environment() -> dict[str, str]:
    file = _HOME / "grubenv"
    return dict(re.findall(r"(?m)^(\w+)=(.*)", file.read_text())) if file.exists() else {}


def _edit(**changes: str | None) -> None:
    values = {name: value for name, value in (_environment() | changes).items() if value is not None}
    text = "# GRUB Environment Block\n" + "".join(f"{name}={value}\n" for name, value in values.items())
    (_HOME / "grubenv").write_text(text.ljust(1024, "#"))


def _newest_first(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)], reverse=True)
