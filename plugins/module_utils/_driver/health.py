"""Judge an observed driver: one state, the most fundamental fault first."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._common.codes import driver as codes
from .._common.codes.signing import MODULE_UNTRUSTED
from .._common.findings import Finding
from .._common.remedies import READ_DRIVER_POD
from .._node.architectures import branch_of
from .._node.kernel import Kernel
from .._node.pci import Pci
from . import owner
from .bridge import next_boot_without_bridge
from .cloud import GKE
from .coherent import onlining_fault
from .details import Details
from .fabric import FABRIC_MANAGER, external_fault, fabric_fault, manager_fault
from .observe import Driver
from .signing import ENROLLED, PENDING, UNENROLLED
from .versions import Module

HEALTHY = "healthy"
NO_GPU = "no_gpu"
ABSENT = "absent"
NOT_LOADED = "not_loaded"
REBOOT_NEEDED = "reboot_needed"
VERSION_MISMATCH = "version_mismatch"
NO_MODULE = "no_module"
WRONG_FLAVOUR = "wrong_flavour"
NOUVEAU = "nouveau"
GPU_LOST = "gpu_lost"
INCOMPLETE = "incomplete"
UNRESPONSIVE = "unresponsive"
FAILED = "failed"
FABRIC_DOWN = "fabric_down"
UNTRUSTED = "untrusted"
STATES = (
    *(HEALTHY, NO_GPU, ABSENT, NOT_LOADED, REBOOT_NEEDED, VERSION_MISMATCH, NO_MODULE, WRONG_FLAVOUR, NOUVEAU),
    *(GPU_LOST, INCOMPLETE, UNRESPONSIVE, FAILED, FABRIC_DOWN, UNTRUSTED),
)

_BUILT_BY_DKMS = re.compile(r"/(updates/dkms|extra)/[^/]+$")
NOUVEAU_DRIVERS = ("nouveau", "nova_core", "NovaCore")
REINSTALL = (
    "Remove the driver, and run gpufleet.nvidia.site. For packages, site with host_driver_state=absent removes it."
)
REBOOT = "Run gpufleet.nvidia.reboot with gpufleet_allow_reboot=true, which drains the node first."
CHECK_HARDWARE = "Run gpufleet.nvidia.repair, or power-cycle the node and check the card. Reinstalling does not help."


class Verdict(NamedTuple):
    health: str
    finding: Finding | None = None


def diagnose(pci: Pci, kernel: Kernel, driver: Driver) -> Verdict:
    return (
        _hardware_fault(pci, driver)
        or _without_driver(pci, driver)
        or _works(pci, driver)
        or _wrong_for_cards(pci, driver)
        or _module_fault(kernel, driver)
        or _userspace_fault(pci, driver)
    )


def next_boot_finding(kernel: Kernel, driver: Driver, *, converging: bool = True) -> Finding | None:
    """A driver in the host's own files needs a matching module for the kernel that boots next.

    A run that is `converging` the driver enables a packaged Fabric Manager by itself.
    """
    if kernel.next_boot in driver.kernels_without_bridge and driver.owner not in (owner.NONE, owner.SYSEXT):
        return next_boot_without_bridge(kernel.next_boot)
    if driver.owner in (owner.NONE, owner.OPERATOR, owner.SYSEXT) or driver.library_version is None:
        return None
    if driver.cloud_image == GKE:  # A pod installs its module at every boot.
        return None
    module, fabric = driver.next_boot, driver.fabric
    if module is None or module.version != driver.library_version:
        has = f"module {module.version}" if module else "no NVIDIA module"
        lacking = ([] if kernel.next_boot_has_headers else ["that kernel's headers"]) + kernel.missing_compilers
        first = f"install {' and '.join(lacking)}, and " if lacking else ""
        return codes.NEXT_BOOT_WITHOUT_DRIVER.finding(
            f"Kernel {kernel.next_boot} boots next and has {has}; the libraries are {driver.library_version}.",
            f"Before rebooting, {first}run `dkms autoinstall -k {kernel.next_boot}`, "
            "or install that kernel's prebuilt modules.",
        )
    fault = blocked_finding(driver) or _distrust(driver, module)
    if fabric and fabric.manager_version:
        fault = fault or manager_fault(fabric, driver.library_version)
        gets_enabled = converging and driver.owner == owner.PACKAGES and not fabric.masked
        if not (fault or fabric.starts_at_boot or gets_enabled):
            unmask = f"`systemctl unmask {FABRIC_MANAGER}` and " if fabric.masked else ""
            fault = codes.NEXT_BOOT_WITHOUT_DRIVER.finding(
                "Fabric Manager does not start at boot.", f"Run {unmask}`systemctl enable {FABRIC_MANAGER}`."
            )
    if fault:
        message = f"Kernel {kernel.next_boot} boots next, and its GPUs would not work. {fault.message}"
        return codes.NEXT_BOOT_WITHOUT_DRIVER.finding(message, fault.remedy)
    return None


def inforom_finding(driver: Driver, details: Details | None = None) -> Finding | None:
    gpus = (details and details.corrupted_inforoms) or (driver.smi and driver.smi.corrupted_inforoms)
    if not gpus:
        return None
    return codes.INFOROM_CORRUPTED.finding(
        f"The infoROM of GPU {', '.join(gpus)} is corrupted. The GPU may still work, but nvidia-smi exits with 14, "
        "so the GPU Operator's driver pod would never become ready here.",
        "Power-cycle the node. If `nvidia-smi` still warns, have the card reflashed or replaced.",
    )


def blocked_finding(driver: Driver) -> Finding | None:
    """A vendor's image may keep the module from loading so that a service of its own can choose one."""
    if not driver.blockers or driver.owner == owner.VENDOR:
        return None
    return codes.NEXT_BOOT_WITHOUT_DRIVER.finding(
        f"This keeps the module from loading: {'; '.join(driver.blockers)}.",
        "Remove it, and rebuild the initramfs or the boot loader's menu.",
    )


