"""Words a fault, with the remedy that its action implies."""

from __future__ import annotations

from dataclasses import replace

from .._common.codes.driver import GPU_LOST
from .._common.findings import Code
from .health import REBOOT, REPLACE, RESET, Fault

_REMEDIES = {
    RESET: "Run gpufleet.nvidia.repair, or drain the node and run `nvidia-smi --gpu-reset -i UUID`.",
    REBOOT: "Run gpufleet.nvidia.repair, or drain and reboot the node.",
    REPLACE: "Drain the node, and have the card replaced. The vendor will ask for NVIDIA's field diagnostic.",
}


def fault(code: Code, cause: str, action: str, message: str, remedy: str = "") -> Fault:
    return Fault(cause, action, code.finding(message, remedy or _REMEDIES[action]))


def as_warning(found: Fault) -> Fault:
    return replace(found, finding=replace(found.finding, severity="warning"))


def lost(gpu: str) -> Fault:
    remedy = f"{_REMEDIES[REBOOT]} If the GPU stays away, power-cycle the node and check the card."
    return fault(GPU_LOST, "lost", REBOOT, f"GPU {gpu} fell off the bus.", remedy)
