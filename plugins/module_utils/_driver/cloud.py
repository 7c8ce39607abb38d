"""The node images of managed Kubernetes services, which bring their own driver and toolkit."""

from __future__ import annotations

import re

from .._common.host import Host
from .._common.paths import MODULES_AT_BOOT
from .._node.processes import has_pod

GKE = "GKE"
# A DaemonSet fills this directory. It is neither on PATH nor in the linker cache.
_GKE_DRIVER = "/home/kubernetes/bin/nvidia"
GKE_PREFIX = ("env", f"PATH={_GKE_DRIVER}/bin", f"LD_LIBRARY_PATH={_GKE_DRIVER}/lib64")
_MARKERS = {"EKS": "/etc/eks/release", "AKS": "/opt/azure/vhd-install.complete"}


def has_gke_driver(host: Host) -> bool:
    return host.exists(f"{_GKE_DRIVER}/bin/nvidia-smi")


def gke_libraries(host: Host) -> dict[str, str | None]:
    links = {name: f"{_GKE_DRIVER}/lib64/{name}.so.1" for name in ("libcuda", "libnvidia-ml")}
    targets = {name: host.realpath(link) for name, link in links.items() if host.exists(link)}
    versions = {name: re.search(r"\.so\.(\d{3,}\.[\d.]+)$", target) for name, target in targets.items()}
    return {name: version[1] if version else None for name, version in versions.items()}


def find_cloud_image(host: Host, *, files_on_host: bool) -> str | None:
    """The service whose driver this node has. Each also has images without one, which are like any other node."""
    if has_gke_driver(host) or (
        host.exists("/home/kubernetes/bin") and has_pod(host, "nvidia-driver-installer", "nvidia-gpu-device-plugin")
    ):
        return GKE
    if not files_on_host or host.exists(MODULES_AT_BOOT):
        return None
    return next((service for service, marker in _MARKERS.items() if host.exists(marker)), None)
