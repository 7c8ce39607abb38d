"""The files in which dnf and zypper keep locks. Their own commands for them load every repository first."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from ..._common.host import Host
from ..managers import DNF, manager_of
from .database import Rpm

VERSIONLOCK_PLUGIN = "python3-dnf-plugin-versionlock"
VERSIONLOCK_SETTINGS = "/etc/dnf/plugins/versionlock.conf"


class VersionLocks:
    """dnf's: a line for each version that a package may have."""

    def __init__(self, host: Host) -> None:
        named = re.findall(r"(?m)^locklist\s*=\s*(\S+)", host.read(VERSIONLOCK_SETTINGS) or "")
        self.path: str = named[-1] if named else "/etc/dnf/plugins/versionlock.list"
        self.text = host.read(self.path) or ""

    def holds(self, rpm: Rpm) -> bool:
        """Not if the package may also have another version, as under a lock of its whole branch."""
        allowed = self._versions(rpm.base_name)
        return bool(allowed) and set(allowed) <= {f"{rpm.version}.*", f"{rpm.version}.{rpm.architecture}"}

    def allows(self, rpm: Rpm) -> bool:
        allowed = self._versions(rpm.base_name)
        return not allowed or any(fnmatchcase(f"{rpm.version}.{rpm.architecture}", each) for each in allowed)

    def without(self, names: Collection[str]) -> str:
        lines = self.text.splitlines()
        return "".join(f"{line}\n" for line in lines if _parse_line(line)[0] not in names)

    def holding(self, rpms: Collection[Rpm]) -> str:
        lines = sorted({f"{rpm.base_name}-{rpm.epoch}:{rpm.version}.*\n" for rpm in rpms})
        return self.without({rpm.base_name for rpm in rpms}) + "".join(lines)

    def _versions(self, name: str) -> list[str]:
        return [version for locked, version in map(_parse_line, self.text.splitlines()) if locked == name]


class ZypperLocks:
    """A stanza for each name or pattern whose packages stay as they are, installed or not."""

    path = "/etc/zypp/locks"

    def __init__(self, host: Host) -> None:
        self.text = host.read(self.path) or ""
        self._stanzas = [stanza.strip() for stanza in re.split(r"\n\s*\n", self.text) if stanza.strip()]

    def holds(self, rpm: Rpm) -> bool:
        return any(fnmatchcase(rpm.base_name, _locked_name(stanza)) for stanza in self._stanzas)

    def allows(self, rpm: Rpm) -> bool:
        return not self.holds(rpm)

    def without(self, names: Collection[str]) -> str:
        kept = [stanza for stanza in self._stanzas if _locked_name(stanza) not in names]
        return self.text if kept == self._stanzas else "".join(f"\n{stanza}\n\n" for stanza in kept)

    def holding(self, rpms: Collection[Rpm]) -> str:
        names = sorted({rpm.base_name for rpm in rpms if not self.holds(rpm)})
        stanza = "\ntype: package\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: {}\n\n"
        ended = self.text if self.text.endswith("\n") or not self.text else f"{self.text}\n"
        return ended + "".join(map(stanza.format, names))


def locks_of(host: Host) -> VersionLocks | ZypperLocks:
    return VersionLocks(host) if manager_of(host) == DNF else ZypperLocks(host)


def _parse_line(line: str) -> tuple[str, str]:
    """The name and the version's pattern. The epoch may stand before either."""
    match = re.fullmatch(r"(?:\d+:)?([^#!\s:]+)-(?:\d+:)?([^-\s]+-[^-\s]+)", line.strip())
    return (match[1], match[2]) if match else ("", "")


def _locked_name(stanza: str) -> str:
    """Empty for a lock on only some versions or repositories."""
    fields = dict(re.findall(r"(?m)^(\w+):[ \t]*(.*\S)?", stanza))
    return "" if fields.keys() & {"version", "repo"} else str(fields.get("solvable_name", ""))
