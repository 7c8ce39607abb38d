"""What is checked for all nodes before the first leaves service, and the queue that comes of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._cluster import losses, marks
from ...module_utils._cluster.drain_check import DrainCheck
from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.findings import Refusal
from .._handoff.labels import is_gpu_node
from .._reports.tables import abridge
from .context import Context
from .queue import Entry, Queue, in_order, limit_of

NO_DRAIN = DrainCheck([], [], [])


@dataclass
class Lineup:
    """The nodes that are to leave service."""

    entries: list[Entry] = field(default_factory=list)
    # Their gpufleet_max_unavailable, and the Nodes of which that may be a percentage.
    limits: list[str] = field(default_factory=list)
    nodes: Sequence[KubeNode] = ()
    refuges: list[list[str]] = field(default_factory=list)

    def add(self, host: str, node: KubeNode | None, drain_check: DrainCheck, limit: str, *, resumed: bool) -> None:
        is_in_service = node is not None and not (node.cordoned or marks.is_out_of_service(node.annotations))
        # Draining a node that somebody has put back in service is a new disruption.
        resumed = resumed and not (is_in_service and drain_check is not NO_DRAIN)
        load = 2 if drain_check.waits_for else int(drain_check.is_busy)
        # A cordoned Node uses up the limit, so an unfinished one that is in service could not pass it.
        load = int(node is not None and not node.cordoned) if resumed else load
        self.entries.append(
            Entry(host, node.name if node else None, resumed, load, node is not None and node.runs_etcd)
        )
        self.limits.append(limit)
        self.refuges += drain_check.refuges


def spare_work(drain_checks: Mapping[str, DrainCheck]) -> dict[str, list[str]]:
    """By Node, the pods for which it is skipped. Data at stake refuses the whole run, to name all at once."""
    if at_stake := {node: each.with_data for node, each in drain_checks.items() if each.with_data and not each.awaited}:
        raise Refusal(losses.data_finding(at_stake))
    return {node: each.awaited for node, each in drain_checks.items() if each.awaited}


def drain_lines(drain_check: DrainCheck, *, is_only_member: bool) -> list[str]:
    lines = [f"Wait for pod {abridge(drain_check.waits_for)} to finish"] if drain_check.waits_for else []
    lines += ["The API server is down meanwhile: etcd has too few members to bear that"] if is_only_member else []
    return lines + drain_check.evictions


def lacks_spare_members(node: KubeNode, nodes: Collection[KubeNode]) -> bool:
    return node.runs_etcd and sum(each.runs_etcd for each in nodes) < 3


def queue_up(context: Context, operation: str, lineup: Lineup, *, goes_on: bool = False) -> Queue:
    """With `goes_on`, the failures of this run's earlier queue still count. Check mode starts no node."""
    counted = {*(node.name for node in lineup.nodes if is_gpu_node(node)), *(e.node or e.host for e in lineup.entries)}
    earlier = context.files.find(Queue) if goes_on else None
    queue = Queue(
        operation=operation,
        entries=in_order(lineup.entries),
        limit=limit_of(lineup.limits, len(counted)),
        max_failures=context.settings.gpufleet.max_failures,
        refuges=lineup.refuges,
        uncordoned=[
            each.name for each in lineup.nodes if marks.is_out_of_service(each.annotations) and not each.cordoned
        ],
        is_single_node=len(lineup.nodes) == 1,
        failures=earlier.failures if earlier else 0,
    )
    context.files.write(Queue() if context.task.check_mode else queue)
    return queue


def warn_of_forks(context: Context, queue: Queue) -> None:
    forks = int(context.task.vars.get("ansible_forks") or queue.limit)
    if forks < min(queue.limit, len(queue.entries)):
        context.task.say(f"Only {forks} nodes go at once, not {queue.limit}. For more, add --forks {queue.limit}.")
