"""dnf 4, through its command line: its Python library belongs to one interpreter, which need not be Ansible's."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from ..._common.host import Completed, Host
from ..._common.redact import redact
from ..managers import DNF
from ..preview import Change, Simulation
from .database import FORMAT, Rpm, installed_rpms, parse_rpms, split_request
from .tool import HOUR, Tool

MODULE = "nvidia-driver"
STREAM_FILE = f"/etc/dnf/modules.d/{MODULE}.module"
_INSTALL = ("--best", "--setopt=strict=1", "--setopt=install_weak_deps=0", "install")
# Kept files were checked when they were fetched, and the toolkit's have no signature of their own.
_REPLACE = ("--allowerasing", "--setopt=localpkg_gpgcheck=0", *_INSTALL)
_VERBS = {
    "install": _INSTALL,
    "update": ("--cacheonly", *_INSTALL),
    "replace": _REPLACE,
    "remove": ("--noautoremove", "remove"),
}
# A row breaks after a long name or version.
_ROW = re.compile(r"(?m)^ (\S+)\s+(\w+)\s+(?:(\d+):)?(\S+-\S+)\s+\S+\s+[\d.]+ ?[kMG]?\s*$")
_REPLACED = re.compile(r"(?m)^\s+replacing\s+(\S+)\.(\w+)\s+(?:(\d+):)?(\S+)")


class Dnf(Tool):
    name = DNF
    repository_directory = "/etc/yum.repos.d"
    state = ("/etc/dnf", "/etc/yum/vars", repository_directory, "/etc/os-release", "/var/lib/dnf/modulefailsafe")
    cache = "/var/cache/dnf"

    def __init__(self, host: Host, root: str = "/") -> None:
        super().__init__(host, root)
        self._dead: list[str] = []

    def refresh(self) -> str:
        refreshed = self._dnf("--assumeyes", "--refresh", "makecache")
        # Each later command would wait for them again.
        self._dead += re.findall(r"(?m)^Ignoring repositories: (.*)", refreshed.output)
        return self.complaints(refreshed) if self._dead or not refreshed.ok else ""

    def fault_of(self, repositories: Sequence[str]) -> str:
        only = f"--repo={','.join(repositories)}"
        fetched = self._dnf("--assumeyes", "--refresh", only, "makecache", lenient=False)
        return "" if fetched.ok else self.complaints(fetched)

    def trust(self, key_url: str) -> str:
        """dnf fetches the key that the repository names when it first needs it, through its own proxy."""
        return ""

    def available(self, names: Sequence[str]) -> list[Rpm]:
        options = ("--quiet", "--available", "--disable-modular-filtering", f"--queryformat={FORMAT}")
        return [rpm for rpm in parse_rpms(self._dnf("repoquery", *options, *names).stdout) if rpm.architecture != "src"]

    def streams(self) -> list[str]:
        listed = self._dnf("--quiet", "module", "list", MODULE).stdout
        return sorted(set(re.findall(rf"(?m)^{MODULE}\s+(\S+)", listed)))

    def simulate(self, verb: str, requests: Sequence[str]) -> Simulation:
        return self._simulated(*_VERBS[verb], *map(spell, requests))

    def tells_security(self) -> bool:
        return bool(self._dnf("--quiet", "updateinfo", "list", "--all", "--security").stdout.strip())

    def simulate_update(self, kept: Sequence[str], *, security_only: bool) -> Simulation:
        options = ["--nobest", "--setopt=install_weak_deps=0", *(f"--exclude={pattern}" for pattern in kept)]
        return self._simulated(*options, *(["--security"] if security_only else []), "upgrade")

    def _simulated(self, *arguments: str) -> Simulation:
        answer = self._dnf("--assumeno", *arguments)
        if not answer.ok and "Operation aborted" not in answer.output:
            return Simulation([], self.complaints(answer), DNF)
        changes = parse_transaction(answer.stdout, installed_rpms(self._host, root=self._root))
        unread = not changes and re.search(r"(?m)^(?!Skip)\w+ +\d+ Package", answer.stdout)
        skipped = "".join(re.findall(r"(?m)^Skipping .*\n(?:\(.*\n)?((?: .*\n)+)", answer.stdout))
        kept_back = sorted({row[0] for row in _ROW.findall(skipped)} - {each.name for each in changes})
        return Simulation(changes, "dnf's table of changes cannot be read" if unread else "", DNF, kept_back=kept_back)

    def carry_out(self, verb: str, requests: Sequence[str]) -> Completed:
        refresh = ["--refresh"] if verb == "install" else []
        return self._dnf("--assumeyes", *refresh, *_VERBS[verb], *map(spell, requests))

    def prefetch(self, requests: Sequence[str]) -> Completed:
        # Or the next transaction would delete all of them, also those that are for a later one.
        options = ("--refresh", "--downloadonly", "--setopt=keepcache=1")
        return self._dnf("--assumeyes", *options, *_INSTALL, *map(spell, requests))

    def download(self, requests: Sequence[str], directory: str) -> Completed:
        # The enabled stream may no longer list the version that is installed.
        options = ("--downloadonly", f"--destdir={directory}", "--setopt=*.module_hotfixes=1")
        return self._dnf("--assumeyes", *options, *_VERBS["replace"], *map(spell, requests))

    def automatic(self) -> Collection[str]:
        listed = self._dnf("--quiet", "--disablerepo=*", "repoquery", "--installed", r"--queryformat=%{name} %{reason}")
        return re.findall(r"(?m)^(\S+) (?:weak-)?dependency$", listed.stdout)

    def mark_automatic(self, names: Sequence[str]) -> Completed:
        return self._dnf("--disablerepo=*", "mark", "remove", *map(spell, names))

    def complaints(self, completed: Completed) -> str:
        unmatched = re.findall(r"(?m)^(?:No match for|All matches were filtered out).*", completed.stdout)
        lines = [*unmatched, *completed.stderr.splitlines()] or completed.stdout.splitlines()[-5:]
        return redact(" ".join(dict.fromkeys(filter(None, map(str.strip, lines)))))[:2000]

    def _dnf(self, *arguments: str, lenient: bool = True) -> Completed:
        """Somebody else's dead repository is no reason to stop."""
        options = ["--color=never", f"--setopt=*.skip_if_unavailable={lenient:d}"]
        options += [f"--disablerepo={names.replace(' ', '')}" for names in self._dead if lenient]
        if self._root != "/":
            options += [f"--installroot={self._root}", f"--setopt=pluginconfpath={self._root}/etc/dnf/plugins"]
        return self._host.run(["dnf", *options, *arguments], timeout=HOUR)


