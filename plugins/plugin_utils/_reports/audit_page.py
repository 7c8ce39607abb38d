"""The report as one HTML page. It is whole without its script, which only filters."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from .._health.rule import LAYERS
from .audit_json import STATUSES, Entry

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
        _tag("h1", "GPU fleet audit"),
        _tag("p", f"{len(nodes)} hosts, read at {report['created']}.{scope}", class_="quiet"),
        _tag("div", *(_count(status, report["summary"][status]) for status in STATUSES), class_="counts"),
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


def _filters(entries: Iterable[Entry]) -> _Markup:
    codes = Counter(code for entry in entries for code in {finding["code"] for finding in entry["findings"]})
    statuses = (_tag("option", label, value=status) for status, label in _LABELS.items())
    by_code = (_tag("option", f"{code} ({count})", value=code) for code, count in codes.most_common())
    return _tag(
        "form",
        _tag("input", type="search", name="text", placeholder="Name, version or text", aria_label="Search"),
        _tag("select", _tag("option", "Any status", value=""), *statuses, name="status", aria_label="Status"),
        _tag("select", _tag("option", "Any finding", value=""), *by_code, name="code", aria_label="Finding"),
        _tag("output", name="shown"),
        _tag("span", "  ".join(f"{_SIGNS[status]} {word}" for status, word in _LEGEND.items()), class_="quiet legend"),
    )


def _row(host: str, entry: Entry) -> _Markup:
    facts = entry["facts"] or {}
    notes = {
        "driver": facts.get("driver_version"),
        "runtime": " ".join(filter(None, (facts.get("runtime"), facts.get("runtime_version")))),
        "scheduling": None if facts.get("node") == host else facts.get("node"),
    }
    about = ", ".join(filter(None, (facts.get("gpus") if facts.get("gpus") != "none" else "no GPU", facts.get("os"))))
    return _tag(
        "tr",
        _tag("th", host, _tag("small", about), scope="row"),
        *(_cell(name, entry["layers"][name], notes.get(name)) for name in LAYERS),
        _tag("td", *map(_finding, entry["findings"])),
        data_status=entry["status"],
        data_codes=" ".join(finding["code"] for finding in entry["findings"]),
    )


def _cell(name: str, layer: Entry, note: str | None) -> _Markup:
    status, owner = layer["status"], layer["owner"]
    detail = _tag("small", note) if note and owner else ""
    return _tag("td", f"{_SIGNS[status]} {owner or ''}", detail, class_=status, title=status, data_layer=name)


def _finding(finding: Entry) -> _Markup:
    return _tag(
        "div",
        _tag("code", finding["code"], class_=finding["severity"]),
        " ",
        *_prose(finding["message"]),
        _tag("p", *_prose(finding["remedy"])),
        class_="finding",
    )


def _prose(text: str) -> list[str]:
    return [_tag("code", part) if index % 2 else part for index, part in enumerate(re.split("`([^`]+)`", text))]
