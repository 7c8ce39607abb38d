"""One report from those of a sliced job, or of several sites."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...module_utils._common.codes.node import SETTING_INVALID
from .._health.rule import HARDWARE
from .._settings.limits import check_hosts
from .._settings.query import Query
from .audit_history import History, joined_reviews, undated
from .audit_json import Entry, Report, assemble, is_derived, is_unread_cluster
from .audit_stored import created_at, open_report
from .tables import abridge

# Either one shows that two entries are of one machine. Names repeat between sites, and clones share a machine ID.
_IDENTITIES = ("boot_id", "node_uid")


class _Row(NamedTuple):
    place: str
    key: str
    entry: Entry


def merge_reports(
    stored: Mapping[str, Any],
    query: Query,
    expected: int | None = None,
    output: str | None = None,
    previous: Report | None = None,
    cluster: str | None = None,
) -> Report:
    """`stored` are by where they came from. `output` is the one among them that the result will replace.

    `cluster` names the result, and the hosts that have no cluster's name yet.
    """
    opened = {place: open_report(report, place) for place, report in stored.items()}
    if output in opened:
        _require_earlier_merge(output, opened.pop(output), list(opened.values()))
    if not opened:
        raise SETTING_INVALID.refusal(
            "There is no report to merge.", "Set audit_merge_files, or run this after audit in an AWX workflow."
        )
    if expected:
        _require_count(opened, expected)
    reports = dict(sorted(opened.items(), key=lambda item: created_at(item[1])))
    rows, parts = _current_rows(reports), list(reports.values())
    check_hosts("The merged report", sum(map(len, rows.values())))
    findings = _standing_findings(reports, rows)
    listed = {uid for part in parts for uid in part["listed_nodes"]}
    unlisted = {node["uid"]: node for part in parts for node in part["unlisted_nodes"] if node["uid"] not in listed}
    header = {
        "created": parts[-1]["created"],
        "cluster": cluster or shared_cluster(parts),
        "cluster_read": any(part["cluster_read"] for part in parts) and not any(map(is_unread_cluster, findings)),
        "slices": sorted({each for part in parts for each in part["slices"]}),
        "merged": True,
        "listed_nodes": sorted(listed),
        "unlisted_nodes": list(unlisted.values()),
    }
    named = _entries(rows, _labels(list(reports)))
    entries = {host: {**entry, "cluster": entry["cluster"] or cluster} for host, entry in named.items()}
    merged = assemble(header, entries, findings, query, History(previous))
    return merged if previous else {**merged, "review": joined_reviews(parts, entries)}


def shared_cluster(reports: Iterable[Any]) -> str | None:
    """They need not have been checked yet."""
    names = [each.get("cluster") if isinstance(each, Mapping) else None for each in reports]
    return names[0] if names and isinstance(names[0], str) and all(name == names[0] for name in names) else None


def _require_earlier_merge(place: str, report: Report, others: Sequence[Report]) -> None:
    """A merge's own last result would stand in for a slice that is gone. Version 1 shows it only by its hosts."""
    ours = {(host, _fact(entry, "node")) for host, entry in report["nodes"].items()}
    overlaps = any((host, _fact(entry, "node")) in ours for each in others for host, entry in each["nodes"].items())
    if not (report["merged"] or (report["merged"] is None and overlaps)):
        raise SETTING_INVALID.refusal(
            f"The merged report would overwrite {place}, which audit_merge_files names too.",
            "Choose another audit_report_dir, or delete that file if an earlier merge wrote it.",
        )


def _require_count(reports: Mapping[str, Report], expected: int) -> None:
    if len(reports) < expected:
        raise SETTING_INVALID.refusal(
            f"audit_merge_count is {expected}, but there are only {len(reports)} reports.",
            "Run the slice that failed again.",
        )
    counted: list[str] = []
    repeated = []
    for place in sorted(reports, key=lambda place: (len(reports[place]["slices"]), len(reports[place]["nodes"]))):
        if first := next((each for each in counted if _repeats(reports[place], reports[each])), None):
            repeated.append(f"{place} repeats {first}")
        else:
            counted.append(place)
    if len(counted) < expected:
        raise SETTING_INVALID.refusal(
            f"audit_merge_count is {expected}, but there are only {len(counted)} reports of different hosts: "
            f"{abridge(repeated)}.",
            "Run the missing slice.",
        )


