"""A report against an earlier one: which findings are new, standing and fixed, and since when."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._common.codes.hardware import HARDWARE_UNREAD
from .._health.rule import HARDWARE

Stored = dict[str, Any]
# None stands for the whole fleet.
Host = str | None

NEW, STANDING, FIXED, UNCONFIRMED = "new", "standing", "fixed", "unconfirmed"
_GPU_AND_CAUSE = re.compile(r"\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]|\bS?Xid \d+")


class History:
    def __init__(self, previous: Mapping[str, Any] | None = None, hosts: Collection[str] | None = None) -> None:
        """Of `hosts`, those that this report lacks keep their findings' dates. By default they are `previous`'s."""
        self._previous = previous
        self._hosts = set(hosts if hosts is not None else previous["nodes"] if previous else ())
        earlier = (each for each in with_changes(previous) if each[2] != FIXED) if previous else ()
        self._earlier = {_key(host, finding): (host, finding) for host, finding, __ in earlier}

    def dated(self, host: Host, findings: Sequence[Stored], now: str) -> list[Stored]:
        """Without an earlier report, a merge keeps what its parts say."""
        if self._previous is None:
            return [{**each, "first_seen": each["first_seen"] or now} for each in findings]
        found = ((each, self._earlier.get(_key(host, each))) for each in findings)
        return [
            {**each, "first_seen": old[1]["first_seen"] if old else now, "change": STANDING if old else NEW}
            for each, old in found
        ]

    def review(self, nodes: Mapping[str, Stored], findings: Sequence[Stored]) -> Stored | None:
        """The earlier findings that are gone. One is fixed only if this run would have seen it."""
        if self._previous is None:
            return None
        present = {_key(host, each) for host, each in _findings({"nodes": nodes, "findings": findings})}
        saw_all = all(
            (nodes.get(host) or {}).get("facts") for host, old in self._previous["nodes"].items() if old["facts"]
        )
        review: Stored = {"since": self._previous["created"], FIXED: [], UNCONFIRMED: []}
        for key, (host, finding) in self._earlier.items():
            if key not in present and (host is None or host in nodes or host in self._hosts):
                is_fixed = saw_all if host is None else _would_show(nodes.get(host), finding["layer"])
                review[FIXED if is_fixed else UNCONFIRMED].append({"host": host, "finding": finding})
        return review


def with_changes(report: Mapping[str, Any]) -> Iterator[tuple[Host, Stored, str | None]]:
    """Every finding, also those that are gone, with its host and what has become of it."""
    yield from ((host, each, each["change"]) for host, each in _findings(report))
    for change in (FIXED, UNCONFIRMED) if report["review"] else ():
        yield from ((each["host"], each["finding"], change) for each in report["review"][change])


def joined_reviews(reports: Sequence[Mapping[str, Any]], nodes: Mapping[str, Stored]) -> Stored | None:
    """Of a merge's parts, the oldest first. What one part could not confirm, another may have seen."""
    reviews = [report["review"] for report in reports if report["review"]]
    if not reviews:
        return None
    settled = {_key(host, each) for host, each in _findings({"nodes": nodes, "findings": []})}
    joined: Stored = {"since": reviews[0]["since"], FIXED: [], UNCONFIRMED: []}
    for change in (FIXED, UNCONFIRMED):
        for each in (each for review in reviews for each in review[change] if each["host"]):
            if (key := _key(each["host"], each["finding"])) not in settled:
                settled.add(key)
                joined[change].append(each)
    return joined


def undated(entry: Stored) -> Stored:
    """For comparing the entries of two runs."""
    return {**entry, "findings": [{**each, "first_seen": None, "change": None} for each in entry["findings"]]}


def _findings(report: Mapping[str, Any]) -> Iterator[tuple[Host, Stored]]:
    yield from ((host, each) for host, entry in report["nodes"].items() for each in entry["findings"])
    yield from ((None, each) for each in report["findings"])


def _key(host: Host, finding: Stored) -> tuple[Host, ...]:
    """Messages hold counts, versions and pods' names, which change while the fault stays."""
    message = finding["message"]
    subject = _GPU_AND_CAUSE.findall(message.partition(": ")[0]) if host else [message.partition(": ")[0]]
    return (host, finding["code"], *subject)


def _would_show(entry: Stored | None, layer: str | None) -> bool:
    if not (entry and entry["facts"]):
        return False
    if layer is None or entry["status"] == "passed_over":
        return True
    if layer == HARDWARE:
        is_unread = any(each["code"] == HARDWARE_UNREAD.name for each in entry["findings"])
        return entry["layers"][layer]["owner"] is not None and not is_unread
    # A layer that has other findings does not say whether a broken one below it hides more.
    statuses = [each["status"] for each in entry["layers"].values()]
    status = entry["layers"][layer]["status"]
    return bool(status == "ok" or (status != "unchecked" and "blocked" not in statuses))
