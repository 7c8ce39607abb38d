"""One look at a live node's hardware, with its verdict."""

from __future__ import annotations

from dataclasses import replace

from .._common.host import Host
from .._common.meanwhile import meanwhile
from .._driver.persistence import is_persistent, smi_timeout
from .._driver.versions import loaded_module
from .._node.pci import answers_on_bus, observe_pci
from .health import Hardware
from .probe import ask_driver, read_system
from .verdict import judge


def observe_hardware(host: Host, timeout: float = 30) -> Hardware:
    """`timeout` is for each GPU while persistence mode is off."""
    pci = observe_pci(host)
    ever_seen = {gpu.address for gpu in pci.managed_gpus}.union(host.listdir("/proc/driver/nvidia/gpus"))
    if not ever_seen or pci.tegra:
        return Hardware()
    system = meanwhile(host, lambda: read_system(host, pci))
    allowed = smi_timeout(pci, timeout, persistent=is_persistent(host, pci))
    # As root, nvidia-smi loads a module that it finds on disk, and looking must change nothing.
    report, nvlinks = ask_driver(host, pci, allowed) if loaded_module(host) else (None, None)
    on_bus = {gpu.address for gpu in pci.gpus if not gpu.managed or answers_on_bus(host, gpu)}
    return judge(replace(system(), report=report, nvlinks=nvlinks, off_bus=sorted(ever_seen - on_bus)))
