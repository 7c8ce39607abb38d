"""The driver layer: install it, guard it, or leave it to its owner."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import driver as codes
from ...module_utils._common.findings import Refusal
from ...module_utils._driver import health, owner
from ...module_utils._driver.fabric import NVLINK_OFF
from ...module_utils._driver.loading import COMPUTE_MODULES
from ...module_utils._node.architectures import OPEN, PROPRIETARY, branch_of
from . import driver_guard as guard
from . import fabric, grace, kernel_hold, secure_boot
from .builder import Draft, Step
from .driver_install import installed_kind, plan_install, refuse_vgpu
from .driver_purge import plan_purge
from .packages import finish_interrupted
from .systems import is_supported
from .systems.nvidia_apt import installed_source

# No install mends these, and some it would make worse.
_FOR_A_PERSON = (
    health.GPU_LOST,
    health.UNRESPONSIVE,
    health.WRONG_FLAVOUR,
    health.VERSION_MISMATCH,
    health.FAILED,
    health.UNTRUSTED,
)


def plan_driver(draft: Draft) -> None:
    refuse_change_of_owner(draft)
    kernel_hold.plan_release(draft)
    if draft.settings.host_driver.state == "absent":
        plan_purge(draft)
    elif _is_ours(draft):
        _plan_own_driver(draft)
    else:
        _plan_foreign_driver(draft)


def _is_ours(draft: Draft) -> bool:
    return draft.driver_owner == "host" and draft.node.driver.owner in (owner.NONE, owner.PACKAGES)


def refuse_change_of_owner(draft: Draft) -> None:
    driver = draft.node.driver
    found = driver.owner if driver.owner in (owner.OPERATOR, owner.SYSEXT) else "host"
    # A module without files on the host may well be the operator's.
    plausible = driver.owner == owner.NONE or (driver.owner == owner.UNKNOWN and not driver.has_smi)
    if draft.driver_owner != found and not plausible:
        raise codes.DRIVER_OWNER_CONFLICT.refusal(
            f"gpufleet_driver_owner is {draft.driver_owner}, but the driver's owner is {driver.owner}: "
            f"{driver.owner_evidence}.",
            "Leave the variable unset for this node, or remove that driver first.",
        )


def _plan_foreign_driver(draft: Draft) -> None:
    driver, (state, fault) = draft.node.driver, draft.verdict
    who = driver.owner if draft.driver_owner == "host" else draft.driver_owner
    draft.findings.append(
        codes.DRIVER_LEFT_ALONE.finding(
            f"The driver is left to its owner, {who}: {driver.owner_evidence}.", "Nothing to do."
        )
    )
    if who == owner.OPERATOR:
        guard.plan_files(
            draft, {**guard.blacklist_file(draft), **fabric.bridge_file(draft), **guard.onlining_files(draft)}
        )
    elif who == owner.RUNFILE:
        files = {**(guard.blacklist_file(draft) if state == health.NOUVEAU else {}), **fabric.bridge_file(draft)}
        if files:
            guard.plan_files(draft, files)
    if fault is None or draft.reboot_reasons or state == health.ABSENT:
        _warn_of_next_boot(draft)
    elif draft.driver_owner != "host" or not driver.has_smi:
        # It comes and goes with a pod or an image, so a fault is no reason to fail the host.
        draft.findings.append(replace(fault, severity="warning"))
    elif state == health.REBOOT_NEEDED:
        draft.reboot_reasons.append(_sentence_to_clause(fault.message))
    elif state == health.NOT_LOADED:
        _plan_load(draft)
    else:
        raise Refusal(fault)
    if who == owner.OPERATOR:
        fabric.plan_bridge_packages(draft)
        fabric.plan_bridge_module(draft)


def _plan_own_driver(draft: Draft) -> None:
    node, wish, (state, fault) = draft.node, draft.settings.host_driver, draft.verdict
    if finish_interrupted(draft, guard.ROLE) or _plan_persistence_alone(draft):
        return
    if state != health.HEALTHY:
        refuse_impossible_wish(draft)
    if fault and (state in _FOR_A_PERSON or _fabric_needs_a_person(draft)) and not grace.is_repairable(draft):
        raise Refusal(fault)
    if state == health.REBOOT_NEEDED and fault:
        draft.reboot_reasons.append(_sentence_to_clause(fault.message))
    incomplete = not (node.driver.has_smi and node.driver.has_libcuda and (node.driver.loaded or node.driver.on_disk))
    # Before any question to the node, at which an audit stops.
    if not incomplete:
        _warn_of_pin(draft)
        _warn_of_next_boot(draft)
    blacklist = guard.blacklist_file(draft, trust_others=node.driver.owner == owner.PACKAGES)
    key = secure_boot.wanted_key(draft)
    guard.plan_files(
        draft,
        {
            **blacklist,
            **guard.driver_files(draft),
            **fabric.plan_reset(draft),
            **fabric.bridge_file(draft),
            **secure_boot.key_file(draft, key),
        },
    )
    added = _plan_packages(draft) if incomplete else []
    if added is None:
        return
    if draft.has_step(guard.ROLE, "build") or (added and not (node.driver.loaded or node.driver.on_disk)):
        secure_boot.require_signed(draft, key, [*added, *(package.name for package in node.installed)])
    added = list(dict.fromkeys([*added, *fabric.plan_manager(draft)]))
    fabric.plan_bridge_packages(draft)
    if wish.hold and is_supported(node):
        guard.plan_hold(draft, added)
    if state == health.HEALTHY or not draft.reboot_reasons:
        _plan_start(draft, being_installed=incomplete)


def _plan_persistence_alone(draft: Draft) -> bool:
    """A silent nvidia-smi may only be slow. If the mode can be turned on, the next round judges the driver."""
    node, (state, fault) = draft.node, draft.verdict
    mode_wanted = draft.settings.host_driver.persistence and not node.driver.persistent
    if not (fault and state == health.UNRESPONSIVE and mode_wanted):
        return False
    guard.plan_persistence(draft, being_installed=False)
    step = next((step for step in draft.steps if step.name == "persistence"), None)
    if step is None or (node.boot.persistenced.running and not step.details["reload"]):
        return False
    draft.findings.append(replace(fault, severity="warning"))
    return True


def _fabric_needs_a_person(draft: Draft) -> bool:
    """A running Fabric Manager is never restarted: GPUs that did join may be in use."""
    state = draft.node.driver.fabric
    if draft.verdict.health != health.FABRIC_DOWN:
        return False
    if state is None:  # Its manager is elsewhere.
        return ("nvidia", NVLINK_OFF, "1") not in draft.settings.host_driver.module_options
    return not state.coming_up if state.manager_state == "active" else state.masked


def _plan_start(draft: Draft, *, being_installed: bool) -> None:
    driver = draft.node.driver
    state = driver.fabric
    forgets_fabric = state and state.manager_version and not (state.starts_at_boot or state.masked)
    if not draft.driver_will_work or forgets_fabric or not set(COMPUTE_MODULES) <= set(driver.modules):
        _plan_load(draft)
    if draft.settings.host_driver.persistence:
        guard.plan_persistence(draft, being_installed=being_installed)


def _plan_packages(draft: Draft) -> list[str] | None:
    driver = draft.node.driver
    if driver.owner == owner.NONE and driver.loaded:
        draft.reboot_reasons.append("the purged driver's module is still loaded")
        return None
    try:
        return plan_install(draft)
    except Refusal:
        # The way out that the refusal names, a kernel update, may have been taken already.
        if draft.verdict.health == health.NO_MODULE and driver.next_boot:
            draft.reboot_reasons.append(f"only kernel {draft.node.kernel.next_boot} has a module")
            return []
        raise


def _plan_load(draft: Draft) -> None:
    wish = draft.settings.host_driver
    details = {"timeout": wish.probe_timeout, "persistence": wish.persistence and _is_ours(draft)}
    summary = "Load the modules and check that the driver works"
    if draft.node.driver.fabric:
        # A boot ends what this step starts, so that it may be needed again in the same run.
        summary = (
            f"Load the modules, start Fabric Manager and wait for the fabric (boot {draft.node.system.boot_id[:8]})"
        )
    draft.steps.append(Step(guard.ROLE, "load", summary, details))
    draft.driver_will_work = True


def refuse_impossible_wish(draft: Draft) -> None:
    refuse_vgpu(draft)
    pci, wish = draft.node.pci, draft.settings.host_driver
    if all(pci.objections(flavour, pci.last_branch) for flavour in (OPEN, PROPRIETARY)):
        needs = dict.fromkeys(pci.objections(OPEN, pci.last_branch) + pci.objections(PROPRIETARY, pci.last_branch))
        raise codes.GPU_MIX_UNSUPPORTED.refusal(
            f"No single driver runs all cards: {'; '.join(needs)}.", "Take the older card out, or bind it to vfio-pci."
        )
    if objections := pci.objections(None if wish.flavour == "auto" else wish.flavour, wish.branch):
        raise codes.DRIVER_WRONG_FLAVOUR.refusal(
            f"The pinned driver does not fit: {'; '.join(objections)}.",
            "Change or unset host_driver_flavour and host_driver_branch for this node.",
        )


def differs_from_pin(draft: Draft) -> bool:
    wish, module = draft.settings.host_driver, draft.node.driver.on_disk or draft.node.driver.loaded
    present = {package.name: package.version for package in draft.node.installed}
    pins = (request.partition("=") for request in wish.packages)
    found = [(present.get(name.partition(":")[0]), version) for name, _, version in pins]
    if any(
        installed is None or version not in ("", installed, installed.rpartition("-")[0])
        for installed, version in found
    ):
        return True
    if wish.modules != "auto" and not wish.packages and installed_kind(draft.node) not in (None, wish.modules):
        return True
    if wish.source != "auto" and installed_source(draft.node) not in (None, wish.source):
        return True
    return module is not None and (
        wish.flavour not in ("auto", module.flavour) or wish.branch not in (None, branch_of(module.version))
    )


def _warn_of_pin(draft: Draft) -> None:
    module = draft.node.driver.on_disk or draft.node.driver.loaded
    if module and differs_from_pin(draft):
        draft.findings.append(
            codes.DRIVER_PIN_DIFFERS.finding(
                f"Driver {module} is not the pinned one. An installed driver is never replaced unasked.",
                "To replace it, run gpufleet.nvidia.upgrade.",
            )
        )


def _warn_of_next_boot(draft: Draft) -> None:
    if finding := health.next_boot_finding(draft.node.kernel, draft.node.driver):
        draft.findings.append(finding)


def _sentence_to_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].rstrip(".")
