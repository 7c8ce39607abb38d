"""Role sysext_guard's plan, and its veto on a reboot."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._common.codes import driver as driver_codes
from ....module_utils._common.codes import node as node_codes
from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.findings import Finding, Refusal
from ....module_utils._driver import health, owner
from ....module_utils._sysext.observe import BLUEFIN, Sysext
from ....module_utils._sysext.toolkit import COMPONENT
from ..builder import Impact, PlanBuilder
from . import bluefin, flatcar, flavours
from .health import image_mismatch
from .steps import ROLE, SELECT, add_step
from .toolkit import plan_toolkit

_BEYOND_MENDING = (health.GPU_LOST, health.UNRESPONSIVE)


def plan_sysext(builder: PlanBuilder) -> None:
    sysext, desired = builder.sysext, builder.settings.sysext_guard
    if sysext is None or builder.driver_owner != owner.SYSEXT:
        _leave_to_owner(builder)
    elif desired.state == "absent":
        _plan_removal(builder, sysext)
    else:
        flavour = _choose(builder, sysext)
        _check_cards(builder, flavour)
        arriving: list[str] = []
        if sysext.diskless:
            _report_diskless(builder, sysext, flavour)
        elif _is_bluefin(builder):
            arriving = bluefin.plan_flavour(builder, sysext, flavour)
        else:
            flatcar.plan_flavour(builder, sysext, flavour)
        if sysext.merged_flavours == {flavour} and not builder.reboot_reasons:
            _check_driver(builder, sysext)
        if not builder.reboot_reasons:
            plan_toolkit(builder, sysext, arriving)


def leave_to_sysext_guard(builder: PlanBuilder) -> None:
    message = f"{builder.node.system.os_id} takes its driver and toolkit as system extensions, not as packages."
    builder.findings.append(driver_codes.DRIVER_LEFT_ALONE.finding(message, f"Use role {ROLE}, as site does."))


def reboot_blocker(builder: PlanBuilder) -> Finding | None:
    """A selection that is still to run is judged in the round after it, which is the reboot's own."""
    sysext, node = builder.sysext, builder.node
    if sysext is None or sysext.diskless or not node.pci.managed_gpus or builder.has_step(ROLE, SELECT):
        return None
    if len(sysext.held_flavours) > 1:
        return flavours.conflict(sysext)
    if not _is_bluefin(builder) and (download := flatcar.download_at_boot(builder, sysext)):
        return node_codes.REBOOT_UNSAFE.finding(f"The node is not rebooted. {download.message}", download.remedy)
    kept = sysext.held_flavours or sysext.merged_flavours
    if not sysext.merged or builder.settings.sysext_guard.state == "absent":
        return None
    if any(flavours.boots_with(node, sysext, flavour, sysext.next_boot) for flavour in kept):
        return None
    fault = flavours.driverless_boot(min(kept), sysext.next_boot, sysext)
    return node_codes.REBOOT_UNSAFE.finding(f"The node is not rebooted. {fault.message}", fault.remedy)


def _is_bluefin(builder: PlanBuilder) -> bool:
    return builder.node.system.os_id == BLUEFIN


def refuse_other_owner(builder: PlanBuilder) -> None:
    asked, sysext = builder.driver_owner, builder.sysext
    if sysext and asked != owner.SYSEXT and (asked == "host" or sysext.held_flavours | sysext.merged_flavours):
        raise driver_codes.DRIVER_OWNER_CONFLICT.refusal(
            f"gpufleet_driver_owner is {asked}, but this node's driver is a system extension.",
            "Leave the variable unset for this node, or remove the driver with sysext_guard_state=absent first.",
        )


def _leave_to_owner(builder: PlanBuilder) -> None:
    driver, desired, asked = builder.node.driver, builder.settings.sysext_guard, builder.settings.gpufleet.driver_owner
    refuse_other_owner(builder)
    if builder.sysext is None and desired.state == "present" and (desired.flavour or asked == owner.SYSEXT):
        raise driver_codes.DRIVER_OWNER_CONFLICT.refusal(
            f"A driver extension is asked for, but the driver's owner is {driver.owner}: {driver.owner_evidence}.",
            "Unset sysext_guard_flavour and gpufleet_driver_owner for this node, or remove that driver first.",
        )
    message = f"The driver is left to its owner, {asked or driver.owner}: {driver.owner_evidence}."
    builder.findings.append(driver_codes.DRIVER_LEFT_ALONE.finding(message, "Nothing to do."))


