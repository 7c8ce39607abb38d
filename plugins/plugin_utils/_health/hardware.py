"""The hardware's rules. None stops a rollout, since an old fault is no reason to keep a node out of service."""

from __future__ import annotations

from ...module_utils._common.codes import hardware as codes
from ...module_utils._common.codes.fabric import FABRIC_DOWN
from ...module_utils._common.findings import Finding
from ...module_utils._hardware.health import KERNEL_LOG
from .._handoff.member import Member
from .observed import Observed


def faults(seen: Observed) -> list[Finding]:
    """Without what the driver's rules name, or what follows from that."""
    member = seen.member
    of_driver = [member.lost_gpus, member.driver_fault, *(seen.examined.driver if seen.examined else ())]
    # Only the driver's rules know whether this node should have a fabric.
    left_out = {FABRIC_DOWN.name, *(each.code for each in of_driver if each)}
    if member.driver_fault:
        left_out |= {codes.HARDWARE_UNREAD.name, codes.NVLINK_DOWN.name}
    found = member.hardware.all_faults if member.hardware else []
    return [each.finding for each in found if each.finding.code not in left_out]


def unread_log(seen: Observed) -> Finding | None:
    hardware = seen.member.hardware
    if hardware is None or KERNEL_LOG not in hardware.unknown or seen.member.driver_fault:
        return None
    return codes.HARDWARE_UNREAD.finding(
        "The journal gave no kernel message of this boot, so Xids were not checked.",
        "Run `journalctl --dmesg` on the node. If it prints nothing, check Storage and ReadKMsg in journald.conf.",
    )


def needs_repair(member: Member) -> Finding | None:
    """The first fault, old or new, that `repair` would act on."""
    found = member.hardware.all_faults if member.hardware else []
    errors = (each.finding for each in found if each.finding.severity == "error")
    return next((each for each in errors if each.code != FABRIC_DOWN.name), None)
