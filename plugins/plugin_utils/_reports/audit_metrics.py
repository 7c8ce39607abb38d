"""The report in Prometheus's text format, for node_exporter's textfile collector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .audit_history import FIXED, UNCONFIRMED, with_changes
from .audit_json import STATUSES
from .audit_schema import moment

Labels = Mapping[str, str | None]
Sample = tuple[Labels, float]


def render_metrics(report: Mapping[str, Any]) -> str:
    """No label holds a message, which would make a new series of every change in it."""
    fleet, nodes = {"cluster": report["cluster"]}, report["nodes"]

    def of(host: str | None) -> Labels:
        entry = nodes.get(host)
        return (
            {"cluster": entry["cluster"], "host": host, "node": (entry["facts"] or {}).get("node")} if entry else fleet
        )

    findings = [
        ({**of(host), **{name: each[name] for name in ("layer", "code", "severity")}}, moment(each["first_seen"]))
        for host, each, change in with_changes(report)
        if change not in (FIXED, UNCONFIRMED)
    ]
    gpus = [
        ({**of(host), **{name: gpu[name] for name in ("address", "uuid", "action")}}, 1)
        for host, entry in nodes.items()
        for gpu in ((entry["facts"] or {}).get("hardware") or {}).get("gpus", ())
        if gpu["action"] != "none"
    ]
    families = [
        _gauge("timestamp_seconds", "When the hosts were judged.", [(fleet, moment(report["created"]).timestamp())]),
        _gauge(
            "nodes",
            "The hosts that have each status.",
            [({**fleet, "status": status}, report["summary"][status]) for status in STATUSES],
        ),
        _gauge(
            "node_status",
            "1 for each host's status.",
            [({**of(host), "status": entry["status"]}, 1) for host, entry in nodes.items()],
        ),
        _gauge("finding", "1 for each code that a host or the fleet has.", [(labels, 1) for labels, __ in findings]),
        _gauge(
            "finding_first_seen_timestamp_seconds",
            "When an audit first had it.",
            [(labels, seen.timestamp()) for labels, seen in findings],
        ),
        _gauge("gpu_action", "1 for each GPU that needs something.", gpus),
    ]
    return "".join(f"{line}\n" for family in families for line in family)


def _gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """The collector drops a file that has a series twice, so the least value stands for all."""
    series: dict[str, float] = {}
    for labels, value in samples:
        spelt = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items() if text)
        series[spelt] = min(value, series.get(spelt, value))
    yield f"# HELP gpufleet_audit_{name} {meaning}"
    yield f"# TYPE gpufleet_audit_{name} gauge"
    for spelt, value in series.items():
        yield f"gpufleet_audit_{name}{f'{{{spelt}}}' if spelt else ''} {value:.0f}"


def _escaped(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
