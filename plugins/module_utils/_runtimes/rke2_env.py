"""The PATH that systemd gives to RKE2, read from the unit and its environment files."""

from __future__ import annotations

import contextlib
import posixpath
import re
import shlex
from dataclasses import dataclass

from .._common.codes.files import RKE2_SERVICE_UNKNOWN
from .._common.env_file import Assignment, assignments
from .._common.files import BOM, read_exactly
from .._common.findings import Refusal
from .._common.host import Host
from .._node.processes import pids

SERVICES = ("rke2-server", "rke2-agent")
SYSTEMD_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin")
# In systemd's order of precedence.
_UNIT_DIRECTORIES = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
# Where the tarball, the RPM and the tarball's fallback prefix keep `<service>.env`.
PACKAGED_DIRECTORIES = ("/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/opt/rke2/lib/systemd/system")
# What a shell would have expanded and systemd leaves as it is, or no value at all.
SHELL_SYNTAX = re.compile(r"[$`]|(?:^|:)~|^$")


@dataclass(frozen=True)
class ServicePath:
    entries: list[str]
    explicit: bool
    needs_repair: bool
    file: str


@dataclass(frozen=True)
class Environment:
    """Where a service's variables come from."""

    service: str
    unit_path: str | None  # from `Environment=`, which any file overrides
    files: dict[str, str | None]  # in the order read, the last winning; None for a missing file

    def path_assignments(self) -> list[tuple[str, Assignment]]:
        return [
            (file, each) for file, text in self.files.items() for each in assignments(text or "") if each.name == "PATH"
        ]

    def inherited_entries(self) -> list[str]:
        """The PATH that holds when no file sets one."""
        return split_path(self.unit_path) if self.unit_path else list(SYSTEMD_PATH)

    def winning_file(self) -> str:
        """The last file that sets PATH, or else the best place for it: one that upgrades leave alone."""
        if found := self.path_assignments():
            return found[-1][0]
        own = [file for file in self.files if posixpath.dirname(file) not in PACKAGED_DIRECTORIES]
        existing = [file for file in own if self.files[file] is not None]
        return next(iter(existing[::-1] or own or self.files), f"/etc/default/{self.service}")

    def service_path(self) -> ServicePath:
        found = self.path_assignments()
        # A byte order mark becomes part of the first name, so systemd drops that assignment.
        values = [each.value for file, each in found if not self._follows_bom(file, each)]
        broken = any(
            self._follows_bom(file, last) or last.comment or SHELL_SYNTAX.search(last.value)
            for file, last in found[-1:]
        )
        entries = split_path(values[-1]) if values else self.inherited_entries()
        return ServicePath(entries, bool(values), broken, self.winning_file())

    def _follows_bom(self, file: str, assignment: Assignment) -> bool:
        return assignment.line == 1 and (self.files[file] or "").startswith(BOM)


def split_path(value: str) -> list[str]:
    return value.split(":") if value else []


def service_path(host: Host, service: str) -> ServicePath:
    """The PATH that `service` gets at its next start."""
    try:
        return read_environment(host, service).service_path()
    except Refusal:
        # Asking for a repair brings the caller to the module, which names the unreadable file.
        return ServicePath(list(SYSTEMD_PATH), explicit=False, needs_repair=True, file=f"/etc/default/{service}")


def read_environment(host: Host, service: str) -> Environment:
    """Follow the unit and its drop-ins. Before RKE2 is installed, assume the files that its units name."""
    patterns: list[str] = []
    unit = _unit_file(host, service)
    if unit is None:
        patterns = ["/etc/default/%N", "/etc/sysconfig/%N", *(f"{each}/%N.env" for each in PACKAGED_DIRECTORIES)]
    unit_path = None
    for file in filter(None, (unit, *_drop_ins(host, service))):
        text = (host.read(file) or "").replace("\\\n", " ")
        for key, value in re.findall(r"^[ \t]*(Environment(?:File)?)[ \t]*=[ \t]*(.*\S)?", text, re.MULTILINE):
            # An empty value resets the list.
            if key == "EnvironmentFile":
                patterns = [*patterns, value.removeprefix("-")] if value else []
            else:
                unit_path = (_path_among(value) or unit_path) if value else None
    files: dict[str, str | None] = {}
    for pattern in patterns:
        expanded = re.sub("%[Np]", service, pattern).replace("%n", f"{service}.service")
        for file in host.glob(expanded) if "*" in expanded else [expanded]:
            files.pop(file, None)
            files[file] = read_exactly(host, file)
    return Environment(service, unit_path, files)


def detect_service(host: Host) -> str:
    """The tarball installs both units, so the one that runs or is enabled counts before the one that is there."""
    for candidates in (
        [each for each in SERVICES if running_path(host, each) is not None],
        [each for each in SERVICES if host.glob(f"/etc/systemd/system/*.wants/{each}.service")],
        [each for each in SERVICES if _unit_file(host, each)],
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    found = "Both rke2-server and rke2-agent are installed, and neither alone is running or enabled."
    raise RKE2_SERVICE_UNKNOWN.refusal(
        found if candidates else "Neither rke2-server nor rke2-agent is installed.",
        "Set container_toolkit_runtime, or the module's `service`, to rke2-server or rke2-agent. That also works "
        "before RKE2 is installed.",
    )


def running_path(host: Host, service: str) -> list[str] | None:
    """The PATH that the running service started with; None if it does not run."""
    namespace = host.readlink("/proc/self/ns/pid")
    for pid in pids(host):
        # An RKE2 inside a container has a unit of the same name.
        if host.value(f"/proc/{pid}/comm") != "rke2" or host.readlink(f"/proc/{pid}/ns/pid") != namespace:
            continue
        if f"/{service}.service" in host.value(f"/proc/{pid}/cgroup"):
            for variable in host.value(f"/proc/{pid}/environ").split("\0"):
                if variable.startswith("PATH="):
                    return split_path(variable.removeprefix("PATH="))
    return None


def _unit_file(host: Host, service: str) -> str | None:
    """None also for a unit that is masked by a link to /dev/null."""
    found = (f"{directory}/{service}.service" for directory in _UNIT_DIRECTORIES)
    unit = next(filter(host.exists, found), None)
    return unit if unit and host.value(unit) else None


def _drop_ins(host: Host, service: str) -> list[str]:
    by_name = {
        posixpath.basename(file): file
        for directory in reversed(_UNIT_DIRECTORIES)
        for file in host.glob(f"{directory}/{service}.service.d/*.conf")
    }
    return [by_name[name] for name in sorted(by_name)]


def _path_among(variables: str) -> str | None:
    with contextlib.suppress(ValueError):
        for variable in reversed(shlex.split(variables)):
            if variable.startswith("PATH="):
                return variable.removeprefix("PATH=")
    return None
