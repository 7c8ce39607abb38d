"""A new operation is a file in this package, and its rows here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from .._migration.record import DIRECTIONS
from .._rollout.context import Step
from .._rollout.operation import Operation
from . import audit, handoff, migration_plan, render, site, verify
from .migration import Migration
from .operator_upgrade import OperatorUpgrade
from .patch import PatchOperation
from .repair import Repair
from .retire import Retire

# By the name under which their nodes are queued.
OPERATIONS: Mapping[str, Callable[[], Operation]] = {
    "site": partial(site.Site, "site"),
    "reboot": partial(site.Site, "reboot"),
    "handoff": handoff.Handoff,
    "patch": PatchOperation,
    "repair": Repair,
    "retire": Retire,
    "driver_upgrade": OperatorUpgrade,
    **{direction: partial(Migration, direction) for direction in DIRECTIONS},
}
# The steps outside the rollout.
STEPS: Mapping[str, Mapping[str, Step]] = {
    "site": site.STEPS,
    "handoff": handoff.STEPS,
    "render": render.STEPS,
    "verify": verify.STEPS,
    "migration": migration_plan.STEPS,
    "audit": audit.STEPS,
    "patch": PatchOperation().steps(),
    "repair": Repair().steps(),
    "retire": Retire().steps(),
    "driver_upgrade": OperatorUpgrade().steps(),
}
