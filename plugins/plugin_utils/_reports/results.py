"""How a run has ended: the closing table, and the custom stats that AWX keeps as a job's artifacts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...module_utils._cluster.losses import skip_finding
from .outcome import Outcome
from .tables import abridge, align

SCHEMA_VERSION = 1
_SITE_COLUMNS = ("gpus", "driver", "owner", "pending")
_NOTHING = "-"


def as_stats(playbook: str, variables: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """AWX merges artifacts by their top-level names, so each job, and with it each slice, has its own."""
    job = str(variables.get("awx_job_id", ""))
    name = f"gpufleet_{playbook}_{job}" if job.isdigit() else f"gpufleet_{playbook}"
    # AWX hands strings on as `!unsafe '550.120'`, which ansible-core 2.19 reads as a number or a date.
    twin = {f"{name}_json": json.dumps(results)} if playbook == "audit" and job.isdigit() else {}
    return {"data": {name: results, **twin}, "per_host": False, "aggregate": False}


def results_of(playbook: str, outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
    nodes = {}
    for host, outcome in outcomes.items():
        findings = [*outcome.findings, *([skip_finding(outcome.skipped_for)] if outcome.skipped_for else [])]
        nodes[host] = {
            **(outcome.columns if playbook in ("site", "verify") else {}),
            "outcome": _text(outcome),
            "seconds_out_of_service": outcome.seconds,
            "skipped_for": outcome.skipped_for,
            "error": outcome.error,
            "failed": outcome.error is not None,
            "findings": [asdict(each) for each in findings if each.severity != "info"],
        }
    return {"schema_version": SCHEMA_VERSION, "nodes": nodes}


def closing_table(playbook: str, outcomes: Mapping[str, Outcome]) -> list[str]:
    if playbook == "site":
        return _site_table(outcomes)
    shown = {host: each for host, each in outcomes.items() if each.has_gpus or each.error or playbook == "reboot"}
    rows = [[host, _text(each), _seconds(each)] for host, each in shown.items()]
    return align([["NODE", "OUTCOME", "OUT OF SERVICE"], *rows])


def _site_table(outcomes: Mapping[str, Outcome]) -> list[str]:
    rows = [["NODE", *map(str.upper, _SITE_COLUMNS), "OUTCOME"]]
    for host, outcome in outcomes.items():
        cells = {**dict.fromkeys(_SITE_COLUMNS, "?"), **outcome.columns}
        left = "" if cells["pending"] in ("?", _NOTHING) else f": {cells['pending']}"
        if outcome.error:
            cells["pending"] = f"FAILED{left}"
        elif outcome.skipped_for:
            cells["pending"] = f"SKIPPED for {abridge(outcome.skipped_for)}{left}"
        rows.append([host, *cells.values(), "skipped" if outcome.skipped_for else outcome.text or _NOTHING])
    return align(rows if any(row[-1] != _NOTHING for row in rows[1:]) else [row[:-1] for row in rows])


def _text(outcome: Outcome) -> str:
    return outcome.text or ("nothing to do" if outcome.has_gpus else "no GPU")


def _seconds(outcome: Outcome) -> str:
    return _NOTHING if outcome.seconds is None else f"{outcome.seconds:.0f} s"
