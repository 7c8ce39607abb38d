"""A node's faults, and the steps that are left to try on them."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes.fabric import FABRIC_DOWN
from ...module_utils._common.codes.repair import FAULT_WIDESPREAD
from ...module_utils._common.findings import Finding
from ...module_utils._hardware.health import REBOOT, REPLACE, RESET
from .._handoff.member import Member
from .._reports.tables import abridge
from .._rollout.queue import limit_of
from .record import Record

# A boot may end these. The driver's other faults are in its files, and are for `site`.
_OF_THE_DRIVER = {
    driver_codes.GPU_LOST.name: "lost",
    driver_codes.DRIVER_UNRESPONSIVE.name: "unresponsive",
    driver_codes.DRIVER_FAILED.name: "failed",
    FABRIC_DOWN.name: "fabric",
}
# Two broken cards are no sign of a common cause.
_FEWEST_ALIKE = 2


@dataclass(frozen=True)
class Symptom:
    cause: str
    action: str
    finding: Finding
    uuid: str | None = None


@dataclass(frozen=True)
class Ladder:
    steps: list[str] = field(default_factory=list)
    # Why the node goes into quarantine if it is not well after them.
    then: str = ""
    # What a further step would need.
    lacks: str | None = None


@dataclass(frozen=True)
class Means:
    may_reset: bool
    may_reboot: bool
    # Why the node cannot take that step, whatever is permitted.
    no_reset: bool = False
    no_reboot: str | None = None


def symptoms_of(member: Member) -> list[Symptom]:
    """Only errors: a warning is no reason to take a node out of service."""
    hardware = member.hardware
    found = [(fault, gpu.uuid) for gpu in hardware.gpus for fault in gpu.faults] if hardware else []
    found += [(fault, None) for fault in hardware.faults] if hardware else []
    # Only the driver's rules know whether the node should have a fabric.
    symptoms = [
        Symptom(fault.cause, fault.action, fault.finding, uuid)
        for fault, uuid in found
        if fault.finding.severity == "error" and fault.finding.code != FABRIC_DOWN.name
    ]
    for finding in filter(None, (member.lost_gpus, member.driver_fault)):
        if finding.code in _OF_THE_DRIVER and all(each.finding.code != finding.code for each in symptoms):
            symptoms.append(Symptom(_OF_THE_DRIVER[finding.code], REBOOT, replace(finding, severity="error")))
    return symptoms


def ladder_for(symptoms: Sequence[Symptom], record: Record, means: Means) -> Ladder:
    """A dead link beside a lost GPU may come back with it, so only a card that must be replaced ends it at once."""
    actions = {each.action for each in symptoms}
    if REPLACE in actions:
        return Ladder(then="a card must be replaced")
    if not actions & {RESET, REBOOT}:
        return Ladder(then="it needs a person's inspection")
    if record.keeps_returning([each.cause for each in symptoms], time.time()):
        return Ladder(then="the fault has come back after two repairs in three days")
    if REBOOT in record.tried:
        return Ladder(then="a reboot has not ended the fault")
    resets = REBOOT not in actions and all(each.uuid for each in symptoms if each.action == RESET)
    resets = resets and RESET not in record.tried and not means.no_reset
    steps = [RESET] if resets and means.may_reset else []
    if means.no_reboot:
        return Ladder(
            steps,
            f"it cannot be rebooted: {means.no_reboot.rstrip('.')}",
            None if steps or not resets else "gpufleet_allow_restart",
        )
    if not means.may_reboot:
        lacks = "gpufleet_allow_restart" if resets and not steps else "gpufleet_allow_reboot"
        return Ladder(steps, "a reboot is next, and gpufleet_allow_reboot is not set", lacks)
    return Ladder([*steps, REBOOT], "a reboot has not ended the fault")


def widespread(symptoms: Mapping[str, Sequence[Symptom]], limit: str, gpu_nodes: int) -> dict[str, Finding]:
    """By host, those that share a fault with too many others."""
    hosts: dict[str, dict[str, Symptom]] = defaultdict(dict)
    for host, found in symptoms.items():
        for symptom in found:
            hosts[symptom.cause].setdefault(host, symptom)
    most = max(limit_of([limit], gpu_nodes), _FEWEST_ALIKE if "%" in limit else 0)
    return {
        host: FAULT_WIDESPREAD.finding(
            f"{len(alike)} nodes show one fault, so its cause may be a driver, a workload, power or cooling: "
            f"{abridge(list(alike))}. {next(iter(alike.values())).finding.message}",
            f"Look for that first. To repair them all the same, set node_repair_max_alike={len(alike)}.",
        )
        for alike in hosts.values()
        if len(alike) > most
        for host in alike
    }