def _choose(builder: PlanBuilder, sysext: Sysext) -> str:
    desired = builder.settings.sysext_guard
    if desired.flavour and desired.flavour.startswith("nvidia-open-") != _is_bluefin(builder):
        raise codes.FLAVOUR_UNKNOWN.refusal(
            f"{builder.node.system.os_id} has no flavour {desired.flavour}.",
            "Bluefin Server's are like nvidia-open-595, and Flatcar's like nvidia-drivers-570-open.",
        )
    conflict = flavours.conflict(sysext, desired.flavour)
    if conflict and sysext.diskless:
        raise Refusal(replace(conflict, remedy=_booty_entry(desired.flavour or "<one flavour>")))
    if conflict and not (desired.switch and desired.flavour):
        raise Refusal(conflict)
    found = [desired.flavour] if desired.flavour else sorted(sysext.held_flavours | sysext.merged_flavours)
    candidates = found or [name for name, feature in sysext.features.items() if feature.transfer]
    if len(candidates) != 1:
        offers = f" The OS has {' and '.join(candidates)}." if candidates else ""
        raise codes.FLAVOUR_UNKNOWN.refusal(f"The node has no driver flavour.{offers}", "Set sysext_guard_flavour.")
    return candidates[0]


def _check_cards(builder: PlanBuilder, flavour: str) -> None:
    pci, verdict = builder.node.pci, builder.verdict
    unusable = flavours.unusable_cards(pci, flavour)
    reasons = "; ".join(f"{gpu} {reason}" for gpu, reason in unusable.items())
    if len(unusable) == len(pci.managed_gpus):
        raise driver_codes.DRIVER_WRONG_FLAVOUR.refusal(
            f"{flavour} runs none of the cards: {reasons}.",
            "Open modules need Turing or newer. Use a flavour or an OS with the modules that these cards need.",
        )
    if unusable:
        message = f"{flavour} leaves a card unused: {reasons}."
        builder.findings.append(codes.GPU_UNUSED.finding(message, "Move it to another node, or bind it to vfio-pci."))
    if verdict.finding and verdict.health in _BEYOND_MENDING:
        raise Refusal(verdict.finding)
    held = [gpu.address for gpu in pci.managed_gpus if gpu.driver in health.NOUVEAU_DRIVERS and gpu not in unusable]
    if held and verdict.health != health.NOUVEAU:
        finding = driver_codes.NOUVEAU_BOUND.finding(
            f"nouveau holds {', '.join(held)}.", "If the driver's load does not take the card from it, blacklist it."
        )
        builder.findings.append(replace(finding, severity="warning"))


def _check_driver(builder: PlanBuilder, sysext: Sysext) -> None:
    state, fault = builder.verdict
    if fault is None:
        return
    if state == health.REBOOT_NEEDED:
        builder.reboot_reasons.append(fault.message[0].lower() + fault.message[1:].rstrip("."))
    elif image_mismatch(builder.node, sysext) or not (
        builder.node.driver.has_smi and bluefin.plan_load(builder, sysext)
    ):
        raise Refusal(replace(fault, severity="error"))


def _plan_removal(builder: PlanBuilder, sysext: Sysext) -> None:
    present = " and ".join(sorted(sysext.held_flavours | sysext.merged_flavours))
    if sysext.diskless:
        builder.findings += [_diskless(f"{present} cannot be removed here", _booty_entry(None))] if present else []
        return
    # A refresh unmerges an image that was set aside, and leaves its module loaded.
    in_use = bool(sysext.merged or (builder.node.driver.loaded and (present or sysext.stored)))
    if operations := bluefin.removal(sysext, in_use=in_use) if _is_bluefin(builder) else flatcar.removal(sysext):
        summary = f"Remove {present or 'the images that were set aside'}"
        add_step(builder, SELECT, summary, operations, Impact.OUTAGE if in_use else Impact.NONE)
    if in_use:
        builder.reboot_reasons.append("a removed driver stays merged and loaded until then")


def _report_diskless(builder: PlanBuilder, sysext: Sysext, flavour: str) -> None:
    is_staged = any(image.fits(builder.node.system.os_version) for image in sysext.staged)
    if not sysext.merged and is_staged:
        bluefin.plan_merge(builder, flavour)
    elif not sysext.merged and (mismatch := image_mismatch(builder.node, sysext)):
        raise Refusal(replace(mismatch, remedy=_booty_entry(flavour)))
    lacking = [*([] if sysext.merged or is_staged else [flavour]), *([] if sysext.toolkit.merged else [COMPONENT])]
    if lacking:
        builder.findings.append(_diskless(f"{' and '.join(lacking)} cannot be enabled here", _booty_entry(flavour)))
    else:
        builder.findings.append(replace(_diskless("no change made here lasts", _booty_entry(flavour)), severity="info"))


def _diskless(consequence: str, remedy: str) -> Finding:
    return codes.DISKLESS.finding(f"The node is diskless and loses /etc at each boot, so {consequence}.", remedy)


def _booty_entry(flavour: str | None) -> str:
    names = ", ".join([flavour, COMPONENT] if flavour else [])
    return f"In Booty, give this host `extensions: [{names}]`, beside any that are not NVIDIA's, and boot it again."