def _repeats(report: Report, part: Report) -> bool:
    """Whether `report` is a copy of `part`, another run on its hosts, or a merge that holds it."""
    if set(part["slices"]) <= set(report["slices"]):
        return True
    if not part["nodes"] or not part["nodes"].keys() <= report["nodes"].keys():
        return False
    pairs = [(entry, report["nodes"][host]) for host, entry in part["nodes"].items()]
    if any(_compare(*pair, "node") is False for pair in pairs):
        return False
    # Sites can share a host without GPUs, such as the controller.
    judged = (pair for pair in pairs if pair[0]["status"] != "passed_over")
    return any(_is_one_machine(*pair) for pair in judged) or all(undated(one) == undated(other) for one, other in pairs)


def _current_rows(reports: Mapping[str, Report]) -> dict[str, list[_Row]]:
    """By inventory name. `reports` are the oldest first."""

    def replaces(new: _Row, old: _Row) -> bool:
        is_equal = {**undated(old.entry), "host": None} == {**undated(new.entry), "host": None}
        if reports[new.place]["merged"] and not is_equal:  # Its time is that of its newest slice, not of this row.
            return False
        if _is_one_machine(new.entry, old.entry):
            return _checked_layers(new.entry) >= _checked_layers(old.entry)
        return (is_equal or not old.entry["facts"]) and new.place != old.place and is_rerun(new.place, old.place)

    @cache
    def is_rerun(new: str, old: str) -> bool:
        return _repeats(reports[new], reports[old]) or _repeats(reports[old], reports[new])

    rows: dict[str, list[_Row]] = defaultdict(list)
    for place, report in reports.items():
        for key, entry in report["nodes"].items():
            row, host = _Row(place, key, entry), entry.get("host", key)
            rows[host] = [*(old for old in rows[host] if not replaces(row, old)), row]
    return rows


def _standing_findings(reports: Mapping[str, Report], rows: Mapping[str, list[_Row]]) -> list[Entry]:
    """Those of a report whose every host was audited again have gone with it."""
    current = {row.place for group in rows.values() for row in group}
    parts = (report for place, report in reports.items() if place in current or not report["nodes"])
    return list({each["message"]: each for part in parts for each in part["findings"] if not is_derived(each)}.values())


def _entries(rows: Mapping[str, list[_Row]], labels: Mapping[str, str]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for host, group in rows.items():
        for row in group:
            key = row.key
            while key in entries or (key == host and len(group) > 1):
                key = f"{key} ({labels[row.place]})"
            entries[key] = row.entry if key == host else {**row.entry, "host": host}
    return entries


def _labels(places: Sequence[str]) -> dict[str, str]:
    """What tells each from the others, such as paris for reports/paris/report.json."""
    common = os.path.commonpath([os.path.dirname(place) for place in places])
    return {place: place.removeprefix(common).lstrip("/").removesuffix("/report.json") for place in places}


def _is_one_machine(one: Entry, other: Entry) -> bool:
    return any(_compare(one, other, name) for name in _IDENTITIES) and _compare(one, other, "node") is not False


def _compare(one: Entry, other: Entry, name: str) -> bool | None:
    """None where either does not know."""
    first, second = _fact(one, name), _fact(other, name)
    return bool(first == second) if first and second else None


def _fact(entry: Entry, name: str) -> Any:
    return (entry["facts"] or {}).get(name)


def _checked_layers(entry: Entry) -> set[str]:
    """Without the hardware, since a driver that has broken since would keep the older, healthy row."""
    return {name for name, layer in entry["layers"].items() if layer["status"] != "unchecked"} - {HARDWARE}
