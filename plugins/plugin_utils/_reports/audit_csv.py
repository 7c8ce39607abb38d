"""The report for a spreadsheet: a row for each finding, and one for each node that has none."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._common.findings import tally
from .audit_history import with_changes

_FACTS = (
    "node",
    "os",
    "kernel",
    "gpus",
    "gpu_count",
    "driver_version",
    "toolkit_version",
    "runtime_version",
    "sharing",
)
_COUNTS = ("mig", "allocatable")
_FINDING = ("code", "severity", "layer", "first_seen", "message", "remedy")
_COLUMNS = ("cluster", "host", "groups", "status", "change", *_FINDING, *_FACTS, *_COUNTS)
# Where the list separator is a semicolon, a cell may also begin after one.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def render_csv(report: Mapping[str, Any]) -> str:
    rows = [
        {**_of_node(report, host), **{name: finding[name] for name in _FINDING}, "change": change}
        for host, finding, change in with_changes(report)
    ]
    rows += [_of_node(report, host) for host, entry in report["nodes"].items() if not entry["findings"]]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    writer.writerows([_as_text(row.get(column)) for column in _COLUMNS] for row in rows)
    return text.getvalue()


def _of_node(report: Mapping[str, Any], host: str | None) -> dict[str, Any]:
    entry = report["nodes"].get(host)
    if entry is None:
        return {"cluster": report["cluster"], "host": host}
    facts = entry["facts"] or {}
    return {
        "cluster": entry["cluster"],
        "host": host,
        "groups": " ".join(entry["groups"]),
        "status": entry["status"],
        **{name: facts.get(name) for name in _FACTS},
        **{name: tally(facts[name]) for name in _COUNTS if facts.get(name) is not None},
    }


def _as_text(value: object) -> str:
    """A spreadsheet runs a cell that begins like a formula, even in quotes, but not after an apostrophe."""
    return _FORMULA.sub(r"\1'", re.sub(r"[\x00-\x1f\x7f]", " ", "" if value is None else str(value)))
