"""The verdict on a node's hardware."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._common.findings import Finding

# In the order in which one outranks another.
NONE, RESET, REBOOT, INSPECT, REPLACE = ACTIONS = ("none", "reset", "reboot", "inspect", "replace")
SMI, KERNEL_LOG, NVLINK = "nvidia_smi", "kernel_log", "nvlink"


@dataclass(frozen=True)
class Fault:
    # The same for the same trouble in a later reading, whatever the message then says.
    cause: str
    action: str
    finding: Finding


@dataclass(frozen=True)
class GpuHealth:
    address: str
    uuid: str | None = None
    serial: str | None = None
    vbios: str | None = None
    name: str | None = None
    faults: list[Fault] = field(default_factory=list)
    # The PCI device and subsystem IDs, and what GPUs that share them should also share.
    board: str | None = None
    traits: dict[str, str] = field(default_factory=dict)
    # What this GPU does not report.
    unknown: list[str] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [fault.finding for fault in self.faults]

    @property
    def action(self) -> str:
        return _action(self.faults)

    @property
    def outline(self) -> dict[str, object]:
        """As the module and the audit's report show it."""
        names = ("address", "uuid", "serial", "vbios", "name", "action", "unknown")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Hardware:
    gpus: list[GpuHealth] = field(default_factory=list)
    # Those of no listed GPU.
    faults: list[Fault] = field(default_factory=list)
    # bare_metal, passthrough or vgpu.
    virtualization: str | None = None
    # Of SMI, KERNEL_LOG and NVLINK.
    unknown: list[str] = field(default_factory=list)
    rdma_ports: dict[str, str] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return [fault.finding for fault in self.faults]

    @property
    def all_faults(self) -> list[Fault]:
        return [*(fault for gpu in self.gpus for fault in gpu.faults), *self.faults]

    @property
    def action(self) -> str:
        """For the whole node."""
        return _action(self.all_faults)


def _action(faults: Sequence[Fault]) -> str:
    """A look at the cooling does not stand in for a reset."""
    errors = [fault for fault in faults if fault.finding.severity == "error"]
    return max((fault.action for fault in errors or faults), key=ACTIONS.index, default=NONE)
