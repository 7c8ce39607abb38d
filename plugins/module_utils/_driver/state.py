"""The work of the nvidia_driver_state module."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .._common.codes import driver as codes
from .._common.findings import Finding, Refusal
from .._common.host import Host
from .._node.kernel import observe_kernel
from .._node.pci import observe_pci
from .._packages.installed import observe_packages
from . import health, owner
from .fabric import JOIN_SECONDS, FabricState, are_joining, manager_fault, start_fabric
from .loading import COMPUTE_MODULES, find_holders, load, refuse_if_held, unload
from .observe import observe_driver
from .persistence import enable_persistence


class Reading:
    """One look at the driver."""

    def __init__(self, host: Host, timeout: float, fabric_wait: float = 0) -> None:
        self.pci = observe_pci(host)
        self.kernel = observe_kernel(host)
        self.driver = observe_driver(host, self.pci, self.kernel, observe_packages(host), timeout, fabric_wait)
        self.verdict = health.diagnose(self.pci, self.kernel, self.driver)
        self.holders = find_holders(host) if self.driver.modules else []

    @property
    def fabric_to_start(self) -> FabricState | None:
        """The fabric, if its manager is the host's, can start, and does not run now or at boot."""
        driver, fabric = self.driver, self.driver.fabric
        if fabric is None or fabric.masked or fabric.needs_reset or driver.owner in (owner.OPERATOR, owner.SYSEXT):
            return None
        forgotten = driver.owner == owner.PACKAGES and not fabric.starts_at_boot
        idle = fabric.manager_state != "active" or forgotten
        return fabric if idle and not manager_fault(fabric, driver.library_version) else None

    @property
    def fabric_coming_up(self) -> bool:
        return self.driver.fabric.coming_up if self.driver.fabric else are_joining(self.driver.external_outsiders)

    @property
    def findings(self) -> list[Finding]:
        finding = self.verdict.finding or health.next_boot_finding(self.kernel, self.driver)
        return list(filter(None, [finding, health.inforom_finding(self.driver)]))

    def as_result(self) -> dict[str, Any]:
        driver, module = self.driver, self.driver.loaded or self.driver.on_disk
        return {
            "owner": driver.owner,
            "health": self.verdict.health,
            "healthy": self.verdict.health == health.HEALTHY,
            "reboot_required": self.verdict.health in (health.REBOOT_NEEDED, health.NOUVEAU),
            "loaded_version": driver.loaded.version if driver.loaded else None,
            "disk_version": driver.on_disk.version if driver.on_disk else None,
            "library_version": driver.library_version,
            "flavour": module.flavour if module else None,
            "modules": driver.modules,
            "gpus": [asdict(gpu) for gpu in driver.smi.gpus] if driver.smi else [],
            "fabric_up": driver.fabric.up if driver.fabric else False if driver.external_outsiders else None,
            "holders": [asdict(holder) for holder in self.holders],
            "findings": [asdict(finding) for finding in self.findings],
        }


def ensure_state(
    host: Host,
    state: str | None,
    timeout: float,
    *,
    check_mode: bool,
    persistence: bool = False,
    verify_in_check_mode: bool = True,
) -> dict[str, Any]:
    before = after = Reading(host, timeout)
    if check_mode and state == "loaded" and not verify_in_check_mode:
        return {**before.as_result(), "changed": True}
    modules, acted = before.driver.modules, False
    try:
        wanted = _wanted_modules(before, state)
        fabric = before.fabric_to_start if state == "loaded" else None
        changed = set(wanted) != set(modules) or fabric is not None
        if changed and not check_mode:
            if state == "loaded":
                load(host)
                if persistence:
                    enable_persistence(host, before.pci, timeout)
            else:
                unload(host, modules)
            if fabric:
                start_fabric(host, fabric, at_boot=before.driver.owner == owner.PACKAGES)
            after, acted = Reading(host, timeout), True
        if state == "loaded" and not check_mode and after.fabric_coming_up:
            after = Reading(host, timeout, JOIN_SECONDS)
        if acted or not changed:
            _verify(after, state)
    except Refusal as refusal:
        return {**after.as_result(), **refusal.as_result(), "failed": True, "changed": acted}
    diff = {"before": {"modules": sorted(modules)}, "after": {"modules": sorted(wanted)}}
    return {**after.as_result(), "changed": changed, **({"diff": diff} if changed else {})}


def _wanted_modules(reading: Reading, state: str | None) -> list[str]:
    driver, verdict = reading.driver, reading.verdict
    if state is None or (state == "loaded" and verdict.health == health.NO_GPU):
        return driver.modules
    if state == "loaded" and verdict.health not in (health.HEALTHY, health.NOT_LOADED, health.FABRIC_DOWN):
        raise Refusal(*reading.findings)
    wanted = sorted({*driver.modules, *COMPUTE_MODULES}) if state == "loaded" else []
    if driver.owner in (owner.OPERATOR, owner.SYSEXT) and set(wanted) != set(driver.modules):
        raise codes.DRIVER_OWNER_CONFLICT.refusal(
            f"The modules belong to the {driver.owner}: {driver.owner_evidence}.",
            "Let that owner load and unload them.",
        )
    if state == "unloaded":
        refuse_if_held(reading.holders)
    return wanted


def _verify(reading: Reading, state: str | None) -> None:
    if state == "loaded" and reading.verdict.health not in (health.HEALTHY, health.NO_GPU):
        raise Refusal(*reading.findings)
    if state == "unloaded" and reading.driver.modules:
        raise codes.DRIVER_IN_USE.refusal(
            f"Something loaded {', '.join(reading.driver.modules)} again at once.",
            "Stop whatever runs nvidia-smi or opens the GPU, such as a monitoring agent.",
        )
