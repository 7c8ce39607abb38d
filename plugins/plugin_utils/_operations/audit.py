"""`audit`: observe each host, then read the cluster, judge every host and write the report. Or merge reports."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from importlib import import_module
from typing import Any

from ...module_utils._common.codes.audit import HOST_UNREAD
from ...module_utils._common.codes.cluster import CLUSTER_UNREACHABLE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.redact import redact
from .._audit.coverage import Inventory
from .._audit.host import Examined, examine
from .._audit.surroundings import Surroundings
from .._clients.cluster import ClusterClient
from .._clients.decode import prepare
from .._clients.kubectl_host import connect, retrying
from .._clients.node import ModuleClient, ModuleCrashed, Result
from .._clients.task import Task, TaskError, refusing_lost_host
from .._handoff.member import describe_member
from .._node_plan.builder import PlanBuilder
from .._node_plan.node import require_root
from .._reports.audit_files import (
    is_merged_from,
    overwritten,
    read_previous,
    read_reports,
    write_metrics,
    write_refusal,
    write_report,
)
from .._reports.audit_json import build_report, failures, refused_report, with_finding
from .._reports.audit_merge import merge_reports, shared_cluster
from .._reports.audit_stored import parse_report
from .._reports.audit_table import terminal_lines
from .._reports.results import as_stats
from .._rollout.context import Context, Step
from .._settings.advisories import Advisories
from .._settings.audit import ALL_VARIABLES, OWN_VARIABLES, AuditSettings, read_audit_settings
from .._settings.declared import VARIABLE as DECLARED
from .._settings.handoff import read_handoff_settings
from .._settings.node import FleetSettings, read_settings

_OUTAGE_SECONDS = 60
_CONNECTION = ("gpufleet_kubectl_host", "gpufleet_kubeconfig", "gpufleet_kube_context", "gpufleet_ignored_daemonsets")


@dataclass(frozen=True)
class Audited:
    examined: Examined | None = None
    unread: Finding | None = None


# Once, and not in each host's forked worker.
prepare(Audited)
import_module("...module_utils._hardware.verdict", __package__)


def observe(context: Context) -> None:
    """A host's trouble is a result, so that the host stays in the play for the report."""
    try:
        with refusing_lost_host():
            audited = Audited(_examine(context.task))
    except Refusal as refusal:
        audited = Audited(unread=refusal.findings[0])
    except (ModuleCrashed, TaskError) as error:
        stderr = error.result.get("module_stderr", "") if isinstance(error, ModuleCrashed) else ""
        cause = stderr.strip().rpartition("\n")[2] or str(error)
        audited = Audited(
            unread=HOST_UNREAD.finding(
                redact(" ".join(cause.split())), "Try `ansible -i INVENTORY HOST -b -m ping -vvv`."
            )
        )
    context.files.write(audited, context.host)


def _examine(task: Task) -> Examined:
    variables = task.variables((*ALL_VARIABLES, DECLARED))
    settings, (stack, desired, __) = read_settings(variables), read_handoff_settings(variables)
    read_audit_settings(variables).selection()  # A typing error is refused before any host is asked.
    client = ModuleClient(task.look, task.shell)
    builder = PlanBuilder(client.node(settings.host_driver.probe_timeout, details=True), settings, client)
    if builder.node.pci.cards:
        require_root(builder)
    return examine(builder, describe_member(builder, stack, desired), stack.taints, variables.get(DECLARED))


def _report(playbook: str, context: Context) -> Result:
    """A later task fails the hosts, since a failed task would show no table and publish nothing."""
    task = context.task
    try:
        # No more than these, since this task has the first host's variables and one host's mistake is only its row.
        variables = task.variables((*OWN_VARIABLES, *_CONNECTION))
        desired = read_audit_settings(variables)
        if playbook == "audit_merge":
            report = _merge(task, desired)
        else:
            report = _judge(context, desired, read_settings(variables).gpufleet)
    except Refusal as refusal:
        return _refused(task, playbook, refusal)
    try:
        written = [f"The report is {write_report(report, desired.report_dir)}"] if desired.report_dir else []
    except Refusal as refusal:
        report, written = with_finding(report, refusal.findings[0]), []
    try:
        if desired.metrics_file:
            write_metrics(report, desired.metrics_file)
    except Refusal as refusal:
        report = with_finding(report, refusal.findings[0])
    task.say("\n".join(terminal_lines(report) + written))
    return {
        "failures": failures(report, desired.fail_on, task.vars["inventory_hostname"]),
        "ansible_stats": as_stats(playbook, task.vars, report),
    }


