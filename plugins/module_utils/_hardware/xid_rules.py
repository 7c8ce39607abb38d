"""What the kernel log says, after NVIDIA's Xid catalogue and the Fabric Manager User Guide."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._common.codes import hardware as codes
from . import readings
from .faults import as_warning, fault, lost
from .health import INSPECT, NONE, REBOOT, RESET, Fault
from .kernel_log import FATAL
from .readings import Event
from .smi_rules import RECOVERY_ACTIONS, recovery

_OF_THE_APPLICATION = (
    *(8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88, 89, 94),
    *(*range(96, 106), *range(126, 136), 139),
)
_IGNORED = (37, 38, 43, 44, 66, 67, 92, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161)
# A killed job logs the first too, and the others only add detail to 48.
_BESIDE_ANOTHER = (45, 171, 172)
_HARMLESS = frozenset((*_OF_THE_APPLICATION, *_IGNORED, *_BESIDE_ANOTHER))
_ACTIONS = {
    **dict.fromkeys((46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158, 159), RESET),
    **dict.fromkeys((54, 78, 142), INSPECT),
    151: REBOOT,
}
_REMEDIES = {
    54: "Check the card's power cables.",
    74: "Run gpufleet.nvidia.repair. If it comes back, suspect the device at the link's other end too.",
    78: "Update the driver, and on a vGPU the hypervisor's too.",
    110: "Run gpufleet.nvidia.repair. If it comes back, power-cycle the node.",
    142: "Call the vendor's support.",
}
_REMAP_PENDING, _RECOVERY_CHANGED, _NVLINK_5 = 63, 154, range(144, 151)
_ALWAYS_FATAL_SXIDS = (12020, 22003, 22011, *range(23001, 23018))


def logged_gpus(events: Sequence[Event]) -> dict[str, str | None]:
    """Each that has an Xid, with its UUID if the log has that."""
    uuids = {event.address: event.text for event in events if event.kind == readings.IDENTITY}
    return {event.address: uuids.get(event.address) for event in events if event.kind == readings.XID}


def failed_starts(events: Sequence[Event]) -> dict[str, str]:
    """The driver's words, by address. It logs no Xid for a GPU that it cannot start, and nothing once it can."""
    return {event.address: event.text for event in events if event.kind == readings.NO_START}


def gpu_faults(events: Sequence[Event], address: str, uuid: str | None, *, reports_remaps: bool) -> list[Fault]:
    """A reset leaves the old lines in the log, so only those after its marker count."""
    current: list[Event] = []
    for event in events:
        if event.kind == readings.RESET and uuid and event.text == uuid.lower():
            current = []
        elif event.kind == readings.XID and event.address == address:
            current.append(event)
    return [each for event in current for each in _of_xid(event, reports_remaps)]


def switch_faults(events: Sequence[Event]) -> list[Fault]:
    """The lines that follow an event's first, with its severity and data, are the same event."""
    fatal: dict[tuple[str, int], Event] = {}
    for event in events:
        if event.kind == readings.SXID and (FATAL.search(event.text) or event.number in _ALWAYS_FATAL_SXIDS):
            fatal.setdefault((event.address, event.number), event)
    return [
        fault(codes.NVSWITCH_SXID, f"{address} sxid {number}", REBOOT, f"NVSwitch {address} logged {_quoted(event)}")
        for (address, number), event in fatal.items()
    ]


def _of_xid(event: Event, reports_remaps: bool) -> Iterator[Fault]:
    number, cause, message = event.number, f"xid {event.number}", f"GPU {event.address} logged {_quoted(event)}"
    if number == readings.OFF_THE_BUS:
        yield lost(event.address)
    elif number == _RECOVERY_CHANGED and (change := re.search(r"\bto 0x([0-9a-fA-F]+)(.*)", event.text)):
        index = int(change[1], 16)
        asked = RECOVERY_ACTIONS[index][0] if index < len(RECOVERY_ACTIONS) else change[0].removeprefix("to ")
        yield from recovery(event.address, asked, f"in Xid {number}")
    elif number in _ACTIONS:
        yield fault(codes.GPU_XID, cause, _ACTIONS[number], message, _REMEDIES.get(number, ""))
    elif number in _NVLINK_5 and "fatal" in event.text.lower():
        if FATAL.search(event.text):
            yield fault(codes.GPU_XID, cause, RESET, message)
    elif number == _REMAP_PENDING:
        if not reports_remaps:
            yield as_warning(fault(codes.GPU_REPAIR_PENDING, cause, NONE, message, "Reset the GPU when it is free."))
    elif number not in _HARMLESS:
        yield fault(codes.GPU_XID_UNKNOWN, cause, NONE, message, "Look it up in NVIDIA's Xid catalogue.")


def _quoted(event: Event) -> str:
    return f"{event.kind} {event.number}" + (f": {event.text.rstrip('.')}." if event.text else ".")
