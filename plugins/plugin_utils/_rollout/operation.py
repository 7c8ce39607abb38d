"""What the engine asks of an operation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.nodes import KubeNode
from .context import Context, Step
from .queue import Entry

HOOKS = ("before_drain", "before_uncordon")


@dataclass(frozen=True)
class Route:
    """The steps that one node has ahead."""

    steps: list[str] = field(default_factory=list)
    # What the hooks and Events call it.
    direction: str = ""
    # Why there are no steps: the pods that must finish, or else in words.
    skipped_for: list[str] = field(default_factory=list)
    reason: str = ""
    # Whether it only takes back what the node's first steps did.
    is_undo: bool = False


@dataclass(frozen=True)
class Left:
    """How a node is left after a failure."""

    is_out: bool
    # Whether the same command goes on from here, and the playbook that would go back instead.
    is_unfinished: bool = False
    resume_with: str | None = None
    undo_with: str | None = None
    # The word for an end that the operation has chosen, and whose finding says all.
    outcome: str | None = None


class Operation(Protocol):
    """Steps are safe to repeat. The engine's own are save, cordon, drain, verify, uncordon, settle and HOOKS."""

    # The role whose change.yml runs between the drain and the check.
    role: str
    # Whether a node that another controller is working on is waited for.
    minds_neighbours: bool
    # The work of each step on the host, and in the cluster once its checkpoint is passed.
    on_node: Mapping[str, Step]
    in_cluster: Mapping[str, Step]

    def needs_slot(self, context: Context) -> bool: ...

    def observe(self, context: Context, *, undoing: bool) -> None:
        """Reads the host afresh: its slot may come hours after the plan, and another job may have had it."""

    def route(self, context: Context, entry: Entry) -> Route:
        """May refuse."""

    def route_after_failure(self, context: Context, entry: Entry) -> Route:
        """Without steps, the node stays as it is."""

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint: ...

    def summary(self, context: Context, step: str) -> str: ...

    def finished(self, context: Context) -> str:
        """The word for a node that has come to its end."""

    def left(self, context: Context, node: KubeNode | None) -> Left: ...
