"""The variables of role audit."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from . import readers as read
from .handoff import ALL_VARIABLES as HANDOFF_VARIABLES
from .node import read_groups, setting
from .query import Query
from .query_schemas import report_entry

PREFIX = "audit"


def _patterns(value: Any) -> tuple[str, ...]:
    """A path may hold blanks, and a comma if there is such a file."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        value = [value] if glob.glob(os.path.expanduser(read.text(value))) else value.split(",")
    return tuple(map(_path, read.items(value)))


def _path(value: Any) -> str:
    return os.path.abspath(os.path.expanduser(str(read.text(value))))


@dataclass(frozen=True)
class AuditSettings:
    report_dir: str | None = setting(read.text, None)
    fail_on: str = setting(read.one_of("error", "warning", "never"), "error")
    query: str | None = setting(read.matching(r"(?s).+", "a JMESPath expression"), None)
    cluster: bool | None = setting(read.boolean, None)
    cluster_name: str | None = setting(read.text, None)
    previous_report: str | None = setting(_path, None)
    metrics_file: str | None = setting(_path, None)
    merge_files: tuple[str, ...] = setting(_patterns, ())
    merge_count: int | None = setting(read.number(1), None)

    def selection(self) -> Query:
        return Query("audit_query", self.query, "layers.driver.owner == 'operator'", report_entry)


OWN_VARIABLES = tuple(f"{PREFIX}_{each.name}" for each in fields(AuditSettings))
ALL_VARIABLES = (*HANDOFF_VARIABLES, *OWN_VARIABLES)


def read_audit_settings(variables: Mapping[str, Any]) -> AuditSettings:
    desired: AuditSettings = read_groups(variables, [(PREFIX, AuditSettings)])[0]
    return desired
