"""The output of `containerd config dump`: the settings in force once defaults and imports are merged."""

from __future__ import annotations

import re
from typing import Any

from .._common.host import Completed, Host
from .settings import CriSettings, settings_from_table
from .syntax import Path, scalar, statements, strings

CRI_V1 = "cri"
CRI_V2 = "io.containerd.grpc.v1.cri"
CRI_V3 = "io.containerd.cri.v1.runtime"
_TIMEOUT = 20


class Dump:
    def __init__(self, text: str) -> None:
        self.values = {each.path: each.value for each in statements(text) if each.kind == "key"}

    @property
    def schema(self) -> int:
        """The newest config version that this containerd knows: 2 on 1.x, 3 from 2.0, 4 from 2.3."""
        version = self.values.get(("version",), "")
        return int(version) if version.isdigit() else 0

    @property
    def cri(self) -> Path:
        return ("plugins", CRI_V3 if self.schema >= 3 else CRI_V2)

    @property
    def settings(self) -> CriSettings | None:
        """None where 1.x has its CRI plugin disabled."""
        table: dict[str, Any] = {}
        for path, value in self.below(self.cri).items():
            parent = table
            for name in path[:-1]:
                parent = parent.setdefault(name, {})
            parent[path[-1]] = scalar(value)
        return settings_from_table(table) if "containerd" in table else None

    @property
    def address(self) -> str:
        version_4 = self.values.get(("plugins", "io.containerd.server.v1.grpc", "address"))
        return str(scalar(version_4 or self.values.get(("grpc", "address"), "")))

    def loaded(self, path: str) -> bool:
        """1.x lists the files that it read. Older builds resolve a relative glob elsewhere, and so miss some."""
        return self.schema >= 3 or path in strings(self.values.get(("imports",), ""))

    def below(self, table: Path) -> dict[Path, str]:
        return {path[len(table) :]: value for path, value in self.values.items() if path[: len(table)] == table}


def run_dump(host: Host, binary: str, path: str | None) -> Completed:
    """With no `path`, the defaults: 1.x refuses to dump a missing file, although it starts without one."""
    arguments = ["config", "default"] if path is None else ["--config", path, "config", "dump"]
    return host.run([binary, *arguments], timeout=_TIMEOUT)


def complaint(failed: Completed) -> str:
    """The error, without the log lines before it."""
    lines = [line for line in failed.stderr.splitlines() if not line.startswith("time=")]
    return " ".join(lines).strip().removeprefix("containerd: ") or f"containerd exited with status {failed.rc}"


def release(host: Host, binary: str) -> str:
    """Such as `1.7.24`; empty if `binary` is no working containerd."""
    found = re.match(r"containerd \S+ v?(\d+\.\d+(?:\.\d+)?)", host.run([binary, "--version"], timeout=_TIMEOUT).stdout)
    return found[1] if found else ""
