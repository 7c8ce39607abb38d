"""Unit states, from one call to systemctl."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._common.host import Host


class Unit(NamedTuple):
    load_state: str = "not-found"
    active_state: str = "inactive"
    file_state: str = ""
    # New at every start.
    invocation: str = ""
    # May hold a join token, so it stays on the node.
    argv: tuple[str, ...] = ()

    @property
    def exists(self) -> bool:
        return self.load_state == "loaded"

    @property
    def running(self) -> bool:
        return self.active_state in ("active", "activating", "reloading")

    @property
    def enabled(self) -> bool:
        return self.file_state == "enabled"


def observe_units(host: Host, services: Sequence[str]) -> dict[str, Unit]:
    """Every service asked for has an entry, also where systemd does not know it or does not run."""
    shown = host.run(
        ["systemctl", "show", "--property=LoadState,ActiveState,UnitFileState,InvocationID,ExecStart"]
        + [f"{service}.service" for service in services],
        timeout=30,
    )
    blocks = shown.stdout.strip().split("\n\n") if shown.ok else []
    return {**dict.fromkeys(services, Unit()), **dict(zip(services, map(_parse_unit, blocks)))}


def service_of_process(host: Host, pid: int) -> str | None:
    match = re.search(r"(?m)^[^:]*:(?:name=systemd)?:.*?/([^/\n]+)\.service(?:/|$)", host.value(f"/proc/{pid}/cgroup"))
    return match[1] if match else None


def _parse_unit(block: str) -> Unit:
    values = dict(line.partition("=")[::2] for line in block.splitlines())
    command = re.search(r"argv\[\]=(.*?) ; ignore_errors=", values.get("ExecStart", ""))
    return Unit(
        load_state=values.get("LoadState", "not-found"),
        active_state=values.get("ActiveState", "inactive"),
        file_state=values.get("UnitFileState", ""),
        invocation=values.get("InvocationID", ""),
        argv=tuple(command[1].split()) if command else (),
    )
