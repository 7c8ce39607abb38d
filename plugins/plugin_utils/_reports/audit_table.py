"""The report for a terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .._health.rule import LAYERS
from .audit_json import as_text, fleet_findings
from .tables import abridge, align

_MARKS = {"error": "FAULT ", "warning": "WARN ", "ok": "", "unchecked": ""}
# In a larger fleet the healthy nodes are only counted, and so are most of those that share a fault.
_ROWS_OF_ANY_KIND, _ROWS_PER_CODE = 30, 10


def summary_line(report: Mapping[str, Any]) -> str:
    counts = report["summary"]
    unchecked = f"{counts['not_checked']} not checked, " if counts["not_checked"] else ""
    line = (
        f"{counts['error']} broken, {unchecked}{counts['warning']} with warnings, {counts['ok']} healthy, "
        f"{counts['passed_over']} skipped."
    )
    if not report["nodes"]:
        line = "audit_query keeps no node."
    if report["unlisted_nodes"]:
        line += f" GPU Nodes that the inventory lacks: {len(report['unlisted_nodes'])}."
    return line if report["cluster_read"] else f"{line} The cluster was not read."


def terminal_lines(report: Mapping[str, Any]) -> list[str]:
    nodes = report["nodes"]
    rows = [["NODE", *map(str.upper, LAYERS), "FIRST FAULT"]]
    by_code: dict[str, dict[str, Any]] = defaultdict(dict)
    for host, entry in nodes.items():
        if entry["findings"]:
            by_code[entry["first_fault"]][host] = entry["findings"][0]
        if len(nodes) <= _ROWS_OF_ANY_KIND or (
            entry["findings"] and len(by_code[entry["first_fault"]]) <= _ROWS_PER_CODE
        ):
            layers = (entry["layers"][name] for name in LAYERS)
            rows.append([host, *map(_cell, layers), entry["first_fault"] or "-"])
    explained = [_explain(hosts) for hosts in by_code.values()] + [as_text(each) for each in fleet_findings(report)]
    return [*(align(rows) if rows[1:] else ()), *explained, summary_line(report)]


def _cell(layer: Mapping[str, Any]) -> str:
    return "not checked" if layer["status"] == "blocked" else _MARKS[layer["status"]] + str(layer["owner"] or "-")


def _explain(findings: Mapping[str, Any]) -> str:
    first, *others = findings
    return f"{first}: {as_text(findings[first])}" + (f" The same code on {abridge(others)}." if others else "")
