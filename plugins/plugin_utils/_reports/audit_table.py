"""The report for a terminal."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from .._health.rule import HARDWARE, LAYERS
from .audit_history import FIXED, NEW, STANDING, UNCONFIRMED, with_changes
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
            rows.append([host, *(_cell(name, entry) for name in LAYERS), entry["first_fault"] or "-"])
    explained = [_explain(hosts) for hosts in by_code.values()] + [as_text(each) for each in fleet_findings(report)]
    return [*(align(rows) if rows[1:] else ()), *explained, *_changes(report), summary_line(report)]


def review_line(report: Mapping[str, Any]) -> str:
    """For a report that was compared with an earlier one."""
    counts = Counter(each[2] for each in with_changes(report))
    shown = [NEW, FIXED, STANDING, *([UNCONFIRMED] if counts[UNCONFIRMED] else [])]
    return f"Since {report['review']['since'][:10]}: {', '.join(f'{counts[each]} {each}' for each in shown)}."


def _changes(report: Mapping[str, Any]) -> list[str]:
    if not report["review"]:
        return []
    hosts: dict[tuple[str | None, str], dict[str, str]] = defaultdict(dict)
    for host, finding, change in with_changes(report):
        name, since = host or "the fleet", "" if change == NEW else f" (first seen {finding['first_seen'][:10]})"
        hosts[change, finding["code"]].setdefault(name, name + since)
    lines = [
        f"  {wanted} {code}: {abridge(list(names.values()))}"
        for wanted in (NEW, FIXED, STANDING, UNCONFIRMED)
        for (kind, code), names in hosts.items()
        if kind == wanted
    ]
    return [review_line(report), *lines]


def _cell(name: str, entry: Mapping[str, Any]) -> str:
    status, owner = entry["layers"][name]["status"], entry["layers"][name]["owner"]
    if status == "blocked":
        return "not checked"
    if name == HARDWARE and status == "unchecked" and entry["layers"]["driver"]["owner"]:
        return "not read"
    return (_MARKS[status] + (owner or "")).strip() or "-"


def _explain(findings: Mapping[str, Any]) -> str:
    first, *others = findings
    return f"{first}: {as_text(findings[first])}" + (f" The same code on {abridge(others)}." if others else "")
