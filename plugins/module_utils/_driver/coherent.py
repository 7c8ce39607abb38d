"""The memory of a GPU beside a Grace CPU. The driver either manages it, or adds it to Linux as a NUMA node."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.codes import driver as codes
from .._common.findings import Finding
from .._common.host import Host
from .._common.paths import MODULE_OPTIONS
from .._node.architectures import branch_of
from .._node.pci import Pci
from .boot import modprobe_files
from .versions import Module

MODE_OPTION = "NVreg_CoherentGPUMemoryMode"
BY_DRIVER, AS_NUMA = "driver", "numa"
FIRST_BRANCH_WITH_MODES = 580
_FIRST_BRANCH_BY_DRIVER = 615
ONLINING, MOVABLE = "/sys/devices/system/memory/auto_online_blocks", "online_movable"


@dataclass(frozen=True)
class CoherentMemory:
    # How the kernel brings added memory online. Empty where it cannot add any.
    onlining: str
    # None while no module is loaded.
    loaded_mode: str | None
    # What somebody else's modprobe file or the kernel's command line asks for.
    chosen_mode: str | None

    @property
    def blocks_gpus(self) -> bool:
        """The driver gives up on a GPU whose NUMA node does not come online as movable."""
        return self.loaded_mode == AS_NUMA and self.onlining not in ("", MOVABLE)


def observe_coherent_memory(host: Host, pci: Pci, loaded: Module | None) -> CoherentMemory | None:
    if not any(gpu.coherent for gpu in pci.managed_gpus):
        return None
    reported = re.search(r'CoherentGPUMemoryMode: "?(\w+)', host.value("/proc/driver/nvidia/params"))
    theirs = "\n".join(host.value(file) for file in modprobe_files(host) if file != MODULE_OPTIONS)
    chosen = re.findall(rf'(?m)^[ \t]*options\s+nvidia\S*\s[^#\n]*{MODE_OPTION}="?(\w+)', theirs.replace("\\\n", " "))
    chosen += re.findall(rf'\bnvidia\.{MODE_OPTION}="?(\w+)', host.value("/proc/cmdline"))
    return CoherentMemory(
        onlining=host.value(ONLINING),
        loaded_mode=(reported[1] if reported else default_mode(loaded)) if loaded else None,
        chosen_mode=chosen[-1] if chosen else None,
    )


def default_mode(module: Module) -> str:
    return BY_DRIVER if (branch_of(module.version) or 0) >= _FIRST_BRANCH_BY_DRIVER else AS_NUMA


def onlining_fault(memory: CoherentMemory) -> Finding:
    return codes.DRIVER_FAILED.finding(
        f"nvidia-smi does not list every GPU. On Grace the driver needs {ONLINING} to be {MOVABLE}, "
        f"and it is {memory.onlining}.",
        f"Add memhp_default_state={MOVABLE} to the kernel's command line, and reboot. "
        "gpufleet.nvidia.site sets this at each boot for a driver from packages.",
    )
