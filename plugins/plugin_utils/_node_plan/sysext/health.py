"""Judge a sysext node: what is wrong with its driver, its CDI spec or its handler, in this OS's terms."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._common.codes import driver as driver_codes
from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.codes import toolkit as toolkit_codes
from ....module_utils._common.findings import Finding
from ....module_utils._driver import health, owner
from ....module_utils._driver.health import Verdict
from ....module_utils._node.facts import Node
from ....module_utils._runtimes.drop_ins import HANDLER
from ....module_utils._runtimes.found import K0S
from ....module_utils._sysext.observe import CDI_REFRESH, GUARD, LOAD, Sysext
from ....module_utils._sysext.toolkit import ACTIVATION, HANDLER_DROP_INS
from ..cdi import mig_deferral
from .flavours import served_cards

RUN_SITE = "Run gpufleet.nvidia.site with gpufleet_allow_restart=true."
_OF_THE_HARDWARE = (health.NO_GPU, health.GPU_LOST, health.UNRESPONSIVE)


def extensions_of(node: Node) -> Sysext | None:
    """None also where the OS has extensions but the driver is another's, such as the one that Flatcar compiles."""
    driver = node.driver
    has_files = driver.has_smi or driver.has_libcuda or driver.on_disk is not None
    foreign = driver.owner == owner.OPERATOR or (driver.owner != owner.SYSEXT and has_files)
    return None if foreign else node.sysext


def judge(node: Node, sysext: Sysext) -> Verdict:
    verdict = health.diagnose(served_cards(node), node.kernel, node.driver)
    if verdict.health in _OF_THE_HARDWARE:
        return verdict
    if mismatch := image_mismatch(node, sysext):
        return Verdict(health.NO_MODULE, mismatch)
    if not sysext.merged:
        return Verdict(health.ABSENT, driver_codes.DRIVER_ABSENT.finding("No driver extension is merged.", RUN_SITE))
    if verdict.health in (health.NOUVEAU, health.WRONG_FLAVOUR) and verdict.finding:
        remedy = "Take nouveau out of the kernel, or choose a flavour that fits the cards, and reboot."
        return Verdict(verdict.health, replace(verdict.finding, remedy=remedy))
    return _fault_after_merge(node, sysext, verdict)


def image_mismatch(node: Node, sysext: Sysext) -> Finding | None:
    booted, kernel = node.system.os_version, node.kernel.running
    if sysext.merged:
        name = sysext.merged[0].flavour
        if wrong := [image for image in sysext.merged if not image.fits(booted)]:
            message = f"The merged {wrong[0].flavour} is for OS {wrong[0].version}, but {booted} is booted."
        elif sysext.module_kernels and kernel not in sysext.module_kernels:
            message = f"The merged {name} is for kernel {', '.join(sysext.module_kernels)}, but {kernel} is booted."
        else:
            return None
        return codes.IMAGE_MISMATCH.finding(message, "Delete that image, reboot, and run gpufleet.nvidia.site.")
    if not sysext.staged or any(image.fits(booted) for image in sysext.staged):
        return None
    return codes.IMAGE_MISMATCH.finding(
        f"OS {booted} is booted, but the only staged images are {', '.join(image.path for image in sysext.staged)}.",
        "Run gpufleet.nvidia.site with sysext_guard_source_url set to a directory that has this version's image, "
        "or update the OS.",
    )


def cdi_fault(node: Node, sysext: Sysext) -> Finding | None:
    if mig_deferral(node):
        return None
    if stale := node.stale_cdi_specs:
        path = next(iter(stale))
        remedy = f"Write it again with `nvidia-ctk cdi generate --output={path}`."
        return codes.CDI_STALE.finding(f"{path} {stale[path]}.", remedy)
    # At boot, GPUs in MIG mode have no instance to describe.
    only_mig = node.mig_gpus and not node.whole_gpus
    if not (node.toolkit.cdi_specs or only_mig) and CDI_REFRESH in sysext.units:
        message = f"No CDI spec describes nvidia.com/gpu, and {CDI_REFRESH} is {sysext.units[CDI_REFRESH]}."
        return codes.CDI_STALE.finding(message, f"Read `journalctl -u {CDI_REFRESH}`, and run gpufleet.nvidia.site.")
    return None


