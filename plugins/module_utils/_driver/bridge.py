"""The kernel modules through which NVSwitches behind InfiniBand bridges are reached."""

from __future__ import annotations

from .._common.codes import driver as codes
from .._common.findings import Finding
from .._common.host import Host
from .._node.kernel import Kernel

# The subnet manager talks through this one, which nothing loads by itself.
BRIDGE_MODULE = "ib_umad"
# udev loads the first at boot, but not when it is installed later.
BRIDGE_MODULES = ("mlx5_ib", BRIDGE_MODULE)
_NO_SUCH_MODULE = 1


def kernels_without_bridge(host: Host, kernel: Kernel) -> list[str]:
    """Of the running and the next kernel. Ubuntu's base modules, for one, have neither module."""
    return [
        release
        for release in dict.fromkeys((kernel.running, kernel.next_boot))
        if host.run(["modinfo", "-k", release, "-n", *BRIDGE_MODULES]).rc == _NO_SUCH_MODULE
    ]


def next_boot_without_bridge(release: str) -> Finding:
    return codes.NEXT_BOOT_WITHOUT_DRIVER.finding(
        f"Kernel {release} boots next and lacks {' or '.join(BRIDGE_MODULES)}, which the NVSwitches need.",
        f"Before rebooting, install that kernel's extra modules (on Ubuntu, linux-modules-extra-{release}). "
        "gpufleet.nvidia.site does so for a driver from packages or from the operator.",
    )
