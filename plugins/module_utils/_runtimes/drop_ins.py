"""Runtimes that take the handler from a file of its own, beside other people's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .._containerd.settings import CriSettings
from .._containerd.syntax import Path
from .._containerd.tree import ConfigFile
from .._node.toolkit import OPERATOR_DIRECTORY

HANDLER = "nvidia"
HEADER = "# Managed by gpufleet.nvidia."
OPERATOR_IMPORT = "/etc/containerd/conf.d/*.toml"
K0S_DIRECTORY = "/etc/k0s/containerd.d"
# nvidia.toml is the operator's.
K0S_DROP_IN = f"{K0S_DIRECTORY}/gpufleet-nvidia.toml"


@dataclass(frozen=True)
class DropIn:
    path: str
    text: str


@dataclass(frozen=True)
class DropIns:
    """Of the other files only names and runtime settings leave the node: they may hold registry passwords."""

    path: str
    text: str | None
    # What the other files say.
    others: CriSettings
    # The last of them that defines the handler, and the last that names the default runtime.
    handler_file: str | None
    default_file: str | None
    # Whether `default_file` is read after ours.
    default_overrides: bool
    # What the operator's toolkit wrote, and removes only if its pod ends in good order.
    operator_files: list[str]
    # Those that the next start would refuse.
    rejected: list[str] = field(default_factory=list)
    # CRI-O: the keys that the handler takes from ordinary pods' runtime, as written.
    inherited: dict[str, str] = field(default_factory=dict)
    # CRI-O: that runtime's executable, if NVIDIA's runtime would find none to hand a container to.
    unfound_runtime: str | None = None
    # CRI-O: the one that it would find, if that is another program.
    other_runtime: str | None = None


def read_drop_ins(
    files: Sequence[ConfigFile],
    ours: str,
    settings_of: Callable[[Sequence[ConfigFile]], CriSettings],
    handler_table: Path,
    default_key: Path,
) -> DropIns:
    """`files` are in the order in which they are merged."""
    others = [file for file in files if file.path != ours]

    def last_with(path: Path) -> str | None:
        having = (file.path for file in reversed(others) for each in file.statements if each.path[: len(path)] == path)
        return next(having, None)

    default_file = last_with(default_key)
    beside_ours = default_file is not None and default_file.startswith(ours.rpartition("/")[0] + "/")
    return DropIns(
        path=ours,
        text=next((file.text for file in files if file.path == ours), None),
        others=settings_of(others),
        handler_file=last_with(handler_table),
        default_file=default_file,
        default_overrides=beside_ours and str(default_file) > ours,
        operator_files=[file.path for file in others if _is_the_operators(file)],
    )


def _is_the_operators(file: ConfigFile) -> bool:
    name = file.path.rpartition("/")[2]
    keys = {each.path for each in file.statements if each.kind == "key"}
    only_imports = keys <= {("version",), ("imports",)} and file.strings("imports") == [OPERATOR_IMPORT]
    return name in ("nvidia.toml", "99-nvidia.toml", "99-nvidia.conf") and (
        only_imports or OPERATOR_DIRECTORY in file.text
    )
