"""The variables of role node_repair."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from . import readers as read
from .handoff import VERIFY_LEVELS
from .node import read_groups, setting

PREFIX = "node_repair"


@dataclass(frozen=True)
class RepairSettings:
    evidence_dir: str = setting(read.text, "~/gpufleet-evidence")
    bug_report_timeout: int = setting(read.number(0), 900)
    level: str = setting(read.one_of(*VERIFY_LEVELS), "pod")
    max_alike: str = setting(read.count_or_percentage, "5%")


OWN_VARIABLES = tuple(f"{PREFIX}_{each.name}" for each in fields(RepairSettings))


def read_repair_settings(variables: Mapping[str, Any]) -> RepairSettings:
    desired: RepairSettings = read_groups(variables, [(PREFIX, RepairSettings)])[0]
    return desired
