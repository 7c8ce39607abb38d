"""Reports as earlier runs stored them: checked, and brought up to today's format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ...module_utils._common.codes.node import RECORD_UNREADABLE
from ...module_utils._common.findings import Refusal
from .._settings.limits import DEPTH, check_hosts
from .audit_json import SCHEMA_VERSION, Entry, Report, digest, is_unread_cluster, not_checked
from .audit_schema import check, moment, report_schema

_IN_VERSION_1 = ("schema_version", "created", "cluster_read", "findings", "nodes")
_NEW_FACTS = ("mig", "sharing", "allocatable", "hardware")
_SINCE_VERSION_3 = (*_NEW_FACTS, "cluster", "review", "groups", "description", "first_seen", "change")


def parse_report(content: bytes | str, place: str) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise RECORD_UNREADABLE.refusal(f"{place} is not JSON: {error}.", "Give a report.json.") from None
    except RecursionError:
        raise _no_report(place, f"it is nested more than {DEPTH} levels deep") from None


def open_report(stored: Any, place: str) -> Report:
    try:
        _check(stored, place)
    except ValueError as fault:
        raise _no_report(place, str(fault)) from None
    report = _from_version_1(stored) if stored["schema_version"] == 1 else dict(stored)
    return _from_version_2(report) if report["schema_version"] == 2 else report


def _no_report(place: str, cause: str) -> Refusal:
    return RECORD_UNREADABLE.refusal(
        f"{place} is no report of audit: {cause}.", "Give a report.json as it was written."
    )


def created_at(report: Mapping[str, Any]) -> datetime:
    return moment(report["created"])


def _from_version_1(report: Mapping[str, Any]) -> Report:
    """It counted a node as healthy although its cluster could not be read, and does not say what wrote it."""
    findings = [{**each, "severity": "error"} if is_unread_cluster(each) else each for each in report["findings"]]
    cause = next(filter(is_unread_cluster, findings), None)

    def migrated(entry: Entry) -> Entry:
        lacks_cluster = entry["layers"]["driver"]["owner"] and entry["layers"]["scheduling"]["status"] == "unchecked"
        return not_checked(entry, cause) if cause and lacks_cluster else entry

    return {
        **report,
        "schema_version": 2,
        "findings": findings,
        "nodes": {host: migrated(entry) for host, entry in report["nodes"].items()},
        "slices": [digest([report["created"], report["nodes"], report["findings"]])],
        "merged": None,
        "listed_nodes": [],
        "unlisted_nodes": [],
    }


def _from_version_2(report: Mapping[str, Any]) -> Report:
    """It did not read the hardware, and had no dates but its own."""

    def dated(findings: list[Entry]) -> list[Entry]:
        return [{**each, "first_seen": report["created"], "change": None} for each in findings]

    def migrated(entry: Entry) -> Entry:
        return {
            **entry,
            "cluster": None,
            "groups": [],
            "description": None,
            "findings": dated(entry["findings"]),
            "layers": {"hardware": {"owner": None, "status": "unchecked"}, **entry["layers"]},
            "facts": entry["facts"] and {**entry["facts"], **dict.fromkeys(_NEW_FACTS)},
        }

    return {
        **report,
        "schema_version": SCHEMA_VERSION,
        "cluster": None,
        "review": None,
        "findings": dated(report["findings"]),
        "nodes": {host: migrated(entry) for host, entry in report["nodes"].items()},
    }


def _check(stored: Any, place: str) -> None:
    if not isinstance(stored, Mapping) or "schema_version" not in stored:
        raise ValueError("it lacks 'schema_version'")
    version, schema = stored["schema_version"], report_schema()
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise RECORD_UNREADABLE.refusal(f"A newer release wrote {place}.", "Upgrade the collection.")
    check(version, {"type": "integer", "enum": [1, 2, SCHEMA_VERSION]}, ("schema_version",))
    if isinstance(nodes := stored.get("nodes"), Mapping):
        check_hosts(place, len(nodes))
    # The summary is counted anew.
    schema = schema if version == SCHEMA_VERSION else _before_version_3(schema)
    names = _IN_VERSION_1 if version == 1 else [name for name in schema["required"] if name != "summary"]
    check(stored, {"required": names, "properties": {name: schema["properties"][name] for name in names}})


def _before_version_3(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {
        key: [name for name in value if name not in _SINCE_VERSION_3] if key == "required" else _before_version_3(value)
        for key, value in schema.items()
    }
