"""Whether a containerd that runs from a config has loaded what the config now says."""

from __future__ import annotations

import posixpath

from .._common.host import Host
from .._node.processes import command_line, flag, pids
from .._runtimes.cri import query_cri
from .dump import Dump
from .options import DEFAULT_PATH
from .settings import RUNC, CriSettings


def daemon_is_behind(host: Host, path: str, dump: Dump, name: str) -> bool:
    """Only the socket of a daemon that was started with `path` is asked."""
    wanted = dump.settings
    if wanted is None:
        return False
    for pid in pids(host):
        if host.value(f"/proc/{pid}/comm") != "containerd":
            continue
        argv = command_line(host, pid)
        config = flag(argv, "-c", "-config", "--config") or DEFAULT_PATH
        if host.realpath(posixpath.join(host.readlink(f"/proc/{pid}/cwd") or "/", config)) != host.realpath(path):
            continue
        status = query_cri(host, flag(argv, "-a", "-address", "--address") or dump.address)
        # A containerd inside a container names the same paths, but is not the one that listens here.
        if status.pid == pid:
            if status.settings is None:
                return name in wanted.handlers
            return _concerning(name, status.settings) != _concerning(name, wanted)
    return False


def _concerning(name: str, settings: CriSettings) -> tuple[object, ...]:
    if name not in settings.handlers:
        return ()
    return settings.handlers[name], RUNC in settings.handlers, settings.default_runtime == name, settings.cdi_enabled
