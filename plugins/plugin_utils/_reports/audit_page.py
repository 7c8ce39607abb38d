"""The report as one HTML page. It is whole without its script, which only filters."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any
from urllib.parse import urlencode

from ...module_utils._common.findings import tally
from .._health.rule import LAYERS
from .audit_drift import COMPARED
from .audit_history import FIXED, NEW, STANDING, UNCONFIRMED
from .audit_json import STATUSES, Entry
from .audit_table import review_line

_LABELS = {
    "error": "Broken",
    "not_checked": "Not checked",
    "warning": "Warnings",
    "ok": "Healthy",
    "passed_over": "Skipped",
}
# Colour alone must not carry the meaning.
_SIGNS = {"error": "✕", "warning": "!", "ok": "✓", "blocked": "…", "unchecked": "·"}
_LEGEND = {
    "ok": "healthy",
    "warning": "warning",
    "error": "broken",
    "blocked": "not checked, as it depends on a broken layer",
}


class _Markup(str):
    """Made by `_tag`. All other text is escaped."""

    __slots__ = ()


def _tag(element: str, *children: object, **attributes: str) -> _Markup:
    spelt = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(each if isinstance(each, _Markup) else escape(str(each)) for each in children)
    return _Markup(f"<{element}{spelt}>" + ("" if element in ("input", "meta") else f"{inner}</{element}>"))


def render_page(report: Mapping[str, Any], style: str, script: str) -> str:
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("meta", http_equiv="Content-Security-Policy", content=policy),
        _tag("title", "GPU fleet audit"),
        _tag("style", _Markup(style)),
    )
    scope = "" if report["cluster_read"] else " The cluster was not read, so the upper two layers are unchecked."
    nodes = sorted(report["nodes"].items(), key=lambda item: STATUSES.index(item[1]["status"]))
    body = _tag(
        "body",
        _tag("h1", "GPU fleet audit" + (f": {report['cluster']}" if report["cluster"] else "")),
        _tag("p", f"{len(nodes)} hosts, read at {report['created']}.{scope}", class_="quiet"),
        _tag("div", *(_count(status, report["summary"][status]) for status in STATUSES), class_="counts"),
        _tallies([entry for __, entry in nodes if entry["status"] != "passed_over"]),
        *_review(report),
        *map(_finding, report["findings"]),
        _filters(entry for __, entry in nodes),
        _tag(
            "table",
            _tag("thead", _tag("tr", *(_tag("th", name.title()) for name in ("node", *LAYERS, "findings")))),
            _tag("tbody", *(_row(host, entry) for host, entry in nodes)),
        ),
        _tag("script", _Markup(script)),
    )
    return f"<!doctype html>\n{_tag('html', head, body, lang='en')}\n"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _count(status: str, count: int) -> _Markup:
    return _tag("a", _tag("strong", count), _LABELS[status], href=f"#status={status}", class_=status if count else "")


def _tallies(entries: list[Entry]) -> _Markup:
    """A pool is a group of the inventory."""
    subjects: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        for group in entry["groups"]:
            subjects["Pools"][group].append(entry)
        for fact, subject in {**COMPARED, "kernel": "kernel"}.items():
            if version := (entry["facts"] or {}).get(fact):
                subjects[f"{subject.title()} versions"][version].append(entry)
    lists = (
        _tag("section", _tag("h2", title), _tag("ul", *(_tally(*each) for each in sorted(members.items()))))
        for title, members in sorted(subjects.items(), key=lambda item: item[0] != "Pools")
    )
    return _tag("div", *lists, class_="tallies")


def _tally(name: str, entries: list[Entry]) -> _Markup:
    gpus = sum(entry["facts"]["gpu_count"] for entry in entries if entry["facts"])
    broken = sum(entry["status"] == "error" for entry in entries)
    counts = f" {_counted(len(entries), 'node')}, {_counted(gpus, 'GPU')}" + (f", {broken} broken" if broken else "")
    return _tag("li", _tag("a", name, href=f"#{urlencode({'text': name}, errors='replace')}"), counts)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _review(report: Mapping[str, Any]) -> list[_Markup]:
    if not report["review"]:
        return []
    titles = {FIXED: "Fixed", UNCONFIRMED: "Unconfirmed, as this run could not check them"}
    gone = (
        _tag("details", _tag("summary", title), *(_finding(each["finding"], each["host"], change) for each in found))
        for change, title in titles.items()
        if (found := report["review"][change])
    )
    return [_tag("section", _tag("h2", review_line(report)), *gone, class_="review")]


def _filters(entries: Iterable[Entry]) -> _Markup:
    codes = Counter(code for entry in entries for code in {finding["code"] for finding in entry["findings"]})
    statuses = (_tag("option", label, value=status) for status, label in _LABELS.items())
    changes = (_tag("option", change.title(), value=change) for change in (NEW, STANDING))
    by_code = (_tag("option", f"{code} ({count})", value=code) for code, count in codes.most_common())
    return _tag(
        "form",
        _tag("input", type="search", name="text", placeholder="Name, version or text", aria_label="Search"),
        _tag("select", _tag("option", "Any status", value=""), *statuses, name="status", aria_label="Status"),
        _tag("select", _tag("option", "Any finding", value=""), *by_code, name="code", aria_label="Finding"),
        _tag("select", _tag("option", "Any age", value=""), *changes, name="change", aria_label="Age"),
        _tag("output", name="shown"),
        _tag("span", "  ".join(f"{_SIGNS[status]} {word}" for status, word in _LEGEND.items()), class_="quiet legend"),
    )


def _row(host: str, entry: Entry) -> _Markup:
    facts = entry["facts"] or {}
    gpus = (facts.get("hardware") or {}).get("gpus", [])
    offered = tally(facts["allocatable"]) if facts.get("allocatable") else None
    toolkit = f", toolkit {facts['toolkit_version']}" if facts.get("toolkit_version") else ""
    notes = {
        "hardware": ", ".join(f"{gpu['action']} {gpu['address']}" for gpu in gpus if gpu["action"] != "none"),
        "driver": facts.get("driver_version"),
        "runtime": " ".join(filter(None, (facts.get("runtime"), facts.get("runtime_version")))) + toolkit,
        "allocator": ", ".join(filter(None, (offered, facts.get("sharing")))),
        "scheduling": None if facts.get("node") == host else facts.get("node"),
    }
    cards = facts.get("gpus") if facts.get("gpus") != "none" else "no GPU"
    about = [cards, facts.get("os"), facts.get("kernel"), facts.get("mig") and f"MIG {tally(facts['mig'])}"]
    return _tag(
        "tr",
        _tag(
            "th",
            host,
            _tag("small", ", ".join(filter(None, about))),
            _tag("small", " ".join(entry["groups"])),
            scope="row",
        ),
        *(_cell(name, entry["layers"][name], notes.get(name)) for name in LAYERS),
        _tag("td", *map(_finding, entry["findings"])),
        data_status=entry["status"],
        data_codes=" ".join(finding["code"] for finding in entry["findings"]),
        data_changes=" ".join(filter(None, (finding["change"] for finding in entry["findings"]))),
    )


def _cell(name: str, layer: Entry, note: str | None) -> _Markup:
    status, owner = layer["status"], layer["owner"]
    detail = _tag("small", note) if note and owner else ""
    return _tag("td", f"{_SIGNS[status]} {owner or ''}", detail, class_=status, title=status, data_layer=name)


def _finding(finding: Entry, host: str | None = None, change: str | None = None) -> _Markup:
    change = change or finding["change"]
    age = f"{change}, first seen {finding['first_seen'][:10]}" if change != NEW else NEW
    return _tag(
        "div",
        f"{host} " if host else "",
        _tag("code", finding["code"], class_=finding["severity"]),
        " ",
        *_prose(finding["message"]),
        _tag("small", age) if change else "",
        _tag("p", *_prose(finding["remedy"])) if change != FIXED else "",
        class_="finding",
    )


def _prose(text: str) -> list[str]:
    return [_tag("code", part) if index % 2 else part for index, part in enumerate(re.split("`([^`]+)`", text))]
