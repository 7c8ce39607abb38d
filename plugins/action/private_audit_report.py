"""Reads the cluster, judges every host of the play, and writes the report. Or merges reports."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from functools import partial
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._cluster.gpu_pods import GpuPod
from ..module_utils._cluster.snapshot import Cluster
from ..module_utils._common.codes.audit import HOST_UNREAD
from ..module_utils._common.codes.cluster import CLUSTER_UNREACHABLE
from ..module_utils._common.findings import Finding, Refusal
from ..plugin_utils._audit.coverage import Inventory
from ..plugin_utils._audit.host import Examined
from ..plugin_utils._audit.surroundings import Surroundings
from ..plugin_utils._clients.cluster import ClusterAccess
from ..plugin_utils._clients.decode import decode
from ..plugin_utils._clients.node import ModuleCrashed
from ..plugin_utils._clients.task import Task, refusing_lost_host
from ..plugin_utils._reports.audit_files import is_merged_from, overwritten, read_reports, write_refusal, write_report
from ..plugin_utils._reports.audit_json import build_report, failures, refused_report, with_finding
from ..plugin_utils._reports.audit_merge import merge_reports
from ..plugin_utils._reports.audit_stored import parse_report
from ..plugin_utils._reports.audit_table import terminal_lines
from ..plugin_utils._reports.results import as_stats
from ..plugin_utils._settings.advisories import Advisories
from ..plugin_utils._settings.audit import OWN_VARIABLES, AuditSettings, read_audit_settings
from ..plugin_utils._settings.node import FleetSettings, read_settings

# Where the role registers each host's observation.
_OBSERVED = "__audit_host"
_CONNECTION = ("gpufleet_kubectl_host", "gpufleet_kubeconfig", "gpufleet_kube_context", "gpufleet_ignored_daemonsets")


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("merge",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    """A later task fails the hosts, since a failed task would show no table and publish nothing."""
    playbook = "audit_merge" if task.args.get("merge") else "audit"
    try:
        # No more than these, since this task has the first host's variables and one host's mistake is only its row.
        variables = task.variables((*OWN_VARIABLES, *_CONNECTION))
        wish = read_audit_settings(variables)
        if playbook == "audit_merge":
            report = _merge(task, wish)
        else:
            report = _judge(task, wish, read_settings(variables).gpufleet)
    except Refusal as refusal:
        return _refused(task, playbook, refusal)
    try:
        written = [f"The report is {write_report(report, wish.report_dir)}"] if wish.report_dir else []
    except Refusal as refusal:
        report, written = with_finding(report, refusal.findings[0]), []
    return {
        "changed": False,
        "table": terminal_lines(report) + written,
        "failures": failures(report, wish.fail_on, task.vars["inventory_hostname"]),
        "ansible_stats": as_stats(playbook, task.vars, report),
    }


def _refused(task: Task, playbook: str, refusal: Refusal) -> dict[str, Any]:
    hosts = task.vars["ansible_play_hosts_all"]
    report = refused_report(hosts, refusal.findings, AuditSettings().selection(), _now())
    report["merged"] = playbook == "audit_merge"
    return {
        "changed": False,
        "table": [str(refusal), *_replace_last_report(task, report)],
        "failures": dict.fromkeys(hosts, str(refusal)),
        "ansible_stats": as_stats(playbook, task.vars, report),
    }


def _replace_last_report(task: Task, report: dict[str, Any]) -> list[str]:
    """The variables are read by themselves, since the one that was refused may be another."""
    names = ("audit_report_dir", "audit_merge_files") if report["merged"] else ("audit_report_dir",)
    try:
        wish = read_audit_settings(task.variables(names))
        if not wish.report_dir or is_merged_from(wish.merge_files, wish.report_dir):
            return []
        return [f"The report is {write_refusal(report, wish.report_dir)}"]
    except Refusal as refusal:
        return [f"No report was written, so any in audit_report_dir is an earlier run's: {refusal}"]


def _judge(task: Task, wish: AuditSettings, fleet: FleetSettings) -> dict[str, Any]:
    query = wish.selection()
    hosts = {host: _state(task.vars["hostvars"][host].get(_OBSERVED)) for host in task.vars["ansible_play_hosts_all"]}
    has_members = any(isinstance(state, Examined) and state.member.in_cluster for state in hosts.values())
    reads_cluster = has_members if wish.cluster is None else wish.cluster
    cluster = _read(ClusterAccess(task.look, fleet), fleet.advisories) if reads_cluster else None
    inventory = Inventory(
        task.vars["groups"]["all"], partial(_address_of, task), limited=bool(task.vars.get("ansible_limit"))
    )
    return build_report(hosts, cluster, query, _now(), inventory)


def _address_of(task: Task, host: str) -> str:
    try:
        return str(task.vars["hostvars"][host].get("ansible_host", host))
    except AnsibleError:  # A mistake in the variables of a host that is outside the run.
        return host


def _merge(task: Task, wish: AuditSettings) -> dict[str, Any]:
    query = wish.selection()
    reports = read_reports(*wish.merge_files) if wish.merge_files else _artifacts(task)
    output = overwritten(reports, wish.merge_files, wish.report_dir) if wish.merge_files else None
    return merge_reports(reports, query, wish.merge_count, output)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _artifacts(task: Task) -> dict[str, Any]:
    """A workflow hands on the artifacts of earlier jobs as variables. They are data, and are not templated."""
    names = [name for name in task.vars if re.fullmatch(r"gpufleet_audit_\d+", name)]
    texts = {name: task.vars.get(f"{name}_json") for name in names}
    return {name: parse_report(text, name) if text else task.vars[name] for name, text in texts.items()}


def _state(observed: dict[str, Any] | None) -> Examined | Finding:
    if not observed or observed.get("failed"):
        return HOST_UNREAD.finding("The host left the play before the audit.", "Read its failed task above.")
    return Finding(**observed["unread"]) if "unread" in observed else decode(Examined, observed["examined"])


def _read(access: ClusterAccess, advisories: Advisories) -> Surroundings | Finding:
    try:
        with refusing_lost_host():
            reply = access.read(gpu_pods=True)
        return Surroundings(decode(Cluster, reply["cluster"]), [GpuPod(**pod) for pod in reply["gpu_pods"]], advisories)
    except Refusal as refusal:
        message, remedy = refusal.findings[0].message, refusal.findings[0].remedy
    except ModuleCrashed as crash:
        message, remedy = str(crash), "Check gpufleet_kubectl_host."
    return CLUSTER_UNREACHABLE.finding(message, f"{remedy} To check only the hosts, set audit_cluster=false.")