def _distrust(driver: Driver, module: Module) -> Finding | None:
    """Why a kernel that demands signatures would reject this module."""
    key, loaded, on_disk = driver.dkms_key, driver.loaded, driver.on_disk
    accepted = loaded and on_disk and (loaded.version, on_disk.signed_by) == (on_disk.version, module.signed_by)
    if key is None or accepted:
        return None
    enrol = "" if key.state == ENROLLED else f"{key.enrolment_steps} "
    if module.signed_by is None:
        reason = "is unsigned"
    elif _BUILT_BY_DKMS.search(module.path or "") and key.state in (UNENROLLED, PENDING):
        reason = f"was built by DKMS, whose certificate {key.certificate} is not enrolled"
    else:
        return None
    return MODULE_UNTRUSTED.finding(
        f"The kernel loads only modules with a trusted signature, as under Secure Boot, and {module.path} {reason}.",
        enrol + (REINSTALL if module.signed_by is None else "Then run again."),
    )


def _hardware_fault(pci: Pci, driver: Driver) -> Verdict | None:
    unreachable = driver.smi.lost if driver.smi else []
    # An index says less than the address that the bus gives for the same card.
    lost = sorted({*driver.off_bus, *(gpu for gpu in unreachable if not (gpu.isdigit() and driver.off_bus))})
    if lost and not pci.tegra:
        return Verdict(GPU_LOST, codes.GPU_LOST.finding(f"GPU {', '.join(lost)} fell off the bus.", CHECK_HARDWARE))
    if driver.smi and driver.smi.timed_out:
        cause = "the driver or a GPU is stuck"
        if not driver.persistent:
            cause += ", or the GPUs start slowly, as they do for every call without persistence mode"
        remedy = f"If `time nvidia-smi -L` does end, raise host_driver_probe_timeout. If not: {CHECK_HARDWARE}"
        return Verdict(UNRESPONSIVE, codes.DRIVER_UNRESPONSIVE.finding(f"{driver.smi.complaint}: {cause}.", remedy))
    return None


def _without_driver(pci: Pci, driver: Driver) -> Verdict | None:
    if not pci.managed_gpus:
        return Verdict(NO_GPU)
    if held := [gpu for gpu in pci.managed_gpus if gpu.driver in NOUVEAU_DRIVERS]:
        message = f"{held[0].driver} holds {', '.join(gpu.address for gpu in held)}, so NVIDIA's driver cannot."
        remedy = "Blacklist it, rebuild the initramfs and reboot; gpufleet.nvidia.site does all three."
        # Freeing a card that the installed driver cannot run would cost a reboot and gain nothing.
        return _wrong_for_cards(pci, driver) or Verdict(NOUVEAU, codes.NOUVEAU_BOUND.finding(message, remedy))
    if driver.owner == owner.NONE:
        return Verdict(
            ABSENT, codes.DRIVER_ABSENT.finding("No NVIDIA driver is installed.", "Run gpufleet.nvidia.site.")
        )
    if driver.owner == owner.OPERATOR and not driver.has_smi:
        message = f"The operator's driver is not up, although {driver.owner_evidence}."
        return Verdict(NOT_LOADED, codes.DRIVER_NOT_LOADED.finding(message, READ_DRIVER_POD))
    return None


