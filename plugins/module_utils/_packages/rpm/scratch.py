"""A private copy of the package manager's state, in which repositories and streams are tried."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..._common.codes import rpm as codes
from ..._common.findings import Refusal
from ..._common.host import Host
from ..installed import is_driver_package, is_toolkit_package
from ..managers import DNF, manager_of
from . import repositories
from .database import QUERY, Rpm, installed_rpms, parse_rpms
from .dnf import STREAM_FILE, Dnf, enabled_stream, stream_file
from .locks import VERSIONLOCK_SETTINGS, locks_of
from .repositories import Repository
from .tool import Tool
from .zypper import Zypper

EPEL_RELEASE = "epel-release"
# The smallest package that every driver has.
_SAMPLE = "nvidia-modprobe"


def tool_of(host: Host, root: str = "/") -> Tool:
    return Dnf(host, root) if manager_of(host) == DNF else Zypper(host, root)


@contextlib.contextmanager
def scratch_copy(host: Host) -> Iterator[Scratch]:
    # The metadata of a whole distribution is too much for a /tmp in memory.
    with tempfile.TemporaryDirectory(prefix="gpufleet-rpm-", dir="/var/tmp") as directory:
        yield Scratch(host, directory)


class Scratch:
    """In it, the installed driver and toolkit are not locked: the plan decides what may change."""

    def __init__(self, host: Host, root: str) -> None:
        self._host, self._root, self.view = host, root, Host(root)
        self.tool = tool_of(host, root)
        # What the node's real configuration would have to gain or lose: files by path, and the keys to trust.
        self.additions: dict[str, str | None] = {}
        self.keys: list[str] = []
        self.refresh_complaints = ""
        for path in (host.run(["rpm", "--eval", "%{_dbpath}"]).stdout.strip(), *self.tool.state):
            self._copy(path)
        locks = locks_of(host)
        ours = [rpm.name for rpm in installed_rpms(host) if is_driver_package(rpm.name) or is_toolkit_package(rpm.name)]
        self._write(locks.path, locks.without(ours))
        self.locks = locks_of(self.view)
        if settings := host.read(VERSIONLOCK_SETTINGS):
            self._write(VERSIONLOCK_SETTINGS, re.sub(r"(?m)^locklist\b.*", f"locklist={root}{locks.path}", settings))

    def forget(self, names: Collection[str]) -> None:
        """Have these packages count as not installed."""
        if labels := [rpm.label for rpm in installed_rpms(self._host) if {rpm.name, rpm.qualified_name} & set(names)]:
            self._rpm("--erase", "--justdb", *labels)

    def prepare(self, sources: Mapping[str, Any]) -> None:
        # zypper notes that a repository's signature was valid in a link that leads nowhere.
        self._copy(self.tool.cache, keep_links=True)
        if sources.get("stream") and sources["stream"] != enabled_stream(self._host):
            self._add(STREAM_FILE, stream_file(sources["stream"]))
        wanted = repositories.wanted_repositories(sources, os.uname().machine)
        for repository in wanted:
            self._write(repositories.file_of(self.tool, repository.id), None)
        self.refresh_complaints = self.tool.refresh()
        for repository in wanted:
            self._use(repository, sources.get("unless_offered") if repository.id == repositories.DRIVER else None)
        if sources.get("epel"):
            self._add_epel()

    def download(self, requests: list[str]) -> tuple[dict[Rpm, Path], str]:
        """The files that installing these would take, and the error."""
        directory = tempfile.mkdtemp(dir=self._root)
        fetched = self.tool.download(requests, directory)
        if not fetched.ok:
            return {}, self.tool.complaints(fetched)
        files = Path(directory).rglob("*.rpm")
        return {rpm: file for file in files for rpm in describe_file(self._host, str(file))}, ""

    def _use(self, repository: Repository, unless_offered: str | None) -> None:
        path = repositories.file_of(self.tool, repository.id)
        theirs = repositories.declared_elsewhere(self._host, self.tool, repository)
        if theirs or (unless_offered and self.tool.available([unless_offered])):
            self._add(path, None)
            fault = self.tool.fault_of([theirs]) if theirs else ""
        else:
            self._add(path, repository.text(self.tool))
            self.keys.append(repository.key_url)
            fault = self.tool.trust(repository.key_url) or self.tool.fault_of([repository.id])
            if not fault and path in self.additions and repository.id == repositories.DRIVER:
                fault = self._signature_fault()
        if fault:
            raise _unusable(
                f"The repository at {repository.url} cannot be used: {fault}",
                f"Check {repository.role}_repository_url, {repository.role}_repository_key_url, "
                f"and {self.tool.name}'s proxy.",
            )

    def _signature_fault(self) -> str:
        """dnf looks at the key only when it has a package in hand."""
        return self.download([_SAMPLE])[1] if self.tool.available([_SAMPLE]) else ""

    def _add_epel(self) -> None:
        before = set(self.view.glob(f"{self.tool.repository_directory}/*.repo"))
        files, fault = self.download([EPEL_RELEASE])
        for file in (file for rpm, file in files.items() if rpm.name == EPEL_RELEASE):
            self._rpm("--install", str(file))
        added = sorted(set(self.view.glob(f"{self.tool.repository_directory}/*.repo")) - before)
        for path in added:  # The key came with it, and is not yet on the node.
            self._write(path, (self.view.read(path) or "").replace("file:///etc/", f"file://{self._root}/etc/"))
        names = [name for path in added for name in repositories.enabled_in(self.view, path)]
        if fault := fault or (self.tool.fault_of(names) if names else ""):
            raise _unusable(
                f"DKMS comes from EPEL, which cannot be used: {fault}",
                "Add a repository that has dkms, such as a mirror of EPEL, or check dnf's proxy.",
            )

    def _rpm(self, *arguments: str) -> None:
        options = (f"--root={self._root}", "--nodeps", "--noscripts", "--notriggers", "--noplugins")
        if not (done := self._host.run(["rpm", *options, *arguments], timeout=300)).ok:
            raise _unusable(f"rpm failed in a scratch copy of its database: {done.output}", "Check /var/tmp's space.")

    def _add(self, path: str, text: str | None) -> None:
        if self._host.read(path) != text:
            self.additions[path] = text
        self._write(path, text)

    def _write(self, path: str, text: str | None) -> None:
        file = Path(self.view.path(path))
        file.unlink(missing_ok=True)
        if text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)

    def _copy(self, path: str, *, keep_links: bool = False) -> None:
        """Links are otherwise followed, so that nothing written to the copy reaches the node."""
        source, target = self._host.path(path), self.view.path(path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.isdir(source):
            spared = shutil.ignore_patterns("*.rpm", "*.pid", "S.*", "__db.*")
            # What is lost is a dangling link, or a cache file that a running update has just replaced.
            with contextlib.suppress(shutil.Error):
                shutil.copytree(source, target, symlinks=keep_links, ignore=spared, dirs_exist_ok=True)
        elif os.path.isfile(source):
            shutil.copy2(source, target)


def describe_file(host: Host, file: str) -> list[Rpm]:
    return parse_rpms(host.run(["rpm", *QUERY, "--package", file]).stdout)


def _unusable(message: str, remedy: str) -> Refusal:
    return codes.REPOSITORY_UNUSABLE.refusal(message, f"{remedy} The node's repositories are unchanged.")
