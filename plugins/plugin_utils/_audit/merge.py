"""One report from those of a sliced job."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...module_utils._codes.cluster import CLUSTER_UNREACHABLE
from ...module_utils._codes.node import RECORD_UNREADABLE, SETTING_INVALID
from .._query import Query
from .layer import NAMES
from .report import SCHEMA_VERSION, STATUSES, assemble, is_drift

_FINDING_KEYS = {"code", "severity", "message", "remedy"}


def parse_report(content: bytes | str, place: str) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise RECORD_UNREADABLE.refusal(f"{place} is not JSON: {error}.", "Give a report.json.") from None


def merge_reports(reports: Mapping[str, Any], query: Query, expected: int | None = None) -> dict[str, Any]:
    """`reports` are by where they came from. Of a node that several have, the newest word counts."""
    if not reports:
        raise SETTING_INVALID.refusal(
            "There is no report to merge.", "Set audit_merge_files, or run this after audit in an AWX workflow."
        )
    if expected and len(reports) < expected:
        raise SETTING_INVALID.refusal(
            f"audit_merge_count is {expected}, but there are only {len(reports)} reports.",
            "Run the slice that failed again.",
        )
    for place, report in reports.items():
        _check(report, place)
    parts = sorted(reports.values(), key=lambda report: str(report["created"]))
    shared = {each["message"]: each for part in parts for each in part["findings"] if not is_drift(each)}
    return assemble(
        {host: entry for part in parts for host, entry in part["nodes"].items()},
        list(shared.values()),
        query,
        created=parts[-1]["created"],
        cluster_read=any(part["cluster_read"] for part in parts)
        and not any(each["code"] == CLUSTER_UNREACHABLE.name for each in shared.values()),
    )


def _check(report: Any, place: str) -> None:
    try:
        if report["schema_version"] > SCHEMA_VERSION:
            raise RECORD_UNREADABLE.refusal(f"A newer release wrote {place}.", "Upgrade the collection.")
        entries = report["nodes"].values()
        findings = [each for holder in (report, *entries) for each in holder["findings"]]
        if (
            {"created", "cluster_read"} <= report.keys()
            and all(each.keys() >= _FINDING_KEYS for each in findings)
            and all(entry["status"] in STATUSES and set(entry["layers"]) == set(NAMES) for entry in entries)
            and all({"facts", "first_fault"} <= entry.keys() for entry in entries)
        ):
            return
    except (KeyError, TypeError, AttributeError):
        pass
    raise RECORD_UNREADABLE.refusal(f"{place} is no report of audit.", "Give a report.json as it was written.")
