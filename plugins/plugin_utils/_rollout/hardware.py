"""The hardware's rules, before a node returns to service."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._common.codes.fabric import FABRIC_DOWN
from ...module_utils._common.findings import Refusal
from ...module_utils._hardware.changes import KnownFault, new_and_old
from .._handoff.member import Member
from .context import Context

_REMEDY = "Run gpufleet.nvidia.repair, which says what is left to do."


def refuse_new_faults(context: Context, before: Sequence[KnownFault] | None, member: Member) -> None:
    """A node that came with a fault is no worse for having it still."""
    # Only the driver's rules know whether this node should have a fabric.
    new, old = (
        [each for each in findings if each.code != FABRIC_DOWN.name]
        for findings in new_and_old(before, member.hardware)
    )
    for fault in old:
        message = fault.message if before is None else f"The node had this fault before. {fault.message}"
        context.task.warn(replace(fault, severity="warning", message=message), context.host)
    if new:
        raise Refusal(*(replace(each, message=f"This fault is new. {each.message}", remedy=_REMEDY) for each in new))
