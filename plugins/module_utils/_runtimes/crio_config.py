"""CRI-O's runtime tables, from its files or from the running daemon."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.host import Host
from .._containerd.settings import CriSettings, Handler
from .._containerd.syntax import unquote
from .._containerd.tree import ConfigFile

RUNTIMES = ("crio", "runtime", "runtimes")
DEFAULT_RUNTIME = ("crio", "runtime", "default_runtime")


def runtime_tables(files: Sequence[ConfigFile]) -> dict[str, dict[str, str]]:
    """Each runtime's own keys, as written. A later file's table replaces an earlier one whole."""
    tables: dict[str, dict[str, str]] = {}
    for file in files:
        own: dict[str, dict[str, str]] = {}
        for each in file.statements:
            if each.path[:3] == RUNTIMES and len(each.path) > 3:
                table = own.setdefault(each.path[3], {})
                if each.kind == "key" and len(each.path) == 5:
                    table[each.path[4]] = each.value
        tables.update(own)
    return tables


def crio_settings(files: Sequence[ConfigFile]) -> CriSettings:
    """The cgroup driver is not a handler's choice here, and CDI has no switch."""
    named = [each.value for file in files for each in file.statements if each.path == DEFAULT_RUNTIME]
    handlers = {
        name: Handler(
            unquote(table.get("runtime_path", "")), unquote(table.get("runtime_type", "")) or "oci", False, ""
        )
        for name, table in runtime_tables(files).items()
    }
    return CriSettings(handlers, unquote(named[-1]) if named else "", True)


def executable(host: Host, pid: int | None) -> str:
    binary = (host.readlink(f"/proc/{pid}/exe") or "").removesuffix(" (deleted)") if pid else ""
    return binary if binary.endswith("/crio") else "crio"


def loaded_settings(host: Host, pid: int, socket: str, timeout: float) -> CriSettings | None:
    """None before 1.28, which lacks this command. The CRI's own status has the handlers only in recent releases."""
    # The client would otherwise read the config files too, and fail with a broken one.
    argv = [executable(host, pid), "--config=", "--config-dir="]
    shown = host.run([*argv, "status", f"--socket={socket}", "config"], timeout=timeout)
    if shown.timed_out:
        raise TimeoutError("timed out")
    return crio_settings([ConfigFile(socket, shown.stdout)]) if shown.ok else None
