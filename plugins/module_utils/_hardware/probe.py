"""Takes the readings, and changes nothing."""

from __future__ import annotations

import re
from dataclasses import replace

from .._common.host import Completed, Host
from .._common.meanwhile import meanwhile
from .._driver.owner import driver_chroot
from .._node.pci import Pci
from .kernel_log import parse_events
from .readings import Readings

# Half of the XML is a list of clocks, and the names of users' processes may hold any byte.
_UNUSED = re.compile(r"(?s)<(supported_clocks|processes|accounted_processes)>.*?(?:</\1>|\Z)")
_LOG_SECONDS = 30


def smi_xml(host: Host, timeout: float) -> Completed:
    """As root, nvidia-smi loads a module that is not loaded."""
    return host.run([*driver_chroot(host), "nvidia-smi", "-q", "-x"], timeout=timeout)


def kernel_log(host: Host) -> str | None:
    """This boot's, from the journal, as the ring buffer overflows. Without the right, journalctl prints nothing."""
    asked = host.run(["journalctl", "--dmesg", "--quiet", "--no-pager", "--output=short-iso"], timeout=_LOG_SECONDS)
    return asked.stdout if asked.ok and asked.stdout.strip() else None


def without_unused(xml: str) -> str:
    return _UNUSED.sub("", xml).replace("\t", "")


def read_system(host: Host, pci: Pci) -> Readings:
    """Those that need no driver."""
    log = kernel_log(host)
    return Readings(
        events=None if log is None else parse_events(log),
        addresses=[gpu.address for gpu in pci.managed_gpus],
        has_switches=pci.has_fabric,
        rdma_ports=_rdma_ports(host),
    )


def ask_driver(host: Host, pci: Pci, timeout: float) -> tuple[Completed, Completed | None]:
    """The XML and the NVLinks. A single GPU's links may be off on purpose."""
    nvlinks = meanwhile(host, lambda: _nvlinks(host, timeout) if len(pci.managed_gpus) > 1 else None)
    report = smi_xml(host, timeout)
    return replace(report, stdout=without_unused(report.stdout)), nvlinks()


def _nvlinks(host: Host, timeout: float) -> Completed:
    return host.run([*driver_chroot(host), "nvidia-smi", "nvlink", "-s"], timeout=timeout)


def _rdma_ports(host: Host) -> dict[str, str]:
    """Without virtual functions, which come and go with pods. Reading some ports' counters floods the kernel log."""
    ports = {}
    for path in host.glob("/sys/class/infiniband/*/ports/*"):
        device, __, number = path.split("/")[-3:]
        state, rate = host.value(f"{path}/state").rpartition(" ")[2], host.value(f"{path}/rate")
        if not host.readlink(f"/sys/class/infiniband/{device}/device/physfn"):
            ports[f"{device}/{number}"] = rate if state == "ACTIVE" else state
    return ports
