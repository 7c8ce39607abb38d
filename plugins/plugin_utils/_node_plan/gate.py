"""Which steps run now, which when the node has a slot, and which wait for permission."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from ...module_utils._common.codes import node as codes
from ...module_utils._common.findings import Code
from .builder import Impact, PlanBuilder, Step


class Stage(IntEnum):
    """How far the node is out of service."""

    ONLINE = 0
    # Within gpufleet_max_unavailable, with its pods still there.
    IN_SLOT = 1
    DRAINED = 2


@dataclass(frozen=True)
class Need:
    stage: Stage
    permitted: bool = True
    variable: str = ""
    code: Code | None = None


@dataclass
class Gated:
    now: list[Step] = field(default_factory=list)
    later: list[Step] = field(default_factory=list)
    # The stage that the later steps need.
    stage: Stage = Stage.ONLINE
    denied: list[tuple[Step, Need]] = field(default_factory=list)
    # Permitted, but after a denied step.
    blocked: list[Step] = field(default_factory=list)


def gate(builder: PlanBuilder, stage: Stage) -> Gated:
    """Steps build on those before them, so all that follow a held-back step wait with it.

    A restart is the exception: nothing builds on it, and a permitted reboot does its work too.
    """
    gated = Gated()
    blocked = False
    for step in builder.steps:
        need = _need(builder, step)
        if not need.permitted:
            gated.denied.append((step, need))
            blocked = blocked or step.impact is not Impact.RESTART
        elif blocked:
            gated.blocked.append(step)
        elif gated.later or need.stage > stage:
            gated.later.append(step)
            gated.stage = max(gated.stage, need.stage)
        else:
            gated.now.append(step)
    return gated


def _need(builder: PlanBuilder, step: Step) -> Need:
    fleet, node = builder.settings.gpufleet, builder.node
    if step.impact is Impact.OUTAGE:
        return Need(Stage.DRAINED, fleet.allow_reboot, "gpufleet_allow_reboot", codes.REBOOT_PENDING)
    if step.impact is Impact.RESTART and node.kubelet.cluster_member:
        stage = Stage.DRAINED if builder.settings.container_toolkit.drain_before_restart else Stage.IN_SLOT
        return Need(stage, fleet.allow_restart, "gpufleet_allow_restart", codes.RESTART_PENDING)
    if step.impact is Impact.RELOAD and node.exposed_containers:
        # A node that may be rebooted loses these containers anyway.
        permitted = fleet.allow_restart or (fleet.allow_reboot and bool(builder.reboot_reasons))
        return Need(Stage.DRAINED, permitted, "gpufleet_allow_restart", codes.RELOAD_PENDING)
    return Need(Stage.ONLINE)
