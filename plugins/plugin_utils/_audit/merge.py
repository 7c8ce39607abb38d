"""One report from those of a sliced job."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ...module_utils._codes.cluster import CLUSTER_UNREACHABLE
from ...module_utils._codes.node import RECORD_UNREADABLE, SETTING_INVALID
from .._query import Query
from .layer import NAMES
from .report import COMPARED, SCHEMA_VERSION, STATUSES, assemble, is_drift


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
    parts = sorted(reports.values(), key=_created)
    shared = {each["message"]: each for part in parts for each in part["findings"] if not is_drift(each)}
    return assemble(
        {host: entry for part in parts for host, entry in part["nodes"].items()},
        list(shared.values()),
        query,
        created=parts[-1]["created"],
        cluster_read=any(part["cluster_read"] for part in parts)
        and not any(each["code"] == CLUSTER_UNREACHABLE.name for each in shared.values()),
    )


def _created(report: Any) -> datetime:
    return datetime.fromisoformat(str(report["created"]).replace("Z", "+00:00")).astimezone()


def _check(report: Any, place: str) -> None:
    try:
        if _fields(report, "schema_version")[0] > SCHEMA_VERSION:
            raise RECORD_UNREADABLE.refusal(f"A newer release wrote {place}.", "Upgrade the collection.")
        nodes, findings, _ = _fields(report, "nodes", "findings", "cluster_read")
        _created(report)
        for finding in [*findings, *(each for entry in nodes.values() for each in _checked_findings(entry))]:
            _fields(finding, "code", "severity", "layer", "message", "remedy")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"a value has another form ({error})"
        raise RECORD_UNREADABLE.refusal(
            f"{place} is no report of audit: {cause}.", "Give a report.json as it was written."
        ) from None


def _checked_findings(entry: Any) -> Any:
    status, layers, facts, findings, _ = _fields(entry, "status", "layers", "facts", "findings", "first_fault")
    if status not in STATUSES:
        raise ValueError(f"status {status}")
    for layer in _fields(layers, *NAMES):
        _fields(layer, "owner", "status")
    if facts:
        _fields(facts, "os", "gpus", *COMPARED)
    return findings


def _fields(holder: Any, *names: str) -> list[Any]:
    return [holder[name] for name in names]
