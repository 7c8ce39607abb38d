"""Tells a new fault from one that the node had before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._common.findings import Finding
from .health import Hardware


@dataclass(frozen=True)
class KnownFault:
    """A rollout's record keeps these, so that its next run does not take a new fault for an old one."""

    cause: str
    # Both are None for a fault of the whole node.
    address: str | None = None
    uuid: str | None = None

    def is_same(self, other: KnownFault) -> bool:
        """A reboot may renumber the bus, and a lost GPU has no UUID."""
        is_one = self.uuid == other.uuid if self.uuid and other.uuid else self.address == other.address
        return is_one and self.cause == other.cause


def known_faults(hardware: Hardware | None) -> list[KnownFault] | None:
    """None if no driver could tell."""
    return [fault for fault, __ in _errors(hardware)] if hardware and hardware.gpus else None


def new_and_old(before: Sequence[KnownFault] | None, after: Hardware | None) -> tuple[list[Finding], list[Finding]]:
    """The errors of `after`. Those of a node that could not be read before count as old."""
    new: list[Finding] = []
    old: list[Finding] = []
    for fault, finding in _errors(after) if after else ():
        (old if before is None or any(map(fault.is_same, before)) else new).append(finding)
    return new, old


def _errors(hardware: Hardware) -> Iterator[tuple[KnownFault, Finding]]:
    places = [*((gpu.faults, gpu.address, gpu.uuid) for gpu in hardware.gpus), (hardware.faults, None, None)]
    for faults, address, uuid in places:
        for fault in faults:
            if fault.finding.severity == "error":
                yield KnownFault(fault.cause, address, uuid), fault.finding
