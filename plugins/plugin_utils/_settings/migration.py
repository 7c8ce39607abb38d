"""The variables of role node_migration."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from . import readers as read
from .handoff import ALL_VARIABLES as HANDOFF_VARIABLES
from .node import read_groups, setting
from .query import Query
from .query_schemas import node_facts

PREFIX = "node_migration"


def _moment(value: Any) -> float:
    text = str(value).strip()
    try:
        if ":" not in text:  # A bare date would mean the midnight that begins it.
            raise ValueError
        return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
    except ValueError:
        raise ValueError("a date and time, such as 2027-01-09T05:00:00+01:00") from None


@dataclass(frozen=True)
class MigrationSettings:
    query: str | None = setting(read.matching(r"(?s).+", "a JMESPath expression"), None)
    deadline: float | None = setting(_moment, None)
    before_drain: str | None = setting(read.text, None)
    before_uncordon: str | None = setting(read.text, None)
    rollback_on_failure: bool = setting(read.boolean, False)
    rollback_days: int = setting(read.number(0), 7)
    uninstall_runfile: bool = setting(read.boolean, False)
    image_signs_modules: bool = setting(read.boolean, False)
    image_has_headers: bool = setting(read.boolean, False)
    probe_packages: bool = setting(read.boolean, True)

    def is_past_deadline(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline

    def selection(self) -> Query:
        return Query("node_migration_query", self.query, "pci.gpus[?architecture=='ampere']", node_facts)


OWN_VARIABLES = tuple(f"{PREFIX}_{each.name}" for each in fields(MigrationSettings))
ALL_VARIABLES = (*HANDOFF_VARIABLES, *OWN_VARIABLES)


def read_migration_settings(variables: Mapping[str, Any]) -> MigrationSettings:
    desired: MigrationSettings = read_groups(variables, [(PREFIX, MigrationSettings)])[0]
    return desired