def spell(request: str) -> str:
    if os.path.isabs(request):
        return request
    name, architecture, version = split_request(request)
    if version and not name.endswith(f"-{version}"):
        name += f"-{version}" if "-" in version or not architecture else f"-{version}-*"
    return f"{name}.{architecture}" if architecture else name


def parse_transaction(output: str, installed: Sequence[Rpm]) -> list[Change]:
    """The table that dnf shows before it asks."""
    old = {rpm.qualified_name: rpm.version for rpm in installed}
    arriving, leaving = {}, {}
    for heading, rows in re.findall(r"(?m)^(\w[\w /]*):\n((?: .*\n)+)", output):
        if heading.startswith("Skipping"):
            continue
        listed = [Rpm(name, epoch, version, arch) for name, arch, epoch, version in _ROW.findall(rows)]
        replaced = [Rpm(name, epoch, version, arch) for name, arch, epoch, version in _REPLACED.findall(rows)]
        is_removal = heading.startswith("Removing")
        leaving.update({rpm.qualified_name: rpm.version for rpm in (listed if is_removal else replaced)})
        arriving.update({rpm.qualified_name: rpm.version for rpm in listed if not is_removal})
    changes = [Change(name, old.get(name), version) for name, version in arriving.items()]
    return changes + [Change(name, version, None) for name, version in leaving.items() if name not in arriving]


def enabled_stream(host: Host) -> str:
    fields = dict(re.findall(r"(?m)^(\w+)[ \t]*=[ \t]*(\S*)", host.read(STREAM_FILE) or ""))
    return fields.get("stream", "") if fields.get("state") == "enabled" else ""


def stream_file(stream: str) -> str:
    """What `dnf module reset` and `enable` would leave, in one step that can be undone."""
    return f"[{MODULE}]\nname={MODULE}\nstream={stream}\nprofiles=\nstate=enabled\n"
