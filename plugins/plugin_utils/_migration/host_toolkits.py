"""The nodes that keep their own toolkit must go on starting GPU pods: they take what a drain evicts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from ...module_utils._cluster import marks
from ...module_utils._cluster.driver_source import DriverSetup
from ...module_utils._cluster.hook_setup import HOOK_VARIABLE
from ...module_utils._cluster.snapshot import Cluster, KubeNode, Operand
from ...module_utils._common import wait
from ...module_utils._common.codes import cdi_hook as hook_codes
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding, Refusal
from .._handoff import cdi_hook, labels, serving
from .._handoff.cdi_hook import PLUGIN, TOOLKIT, Hook, keeps_own_toolkit
from .._handoff.member import HOST, Placed
from .._handoff.trial import is_busy
from .._handoff.waiting import Waiter
from .node_plan import NodePlan
from .preparation import Preparation

_ATTEMPTS, _PAUSE = 3, 5
_PLUGIN_APP = "nvidia-device-plugin-daemonset"


def plan_hook(
    cluster: Cluster, seen: Sequence[Placed], preparation: Preparation | None, node_plans: Iterable[NodePlan]
) -> Hook | None:
    """The hook that some node needs during the run or after it."""
    setup = preparation.enablement.setup if preparation else None
    if setup and (cluster.policy is None or cluster.policy.cdi):
        _refuse_purged_hook(setup)
    states = [
        *(node.labels for node in cluster.nodes),
        *(preparation.opt_outs.labels.values() if preparation else ()),
        *(node_plan.labels_in for node_plan in node_plans),
    ]
    hook = cdi_hook.running_hook(cluster, setup) if any(map(keeps_own_toolkit, states)) else None
    if hook and preparation:
        served = [each for each in seen if each.member.toolkit == HOST and each.node.labels.get(PLUGIN) == "true"]
        cdi_hook.refuse_read_only(hook, served)
    return hook


def _refuse_purged_hook(setup: DriverSetup) -> None:
    if (path := setup.hook.plugins_hook).startswith(("/usr/bin/", "/bin/")):
        raise hook_codes.CDI_HOOK_UNAVAILABLE.refusal(
            f"devicePlugin.env sets {HOOK_VARIABLE} to {path}, which a migration purges with the host's toolkit.",
            "Remove that variable from the operator's values.",
        )


def witnesses(cluster: Cluster, preparation: Preparation, moving: Collection[str]) -> list[str]:
    """The Nodes that offer GPUs with their own toolkit; first those that will go on doing so."""
    guarded, leaving = set(preparation.opt_outs.guarded[TOOLKIT]), set(moving)
    found = [
        node
        for node in cluster.nodes
        if (node.name in guarded or keeps_own_toolkit(node.labels) or _is_standalone(node))
        and marks.RECORD not in node.annotations
        and node.ready
        and serving.offered(node)
        and not labels.is_for_vms(cluster, node)
    ]
    return [node.name for node in sorted(found, key=lambda node: (node.name in leaving, node.cordoned))]


def restarted(names: Sequence[str], cluster: Cluster) -> list[KubeNode]:
    """Those whose plugin has the new values and offers GPUs again. A pod on any other would prove nothing."""
    path = _wanted_path(cluster)
    current = {pod.node for pod in _ready_plugins(cluster) if pod.cdi_hook == path}
    nodes = {node.name: node for node in cluster.nodes if node.ready and serving.offered(node)}
    return [
        nodes[name]
        for name in names
        if name in nodes and (path is None or _is_standalone(nodes[name]) or name in current)
    ]


def stalled_plugin(names: Sequence[str], waiter: Waiter) -> Operand | None:
    """A plugin pod to restart, if its DaemonSet updates none in time: one node that is down stops a rolling update."""
    if not (names and waiter.until_none(partial(_unrestarted, names)) and (cluster := waiter.last_seen)):
        return None
    path = _wanted_path(cluster)
    operated = {node.name for node in cluster.nodes if not _is_standalone(node)} if path else set()
    outdated = {pod.node: pod for pod in _ready_plugins(cluster) if pod.node in operated and pod.cdi_hook != path}
    return next((outdated[name] for name in names if name in outdated), None)


def prove_one(
    names: Sequence[str],
    waiter: Waiter,
    run_pod: Callable[[Cluster, KubeNode], Finding | None],
    pause: Callable[[float], None] = wait.pause,
) -> list[Finding]:
    """Returns warnings. One node may be full or broken for its own reasons, and a new plugin takes a moment."""
    faults: dict[str, Finding] = {}
    for attempt in range(_ATTEMPTS if names else 0):
        if left := waiter.until_none(partial(_unrestarted, names)):
            raise Refusal(*left)
        if (cluster := waiter.last_seen) is None:
            raise AssertionError("a wait reads the cluster at least once")
        ready = restarted(names, cluster)
        node = next((each for each in ready if each.name not in faults), ready[0])
        pause(_PAUSE if attempt and node.name in faults else 0)
        fault = run_pod(cluster, node)
        if fault is None:
            faults.pop(node.name, None)
            return [replace(each, severity="warning") for each in faults.values() if not is_busy(each)]
        faults[node.name] = replace(fault, message=f"Node {node.name}, which keeps its own toolkit: {fault.message}")
    if errors := [each for each in faults.values() if not is_busy(each)]:
        raise Refusal(*(replace(each, message=f"No node is drained. {each.message}") for each in errors))
    return [replace(each, severity="warning") for each in faults.values()][:1]


def _is_standalone(node: KubeNode) -> bool:
    return marks.STANDALONE in node.labels


def _wanted_path(cluster: Cluster) -> str | None:
    policy = cluster.policy
    has_plugin = any(PLUGIN in each.selector and cdi_hook.NAME not in each.name for each in cluster.daemon_sets)
    return policy.setup.hook.plugins_hook if policy and policy.cdi and has_plugin else None


def _ready_plugins(cluster: Cluster) -> list[Operand]:
    return [each for each in cluster.operands if each.ready and each.app == _PLUGIN_APP]


def _unrestarted(names: Sequence[str], cluster: Cluster) -> list[Finding]:
    if restarted(names, cluster):
        return []
    trouble = next((serving.operand_trouble(cluster, node) for node in cluster.nodes if node.name == names[0]), "")
    return [
        codes.OPERAND_NOT_READY.finding(
            f"No node with its own toolkit offers GPUs through the restarted device plugin yet.{trouble}",
            "No node is drained. Read the device plugin's log, fix that, and run again.",
        )
    ]