def restart_loads_handler(node: Node, sysext: Sysext) -> bool:
    config = node.runtime.config
    if node.rancher and node.runtime.kind == node.rancher.distribution:
        return node.rancher.detected_runtime is not None
    if config is None or config.settings is None or config.error:
        return False
    return HANDLER in config.settings.handlers or (sysext.toolkit.ships_handler and sysext.toolkit.restart_adds_import)


def handler_fault(node: Node, sysext: Sysext) -> Finding | None:
    """Why the running runtime has no handler. None if it has one, or does not say."""
    runtime, toolkit = node.runtime, sysext.toolkit
    if runtime.cri.settings is None or HANDLER in runtime.cri.settings.handlers:
        return None
    code, remedy = toolkit_codes.RUNTIME_HANDLER_MISSING, RUN_SITE
    if not toolkit.merged and not node.toolkit.packaged_runtime_present:
        state = sysext.units.get(ACTIVATION)
        cause = "the toolkit's extension is not merged" + (f", and {ACTIVATION} is {state}" if state else "")
    elif runtime.config and runtime.config.error:
        cause, remedy = (
            f"its config does not load: {runtime.config.error.rstrip('.')}",
            "Fix it, and run gpufleet.nvidia.site.",
        )
    elif runtime.kind == K0S:
        cause = "the OS does not give k0s the drop-in that defines it"
    elif restart_loads_handler(node, sysext):
        cause = "it has not restarted since the toolkit was merged"
    elif toolkit.ships_handler:
        code, cause = codes.IMPORT_MISSING, f"{runtime.config_path} does not import {HANDLER_DROP_INS}"
        remedy = f"Add that pattern to `imports`, above the file's first table. Then: {RUN_SITE}"
    else:
        cause = f"{toolkit.merged or 'the toolkit'} ships no drop-in that defines it"
        by_os = ACTIVATION in sysext.units and not (toolkit.provisioned or sysext.diskless)
        update = "Update it with sysext_guard_toolkit_update=true" if by_os else "Provision a newer image of it"
        remedy = f"{update}, or add the handler to the config."
    return code.finding(f"The running {runtime.kind} has no {HANDLER} handler: {cause}.", remedy)


def _fault_after_merge(node: Node, sysext: Sysext, verdict: Verdict) -> Verdict:
    flavour, toolkit = sysext.merged[0].flavour, sysext.toolkit
    if not node.driver.has_smi:
        suspect = f" An old {toolkit.merged} extension can hide it." if toolkit.merged else ""
        finding = driver_codes.DRIVER_INCOMPLETE.finding(
            f"{flavour} is merged, but nvidia-smi is not found.{suspect}",
            "Update or remove the other NVIDIA extensions in `systemd-sysext status`, and reboot.",
        )
        return Verdict(health.INCOMPLETE, finding)
    if failed := next((unit for unit in (GUARD, LOAD) if sysext.units.get(unit) == "failed"), None):
        return Verdict(health.FAILED, codes.UNIT_FAILED.finding(f"{failed} failed.", f"Read `journalctl -u {failed}`."))
    if not node.driver.loaded:
        loader = LOAD if LOAD in sysext.units else "nvidia"
        finding = driver_codes.DRIVER_NOT_LOADED.finding(
            f"{flavour} is merged, but its module is not loaded.", f"Start {loader}.service, and read its journal."
        )
        return Verdict(health.NOT_LOADED, finding)
    if verdict.finding and verdict.health in (health.VERSION_MISMATCH, health.REBOOT_NEEDED):
        message = f"Module {node.driver.loaded} is loaded, but {flavour} has {node.driver.library_version}."
        return Verdict(
            health.REBOOT_NEEDED,
            driver_codes.DRIVER_REBOOT_NEEDED.finding(message, health.REBOOT),
        )
    if verdict.finding and verdict.health == health.INCOMPLETE:
        return Verdict(verdict.health, replace(verdict.finding, remedy="Run `ldconfig -X`."))
    return verdict