def _refused(task: Task, playbook: str, refusal: Refusal) -> dict[str, Any]:
    hosts = task.vars["ansible_play_hosts_all"]
    report = refused_report(hosts, refusal.findings, AuditSettings().selection(), _now())
    report["merged"] = playbook == "audit_merge"
    for line in (*_replace_last_report(task, report), *_replace_last_metrics(task, report)):
        task.say(line)
    return {
        "failures": dict.fromkeys(hosts, str(refusal)),
        "ansible_stats": as_stats(playbook, task.vars, report),
    }


def _replace_last_report(task: Task, report: dict[str, Any]) -> list[str]:
    """The variables are read by themselves, since the one that was refused may be another."""
    names = ("audit_report_dir", "audit_merge_files") if report["merged"] else ("audit_report_dir",)
    try:
        desired = read_audit_settings(task.variables(names))
        if not desired.report_dir or is_merged_from(desired.merge_files, desired.report_dir):
            return []
        return [f"The report is {write_refusal(report, desired.report_dir)}"]
    except Refusal as refusal:
        return [f"No report was written, so any in audit_report_dir is an earlier run's: {refusal}"]


def _replace_last_metrics(task: Task, report: dict[str, Any]) -> list[str]:
    try:
        desired = read_audit_settings(task.variables(("audit_metrics_file", "audit_cluster_name")))
        if desired.metrics_file:
            write_metrics({**report, "cluster": desired.cluster_name}, desired.metrics_file)
    except Refusal as refusal:
        return [f"No metrics were written, so any in audit_metrics_file are an earlier run's: {refusal}"]
    return []


def _previous(desired: AuditSettings, cluster_name: str | None) -> dict[str, Any] | None:
    return read_previous(desired.previous_report, desired.report_dir, cluster_name) if desired.previous_report else None


def _judge(context: Context, desired: AuditSettings, fleet: FleetSettings) -> dict[str, Any]:
    task, query = context.task, desired.selection()
    name = desired.cluster_name or fleet.kube_context
    previous = _previous(desired, name)
    hosts = {host: _state(context, host) for host in task.vars["ansible_play_hosts_all"]}
    has_members = any(isinstance(state, Examined) and state.member.in_cluster for state in hosts.values())
    reads_cluster = has_members if desired.cluster is None else desired.cluster
    send = retrying(connect(task, fleet, check_mode=True), context.files, _OUTAGE_SECONDS, task.say)
    cluster = _read(ClusterClient(send, fleet.ignored_daemonsets), fleet.advisories) if reads_cluster else None
    groups, limited = task.vars["groups"], bool(task.vars.get("ansible_limit"))
    inventory = Inventory(groups["all"], partial(_address_of, task), limited, groups, name)
    return build_report(hosts, cluster, query, _now(), inventory, previous)


def _address_of(task: Task, host: str) -> str:
    try:
        return str(task.vars["hostvars"][host].get("ansible_host", host))
    except TaskError:  # A mistake in the variables of a host that is outside the run.
        return host


def _merge(task: Task, desired: AuditSettings) -> dict[str, Any]:
    query = desired.selection()
    reports = read_reports(*desired.merge_files) if desired.merge_files else _artifacts(task)
    output = overwritten(reports, desired.merge_files, desired.report_dir) if desired.merge_files else None
    previous = _previous(desired, desired.cluster_name or shared_cluster(reports.values()))
    return merge_reports(reports, query, desired.merge_count, output, previous, desired.cluster_name)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _artifacts(task: Task) -> dict[str, Any]:
    """A workflow hands on the artifacts of earlier jobs as variables. They are data, and are not templated."""
    names = [name for name in task.vars if re.fullmatch(r"gpufleet_audit_\d+", name)]
    texts = {name: task.vars.get(f"{name}_json") for name in names}
    return {name: parse_report(text, name) if text else task.vars[name] for name, text in texts.items()}


def _state(context: Context, host: str) -> Examined | Finding:
    audited = context.files.find(Audited, host) or Audited()
    context.files.remove(Audited, host)
    left = HOST_UNREAD.finding("The host left the play before the audit.", "Read its failed task above.")
    return audited.examined or audited.unread or left


def _read(access: ClusterClient, advisories: Advisories) -> Surroundings | Finding:
    try:
        with refusing_lost_host():
            return Surroundings(access.cluster(), access.gpu_pods(), advisories)
    except Refusal as refusal:
        return _unread(refusal.findings[0].message, refusal.findings[0].remedy)
    except ModuleCrashed as crash:
        return _unread(str(crash), "Check gpufleet_kubectl_host.")


def _unread(message: str, remedy: str) -> Finding:
    return CLUSTER_UNREACHABLE.finding(message, f"{remedy} To check only the hosts, set audit_cluster=false.")


STEPS: dict[str, Step] = {
    "observe": observe,
    "report": partial(_report, "audit"),
    "merge": partial(_report, "audit_merge"),
}
