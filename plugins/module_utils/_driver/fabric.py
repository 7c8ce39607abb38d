"""The NVLink fabric of an NVSwitch machine. Until it is up, nvidia-smi looks normal and CUDA fails with error 802."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .._common.codes import fabric as codes
from .._common.findings import Finding
from .._common.host import Host
from .._common.remedies import READ_DRIVER_POD
from .._common.wait import pause
from .._node.pci import Gpu, Pci
from .._node.processes import pids
from .._node.systemd import observe_units
from .bridge import BRIDGE_MODULE, BRIDGE_MODULES
from .smi import ask_fabric

FABRIC_MANAGER = "nvidia-fabricmanager"
# A marker that the manager is replaced in this boot. It ends with the reboot that it asks for.
MANAGER_REPLACED = "/run/gpufleet/fabric-manager-replaced"
READ_THE_LOG = f"Read `journalctl -u {FABRIC_MANAGER}` and /var/log/fabricmanager.log."
_PROGRAM = "nv-fabricmanager"
_NO_OUTSIDER = ("Completed, Success", "N/A", "[N/A]")
_JOINING = ("In Progress", "Not Started")
_POLL_SECONDS = 2
_FIRST_HOPPER = 0x2300
_CONSEQUENCE = "CUDA fails with error 802 until the fabric is up."
# For the GPUs to join a fabric whose manager has started.
JOIN_SECONDS = 300
NVLINK_OFF = "NVreg_NvLinkDisable"

T = TypeVar("T")


@dataclass(frozen=True)
class FabricState:
    # None where Fabric Manager is not installed.
    manager_version: str | None
    # systemd's ActiveState. Also "active" for a daemon that a container runs.
    manager_state: str
    masked: bool
    starts_at_boot: bool
    replaced: bool
    # Whether any GPU has registered with a manager in this boot.
    registered: bool
    # State and status, by address, of each GPU that has not joined. GPUs before Hopper do not report any.
    outsiders: dict[str, str]
    bridged: bool
    bridge_module_loaded: bool
    bridge_module_at_boot: bool

    @property
    def up(self) -> bool:
        return self.manager_state == "active" and not self.outsiders

    @property
    def needs_reset(self) -> bool:
        """A second start without a GPU reset looks healthy, and breaks NVLink SHARP in NCCL."""
        return self.registered and self.manager_state not in ("active", "activating")

    @property
    def coming_up(self) -> bool:
        return self.manager_state == "activating" or (self.manager_state == "active" and are_joining(self.outsiders))


def are_joining(outsiders: Mapping[str, str]) -> bool:
    return any(state.startswith(_JOINING) for state in outsiders.values())


def observe_fabric(
    host: Host, pci: Pci, smi_prefix: list[str] | None, timeout: float, wait: float
) -> FabricState | None:
    """None without switches of its own. `smi_prefix` is None where the driver cannot be asked.

    After a boot the links take a while to train, so a fabric that is on its way is given `wait` seconds.
    """
    if not pci.has_fabric or _nvlink_is_off(host):
        return None
    wait = 0 if smi_prefix is None else wait
    return _poll(host, lambda: _look(host, pci, smi_prefix, timeout), lambda fabric: fabric.coming_up, wait)


def observe_external_outsiders(
    host: Host, pci: Pci, smi_prefix: list[str], timeout: float, wait: float
) -> dict[str, str]:
    """GPUs that have not joined a fabric whose switches are elsewhere, as in a virtual machine or a GB200 tray."""
    if pci.has_fabric or not any(map(_may_join, pci.managed_gpus)) or _nvlink_is_off(host):
        return {}

    def look() -> dict[str, str]:
        states = ask_fabric(host, smi_prefix, timeout)
        # Most cards without switches have no fabric at all, so only a state that shows one counts, or a hang.
        shown = {gpu: said for gpu, said in states.items() if said.startswith((*_JOINING, "Completed")) or gpu == "all"}
        return _outsiders(shown)

    uptime = float(host.value("/proc/uptime").partition(" ")[0] or JOIN_SECONDS)
    return _poll(host, look, are_joining, max(wait, JOIN_SECONDS - uptime))


def external_fault(outsiders: Mapping[str, str]) -> Finding:
    return codes.FABRIC_DOWN.finding(
        f"{_not_joined(outsiders)} The node has no NVSwitch of its own, so their Fabric Manager runs outside it.",
        "Have it checked on the hypervisor or the switch trays, and install none here. For a virtual machine that "
        f"needs no NVLink, set the nvidia module's {NVLINK_OFF} to 1 in host_driver_module_options.",
    )


def fabric_fault(fabric: FabricState, driver_version: str | None, *, on_host: bool) -> Finding | None:
    """`on_host` is false where a container runs Fabric Manager."""
    if fabric.up:
        return None
    consequence = _CONSEQUENCE
    if fabric.manager_state == "active":
        return codes.FABRIC_DOWN.finding(_not_joined(fabric.outsiders), READ_THE_LOG)
    if not on_host:
        return codes.FABRIC_DOWN.finding(f"Fabric Manager does not run. {consequence}", READ_DRIVER_POD)
    if fault := manager_fault(fabric, driver_version):
        return fault
    if fabric.masked:
        return codes.FABRIC_DOWN.finding(
            f"{FABRIC_MANAGER}.service is masked. {consequence}",
            f"Run `systemctl unmask {FABRIC_MANAGER}` on the node, and then gpufleet.nvidia.site.",
        )
    remedy = READ_THE_LOG
    if fabric.needs_reset:
        consequence = "It ran earlier in this boot, and starting it again without a GPU reset breaks NVLink SHARP."
        remedy = f"{READ_THE_LOG} Then reboot the node."
    return codes.FABRIC_DOWN.finding(f"{FABRIC_MANAGER}.service is {fabric.manager_state}. {consequence}", remedy)


def manager_fault(fabric: FabricState, driver_version: str | None) -> Finding | None:
    """Why the installed Fabric Manager cannot start."""
    remedy = f"Install Fabric Manager {driver_version}; gpufleet.nvidia.site does so for packages."
    if fabric.manager_version is None:
        return codes.FABRIC_MANAGER_MISSING.finding("The node has NVSwitches and no Fabric Manager.", remedy)
    if driver_version not in (None, fabric.manager_version):
        message = f"Fabric Manager is {fabric.manager_version}, and does not start with driver {driver_version}."
        return codes.FABRIC_MANAGER_MISMATCH.finding(message, remedy)
    return None


def start_fabric(host: Host, fabric: FabricState, *, at_boot: bool) -> None:
    if fabric.bridged and not (loaded := host.run(["modprobe", "-a", *BRIDGE_MODULES], timeout=180)).ok:
        raise codes.FABRIC_DOWN.refusal(
            f"The NVSwitches are reached through {' and '.join(BRIDGE_MODULES)}, and modprobe fails: {loaded.output}",
            "Install this kernel's extra modules; gpufleet.nvidia.site does so for packages.",
        )
    if at_boot and not fabric.starts_at_boot:
        # A reload could cut GPU containers off.
        host.run(["systemctl", "--no-reload", "enable", FABRIC_MANAGER])
    if fabric.manager_state != "active":
        # The package's own attempts, before the module was loaded, count toward the unit's start limit.
        host.run(["systemctl", "reset-failed", FABRIC_MANAGER])
        # NVIDIA's unit allows itself twelve minutes.
        host.run(["systemctl", "start", FABRIC_MANAGER], timeout=780)


def _look(host: Host, pci: Pci, smi_prefix: list[str] | None, timeout: float) -> FabricState:
    unit = observe_units(host, [FABRIC_MANAGER])[FABRIC_MANAGER]
    state, masked = unit.active_state, unit.load_state == "masked"
    # The kernel keeps 15 characters of a process's name.
    if not unit.running and any(host.value(f"/proc/{pid}/comm") == _PROGRAM[:15] for pid in pids(host)):
        state = "active"
    version = re.search(r"version is\s*:\s*(\d[\d.]*)", host.run([_PROGRAM, "--version"]).output)
    states = {} if smi_prefix is None else ask_fabric(host, smi_prefix, timeout)
    # systemd learns of a new link only at a reload.
    linked = bool(host.glob(f"/etc/systemd/system/*.wants/{FABRIC_MANAGER}.service"))
    bridged = bool(pci.switch_bridges)
    return FabricState(
        manager_version=version[1] if version else None,
        manager_state=state,
        masked=masked,
        starts_at_boot=not masked and (linked or (unit.exists and unit.file_state != "disabled")),
        replaced=host.exists(MANAGER_REPLACED),
        registered=any(said.startswith("Completed") for said in states.values()),
        outsiders=_outsiders(states),
        bridged=bridged,
        bridge_module_loaded=bridged and host.exists(f"/sys/module/{BRIDGE_MODULE}"),
        bridge_module_at_boot=bridged and _loads_at_boot(host, BRIDGE_MODULE),
    )


def _poll(host: Host, look: Callable[[], T], unsettled: Callable[[T], bool], seconds: float) -> T:
    seen, deadline = look(), time.monotonic() + seconds
    # A probe's answers are recorded, and would not change.
    for __ in range(int(seconds // _POLL_SECONDS) if host.is_local else 0):
        # Without persistence mode, a look takes far longer than the pause.
        if not unsettled(seen) or time.monotonic() > deadline:
            break
        pause(_POLL_SECONDS)
        seen = look()
    return seen


def _outsiders(states: Mapping[str, str]) -> dict[str, str]:
    return {address: said for address, said in states.items() if not said.startswith(_NO_OUTSIDER)}


def _not_joined(outsiders: Mapping[str, str]) -> str:
    gpus = "; ".join(f"{address} ({state})" for address, state in outsiders.items())
    return f"These GPUs have not joined the fabric: {gpus}. {_CONSEQUENCE}"


def _may_join(gpu: Gpu) -> bool:
    return int(gpu.device_id, 16) >= _FIRST_HOPPER and gpu.architecture not in ("ampere", "ada")


def _nvlink_is_off(host: Host) -> bool:
    return "NvLinkDisable: 1" in (host.read("/proc/driver/nvidia/params") or "")


def _loads_at_boot(host: Host, module: str) -> bool:
    lists = (host.read(file) or "" for file in host.glob("/etc/modules-load.d/*.conf"))
    return any(line.strip().replace("-", "_") == module for text in lists for line in text.splitlines())
