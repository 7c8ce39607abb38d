"""Follow the operator while it replaces the pods that a new release has outdated."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes.audit import OPERAND_IMAGE_UNAVAILABLE
from ...module_utils._common.codes.handoff import OPERAND_NOT_READY
from ...module_utils._common.findings import Finding, Refusal
from . import driver_upgrade
from .rolls import DRIVER, TOOLKIT, Part, pods_of

WATCHED = (DRIVER, TOOLKIT)
# The operator reacts to a changed ClusterPolicy at once, but a new chart restarts it first.
UPTAKE_SECONDS = 120
# A return to an earlier driver ends a dead end, but only at the operator's next pass.
_DEAD_END_SECONDS = 30

Faults = Callable[[Cluster], list[Finding]]


@dataclass(frozen=True)
class Watch:
    # By the name of a part, the Nodes on which its pod is replaced.
    nodes: dict[str, list[str]] = field(default_factory=dict)
    # By the name of a part whose template changes, its DaemonSets with their generations until then.
    generations: dict[str, dict[str, str]] = field(default_factory=dict)
    # By Node, the change that starts its failed upgrade again.
    retries: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)


def generations_of(part: Part, cluster: Cluster) -> dict[str, str]:
    named = (each for each in cluster.daemon_sets if re.search(part.pods, each.name.partition("/")[2]))
    return {each.name: each.generation for each in named}


def not_taken_up(watch: Watch, cluster: Cluster) -> list[Finding]:
    """Until its template has changed, every pod looks up to date."""
    return [
        OPERAND_NOT_READY.finding(
            f"The operator has not changed its {part.name} DaemonSet.",
            "If the operator runs, the new values need no new pods. If not, run gpufleet.nvidia.verify once it does.",
        )
        for part in WATCHED
        if watch.generations.get(part.name) == generations_of(part, cluster)
    ]


class Progress:
    def __init__(self, watch: Watch, clock: Callable[[], float] = time.monotonic) -> None:
        self._watch, self._clock = watch, clock
        self._nodes = {part: set(names) for part, names in watch.nodes.items()}
        self._stuck_since: float | None = None
        self._awaits_jobs = False

    def follow(self, until_none: Callable[[Faults], object]) -> list[Finding]:
        """`until_none` waits for one timeout, which is granted again for as long as nodes finish."""
        left: list[Finding] = []

        def remember(cluster: Cluster) -> list[Finding]:
            left[:] = self.unfinished(cluster)
            return left

        before = sum(map(len, self._watch.nodes.values()))
        while until_none(remember) and len(left) < before:
            before = len(left)
        if left and not self._awaits_jobs:
            raise Refusal(*left[:10])
        # The values tell the operator to wait for these jobs, which may take days.
        return left[:1]

    def unfinished(self, cluster: Cluster) -> list[Finding]:
        """Raises a Refusal once the operator has stayed at a dead end."""
        watched = [
            (part, node)
            for part in WATCHED
            for node in cluster.nodes
            if node.name in self._nodes.get(part.name, ()) and driver_upgrade.is_deployed(node, part.name)
        ]
        self._refuse_lasting(list(_dead_ends(cluster, watched)))
        states = [driver_upgrade.state_of(node) for __, node in watched]
        self._awaits_jobs = driver_upgrade.WAITING_FOR_JOBS in states
        # The node that the operator is working on is the one to tell of.
        watched.sort(key=lambda pair: driver_upgrade.state_of(pair[1]) == driver_upgrade.REQUIRED)
        return [fault for part, node in watched if (fault := _unfinished(part, cluster, node))]

    def _refuse_lasting(self, dead_ends: list[Finding]) -> None:
        if not dead_ends:
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = self._clock()
        elif self._clock() - self._stuck_since >= _DEAD_END_SECONDS:
            raise Refusal(*dead_ends)


def _dead_ends(cluster: Cluster, watched: list[tuple[Part, KubeNode]]) -> Iterator[Finding]:
    yield from filter(None, (driver_upgrade.dead_end(cluster, node) for part, node in watched if part is DRIVER))
    names = {node.name for part, node in watched if part is TOOLKIT}
    for pod in pods_of(TOOLKIT, cluster):
        if pod.node in names and driver_upgrade.cannot_pull(pod) and driver_upgrade.is_current(cluster, pod):
            yield OPERAND_IMAGE_UNAVAILABLE.finding(
                f"Pod {pod.name} on Node {pod.node} cannot pull an image. {pod.trouble}",
                "Publish the image or correct the values, and run again.",
            )


def _unfinished(part: Part, cluster: Cluster, node: KubeNode) -> Finding | None:
    if part is DRIVER and driver_upgrade.is_skipped(node):
        return None
    if part is DRIVER and (fault := driver_upgrade.upgrade_fault(cluster, node)):
        return fault
    pods = [pod for pod in cluster.operands_on(node.name) if re.search(part.pods, pod.app)]
    if any(pod.ready and driver_upgrade.is_current(cluster, pod) for pod in pods):
        return None
    troubles = "".join(f" {pod.trouble}" for pod in pods if not pod.ready)
    return OPERAND_NOT_READY.finding(
        f"Node {node.name} has no new and Ready {part.name} pod.{troubles}".rstrip(),
        "Read that pod's log and the operator's. The operator goes on; gpufleet.nvidia.verify shows how far it is.",
    )
