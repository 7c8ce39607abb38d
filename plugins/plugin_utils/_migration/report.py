"""How a turn ended, and the table that closes a run."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding, Refusal
from .._reports.tables import abridge, align
from .record import MIGRATE, ROLLBACK, UPGRADE, Record

FINISHED = {MIGRATE: "migrated", ROLLBACK: "rolled back", UPGRADE: "upgraded"}
Facts = Mapping[str, Any]


def registered(variables: Mapping[str, Any], name: str) -> dict[str, Any]:
    """What the role's tasks registered as __node_migration_NAME."""
    return dict(variables.get(f"__node_migration_{name}") or {})


def facts_of(variables: Mapping[str, Any]) -> Facts:
    return {name: registered(variables, name) for name in ("observed", "plan", "prepared", "outcome")}


def seconds_out(times: Facts) -> float | None:
    return round((times["until"] or time.time()) - times["since"], 1) if times.get("since") else None


def halt_finding(cause: str, state: str, left: Record | None, command: Callable[[str | None], str]) -> Finding:
    """`left` is the unfinished record, if there is one. `command` repeats the run, or runs another playbook."""
    remedy = f"To try again, run: {command(None)}"
    if left and left.direction != ROLLBACK and left.step != "settle":
        remedy = f"To resume, run: {command(None)}\nTo roll back, run: {command(ROLLBACK)}"
    elif left:
        remedy = f"To resume, run: {command(ROLLBACK if left.direction == ROLLBACK else None)}"
    return codes.MIGRATION_HALTED.finding(f"{cause}\n{state}\n", remedy)


def skipped(pods: Sequence[str]) -> str:
    return f"skipped for {abridge(pods)}"


def skipped_pods(host: str, facts: Facts) -> list[str]:
    return list(facts["outcome"].get("skipped_for") or facts["plan"].get("skipped_for", {}).get(host, []))


def closing_report(facts_by_host: Mapping[str, Facts]) -> dict[str, Any]:
    rows, errors = [["NODE", "OUTCOME", "OUT OF SERVICE"]], {}
    for host, facts in facts_by_host.items():
        if row := row_of(host, facts):
            outcome, seconds, error = row
            rows.append([host, outcome, "-" if seconds is None else f"{seconds:.0f} s"])
            errors.update({host: error} if error else {})
    return {"table": align(rows), "errors": errors}


def row_of(host: str, facts: Facts) -> tuple[str, float | None, str | None] | None:
    observed, plan, outcome = facts["observed"], facts["plan"], facts["outcome"]
    if "outcome" in outcome:
        return outcome["outcome"], outcome["seconds"], outcome["error"]
    if refusals := observed.get("refusals") or plan.get("refused", {}).get(host):
        refusal = Refusal(*(Finding(**finding) for finding in refusals))
        return f"REFUSED: {', '.join(dict.fromkeys(each.code for each in refusal.findings))}", None, str(refusal)
    if not observed.get("has_gpus"):
        return None if "has_gpus" in observed else ("FAILED", None, None)
    if pods := skipped_pods(host, facts):
        return skipped(pods), None, None
    if host in plan.get("passed_over", {}):
        return f"nothing to do: {plan['passed_over'][host]}", None, None
    if plan.get("check_mode"):
        return "planned", None, None
    return ("waits for the values" if facts["prepared"].get("pending") else "FAILED"), None, None
