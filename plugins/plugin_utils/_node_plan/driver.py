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
from .builder import PlanBuilder, Step
from .driver_install import installed_kind, plan_install, refuse_vgpu
from .driver_purge import plan_purge
from .packages import finish_interrupted
from .peermem import plan_peermem
from .systems import is_supported
from .systems.nvidia_apt import installed_source

# No install fixes these, and some it would make worse.
_FOR_A_PERSON = (
    health.GPU_LOST,
    health.UNRESPONSIVE,
    health.WRONG_FLAVOUR,
    health.VERSION_MISMATCH,
    health.FAILED,
    health.UNTRUSTED,
)


def plan_driver(builder: PlanBuilder) -> None:
    refuse_change_of_owner(builder)
    kernel_hold.plan_release(builder)
    if builder.settings.host_driver.state == "absent":
        plan_purge(builder)
    elif _is_ours(builder):
        _plan_own_driver(builder)
    else:
        _plan_foreign_driver(builder)


def _is_ours(builder: PlanBuilder) -> bool:
    return builder.driver_owner == "host" and builder.node.driver.owner in (owner.NONE, owner.PACKAGES)


def refuse_change_of_owner(builder: PlanBuilder) -> None:
    driver = builder.node.driver
    found = driver.owner if driver.owner in (owner.OPERATOR, owner.SYSEXT) else "host"
    # A module without files on the host may well be the operator's.
    plausible = driver.owner == owner.NONE or (driver.owner == owner.UNKNOWN and not driver.has_smi)
    if builder.driver_owner != found and not plausible:
        raise codes.DRIVER_OWNER_CONFLICT.refusal(
            f"gpufleet_driver_owner is {builder.driver_owner}, but the driver's owner is {driver.owner}: "
            f"{driver.owner_evidence}.",
            "Leave the variable unset for this node, or remove that driver first.",
        )


def _plan_foreign_driver(builder: PlanBuilder) -> None:
    driver, (state, fault) = builder.node.driver, builder.verdict
    who = driver.owner if builder.driver_owner == "host" else builder.driver_owner
    builder.findings.append(
        codes.DRIVER_LEFT_ALONE.finding(
            f"The driver is left to its owner, {who}: {driver.owner_evidence}.", "Nothing to do."
        )
    )
    if who == owner.OPERATOR:
        guard.plan_files(
            builder, {**guard.blacklist_file(builder), **fabric.bridge_file(builder), **guard.onlining_files(builder)}
        )
    elif who == owner.RUNFILE:
        files = {**(guard.blacklist_file(builder) if state == health.NOUVEAU else {}), **fabric.bridge_file(builder)}
        if files:
            guard.plan_files(builder, files)
    if fault is None or builder.reboot_reasons or state == health.ABSENT:
        _warn_of_next_boot(builder)
    elif builder.driver_owner != "host" or not driver.has_smi:
        # It comes and goes with a pod or an image, so a fault is no reason to fail the host.
        builder.findings.append(replace(fault, severity="warning"))
    elif state == health.REBOOT_NEEDED:
        builder.reboot_reasons.append(_sentence_to_clause(fault.message))
    elif state == health.NOT_LOADED:
        _plan_load(builder)
    else:
        raise Refusal(fault)
    if who == owner.OPERATOR:
        fabric.plan_bridge_packages(builder)
        fabric.plan_bridge_module(builder)
    elif builder.driver_owner == "host":
        plan_peermem(builder)


def _plan_own_driver(builder: PlanBuilder) -> None:
    node, desired, (state, fault) = builder.node, builder.settings.host_driver, builder.verdict
    if finish_interrupted(builder, guard.ROLE) or _plan_persistence_alone(builder):
        return
    if state != health.HEALTHY:
        refuse_impossible_settings(builder)
    if fault and (state in _FOR_A_PERSON or _fabric_needs_a_person(builder)) and not grace.is_repairable(builder):
        raise Refusal(fault)
    if state == health.REBOOT_NEEDED and fault:
        builder.reboot_reasons.append(_sentence_to_clause(fault.message))
    incomplete = not (node.driver.has_smi and node.driver.has_libcuda and (node.driver.loaded or node.driver.on_disk))
    # Before any question to the node, at which an audit stops.
    if not incomplete:
        _warn_of_pin(builder)
        _warn_of_next_boot(builder)
    blacklist = guard.blacklist_file(builder, trust_others=node.driver.owner == owner.PACKAGES)
    key = secure_boot.wanted_key(builder)
    guard.plan_files(
        builder,
        {
            **blacklist,
            **guard.driver_files(builder),
            **fabric.plan_reset(builder),
            **fabric.bridge_file(builder),
            **secure_boot.key_file(builder, key),
        },
    )
    added = _plan_packages(builder) if incomplete else []
    if added is None:
        return
    if builder.has_step(guard.ROLE, "build") or (added and not (node.driver.loaded or node.driver.on_disk)):
        secure_boot.require_signed(builder, key, [*added, *(package.name for package in node.installed)])
    added = list(dict.fromkeys([*added, *fabric.plan_manager(builder)]))
    fabric.plan_bridge_packages(builder)
    if desired.hold and is_supported(node):
        guard.plan_hold(builder, added)
    if state == health.HEALTHY or not builder.reboot_reasons:
        _plan_start(builder, being_installed=incomplete)


