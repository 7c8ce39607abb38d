"""The test pod that decides whether a node which has offered GPUs returns to service."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.findings import Finding, Refusal
from .._handoff.labels import is_for_vms
from .._handoff.member import Placed
from .._handoff.proof import once_free
from .._handoff.trial import Subject, pod_faults
from .._handoff.waiting import Waiter
from .._migration import final_test
from .._migration.node_plan import resources_of
from .._migration.service import offer_fault
from .._rollout.context import Context


def offered_now(context: Context, node: str | None) -> dict[str, int]:
    nodes = context.looking.around(node).cluster().nodes if node else []
    return resources_of(nodes[0]) if nodes else {}


def could_not_run(context: Context, cluster: Cluster, fleet: Mapping[str, Placed]) -> dict[str, Finding]:
    """By host, before any is drained."""
    nodes = {host: each.node for host, each in fleet.items() if _is_tested(cluster, each.node)}
    accesses, (stack, __, verify) = (
        (context.looking, None if context.task.check_mode else context.acting),
        context.handoff,
    )
    return final_test.blockers(nodes, cluster, accesses, (stack, verify), is_rollback=False) if nodes else {}


def run_final_test(context: Context, node: str, before: Mapping[str, int], driver_version: str | None) -> None:
    """Waits until the Node offers what it did, and then runs a pod on a GPU."""
    stack, __, verify = context.handoff
    waiter = Waiter(context.looking.around(node), context.say, verify.verify_timeout)
    waiter.for_nodes([node], partial(offer_fault, before))
    cluster = waiter.last_seen
    if cluster is None or not _is_tested(cluster, cluster.nodes[0]):
        return
    subjects, access = {node: Subject(cluster.nodes[0], driver_version)}, context.acting.around(node)
    seconds = min(verify.verify_timeout, verify.verify_pod_timeout)
    if fault := once_free(lambda: pod_faults(subjects, cluster, access, stack, verify).get(node), seconds, context.say):
        raise Refusal(fault)


def _is_tested(cluster: Cluster, node: KubeNode) -> bool:
    return bool(resources_of(node)) and not is_for_vms(cluster, node)
