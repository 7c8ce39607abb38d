"""How far this run has taken one node. A later run needs none of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Union

from ...module_utils._common.findings import Finding
from .operation import Route

# Why a node is not drained: the run has stopped, a neighbour works on it, or these pods must finish.
Obstacle = Union[str, Finding, list[str]]


@dataclass
class Failure:
    step: str
    cause: str
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Boots:
    """The host's boot as it was last seen."""

    boot_id: str


@dataclass
class NodeProgress:
    # Seconds since the epoch. None until it has a slot.
    started: float | None = None
    not_started: str | None = None
    # Whether it goes in step with other hosts, which then cannot end before it.
    in_batch: bool = False
    route: Route = field(default_factory=Route)
    step: str = "slot"
    at_end: bool = False
    skipped_for: list[str] = field(default_factory=list)
    # Why it is skipped, if not for pods.
    skipped: Finding | None = None
    # The first, and that of the attempt to go back.
    failures: list[Failure] = field(default_factory=list)
    seconds_waiting: float = 0
    # When it left service, and when it returned.
    since: float | None = None
    until: float | None = None

    def call_off(self, obstacle: Obstacle | None) -> None:
        if isinstance(obstacle, Finding):
            self.skipped = obstacle
        elif isinstance(obstacle, list):
            self.skipped_for = obstacle or self.skipped_for
        elif obstacle:
            self.not_started = obstacle

    @property
    def is_called_off(self) -> bool:
        return bool(self.skipped_for or self.skipped or self.not_started)

    @property
    def must_undo(self) -> bool:
        return self.started is not None and bool(self.route.steps) and (bool(self.failures) or self.is_called_off)
