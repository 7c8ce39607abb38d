"""The variables of role node_patch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from . import readers as read
from .node import read_groups, setting

PREFIX = "node_patch"
_PATTERN = read.matching(r"[A-Za-z0-9*?][\w.+*?-]*", "a list of package names, which may have * and ?")


def _patterns(value: Any) -> tuple[str, ...]:
    return tuple(map(_PATTERN, read.items(value)))


@dataclass(frozen=True)
class PatchSettings:
    updates: str = setting(read.one_of("all", "security"), "all")
    exclude: tuple[str, ...] = setting(_patterns, ())
    runc: bool = setting(read.boolean, False)


OWN_VARIABLES = tuple(f"{PREFIX}_{each.name}" for each in fields(PatchSettings))


def read_patch_settings(variables: Mapping[str, Any]) -> PatchSettings:
    desired: PatchSettings = read_groups(variables, [(PREFIX, PatchSettings)])[0]
    return desired
