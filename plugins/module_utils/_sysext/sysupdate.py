"""Bluefin Server's flavours, each an optional feature of systemd-sysupdate."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .._common.host import Host
from .images import FLAVOUR

# A file hides those of its name in the later ones.
_DIRECTORIES = ("/etc/sysupdate.d", "/run/sysupdate.d", "/usr/local/lib/sysupdate.d", "/usr/lib/sysupdate.d")
# As systemd reads a boolean.
_TRUE = ("1", "yes", "y", "true", "t", "on")


@dataclass(frozen=True)
class Feature:
    # What each file says of Enabled=, in the order in which they apply.
    switches: list[Switch]
    # The transfer that fetches its image, then that transfer's drop-ins. Empty if the OS has none.
    transfer: list[str]

    @property
    def enabled(self) -> bool:
        return bool(self.switches) and self.switches[-1].enabled


@dataclass(frozen=True)
class Switch:
    path: str
    enabled: bool


def observe_features(host: Host) -> dict[str, Feature]:
    """Also one that only a drop-in names: the next OS may define it."""
    entries = {entry for directory in _DIRECTORIES for entry in host.listdir(directory)}
    names = {match[1] for entry in entries if (match := re.fullmatch(rf"({FLAVOUR})\.feature(\.d)?", entry))}
    transfers = [_with_drop_ins(host, entry) for entry in sorted(entries) if entry.endswith(".transfer")]
    return {
        name: Feature(
            switches=[
                Switch(path, values[-1].strip().lower() in _TRUE)
                for path in _with_drop_ins(host, f"{name}.feature")
                if (values := _values(host, [path], "Enabled"))
            ],
            transfer=next(
                (files for files in transfers if name in " ".join(_values(host, files, "Features")).split()), []
            ),
        )
        for name in sorted(names)
    }


def _with_drop_ins(host: Host, name: str) -> list[str]:
    main = [f"{directory}/{name}" for directory in _DIRECTORIES if name in host.listdir(directory)]
    drop_ins = {
        os.path.basename(path): path
        for directory in reversed(_DIRECTORIES)
        if f"{name}.d" in host.listdir(directory)
        for path in host.glob(f"{directory}/{name}.d/*.conf")
    }
    return main[:1] + [path for __, path in sorted(drop_ins.items())]


def _values(host: Host, files: list[str], key: str) -> list[str]:
    return [
        value for file in files for value in re.findall(rf"(?m)^[ \t]*{key}[ \t]*=[ \t]*(.*\S)", host.read(file) or "")
    ]