def _works(pci: Pci, driver: Driver) -> Verdict | None:
    """The system's word outranks our tables."""
    works = driver.smi is not None and driver.smi.ok and driver.has_libcuda and not _unlisted(pci, driver)
    if works and driver.fabric:
        on_host = driver.owner != owner.OPERATOR and driver.cloud_image != GKE
        if fault := fabric_fault(driver.fabric, driver.library_version, on_host=on_host):
            return Verdict(FABRIC_DOWN, fault)
    if works and driver.external_outsiders:
        return Verdict(FABRIC_DOWN, external_fault(driver.external_outsiders))
    return Verdict(HEALTHY) if works else None


def _wrong_for_cards(pci: Pci, driver: Driver) -> Verdict | None:
    installed = driver.on_disk or driver.loaded
    if installed and (blockers := _blockers(pci, installed)):
        message = f"Driver {installed} does not fit: {'; '.join(blockers)}."
        return Verdict(WRONG_FLAVOUR, codes.DRIVER_WRONG_FLAVOUR.finding(message, REINSTALL))
    return None


def _module_fault(kernel: Kernel, driver: Driver) -> Verdict | None:
    loaded, on_disk, library = driver.loaded, driver.on_disk, driver.library_version
    if not loaded and not on_disk:
        message = f"The driver has no module for the running kernel, {kernel.running}."
        remedy = "Install that kernel's headers or prebuilt modules; gpufleet.nvidia.site does so for packages."
        return Verdict(NO_MODULE, codes.DRIVER_NO_MODULE.finding(message, remedy))
    # An update may rebuild the module for the new kernel alone; a reboot then still fixes the node.
    matching = [module for module in (on_disk, driver.next_boot) if module and library in (None, module.version)]
    usable_now = loaded or on_disk
    if (
        matching
        and usable_now
        and (usable_now.version, usable_now.flavour) != (matching[0].version, matching[0].flavour)
    ):
        message = f"The running kernel has module {usable_now}, but {matching[0]} is installed."
        return Verdict(REBOOT_NEEDED, codes.DRIVER_REBOOT_NEEDED.finding(message, f"{REBOOT} Do not reinstall."))
    if usable_now and library not in (None, usable_now.version):
        message = f"The libraries are {library}, the module on disk is {on_disk or 'missing'}: a reboot will not help."
        return Verdict(VERSION_MISMATCH, codes.DRIVER_VERSION_MISMATCH.finding(message, REINSTALL))
    if not loaded and on_disk and (distrust := _distrust(driver, on_disk)):
        return Verdict(UNTRUSTED, distrust)
    if not loaded and driver.has_smi and driver.has_libcuda:
        message = f"Module {on_disk} is installed but not loaded."
        if blocked := blocked_finding(driver):
            return Verdict(NOT_LOADED, codes.DRIVER_NOT_LOADED.finding(f"{message} {blocked.message}", blocked.remedy))
        return Verdict(
            NOT_LOADED,
            codes.DRIVER_NOT_LOADED.finding(
                message, "Run gpufleet.nvidia.site. If the module still does not load, read `dmesg`."
            ),
        )
    return None


def _userspace_fault(pci: Pci, driver: Driver) -> Verdict:
    if driver.smi is None or not driver.has_libcuda:
        missing = "libcuda.so.1 is not in the linker cache" if driver.has_smi else "nvidia-smi is not installed"
        remedy = "Install the rest of the same driver version; gpufleet.nvidia.site does so for packages."
        return Verdict(INCOMPLETE, codes.DRIVER_INCOMPLETE.finding(f"The module is there, but {missing}.", remedy))
    if driver.coherent_memory and driver.coherent_memory.blocks_gpus and _unlisted(pci, driver):
        return Verdict(FAILED, onlining_fault(driver.coherent_memory))
    if driver.smi.gpus and (unlisted := _unlisted(pci, driver)):
        message = f"PCI shows {len(pci.managed_gpus)} GPUs, but the driver does not list {', '.join(unlisted)}."
        return Verdict(GPU_LOST, codes.GPU_LOST.finding(message, CHECK_HARDWARE))
    message = f"nvidia-smi exits with {driver.smi.rc}: {driver.smi.complaint or 'it lists no GPU'}"
    return Verdict(FAILED, codes.DRIVER_FAILED.finding(message, "Read the NVRM lines in `dmesg`."))


def _blockers(pci: Pci, module: Module) -> list[str]:
    return pci.blockers(module.flavour, branch_of(module.version))


def _unlisted(pci: Pci, driver: Driver) -> list[str]:
    listed = {gpu.address for gpu in driver.smi.gpus} if driver.smi else set()
    return [gpu.address for gpu in pci.managed_gpus if gpu.address not in listed]
