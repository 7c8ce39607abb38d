"""The nodes of a rollout in their order, and the rule by which the next one starts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

# A node has not asked yet, waits for a slot, waits for something of its own, has a slot, or has ended.
PENDING, WAITING, HELD = "pending", "waiting", "held"
RUNNING, WAITING_FOR_JOBS = "running", "waiting for jobs"
ENDED, LEFT_OUT = "ended", "left out of service"
START, WAIT, HOLD, STOP = "start", "wait", "hold", "stop"
EARLIER_FAILURE, PAST_DEADLINE = "an earlier node failed", "past the deadline"
# Workers that were forked together ask within this time. A later one may have no fork yet.
_HEAD_START = 3


@dataclass
class Entry:
    host: str
    # None outside a cluster.
    node: str | None = None
    # Whether an earlier run has left it unfinished.
    resumed: bool = False
    # How much a drain would disturb: no GPU pod, GPU pods, or pods to wait for. If resumed, whether it is in service.
    load: int = 0
    runs_etcd: bool = False
    state: str = PENDING


@dataclass
class Queue:
    operation: str = ""
    entries: list[Entry] = field(default_factory=list)
    limit: int = 1
    max_failures: int = 0
    # Groups of Nodes of which one must stay in service, for an essential pod to go to.
    refuges: list[list[str]] = field(default_factory=list)
    # Nodes that the plan found out of service although they are not cordoned.
    uncordoned: list[str] = field(default_factory=list)
    is_single_node: bool = False
    failures: int = 0
    canary_passed: bool = False
    # Seconds that the slowest node has taken so far.
    longest: float = 0

    def entry(self, host: str) -> Entry:
        return next(each for each in self.entries if each.host == host)

    @property
    def pending(self) -> list[str]:
        return [each.host for each in self.entries if each.state == PENDING]

    def having(self, *states: str) -> list[Entry]:
        return [each for each in self.entries if each.state in states]


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (not entry.resumed, entry.load))


def limit_of(settings: Iterable[str], nodes: int) -> int:
    """The strictest host's. A percentage is rounded down, but never to nothing."""
    return min((max(1, nodes * int(each[:-1]) // 100) if "%" in each else int(each) for each in settings), default=1)


def reason_to_stop(queue: Queue, entry: Entry, now: float, deadline: float | None) -> str | None:
    """A node that is already out of service is only helped by going on."""
    if entry.resumed:
        return None
    if queue.failures > queue.max_failures:
        return EARLIER_FAILURE
    if len(queue.having(LEFT_OUT)) >= queue.limit:
        return "failed nodes fill gpufleet_max_unavailable"
    return PAST_DEADLINE if is_too_late(queue, now, deadline) else None


def is_too_late(queue: Queue, now: float, deadline: float | None) -> bool:
    return deadline is not None and now + queue.longest >= deadline


def admit(queue: Queue, entry: Entry, waited: float) -> str:
    """Whether this job lets the node start. The Lease then speaks for all jobs."""
    active = queue.having(RUNNING, WAITING_FOR_JOBS)
    if entry.resumed:
        ahead = [each for each in queue.having(PENDING, WAITING) if each.resumed and each.load < entry.load]
        return START if len(active) < queue.limit and not ahead else WAIT
    out = [*active, *queue.having(LEFT_OUT)]
    if len(out) >= queue.limit or not may_go_on(queue, entry):
        return WAIT
    for earlier in queue.entries[: queue.entries.index(entry)]:
        if earlier.state == WAITING or (earlier.state == PENDING and (earlier.resumed or waited < _HEAD_START)):
            return WAIT
    # The plan has shown that each node may be out alone.
    return HOLD if active and _strands(queue.refuges, [each.node for each in (*out, entry)]) else START


def may_go_on(queue: Queue, entry: Entry) -> bool:
    """Until one node has come back well, only one is at risk. One that waits for jobs holds nobody up."""
    return queue.canary_passed or entry.resumed or all(each is entry for each in queue.having(RUNNING))


def batches(queue: Queue, hosts: Sequence[str]) -> dict[str, list[list[str]]]:
    """For a play whose hosts go in step. Each has as many nodes as may be out together."""
    entries = {each.host: each for each in queue.having(PENDING)}
    resumed, fresh = ([entries[h] for h in hosts if h in entries and entries[h].resumed == first] for first in (1, 0))
    parts = {"unfinished": in_order(resumed), "canary": fresh[:1], "others": fresh[1:]}
    return {name: list(_filled(queue, part)) for name, part in parts.items()}


def _filled(queue: Queue, entries: Sequence[Entry]) -> Iterator[list[str]]:
    batch: list[Entry] = []
    for entry in entries:
        is_full = len(batch) >= queue.limit or (entry.runs_etcd and any(each.runs_etcd for each in batch))
        if batch and (is_full or _strands(queue.refuges, [each.node for each in (*batch, entry)])):
            yield [each.host for each in batch]
            batch = []
        batch.append(entry)
    if batch:
        yield [each.host for each in batch]


def _strands(refuges: Sequence[Sequence[str]], out: Collection[str | None]) -> bool:
    return any(set(group) <= set(out) for group in refuges)
