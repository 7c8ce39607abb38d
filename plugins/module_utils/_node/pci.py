"""NVIDIA devices as sysfs shows them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from .._common.codes import driver as codes
from .._common.findings import Finding
from .._common.host import Host
from .architectures import OPEN, PROPRIETARY, architecture_of, blocker, has_coherent_memory, is_jetson, is_vgpu

DEVICES = "/sys/bus/pci/devices"
NVIDIA = "0x10de"
GPU_CLASSES = ("0x0300", "0x0302")
NVSWITCH_CLASS = "0x0680"
# nForce chipsets put their network and LPC bridges in the NVSwitch class too.
FIRST_NVSWITCH_DEVICE_ID = 0x1AC0
MELLANOX = "0x15b3"
# Tegra241's chip id, 0x24.
_GRACE_SOC = "36"


@dataclass(frozen=True)
class Gpu:
    address: str
    device_id: str
    architecture: str
    driver: str | None
    numa_node: int | None
    sriov_role: str
    passthrough: bool
    name: str | None
    subsystem_id: str | None = None

    @property
    def managed(self) -> bool:
        """Whether the host's driver should list it. Virtual functions are slices of a card that it already lists."""
        return not self.passthrough and self.sriov_role != "virtual_function"

    @property
    def vgpu(self) -> bool:
        """Whether it is a share of a card that a hypervisor drives."""
        return is_vgpu(int(self.device_id, 16), int(self.subsystem_id or "0", 16))

    @property
    def coherent(self) -> bool:
        return has_coherent_memory(int(self.device_id, 16))

    def __str__(self) -> str:
        return f"{self.address} ({self.architecture}, id {self.device_id})"


@dataclass(frozen=True)
class NvSwitch:
    address: str
    device_id: str
    driver: str | None


@dataclass(frozen=True)
class Pci:
    gpus: list[Gpu]
    nvswitches: list[NvSwitch]
    module_flavour: str
    last_branch: int | None
    tegra: bool
    # From HGX B200 on the switches are not on PCI, but behind these InfiniBand functions.
    switch_bridges: list[str] = field(default_factory=list)

    @property
    def has_fabric(self) -> bool:
        """Whether this host has to run Fabric Manager. Switches that a virtual machine has are that machine's job."""
        own_switches = [switch for switch in self.nvswitches if not _keeps_for_guest(switch.driver)]
        return bool(self.managed_gpus and (own_switches or self.switch_bridges))

    @property
    def managed_gpus(self) -> list[Gpu]:
        return [] if self.tegra else [gpu for gpu in self.gpus if gpu.managed]

    @property
    def cards(self) -> list[str]:
        """The addresses of the physical GPUs, whoever has them."""
        return [gpu.address for gpu in self.gpus if gpu.sriov_role != "virtual_function"]

    def blockers(self, flavour: str | None, branch: int | None) -> list[str]:
        """One sentence for each card that a driver of this flavour and branch cannot run."""
        reasons = (
            (gpu, blocker(architecture_of(int(gpu.device_id, 16)), flavour, branch)) for gpu in self.managed_gpus
        )
        return [f"{gpu} {reason}" for gpu, reason in reasons if reason]


def observe_pci(host: Host) -> Pci:
    gpus, nvswitches = [], []
    for address in host.listdir(DEVICES):
        if host.value(f"{DEVICES}/{address}/vendor") != NVIDIA:
            continue
        device_class = host.value(f"{DEVICES}/{address}/class")
        device_id = host.value(f"{DEVICES}/{address}/device").removeprefix("0x")
        if not device_id:  # Removed while we looked.
            continue
        if device_class.startswith(GPU_CLASSES):
            gpus.append(_gpu(host, address, device_id))
        elif device_class.startswith(NVSWITCH_CLASS) and int(device_id, 16) >= FIRST_NVSWITCH_DEVICE_ID:
            nvswitches.append(NvSwitch(address, device_id, _bound_driver(host, address)))
    bridges = _switch_bridges(host) if gpus and not nvswitches else []
    return describe(gpus, nvswitches, _is_tegra(host, gpus), bridges)


