"""Tells a new fault from one that the node had before."""

from __future__ import annotations

from .._common.findings import Finding
from .health import Fault, GpuHealth, Hardware


def new_faults(before: Hardware | None, after: Hardware | None) -> list[Finding]:
    """The errors that `after` has and `before` had not, by GPU and cause."""
    if after is None:
        return []
    earlier = before or Hardware()
    found = [
        _new(gpu.faults, [old for each in earlier.gpus if _is_one(each, gpu) for old in each.faults])
        for gpu in after.gpus
    ]
    return [finding for findings in (*found, _new(after.faults, earlier.faults)) for finding in findings]


def _new(faults: list[Fault], earlier: list[Fault]) -> list[Finding]:
    known = {fault.cause for fault in earlier if fault.finding.severity == "error"}
    return [fault.finding for fault in faults if fault.finding.severity == "error" and fault.cause not in known]


def _is_one(one: GpuHealth, other: GpuHealth) -> bool:
    """A reboot may renumber the bus, and a lost GPU has no UUID."""
    return one.uuid == other.uuid if one.uuid and other.uuid else one.address == other.address
