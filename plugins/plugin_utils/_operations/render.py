"""`render`: the files of `handoff` from the inventory and a saved audit, in one task for all hosts."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._common.findings import Finding, Refusal
from .._clients.node import Result
from .._clients.other_hosts import TaskFor
from .._clients.task import Task
from .._handoff.decide import for_host
from .._handoff.offline import NEEDS_LIVE_NODES, Listed, plan_render
from .._handoff.reported import other_nodes, reported_hosts
from .._reports.audit_files import read_reports
from .._reports.audit_stored import open_report
from .._reports.outcome import Outcome
from .._reports.results import as_stats, results_of
from .._reports.tables import abridge
from .._rollout.context import Context, Step
from .._settings.declared import VARIABLE, read_declaration
from .._settings.handoff import ALL_VARIABLES, read_handoff_settings
from .._settings.node import read_settings
from .._settings.unknown import unknown_variables
from . import files


def write(context: Context) -> Result:
    """A later task fails the run, since a failed one would publish nothing."""
    task, outcome = context.task, Outcome()
    context.files.remove(files.Written)
    try:
        result = _write(context, outcome)
    except Refusal as refusal:
        outcome.refuse(refusal.findings)
        result = {}
    results = results_of("render", dict.fromkeys(task.vars["ansible_play_hosts_all"], outcome))
    stats = as_stats("render", task.vars, {**results, "not_checked": list(NEEDS_LIVE_NODES)})
    return {**result, "refusal": outcome.error or "", "ansible_stats": stats}


def _write(context: Context, outcome: Outcome) -> Result:
    task, hosts = context.task, _listed(context.task)
    path = next(filter(None, (each.stack.audit_report for each in hosts.values())), None)
    report = _read_report(path) if path else {"nodes": {}, "unlisted_nodes": []}
    left_out = ["the hosts outside --limit"] if task.vars.get("ansible_limit") else []
    plan, desired = plan_render(hosts, reported_hosts(report), context.looking, left_out, other_nodes(report, hosts))
    diffs = files.write(context, plan, desired)
    for finding in plan.findings:
        task.warn(finding)
    outcome.findings = plan.findings
    outcome.text = ("planned" if task.check_mode else "files written") if diffs else "nothing to do"
    state = ("would change" if task.check_mode else "written") if diffs else "up to date"
    lines = [f"{plan.output_dir}, {state}: {', '.join(sorted(plan.files))}"]
    lines += ["Not checked without live nodes. `handoff --check` and `audit` do that:"]
    task.say("\n".join([*lines, *(f"  {each}" for each in NEEDS_LIVE_NODES)]))
    return {"changed": bool(diffs), **({"diff": diffs} if diffs and task.diff else {})}


def _listed(task: Task) -> dict[str, Listed]:
    hosts, names = {}, set[str]()
    faults: dict[Finding, list[str]] = defaultdict(list)
    for host in task.vars["ansible_play_hosts_all"]:
        own = TaskFor(task, host)
        names.update(own.vars)
        try:
            variables = own.variables((VARIABLE, *ALL_VARIABLES))
            declared = read_declaration(variables.get(VARIABLE))
            hosts[host] = Listed(declared, read_settings(variables), *read_handoff_settings(variables))
        except Refusal as refusal:
            for finding in refusal.findings:
                faults[finding].append(host)
    for finding in unknown_variables(names, is_audit=False):
        task.warn(finding)
    if faults:
        raise Refusal(*(for_host(abridge(names), finding) for finding, names in faults.items()))
    return hosts


def _read_report(path: str) -> Mapping[str, Any]:
    try:
        (stored,) = read_reports(glob.escape(path)).values()
    except Refusal as refusal:
        remedy = "Name one report.json in operator_handoff_audit_report."
        raise Refusal(*(replace(each, remedy=remedy) for each in refusal.findings)) from None
    return open_report(stored, path)


STEPS: dict[str, Step] = {"write": write, "publish": files.publish}
