"""What containerd would load from its config at the next start."""

from __future__ import annotations

from dataclasses import dataclass

from .._common.findings import Refusal
from .._common.host import Host
from .dump import Dump, complaint, release, run_dump
from .settings import CriSettings, Handler, handler_is_current
from .tree import ConfigFile, orphaned_drop_ins, read_tree

__all__ = ["ContainerdConfig", "CriSettings", "Handler", "handler_is_current", "observe_config"]


@dataclass(frozen=True)
class ContainerdConfig:
    version: str  # containerd's own, such as 1.7.24; empty if it does not run
    config_version: int | None  # the root file's, 1 if it states none; None if there is no readable file
    error: str
    cri_disabled: bool
    settings: CriSettings | None  # None after an error, and when CRI is disabled
    orphaned_drop_ins: list[str]


def observe_config(host: Host, binary: str, path: str, version: str = "") -> ContainerdConfig:
    """Never raises, and returns no secret. `version` is the binary's, where that is known."""
    version = version or release(host, binary)
    try:
        files = read_tree(host, path)
    except Refusal as refusal:
        return ContainerdConfig(version, None, refusal.findings[0].message, False, None, [])
    root = files[0]
    config_version = (root.version or 1) if root.exists else None
    disabled = any(file.disables_cri for file in files)
    result = run_dump(host, binary, host.path(path) if root.exists else None)
    if not result.ok:
        return ContainerdConfig(version, config_version, scrub(complaint(result), files), disabled, None, [])
    dump = Dump(result.stdout)
    orphans = orphaned_drop_ins(host, path, [file.path for file in files if dump.loaded(host.path(file.path))])
    return ContainerdConfig(version, config_version, "", disabled, None if disabled else dump.settings, orphans)


def scrub(message: str, files: list[ConfigFile]) -> str:
    """`message` without any secret of these files."""
    # Its patterns are slow to compile, and only a broken config needs them.
    from .secrets import Concealed

    for file in files:
        message = Concealed(file.text).scrub(message)
    return message
