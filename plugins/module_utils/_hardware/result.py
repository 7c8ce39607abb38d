"""The work of the nvidia_gpu_health module."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .._common.codes.hardware import HARDWARE_UNREAD
from .._common.host import Host
from .health import KERNEL_LOG, NONE, SMI, Hardware
from .observe import observe_hardware
from .saved import read_saved
from .smi_rules import SUBJECTS
from .verdict import judge


def check_health(host: Host, timeout: float, smi_file: str | None, kernel_log_file: str | None) -> dict[str, Any]:
    is_saved = smi_file or kernel_log_file
    hardware = judge(read_saved(host, smi_file, kernel_log_file)) if is_saved else observe_hardware(host, timeout)
    return {
        "changed": False,
        "healthy": _is_healthy(hardware),
        "action": hardware.action,
        "gpus": [{**gpu.outline, "findings": list(map(asdict, gpu.findings))} for gpu in hardware.gpus],
        "findings": list(map(asdict, hardware.findings)),
        "virtualization": hardware.virtualization,
        "unknown": hardware.unknown,
    }


def _is_healthy(hardware: Hardware) -> bool | None:
    if hardware.action != NONE:
        return False
    is_silent = not hardware.gpus or any(len(gpu.unknown) == len(SUBJECTS) for gpu in hardware.gpus)
    has_failed = any(each.finding.code == HARDWARE_UNREAD.name for each in hardware.all_faults)
    return None if is_silent or has_failed or {SMI, KERNEL_LOG} & {*hardware.unknown} else True
