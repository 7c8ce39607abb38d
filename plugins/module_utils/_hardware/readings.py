"""What a node shows of its hardware, before anything is judged."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common.host import Completed

XID, SXID, RESET, IDENTITY, NO_START = "Xid", "SXid", "reset", "identity", "no start"
OFF_THE_BUS = 79


@dataclass(frozen=True)
class Event:
    kind: str
    # Empty for a reset, which names only the UUID.
    address: str
    number: int
    # The rest of the line, or the UUID.
    text: str


@dataclass(frozen=True)
class Readings:
    # Of `nvidia-smi -q -x` and `nvidia-smi nvlink -s`. None if it was not asked.
    report: Completed | None = None
    nvlinks: Completed | None = None
    # The oldest first. None if the kernel log could not be read.
    events: list[Event] | None = None
    # The GPUs that the PCI bus shows, and those that no longer answer on it.
    addresses: list[str] = field(default_factory=list)
    off_bus: list[str] = field(default_factory=list)
    has_switches: bool = False
    # The rate of each active port, and the state of each other.
    rdma_ports: dict[str, str] = field(default_factory=dict)