def describe(gpus: list[Gpu], nvswitches: list[NvSwitch], tegra: bool, switch_bridges: list[str]) -> Pci:
    """Add what all of the host's own cards together ask of a driver."""
    architectures = [architecture_of(int(gpu.device_id, 16)) for gpu in gpus if gpu.managed and not tegra]
    common = [flavour for flavour in (OPEN, PROPRIETARY) if all(flavour in arch.flavours for arch in architectures)]
    flavour = next(iter(common), "conflict") if architectures else "none"
    last_branch = min((arch.last_branch for arch in architectures if arch.last_branch), default=None)
    return Pci(gpus, nvswitches, flavour, last_branch, tegra, switch_bridges)


def pci_findings(pci: Pci) -> list[Finding]:
    if pci.tegra:
        return [codes.TEGRA.finding("This is a Tegra system, whose driver comes with its image.", "Nothing to do.")]
    passed_through = [
        codes.GPU_PASSTHROUGH.finding(f"{gpu} is bound to {gpu.driver} and left alone.", "Nothing to do.")
        for gpu in pci.gpus
        if gpu.passthrough
    ]
    unknown = [
        codes.GPU_UNKNOWN.finding(
            f"{gpu} is not a known card; it is treated as needing the {pci.module_flavour} modules.",
            "If the driver does not list it, pin a newer branch with host_driver_branch.",
        )
        for gpu in pci.managed_gpus
        if gpu.architecture == "unknown"
    ]
    return passed_through + unknown


def answers_on_bus(host: Host, gpu: Gpu) -> bool:
    """sysfs keeps a card that fell off the bus, but its live configuration space reads as all ones."""
    try:
        return host.head(f"{DEVICES}/{gpu.address}/config", 4) != b"\xff" * 4
    except OSError:
        return True


def _gpu(host: Host, address: str, device_id: str) -> Gpu:
    driver = _bound_driver(host, address)
    numa_node = host.value(f"{DEVICES}/{address}/numa_node")
    return Gpu(
        address=address,
        device_id=device_id,
        architecture=architecture_of(int(device_id, 16)).name,
        driver=driver,
        numa_node=int(numa_node) if numa_node.isdigit() else None,
        sriov_role=_sriov_role(host, address),
        passthrough=_keeps_for_guest(driver),
        name=_udev_name(address) if host.is_local else None,
        subsystem_id=host.value(f"{DEVICES}/{address}/subsystem_device").removeprefix("0x") or None,
    )


def _keeps_for_guest(driver: str | None) -> bool:
    return (driver or "").replace("-", "_").endswith(("vfio_pci", "pci_stub"))


def _switch_bridges(host: Host) -> list[str]:
    """Their vital product data, which only root can read, tells them from network cards.

    The bus is searched too, because /sys/class/infiniband is empty until mlx5_ib is loaded.
    """
    on_bus = (f"{DEVICES}/{address}" for address in host.listdir(DEVICES))
    functions = [path for path in on_bus if host.value(f"{path}/vendor") == MELLANOX]
    functions += host.glob("/sys/class/infiniband/*/device")
    return sorted(
        os.path.basename(path)
        for path in set(map(host.realpath, functions))
        if not host.readlink(f"{path}/physfn")
        and not _keeps_for_guest(host.readlink(f"{path}/driver"))
        and "SW_MNG" in host.value(f"{path}/vpd")
    )


def _bound_driver(host: Host, address: str) -> str | None:
    link = host.readlink(f"{DEVICES}/{address}/driver")
    return os.path.basename(link) if link else None


def _sriov_role(host: Host, address: str) -> str:
    if host.readlink(f"{DEVICES}/{address}/physfn"):
        return "virtual_function"
    return "none" if host.value(f"{DEVICES}/{address}/sriov_totalvfs") in ("", "0") else "physical_function"


def _udev_name(address: str) -> str | None:
    try:
        import pyudev

        device = pyudev.Devices.from_name(pyudev.Context(), "pci", address)
    except Exception:  # A label is not worth a failure: pyudev, libudev or udev's entry may each be missing.
        return None
    name: str | None = device.properties.get("ID_MODEL_FROM_DATABASE")
    return name


def _is_tegra(host: Host, gpus: list[Gpu]) -> bool:
    if host.exists("/etc/nv_tegra_release") or any(is_jetson(int(gpu.device_id, 16)) for gpu in gpus):
        return True
    # To Linux, Grace is of this family too. Its GPUs are on PCI, and take the ordinary driver.
    if gpus or host.value("/sys/devices/soc0/soc_id") == _GRACE_SOC:
        return False
    return host.value("/sys/devices/soc0/family").lower().startswith("tegra")
