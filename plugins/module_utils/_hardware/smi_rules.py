"""What one GPU's XML says against it, after the nvidia-smi manual and "NVIDIA GPU Memory Error Management"."""

from __future__ import annotations

from collections.abc import Iterator

from .._common.codes import hardware as codes
from .._common.codes.driver import INFOROM_CORRUPTED
from .._common.codes.fabric import FABRIC_DOWN
from .faults import as_warning, fault, lost
from .health import INSPECT, NONE, REBOOT, REPLACE, RESET, Fault
from .smi_xml import GpuReport

# By the number that Xid 154 gives each.
RECOVERY_ACTIONS = (
    ("None", NONE),
    ("Reset", RESET),
    ("Reboot", REBOOT),
    ("Drain P2P", RESET),
    ("Drain and Reset", RESET),
)
_OLD_RECOVERY = ("gpu_reset_status/reset_required", "gpu_reset_status/drain_and_reset_recommended")
_REMAP_FAILED, _REMAP_PENDING = "remapped_rows/remapped_row_failure", "remapped_rows/remapped_row_pending"
_RETIREMENT_PENDING = ("retired_pages/pending_retirement", "retired_pages/pending_blacklist")
_PAST_REPAIR = {
    _REMAP_FAILED: "has failed to remap a bad row of its memory",
    "ecc_errors/aggregate/sram_threshold_exceeded": "has had more uncorrectable SRAM errors than NVIDIA allows",
    "ecc_errors/unrepairable_memory": "reports memory that cannot be repaired",
}
# DCGM's limit was 60, and later 63.
_MOST_RETIRED_PAGES = 60
# The last is also set by the other two, and is to be removed.
_SLOWDOWNS = {
    "hw_thermal_slowdown": ("heat", "cooling"),
    "hw_power_brake_slowdown": ("the power brake", "power supply"),
    "hw_slowdown": ("heat or its power supply", "cooling and power supply"),
}
_UNCORRECTABLE = ("dram_uncorrectable", "sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded")
_VOLATILE = [f"ecc_errors/volatile/{name}" for name in (*_UNCORRECTABLE, "double_bit/total")]
_REASONS = ("clocks_event_reasons/clocks_event_reason_", "clocks_throttle_reasons/clocks_throttle_reason_")
# A subject is unknown if none of its paths has a value.
SUBJECTS = {
    "recovery_action": ["gpu_recovery_action", *_OLD_RECOVERY],
    "memory_repair": [_REMAP_PENDING, *_RETIREMENT_PENDING],
    "ecc_errors": _VOLATILE,
    "slowdown": [prefix + reason for prefix in _REASONS for reason in _SLOWDOWNS],
}


def faults_in(gpu: GpuReport) -> list[Fault]:
    rules = (_memory, _recovery, _spare_units, _slowdown, _fabric, _ecc, _inforom, _unread)
    return [
        *([lost(gpu.address)] if gpu.mentions("GPU is lost") else []),
        *(each for rule in rules for each in rule(gpu)),
    ]


def unknown_in(gpu: GpuReport) -> list[str]:
    return [subject for subject, paths in SUBJECTS.items() if gpu.text(*paths) is None]


def recovery(address: str, asked: str, source: str) -> Iterator[Fault]:
    action = next((action for name, action in RECOVERY_ACTIONS if name.lower() == asked.lower()), None)
    message = f'GPU {address} has the recovery action "{asked}" {source}.'
    if action is None:
        remedy = "Look it up in this driver's nvidia-smi manual."
        yield fault(codes.GPU_RECOVERY_UNKNOWN, "recovery unknown", INSPECT, message, remedy)
    elif action != NONE:
        yield fault(codes.GPU_RECOVERY_NEEDED, f"recovery {action}", action, message)


def corrupted_inforom(address: str) -> Fault:
    remedy = "Power-cycle the node. If `nvidia-smi` still warns, have the card reflashed or replaced."
    return fault(INFOROM_CORRUPTED, "inforom", INSPECT, f"The infoROM of GPU {address} is corrupted.", remedy)


def _recovery(gpu: GpuReport) -> Iterator[Fault]:
    if asked := gpu.text("gpu_recovery_action"):
        yield from recovery(gpu.address, asked, "in nvidia-smi")
    if gpu.says("Yes", *_OLD_RECOVERY) or gpu.mentions("GPU requires reset"):
        yield from recovery(gpu.address, "Reset", "in nvidia-smi")


