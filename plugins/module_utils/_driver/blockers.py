"""Settings that keep NVIDIA's modules from loading at the next boot, whatever is installed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from .._common.host import Host
from .versions import Module

# A file hides those of its name in later directories. /run is left out, since it ends with this boot.
_DIRECTORIES = ("/etc/modprobe.d", "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d")
_RUNNING = "/proc/cmdline"
_LOADS_NOTHING = re.compile(r"((\S*/)?(true|false|:|exit|echo|logger)( [^;&|]*)?([;&|\s]+|$))*")


def load_blockers(host: Host, kernel: str, module: Module) -> list[str]:
    """Each as the place and what it says."""
    own = _name(module.path or "nvidia")
    names = {"nvidia", "nvidia_uvm", own, f"{own}_uvm"}
    needed = names | _dependencies(host, kernel, module)
    return list(
        dict.fromkeys([*_in_modprobe_files(host, names, needed), *_on_command_line(host, kernel, names, needed)])
    )


def _name(file: str) -> str:
    return posixpath.basename(file).partition(".ko")[0].replace("-", "_")


def _dependencies(host: Host, kernel: str, module: Module) -> set[str]:
    file = (module.path or "").removeprefix(f"/lib/modules/{kernel}/")
    index = f"\n{host.read(f'/lib/modules/{kernel}/modules.dep') or ''}"
    return set(map(_name, index.partition(f"\n{file}:")[2].partition("\n")[0].split()))


def _in_modprobe_files(host: Host, names: Collection[str], needed: Collection[str]) -> Iterator[str]:
    files: dict[str, str] = {}
    for directory in _DIRECTORIES:
        for file in host.glob(f"{directory}/*.conf"):
            files.setdefault(posixpath.basename(file), file)
    for file in files.values():
        for number, line in enumerate((host.read(file) or "").splitlines(), 1):
            words = line.split() + [""] * 3
            verb, pattern, rest = words[0], words[1], words[2:]
            # A blacklist stops only the load at boot of that very module, and not one as a dependency.
            targets = needed if verb == "install" else names
            is_blocking = (
                verb == "blacklist"
                or (verb == "alias" and "nvidia" not in rest[0])
                or (verb == "install" and _LOADS_NOTHING.fullmatch(" ".join(rest).strip()))
            )
            if is_blocking and any(fnmatchcase(name, pattern.replace("-", "_")) for name in targets):
                yield f"{file}, line {number}: {' '.join(line.split())}"


def _on_command_line(host: Host, kernel: str, names: Collection[str], needed: Collection[str]) -> Iterator[str]:
    for file, line in _command_lines(host, kernel):
        for word in re.split(r"""[\s"']+""", line):
            key, __, listed = word.partition("=")
            barred = {"module_blacklist": needed, "modprobe.blacklist": names}.get(key, ())
            # A container sees its host's, where that word is usual for a small VM.
            if (word == "nomodule" and file != _RUNNING) or any(
                name in barred for name in listed.replace("-", "_").split(",")
            ):
                yield f"{file}: {word}"


def _command_lines(host: Host, kernel: str) -> list[tuple[str, str]]:
    """GRUB's settings count too, because any kernel update carries them into its menu."""
    entries = ((file, host.read(file) or "") for file in host.glob("/boot/loader/entries/*.conf"))
    booted = [(file, line) for file, text in entries if kernel in text for line in re.findall(r"(?m)^options .*", text)]
    for file in ("/boot/grub/grub.cfg", "/boot/grub2/grub.cfg"):
        lines = re.findall(rf"(?m)^[ \t]*linux\w*\s+\S*-{re.escape(kernel)}\s.*", host.read(file) or "")
        booted += [(file, line) for line in lines[:1]]
    settings = [
        (file, line)
        for file in ("/etc/default/grub", *host.glob("/etc/default/grub.d/*.cfg"))
        for line in re.findall(r"(?m)^GRUB_CMDLINE_LINUX(?:_DEFAULT)?=([^#\n]*)", host.read(file) or "")
    ]
    return settings + (booted or [(_RUNNING, host.value(_RUNNING))])
