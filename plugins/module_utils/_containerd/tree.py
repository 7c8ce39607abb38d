"""A config file and all that it imports, in the order in which containerd's `LoadConfig` merges them."""

from __future__ import annotations

import fnmatch
import posixpath
from collections import deque
from dataclasses import dataclass
from functools import cached_property

from .._common.codes.containerd import CONTAINERD_CONFIG_INVALID
from .._common.files import BOM, read_exactly
from .._common.host import Host
from .syntax import Statement, statements, strings

# The short name is version 1's. From containerd 2.0 the CRI service needs the last two as well.
CRI_PLUGINS = ("cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images")


@dataclass(frozen=True)
class ConfigFile:
    path: str
    text: str
    exists: bool = True

    @cached_property
    def statements(self) -> list[Statement]:
        return statements(self.text.removeprefix(BOM))

    def setting(self, name: str) -> Statement | None:
        """A top-level key."""
        return next((each for each in self.statements if each.kind == "key" and each.path == (name,)), None)

    def strings(self, name: str) -> list[str]:
        setting = self.setting(name)
        return strings(setting.value) if setting else []

    def where(self, name: str) -> str:
        setting = self.setting(name)
        return f"{self.path}, line {setting.line}" if setting else self.path

    @property
    def version(self) -> int | None:
        setting = self.setting("version")
        try:
            return int(setting.value, 0) if setting else None
        except ValueError:
            return None

    @property
    def disables_cri(self) -> bool:
        return any(plugin in CRI_PLUGINS for plugin in self.strings("disabled_plugins"))

    @property
    def import_patterns(self) -> list[str]:
        directory = posixpath.dirname(self.path)
        return [posixpath.normpath(posixpath.join(directory, each)) for each in self.strings("imports")]


def read_tree(host: Host, path: str) -> list[ConfigFile]:
    """The root comes first, even if it does not exist. Like containerd, this reads no file twice."""
    text = read_exactly(host, path)
    files = {path: ConfigFile(path, text or "", exists=text is not None)}
    pending = deque(files.values())
    while pending:
        parent = pending.popleft()
        for imported in imported_paths(host, parent):
            if imported in files:
                continue
            text = read_exactly(host, imported)
            if text is None:
                # `config dump` on 2.x ignores this in silence, and then the daemon does not start.
                raise CONTAINERD_CONFIG_INVALID.refusal(
                    f"{parent.where('imports')}: the import {imported} does not exist, so containerd cannot start.",
                    "Create that file, or take it out of `imports`.",
                )
            files[imported] = ConfigFile(imported, text)
            pending.append(files[imported])
    return list(files.values())


def imported_paths(host: Host, file: ConfigFile) -> list[str]:
    return [path for each in file.import_patterns for path in (_glob(host, each) if "*" in each else [each])]


def matches(path: str, pattern: str) -> bool:
    """Go's `filepath.Match`, where `*` also matches a leading dot."""
    names, wanted = path.split("/"), pattern.replace("[^", "[!").split("/")
    return len(names) == len(wanted) and all(map(fnmatch.fnmatchcase, names, wanted))


def orphaned_drop_ins(host: Host, root: str, loaded: list[str]) -> list[str]:
    """NVIDIA drop-ins that nothing imports. nvidia-ctk 1.18.0 wrote to config.d, and later ones to conf.d."""
    directory = posixpath.dirname(root)
    in_use = set(map(host.realpath, loaded))
    return [
        path
        for folder in ("conf.d", "config.d")
        for name in fnmatch.filter(host.listdir(f"{directory}/{folder}"), "*.toml")
        if host.realpath(path := f"{directory}/{folder}/{name}") not in in_use
        and "nvidia-container-runtime" in host.value(path)
    ]


def _glob(host: Host, pattern: str) -> list[str]:
    directory, name = posixpath.split(pattern)
    directories = _glob(host, directory) if any(magic in directory for magic in "*?[") else [directory]
    return [posixpath.join(each, entry) for each in directories for entry in host.listdir(each) if matches(entry, name)]
