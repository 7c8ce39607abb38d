"""Which taints the stack's pods get past."""

from __future__ import annotations

from ...module_utils._cluster import marks, snapshot
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import Values, get
from .._charts.catalogue import numbers
from .._charts.defaults import gpu_node_tolerations
from .._charts.wanted import OPERATOR, Wanted
from .._settings.handoff import StackSettings
from .installation import Installation
from .labels import taint_text, tolerates
from .member import Placed
from .node_change import our_taints

# Every chart's own, and those that Kubernetes lets any DaemonSet past.
_ALWAYS_TOLERATED = ("nvidia.com/gpu", "node.kubernetes.io/", marks.TAINT["key"])
# The charts' controllers tolerate the first, and the others pass.
_NO_BAR = ("node-role.kubernetes.io/control-plane", "node.kubernetes.io/", marks.TAINT["key"])


def tolerations_of(desired: StackSettings) -> tuple[dict[str, str], ...]:
    """A migration's taint is tolerated from the start, since adding it later would restart every operand."""
    taints = (*desired.taints, *desired.tolerated_taints, marks.TAINT)
    return tuple({"key": taint["key"], "operator": "Exists", "effect": taint["effect"]} for taint in taints)


def controller_tolerations(fleet: list[Placed], cluster: Cluster, desired: StackSettings) -> tuple[dict[str, str], ...]:
    """The operator and its like go to reserved GPU nodes only in a cluster that has no other place for them."""
    reserving = any(taint["effect"] != "PreferNoSchedule" for taint in desired.taints)
    reserved = {placed.node.name for placed in fleet if reserving}
    if any(node.name not in reserved and _takes_controllers(node) for node in cluster.nodes):
        return ()
    return tuple(each for each in tolerations_of(desired) if each["key"] != marks.TAINT["key"])


def _takes_controllers(node: KubeNode) -> bool:
    return all(taint["effect"] == "PreferNoSchedule" or taint["key"].startswith(_NO_BAR) for taint in node.taints)


def stack_tolerations(wanted: Wanted, values: Values) -> list[list[dict[str, str]]]:
    """For each kind of pod that the release runs on GPU nodes, those in the merged values."""
    paths = gpu_node_tolerations(wanted.stack, numbers(wanted.chart_version))
    return [
        [each for each in get(values, path, []) if isinstance(each, dict)]
        for path in paths
        if wanted.nfd or ".worker." not in path
    ]


def scheduling_warnings(
    placed: Placed, found: Installation, desired: StackSettings, tolerations: list[list[dict[str, str]]]
) -> list[Finding]:
    hard = [taint for taint in (*placed.node.taints, *desired.taints) if taint["effect"] != "PreferNoSchedule"]
    ours = our_taints(placed.node)
    findings = [
        codes.TAINT_NOT_TOLERATED.finding(
            f"Taint {taint_text(taint)} keeps the stack's pods off this node.",
            "List it in operator_handoff_tolerated_taints.",
        )
        for taint in hard
        if not tolerates(list(tolerations_of(desired)), taint)
        and not taint["key"].startswith(_ALWAYS_TOLERATED)
        and taint_text(taint) not in ours
        and not all(tolerates(each, taint) for each in tolerations)
    ]
    for worker in found.foreign(snapshot.NFD) if desired.stack == OPERATOR else ():
        findings += [
            codes.TAINT_NOT_TOLERATED.finding(
                f"NFD's worker {worker} does not tolerate {taint_text(taint)}, and the operator needs its labels.",
                "Add the toleration where that NFD is installed.",
            )
            for taint in desired.taints
            if taint in hard and not tolerates(worker.tolerations, taint)
        ]
    return findings