def _memory(gpu: GpuReport) -> Iterator[Fault]:
    for path, what in _PAST_REPAIR.items():
        if gpu.says("Yes", path):
            yield fault(codes.GPU_MEMORY_FAILED, path.rpartition("/")[2], REPLACE, f"GPU {gpu.address} {what}.")
    kinds = ("multiple_single_bit_retirement", "double_bit_retirement")
    retired = sum(gpu.number(f"retired_pages/{kind}/retired_count") or 0 for kind in kinds)
    if retired >= _MOST_RETIRED_PAGES:
        message = (
            f"GPU {gpu.address} has retired {retired} pages of its memory, and the limit is {_MOST_RETIRED_PAGES}."
        )
        yield fault(codes.GPU_MEMORY_FAILED, "retired_pages", REPLACE, message)
    if gpu.says("Yes", _REMAP_PENDING):
        message = f"GPU {gpu.address} has a bad row in its memory, which a spare replaces at the next reset."
        yield fault(codes.GPU_REPAIR_PENDING, "remapped_row_pending", RESET, message)
    if gpu.says("Yes", *_RETIREMENT_PENDING):
        message = f"GPU {gpu.address} has a bad page in its memory, which jobs can get until the next reboot."
        yield fault(codes.GPU_REPAIR_PENDING, "pending_retirement", REBOOT, message)


def _spare_units(gpu: GpuReport) -> Iterator[Fault]:
    """The recovery action says whether they can wait."""
    for unit, name in (("channel", "memory channel"), ("tpc", "TPC")):
        if gpu.says("Yes", f"ecc_errors/{unit}_repair_pending"):
            message = f"GPU {gpu.address} has a bad {name}, which a spare replaces at the next reset."
            if gpu.text("gpu_recovery_action"):
                remedy = "Follow the GPU's recovery action. If that is None, the next reboot is soon enough."
                yield as_warning(fault(codes.GPU_REPAIR_PENDING, f"{unit}_repair_pending", NONE, message, remedy))
            else:
                yield fault(codes.GPU_REPAIR_PENDING, f"{unit}_repair_pending", RESET, message)


def _slowdown(gpu: GpuReport) -> Iterator[Fault]:
    active = [
        words for reason, words in _SLOWDOWNS.items() if gpu.says("Active", *(prefix + reason for prefix in _REASONS))
    ]
    for cause, part in active[:1]:
        message = f"GPU {gpu.address} is slowed to half its clocks or less by {cause}."
        yield fault(codes.GPU_SLOWDOWN, "slowdown", INSPECT, message, f"If it shows again, inspect the node's {part}.")


def _fabric(gpu: GpuReport) -> Iterator[Fault]:
    state, status = gpu.text("fabric/state"), gpu.text("fabric/status") or gpu.failure("fabric/status")
    if state and (state, status or "Success") != ("Completed", "Success"):
        message = f"GPU {gpu.address} has not joined the NVLink fabric: {', '.join(filter(None, (state, status)))}."
        action = NONE if state == "In Progress" else INSPECT
        yield as_warning(
            fault(FABRIC_DOWN, "fabric state", action, message, "If that stays, read Fabric Manager's log.")
        )
    remedy = "Read Fabric Manager's log, and have the switches and cables checked."
    if gpu.says("Unhealthy", "fabric/health/summary") or gpu.says("True", "fabric/health/route_unhealthy"):
        message = f"GPU {gpu.address} reports its NVLink fabric as unhealthy."
        yield fault(codes.FABRIC_UNHEALTHY, "fabric health", INSPECT, message, remedy)
    elif gpu.says("Limited Capacity", "fabric/health/summary") or gpu.says("Degraded", "fabric/health/bandwidth"):
        message = f"GPU {gpu.address} reports that its NVLink fabric has less than its full bandwidth."
        yield as_warning(fault(codes.FABRIC_UNHEALTHY, "fabric bandwidth", INSPECT, message, remedy))


def _ecc(gpu: GpuReport) -> Iterator[Fault]:
    if errors := sum(gpu.number(path) or 0 for path in _VOLATILE):
        message = f"GPU {gpu.address} has had uncorrectable memory errors since the driver loaded: {errors}."
        remedy = "Rerun the jobs that failed. If the GPU needs more than that, another finding says so."
        yield fault(codes.GPU_ECC_ERRORS, "ecc errors", NONE, message, remedy)
    current, pending = gpu.text("ecc_mode/current_ecc"), gpu.text("ecc_mode/pending_ecc")
    if current and pending and current != pending:
        message = f"GPU {gpu.address} has ECC {current.lower()}, and will have it {pending.lower()} after a reboot."
        yield fault(
            codes.GPU_ECC_MODE_PENDING, "ecc mode", NONE, message, "Reboot, or take it back with `nvidia-smi -e`."
        )


def _inforom(gpu: GpuReport) -> Iterator[Fault]:
    if gpu.says("Unknown Error", "inforom_version/*"):
        yield corrupted_inforom(gpu.address)


def _unread(gpu: GpuReport) -> Iterator[Fault]:
    """An error may also stand for a whole block."""
    paths = (*_PAST_REPAIR, *(path for paths in SUBJECTS.values() for path in paths), "remapped_rows", "retired_pages")
    for path in paths:
        if error := gpu.failure(path):
            message = f'nvidia-smi gives "{error}" for {path} of GPU {gpu.address}, so a fault may be unseen.'
            yield fault(codes.HARDWARE_UNREAD, "unread", NONE, message, "Run `nvidia-smi -q` as root on the node.")
            return
