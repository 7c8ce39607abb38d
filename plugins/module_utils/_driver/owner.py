"""Who provides the driver."""

from __future__ import annotations

from .._common.host import Host
from .._common.paths import DRIVER_PURGED, MIGRATION
from .._node.processes import has_pod
from .._packages.installed import Package, is_driver_package
from .cloud import GKE_PREFIX, has_gke_driver
from .smi import OPERATOR_ROOT

NONE = "none"
PACKAGES = "packages"
RUNFILE = "runfile"
VENDOR = "vendor"
SYSEXT = "sysext"
OPERATOR = "operator"
UNKNOWN = "unknown"
ALL = (NONE, PACKAGES, RUNFILE, VENDOR, SYSEXT, OPERATOR, UNKNOWN)

# The last two are vGPU's, which often comes as a runfile.
_VENDOR_MARKERS = ("/etc/dgx-release", "/etc/nv_tegra_release", "/usr/bin/nvidia-gridd", "/usr/bin/nvidia-vgpud")
_VGPU_PACKAGES = ("nvidia-linux-grid", "nvidia-vgpu")
_SYSEXT_RELEASES = "/usr/lib/extension-release.d/extension-release."


def operator_is_up(host: Host) -> bool:
    """The bare directory outlives the operator's pod, so look inside it."""
    return any(host.exists(f"{OPERATOR_ROOT}{directory}/nvidia-smi") for directory in ("/usr/bin", "/bin"))


def driver_chroot(host: Host) -> list[str]:
    """The words that run a command where the driver's files are."""
    if operator_is_up(host):
        return ["chroot", OPERATOR_ROOT]
    return list(GKE_PREFIX) if has_gke_driver(host) else []


def find_owner(
    host: Host, packages: list[Package], *, files_on_host: bool, loaded: bool, cloud_image: str | None
) -> tuple[str, str]:
    """The owner and the evidence for it."""
    if operator_is_up(host):
        return OPERATOR, f"a driver is mounted at {OPERATOR_ROOT}"
    if cloud_image:
        return VENDOR, f"it comes with the node image of {cloud_image}"
    installed = [package.name for package in packages if package.installed]
    claims = (
        (SYSEXT, host.glob(f"{_SYSEXT_RELEASES}nvidia-open*") + host.glob(f"{_SYSEXT_RELEASES}*nvidia-drivers*")),
        (VENDOR, [marker for marker in _VENDOR_MARKERS if host.exists(marker)]),
        (VENDOR, [name for name in installed if name.startswith(_VGPU_PACKAGES)]),
        (RUNFILE, host.glob("/usr/bin/nvidia-uninstall") + host.glob("/usr/bin/nvidia-installer")),
        (PACKAGES, [name for name in installed if files_on_host and is_driver_package(name)]),
    )
    for owner, evidence in claims:
        if evidence:
            return owner, f"{evidence[0]} is present"
    if files_on_host:
        rpm = host.run(["rpm", "--query", "--file", host.which("nvidia-smi") or "/usr/bin/nvidia-smi"])
        return (PACKAGES, f"{rpm.stdout.strip()} is present") if rpm.ok else (UNKNOWN, "no package owns its files")
    # After a boot the driver pod needs minutes to mount its driver. The node is not free meanwhile.
    if has_pod(host, "nvidia-driver-daemonset", "nvidia-gpu-driver"):
        return OPERATOR, "the operator's driver pod is assigned to this node"
    if host.exists(MIGRATION):
        return OPERATOR, "the node was migrated to the operator's driver"
    if loaded and not host.exists(DRIVER_PURGED):
        return UNKNOWN, "a module is loaded whose files are not on the host"
    return NONE, "no driver is installed"
