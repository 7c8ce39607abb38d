"""Everything that the system shows about its driver."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common.host import Host
from .._node.kernel import Kernel, loaded_modules
from .._node.pci import Pci, answers_on_bus
from .._packages.installed import Package
from .blockers import load_blockers
from .bridge import kernels_without_bridge
from .cloud import GKE, find_cloud_image, gke_libraries
from .coherent import CoherentMemory, observe_coherent_memory
from .fabric import FabricState, observe_external_outsiders, observe_fabric
from .owner import SYSEXT, driver_chroot, find_owner, operator_is_up
from .persistence import is_persistent, smi_timeout
from .signing import SigningKey, observe_dkms_key
from .smi import Smi, ask_smi
from .versions import Module, linked_libraries, loaded_module, module_on_disk

# Dependants first: the order in which they unload.
MODULES = ("nvidia_fs", "gdrdrv", "nvidia_peermem", "nvidia_drm", "nvidia_modeset", "nvidia_uvm", "nvidia")


@dataclass(frozen=True)
class Driver:
    owner: str
    owner_evidence: str
    loaded: Module | None
    on_disk: Module | None
    next_boot: Module | None
    modules: list[str]
    library_version: str | None
    has_libcuda: bool
    has_smi: bool
    # None where nvidia-smi is missing or was not asked.
    smi: Smi | None
    off_bus: list[str]
    # None without NVSwitches.
    fabric: FabricState | None = None
    # None unless the kernel demands signatures.
    dkms_key: SigningKey | None = None
    # EKS, GKE or AKS, where the driver is that service's.
    cloud_image: str | None = None
    # State and status, by address, of each GPU that has not joined a fabric whose switches are elsewhere.
    external_outsiders: dict[str, str] = field(default_factory=dict)
    # Whether persistence mode is known to be on.
    persistent: bool = False
    # Of the running and the next kernel, those that lack the modules for NVSwitches behind InfiniBand bridges.
    kernels_without_bridge: list[str] = field(default_factory=list)
    # None but on Grace.
    coherent_memory: CoherentMemory | None = None
    # The settings that keep the next kernel's module from loading.
    blockers: list[str] = field(default_factory=list)


def observe_driver(
    host: Host, pci: Pci, kernel: Kernel, packages: list[Package], timeout: float, fabric_wait: float = 0
) -> Driver:
    chroot = driver_chroot(host)
    loaded = loaded_module(host)
    on_disk = module_on_disk(host, kernel.running)
    has_smi = bool(chroot or host.which("nvidia-smi"))
    cloud_image = None if operator_is_up(host) else find_cloud_image(host, files_on_host=has_smi or bool(on_disk))
    libraries = gke_libraries(host) if cloud_image == GKE else linked_libraries(host, chroot)
    # As root, nvidia-smi loads a module that it finds on disk, and looking must change nothing.
    would_load = on_disk is not None and loaded is None
    owner, evidence = find_owner(
        host,
        packages,
        files_on_host=bool(has_smi or libraries or on_disk),
        loaded=loaded is not None,
        cloud_image=cloud_image,
    )
    persistent = is_persistent(host, pci)
    allowed, wait = smi_timeout(pci, timeout, persistent=persistent), max(timeout, fabric_wait)
    smi = ask_smi(host, chroot, allowed) if has_smi and not would_load else None
    answers = smi is not None and smi.ok
    on_bus = {gpu.address for gpu in pci.gpus if not gpu.managed or answers_on_bus(host, gpu)}
    ever_seen = {gpu.address for gpu in pci.managed_gpus}.union(host.listdir("/proc/driver/nvidia/gpus"))
    fabric = observe_fabric(host, pci, chroot if answers else None, allowed, wait)
    next_boot = on_disk if kernel.next_boot == kernel.running else module_on_disk(host, kernel.next_boot)
    return Driver(
        owner=owner,
        owner_evidence=evidence,
        loaded=loaded,
        on_disk=on_disk,
        next_boot=next_boot,
        modules=loaded_modules(host, MODULES),
        library_version=libraries.get("libnvidia-ml") or libraries.get("libcuda"),
        has_libcuda="libcuda" in libraries,
        has_smi=has_smi,
        smi=smi,
        off_bus=sorted(ever_seen - on_bus),
        fabric=fabric,
        dkms_key=observe_dkms_key(host, kernel.next_boot) if kernel.demands_signatures and pci.managed_gpus else None,
        cloud_image=cloud_image,
        external_outsiders=observe_external_outsiders(host, pci, chroot, allowed, wait) if answers else {},
        persistent=persistent,
        kernels_without_bridge=kernels_without_bridge(host, kernel) if fabric and fabric.bridged else [],
        coherent_memory=observe_coherent_memory(host, pci, loaded),
        blockers=load_blockers(host, kernel.next_boot, next_boot) if next_boot and owner != SYSEXT else [],
    )
