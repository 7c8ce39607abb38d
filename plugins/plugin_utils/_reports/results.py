"""What a run publishes as custom stats, which AWX keeps as a job's artifacts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...module_utils._cluster.losses import skip_finding
from ...module_utils._common.redact import redact
from .._migration.report import facts_of, row_of, skipped_pods
from .._turns import PLAN, TURN_ERROR, skipped_for, survey_of

SCHEMA_VERSION = 1
Variables = Mapping[str, Any]


def as_stats(playbook: str, variables: Variables, results: Mapping[str, Any]) -> dict[str, Any]:
    """AWX merges artifacts by their top-level names, so each job, and with it each slice, has its own."""
    job = str(variables.get("awx_job_id", ""))
    name = f"gpufleet_{playbook}_{job}" if job.isdigit() else f"gpufleet_{playbook}"
    # AWX hands strings on as `!unsafe '550.120'`, which ansible-core 2.19 reads as a number or a date.
    twin = {f"{name}_json": json.dumps(results)} if playbook == "audit" and job.isdigit() else {}
    return {"data": {name: results, **twin}, "per_host": False, "aggregate": False}


def results_of(playbook: str, hosts: Mapping[str, Variables], failed: set[str]) -> dict[str, Any]:
    """From what the roles registered for each host."""
    describe = {"site": _site, "handoff": _handoff, "verify": _verify}.get(playbook, _migration)
    nodes = {host: describe(host, variables) for host, variables in hosts.items()}
    for host, node in nodes.items():
        node["failed"] = host in failed or node.get("failed") or any(_is_error(each) for each in node["findings"])
    return {"schema_version": SCHEMA_VERSION, "nodes": nodes}


def has_met_site(variables: Variables) -> bool:
    return PLAN in variables


def _site(host: str, variables: Variables) -> dict[str, Any]:
    plan = variables.get(PLAN) or {}
    summary = plan.get("summary", {})
    unfinished = "summary" not in plan or (plan["has_steps"] and not plan["check_mode"])
    error = redact(str(variables[TURN_ERROR])) if TURN_ERROR in variables else None
    findings = _findings(plan, survey_of(host, variables))
    failed = unfinished or error is not None
    return _with_skip({**summary, "error": error, "failed": failed}, findings, skipped_for(host, variables))


def _handoff(host: str, variables: Variables) -> dict[str, Any]:
    own, plan = variables.get("__operator_handoff_host"), variables.get("__operator_handoff_plan")
    return _with_skip({}, _findings(own, plan, survey_of(host, variables)), skipped_for(host, variables))


def _with_skip(result: dict[str, Any], findings: list[Any], pods: list[str]) -> dict[str, Any]:
    return {**result, "skipped_for": pods, "findings": [*findings, *([asdict(skip_finding(pods))] if pods else [])]}


def _verify(host: str, variables: Variables) -> dict[str, Any]:
    proof = variables.get("__operator_handoff_proof") or {}
    own = {"findings": proof["findings"].get(host, [])} if "table" in proof else proof
    return {
        "findings": _findings(variables.get("__operator_handoff_host"), variables.get("__operator_handoff_wait"), own)
    }


def _migration(host: str, variables: Variables) -> dict[str, Any]:
    facts = facts_of(variables)
    outcome, seconds, error = row_of(host, facts) or ("no GPU", None, None)
    refusals = facts["observed"].get("refusals") or facts["plan"].get("refused", {}).get(host, [])
    result = {"outcome": outcome, "seconds_out_of_service": seconds, "error": error, "failed": error is not None}
    findings = [*refusals, *_findings(facts["observed"], facts["plan"], facts["prepared"])]
    return _with_skip(result, findings, skipped_pods(host, facts))


def _findings(*results: Variables | None) -> list[Any]:
    return [each for result in results for each in (result or {}).get("findings", []) if each["severity"] != "info"]


def _is_error(finding: Variables) -> bool:
    return bool(finding["severity"] == "error")
