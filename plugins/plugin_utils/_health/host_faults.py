"""What a host's facts say against its driver and its container runtime. `Member` carries these to the rules."""

from __future__ import annotations

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes.containerd import CONTAINERD_CONFIG_INVALID, CRI_DISABLED
from ...module_utils._common.findings import Finding
from ...module_utils._driver import owner
from ...module_utils._node.facts import Node
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY, PACKAGED_RUNTIME


def doubled_driver(node: Node) -> Finding | None:
    if node.driver.owner != owner.OPERATOR or node.driver.on_disk is None:
        return None
    return codes.DRIVERS_DOUBLED.finding(
        f"The operator's driver runs, and the host has module {node.driver.on_disk}, which the next boot loads.",
        "Remove the host's driver, or label the Node nvidia.com/gpu.deploy.driver=false and reboot it.",
    )


def service_fault(node: Node) -> Finding | None:
    """Why the runtime is down, or will be at its next start."""
    runtime = node.runtime
    when = " It runs on what it loaded earlier, until its next restart." if runtime.cri.ready else ""
    # First, because containerd refuses to load a newer file that disables it by its old name.
    if runtime.config and runtime.config.cri_disabled:
        return CRI_DISABLED.finding(
            f"{runtime.config_path} disables containerd's CRI plugin, which the kubelet needs.{when}",
            "Run gpufleet.nvidia.site with container_toolkit_enable_cri=true.",
        )
    if runtime.config and runtime.config.error:
        message = f"containerd cannot load {runtime.config_path}: {runtime.config.error.rstrip('.')}.{when}"
        return CONTAINERD_CONFIG_INVALID.finding(message, "Fix the file, or restore a backup.")
    if node.kubelet.cluster_member and not runtime.cri.ready:
        return codes.RUNTIME_DOWN.finding(
            f"The container runtime is down: {runtime.cri.error}.",
            f"Read `journalctl -u {runtime.service}`, and start it." if runtime.service else "Start it.",
        )
    return None


def binary_fault(node: Node) -> Finding | None:
    settings = node.runtime.cri.settings
    loaded = settings.handlers.get("nvidia") if settings else None
    if loaded and loaded.binary == PACKAGED_RUNTIME and not node.toolkit.packaged_runtime_present:
        return codes.TOOLKIT_ABSENT.finding(
            f"The nvidia handler runs {PACKAGED_RUNTIME}, which is gone.", "Run gpufleet.nvidia.site."
        )
    if loaded and loaded.binary.startswith(OPERATOR_DIRECTORY) and not node.toolkit.operator_runtime_present:
        return codes.TOOLKIT_ABSENT.finding(
            f"The nvidia handler runs {loaded.binary}, which is gone.",
            "Restart the operator's toolkit pod on it. `kubectl get pods -A -o wide -l "
            "app=nvidia-container-toolkit-daemonset` "
            "shows which.",
        )
    return None
