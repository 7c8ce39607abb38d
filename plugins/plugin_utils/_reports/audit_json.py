"""The report, as report.json holds it. meta/audit-report.schema.json describes it."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from ...module_utils._cluster.nodes import DRA_DRIVER, KubeNode
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes.cluster import CLUSTER_UNREACHABLE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.redact import redact
from ...module_utils._hardware.health import Hardware
from .._audit.coverage import Inventory, offers_gpus, split_nodes, unlisted_findings
from .._audit.host import Examined
from .._audit.layer import Layer
from .._audit.layers import judge
from .._audit.surroundings import Surroundings
from .._handoff import labels
from .._handoff.declared import describe
from .._health.rule import LAYERS
from .._settings.query import Query
from .audit_drift import drift
from .audit_history import History

SCHEMA_VERSION = 3
STATUSES = ("error", "not_checked", "warning", "ok", "passed_over")
_FAILING = {"error": ("error",), "warning": ("error", "warning"), "never": ()}

Entry = dict[str, Any]
Report = dict[str, Any]


def build_report(
    hosts: Mapping[str, Examined | Finding],
    cluster: Surroundings | Finding | None,
    query: Query,
    created: str,
    inventory: Inventory | None = None,
    previous: Report | None = None,
) -> Report:
    """A host or a cluster that could not be read is the finding that says why."""
    surroundings = cluster if isinstance(cluster, Surroundings) else None
    unread_cluster = _as_stored(cluster, None) if isinstance(cluster, Finding) else None
    inventory = inventory or Inventory(list(hosts))
    groups = inventory.groups_by_host()
    entries = {
        host: {
            "cluster": inventory.cluster_name,
            "groups": groups.get(host, []),
            **(_unread(state) if isinstance(state, Finding) else _entry(host, state, surroundings, unread_cluster)),
        }
        for host, state in hosts.items()
    }
    read = {host: state.member.system for host, state in hosts.items() if isinstance(state, Examined)}
    listed, unlisted = split_nodes(surroundings.nodes if surroundings else [], read, inventory)
    machines = {
        host: (facts := entry["facts"]) and (facts["node_uid"] or facts["boot_id"]) for host, entry in entries.items()
    }
    header = {
        "created": created,
        "cluster": inventory.cluster_name,
        "cluster_read": surroundings is not None,
        "slices": [digest(machines)],
        "merged": False,
        "listed_nodes": sorted(node.uid for node in listed),
        "unlisted_nodes": [{"name": node.name, "uid": node.uid, "offers_gpus": offers_gpus(node)} for node in unlisted],
    }
    return assemble(
        header, entries, [unread_cluster] if unread_cluster else [], query, History(previous, inventory.hosts)
    )


def assemble(
    header: Mapping[str, Any], entries: Mapping[str, Entry], findings: list[Entry], query: Query, history: History
) -> Report:
    now = header["created"]
    dated = {
        host: {**entry, "findings": history.dated(host, entry["findings"], now)} for host, entry in entries.items()
    }
    nodes = _selected(dated, query)
    counts = Counter(entry["status"] for entry in nodes.values())
    derived = [*drift(nodes), *unlisted_findings(header["unlisted_nodes"])]
    findings = history.dated(None, findings + [_as_stored(finding, None) for finding in derived], now)
    return {
        "schema_version": SCHEMA_VERSION,
        **header,
        "summary": {status: counts[status] for status in STATUSES},
        "findings": findings,
        "review": history.review(nodes, findings),
        "nodes": nodes,
    }


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def not_checked(entry: Entry, cause: Entry) -> Entry:
    """The entry of a cluster member whose cluster could not be read. A fault that the host shows stays the first."""
    findings = _errors_first([*entry["findings"], {**cause, "layer": "allocator"}])
    status = "error" if entry["status"] == "error" else "not_checked"
    return {**entry, "status": status, "first_fault": findings[0]["code"], "findings": findings}


def _errors_first(findings: Sequence[Entry]) -> list[Entry]:
    return sorted(findings, key=lambda finding: finding["severity"] != "error")


def _selected(entries: Mapping[str, Entry], query: Query) -> dict[str, Entry]:
    """A node that the query cannot judge stays, since it may be the very one that is sought."""
    read = {
        host: entry
        for host, entry in entries.items()
        if entry["facts"] and not any(map(is_unread_cluster, entry["findings"]))
    }
    dropped, errors = set(), []
    for host, entry in read.items():
        try:
            if not query.selects({**entry, "name": entry.get("host", host)}):
                dropped.add(host)
        except Refusal as refusal:
            errors.append(refusal)
            dropped.update([host] if entry["status"] == "passed_over" else ())
    if errors and len(errors) == len(read):
        raise errors[0]
    return {host: entry for host, entry in entries.items() if host not in dropped}


def with_finding(report: Mapping[str, Any], finding: Finding) -> dict[str, Any]:
    return {**report, "findings": [*report["findings"], {**_as_stored(finding, None), "first_seen": report["created"]}]}


def refused_report(hosts: Sequence[str], findings: Sequence[Finding], query: Query, created: str) -> Report:
    """Each host is a row with an error, so that no count in it reads as a pass."""
    return reduce(with_finding, findings, build_report(dict.fromkeys(hosts, findings[0]), None, query, created))


def is_refusal(report: Mapping[str, Any]) -> bool:
    entries = report.get("nodes", {}).values()
    return bool(entries) and all(
        not entry["facts"] and entry["findings"] == report["findings"][:1] for entry in entries
    )


def failures(report: Mapping[str, Any], fail_on: str, some_host: str) -> dict[str, str]:
    """By host, why it fails the run. A finding about the whole fleet fails every GPU host, or else `some_host`."""

    def reasons(findings: Sequence[Entry]) -> list[str]:
        return [as_text(finding) for finding in findings if finding["severity"] in _FAILING[fail_on]]

    shared = reasons(fleet_findings(report))
    judged = {host: entry for host, entry in report["nodes"].items() if entry["status"] != "passed_over"}
    failed = {host: found[0] for host, entry in judged.items() if (found := reasons(entry["findings"]) or shared)}
    return failed or ({some_host: shared[0]} if shared else {})


def fleet_findings(report: Mapping[str, Any]) -> list[Entry]:
    """Without an unread cluster that its members name already."""
    told = {
        each["message"] for entry in report["nodes"].values() for each in filter(is_unread_cluster, entry["findings"])
    }
    return [finding for finding in report["findings"] if finding["message"] not in told]


def is_derived(finding: Entry) -> bool:
    return any(finding["code"] == code.name for code in codes.OF_THE_FLEET)


def is_unread_cluster(finding: Entry) -> bool:
    return bool(finding["code"] == CLUSTER_UNREACHABLE.name)


def as_text(finding: Entry) -> str:
    return str(Finding(finding["code"], finding["severity"], finding["message"], finding["remedy"]))


def _entry(host: str, examined: Examined, surroundings: Surroundings | None, unread_cluster: Entry | None) -> Entry:
    member = examined.member
    node, layers = judge(host, examined, surroundings)
    facts = {
        "node": node.name if node else None,
        "node_uid": node.uid if node else None,
        "boot_id": member.system.boot_id,
        "os": f"{member.system.os_id} {member.system.os_version}".rstrip(),
        "kernel": member.kernel,
        "gpus": examined.cards,
        "gpu_count": len(member.device_ids),
        "driver_version": member.driver_version,
        "toolkit_version": examined.toolkit_version,
        "runtime": member.runtime.kind,
        "runtime_version": member.runtime.version or None,
        "mig": member.details.mig_instances if member.details else None,
        "sharing": node.labels.get(labels.SHARING) if node else None,
        "allocatable": _allocatable(node) if node else None,
        "hardware": _hardware(member.hardware) if member.hardware else None,
    }
    findings = _errors_first([_as_stored(each, name) for name, layer in zip(LAYERS, layers) for each in layer.findings])
    healthy = "ok" if any(layer.owner for layer in layers) else "passed_over"
    entry = {
        "status": findings[0]["severity"] if findings else healthy,
        "first_fault": findings[0]["code"] if findings else None,
        "findings": findings,
        "layers": _layers(layers),
        "facts": facts,
        "description": describe(member),
    }
    needs_cluster = member.in_cluster and member.runs_containers
    return not_checked(entry, unread_cluster) if unread_cluster and needs_cluster else entry


def _allocatable(node: KubeNode) -> dict[str, int]:
    """Under DRA, a Node offers devices in place of resources."""
    return {**node.allocatable, **Counter(f"{DRA_DRIVER}/{kind}" for kind in node.dra_devices)}


def _hardware(hardware: Hardware) -> Entry:
    return {
        "action": hardware.action,
        "unknown": hardware.unknown,
        "gpus": [{**gpu.outline, "board": gpu.board, "traits": gpu.traits} for gpu in hardware.gpus],
        "rdma_ports": hardware.rdma_ports,
    }


def _unread(finding: Finding) -> Entry:
    return {
        "status": "error",
        "first_fault": finding.code,
        "findings": [{**_as_stored(finding, None), "severity": "error"}],
        "layers": _layers([Layer() for __ in LAYERS]),
        "facts": None,
        "description": None,
    }


def _layers(layers: Sequence[Layer]) -> Entry:
    def status(index: int, layer: Layer) -> str:
        if layer.findings:
            return "error" if layer.is_broken else "warning"
        if layer.owner is None:
            return "unchecked"
        return "ok" if all(each.works for each in layers[: index + 1]) else "blocked"

    return {LAYERS[index]: {"owner": each.owner, "status": status(index, each)} for index, each in enumerate(layers)}


def _as_stored(finding: Finding, layer: str | None) -> Entry:
    texts = {"message": redact(finding.message), "remedy": finding.remedy}
    return {
        "code": finding.code,
        "severity": finding.severity,
        "layer": layer,
        **texts,
        "first_seen": None,
        "change": None,
    }
