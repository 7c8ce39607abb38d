"""Whether the merged values leave every node its GPUs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...module_utils._cluster import workloads
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.value_tree import Values, get
from .._charts.wanted import DEVICE_PLUGIN, DRA, OPERATOR
from .._reports.tables import abridge
from . import labels
from .decide import Decision
from .member import HOST, Placed, hosts_of

_NODE_SELECTOR = {DEVICE_PLUGIN: "nodeSelector", DRA: "kubeletPlugin.nodeSelector"}
# NFD, GFD or this run may yet write these.
_LABELS_TO_COME = ("feature.node.kubernetes.io/", "nvidia.com/")


def check_fit(decision: Decision, cluster: Cluster) -> list[Finding]:
    """Returns the warnings, and refuses the rest."""
    wanted, values = decision.wanted, decision.rendered.values
    serving = [placed for placed in decision.fleet if placed.member.runs_containers]
    read = {placed.node.name for placed in decision.fleet}
    unread = [node for node in cluster.nodes if node.name not in read and labels.is_gpu_node(node)]
    nodes = [node for node in (*(placed.node for placed in serving), *unread) if not labels.is_for_vms(cluster, node)]
    if wanted.stack != OPERATOR:
        findings = list(_unselected(nodes, values, _NODE_SELECTOR[wanted.stack]))
    else:
        findings = [] if wanted.allocator == DRA else [*_turned_to_vms(nodes, values), *_unhandled(serving, values)]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise Refusal(*errors)
    return findings


def _turned_to_vms(nodes: list[KubeNode], values: Values) -> Iterator[Finding]:
    default = workloads.default_workload(values)
    if names := [node.name for node in nodes if workloads.workload_of(node.labels, default) in workloads.FOR_VMS]:
        yield codes.VALUES_CONFLICT.finding(
            f"With your sandboxWorkloads, Node {abridge(names)} would give its GPUs to VMs, without a drain.",
            f"Label it {workloads.LABEL}={workloads.CONTAINER}, or give it operator_handoff_workload=vm-passthrough.",
        )


def _unhandled(serving: list[Placed], values: Values) -> Iterator[Finding]:
    """Only the operator's toolkit sets up the handler or the NRI plugin that gives the operands their GPUs."""
    own = [placed for placed in serving if placed.member.toolkit == HOST]
    if own and get(values, "cdi.nriPluginEnabled"):
        yield codes.VALUES_CONFLICT.finding(
            f"cdi.nriPluginEnabled needs the operator's toolkit, and {hosts_of(own)} has its own.",
            "Remove it from your values.",
        )
    name = get(values, "operator.runtimeClass") or "nvidia"
    known = [placed for placed in own if placed.member.runtime.has_handler is not None]
    if name != "nvidia" and (lacking := [each for each in known if name not in each.member.runtime.nvidia_handlers]):
        yield codes.VALUES_CONFLICT.finding(
            f"operator.runtimeClass names no NVIDIA runtime handler of {hosts_of(lacking)}, "
            "where the operands would not start.",
            "Remove it from your values: the handler's name is nvidia.",
        )


def _unselected(nodes: list[KubeNode], values: Values, path: str) -> Iterator[Finding]:
    selector = get(values, path)
    wanted = {
        key: str(value)
        for key, value in (selector.items() if isinstance(selector, dict) else ())
        if value is not None and not key.startswith(_LABELS_TO_COME)
    }
    if left := [node for node in nodes if not wanted.items() <= node.labels.items()]:
        finding = codes.VALUES_CONFLICT.finding(
            f"Your {path} leaves out Node {abridge([node.name for node in left])}, whose pods would get no GPU.",
            "Label that Node, or change the selector.",
        )
        in_use = any(any(node.allocatable.values()) or node.dra_devices for node in left)
        yield finding if in_use else replace(finding, severity="warning")
