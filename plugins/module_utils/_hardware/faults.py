"""Words a fault, with the remedy that its action implies."""

from __future__ import annotations

from dataclasses import replace

from .._common.codes.driver import GPU_LOST
from .._common.findings import Code
from .health import INSPECT, REBOOT, REPLACE, RESET, Fault

_REMEDIES = {
    RESET: "Run gpufleet.nvidia.repair, or drain the node and run `nvidia-smi --gpu-reset -i UUID`.",
    REBOOT: "Run gpufleet.nvidia.repair, or drain and reboot the node.",
    REPLACE: "Drain the node, and have the card replaced. The vendor will ask for NVIDIA's field diagnostic.",
}


def fault(code: Code, cause: str, action: str, message: str, remedy: str = "") -> Fault:
    return Fault(cause, action, code.finding(message, remedy or _REMEDIES[action]))


def as_warning(found: Fault) -> Fault:
    return replace(found, finding=replace(found.finding, severity="warning"))


def lost(gpu: str, how: str = "fell off the bus") -> Fault:
    remedy = f"{_REMEDIES[REBOOT]} If the GPU stays away, power-cycle the node and check the card."
    return fault(GPU_LOST, "lost", REBOOT, f"GPU {gpu} {how}.", remedy)


def missing(gpu: str, failed_start: str | None, *, others_run: bool) -> Fault:
    """Of a GPU that nvidia-smi does not list. Unless it fails where others start, the driver may be the cause."""
    how = f"could not be started: {failed_start}" if failed_start else "is on the bus, but the driver does not list it"
    if failed_start and others_run:
        return lost(gpu, how)
    return as_warning(fault(GPU_LOST, "missing", INSPECT, f"GPU {gpu} {how}.", "Read the NVRM lines in `dmesg`."))