def _plan_persistence_alone(builder: PlanBuilder) -> bool:
    """A silent nvidia-smi may only be slow. If the mode can be turned on, the next round judges the driver."""
    node, (state, fault) = builder.node, builder.verdict
    mode_wanted = builder.settings.host_driver.persistence and not node.driver.persistent
    if not (fault and state == health.UNRESPONSIVE and mode_wanted):
        return False
    guard.plan_persistence(builder, being_installed=False)
    step = next((step for step in builder.steps if step.name == "persistence"), None)
    if step is None or (node.boot.persistenced.running and not step.details["reload"]):
        return False
    builder.findings.append(replace(fault, severity="warning"))
    return True


def _fabric_needs_a_person(builder: PlanBuilder) -> bool:
    """A running Fabric Manager is never restarted: GPUs that did join may be in use."""
    state = builder.node.driver.fabric
    if builder.verdict.health != health.FABRIC_DOWN:
        return False
    if state is None:  # Its manager is elsewhere.
        return ("nvidia", NVLINK_OFF, "1") not in builder.settings.host_driver.module_options
    return not state.coming_up if state.manager_state == "active" else state.masked


def _plan_start(builder: PlanBuilder, *, being_installed: bool) -> None:
    driver = builder.node.driver
    state = driver.fabric
    forgets_fabric = state and state.manager_version and not (state.starts_at_boot or state.masked)
    if not builder.driver_will_work or forgets_fabric or not set(COMPUTE_MODULES) <= set(driver.modules):
        _plan_load(builder)
    if builder.settings.host_driver.persistence:
        guard.plan_persistence(builder, being_installed=being_installed)
    plan_peermem(builder)


def _plan_packages(builder: PlanBuilder) -> list[str] | None:
    driver = builder.node.driver
    if driver.owner == owner.NONE and driver.loaded:
        builder.reboot_reasons.append("the purged driver's module is still loaded")
        return None
    try:
        return plan_install(builder)
    except Refusal:
        # The way out that the refusal names, a kernel update, may have been taken already.
        if builder.verdict.health == health.NO_MODULE and driver.next_boot:
            builder.reboot_reasons.append(f"only kernel {builder.node.kernel.next_boot} has a module")
            return []
        raise


def _plan_load(builder: PlanBuilder) -> None:
    desired = builder.settings.host_driver
    details = {"timeout": desired.probe_timeout, "persistence": desired.persistence and _is_ours(builder)}
    summary = "Load the modules and check that the driver works"
    if builder.node.driver.fabric:
        # A boot ends what this step starts, so that it may be needed again in the same run.
        summary = (
            f"Load the modules, start Fabric Manager and wait for the fabric (boot {builder.node.system.boot_id[:8]})"
        )
    builder.steps.append(Step(guard.ROLE, "load", summary, details))
    builder.driver_will_work = True


def refuse_impossible_settings(builder: PlanBuilder) -> None:
    refuse_vgpu(builder)
    pci, desired = builder.node.pci, builder.settings.host_driver
    if all(pci.blockers(flavour, pci.last_branch) for flavour in (OPEN, PROPRIETARY)):
        needs = dict.fromkeys(pci.blockers(OPEN, pci.last_branch) + pci.blockers(PROPRIETARY, pci.last_branch))
        raise codes.GPU_MIX_UNSUPPORTED.refusal(
            f"No single driver runs all cards: {'; '.join(needs)}.", "Take the older card out, or bind it to vfio-pci."
        )
    if blockers := pci.blockers(None if desired.flavour == "auto" else desired.flavour, desired.branch):
        raise codes.DRIVER_WRONG_FLAVOUR.refusal(
            f"The pinned driver does not fit: {'; '.join(blockers)}.",
            "Change or unset host_driver_flavour, host_driver_branch and host_driver_version for this node.",
        )


def differs_from_pin(builder: PlanBuilder) -> bool:
    desired, module = builder.settings.host_driver, builder.node.driver.on_disk or builder.node.driver.loaded
    present = {package.name: package.version for package in builder.node.installed}
    pins = (request.partition("=") for request in desired.packages)
    found = [(present.get(name.partition(":")[0]), version) for name, __, version in pins]
    if any(
        installed is None or version not in ("", installed, installed.rpartition("-")[0])
        for installed, version in found
    ):
        return True
    if (
        desired.modules != "auto"
        and not desired.packages
        and installed_kind(builder.node) not in (None, desired.modules)
    ):
        return True
    if desired.source != "auto" and installed_source(builder.node) not in (None, desired.source):
        return True
    return module is not None and (
        desired.flavour not in ("auto", module.flavour)
        or desired.branch not in (None, branch_of(module.version))
        or desired.version not in (None, module.version)
    )


def _warn_of_pin(builder: PlanBuilder) -> None:
    module = builder.node.driver.on_disk or builder.node.driver.loaded
    if module and differs_from_pin(builder):
        builder.findings.append(
            codes.DRIVER_PIN_DIFFERS.finding(
                f"Driver {module} is not the pinned one. An installed driver is never replaced unasked.",
                "To replace it, run gpufleet.nvidia.upgrade.",
            )
        )


def _warn_of_next_boot(builder: PlanBuilder) -> None:
    if finding := health.next_boot_finding(builder.node.kernel, builder.node.driver):
        builder.findings.append(finding)


def _sentence_to_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].rstrip(".")
