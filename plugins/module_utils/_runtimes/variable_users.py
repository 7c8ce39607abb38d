"""Containers that would start again without their GPUs if the toolkit ignored NVIDIA_VISIBLE_DEVICES."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass, field

from .._common.host import Host
from .gpu_containers import GpuContainer, running_pods

# This directory does not move with the kubelet's root.
_ALLOCATIONS = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"


@dataclass(frozen=True)
class VariableUsers:
    # Pods, as namespace/name. The kubelet gives a restarted container the device plugin's first answer again.
    allocated: list[str] = field(default_factory=list)
    # Pods that asked no allocator.
    unallocated: list[str] = field(default_factory=list)
    outside_kubernetes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [*(f"pod {name}" for name in self.allocated + self.unallocated), *self.outside_kubernetes]


def find_variable_users(host: Host, containers: list[GpuContainer], kubelet_root: str) -> VariableUsers:
    entries = json.loads(host.read(_ALLOCATIONS) or "{}").get("Data", {}).get("PodDeviceEntries") or []
    ours = [entry for entry in entries if entry["ResourceName"].startswith("nvidia.com/")]
    by_variable = {entry["PodUID"] for entry in ours if _names_gpus_in_variable(entry["AllocResp"] or "")}
    allocated = "".join(entry["PodUID"] for entry in ours) + (host.read(f"{kubelet_root}/dra_manager_state") or "")
    unprivileged = [each for each in containers if not each.has_sys_admin]
    return VariableUsers(
        sorted(name for uid, name in running_pods(host).items() if uid in by_variable) if by_variable else [],
        sorted({each.pod for each in unprivileged if each.pod and (each.pod_uid or "?") not in allocated}),
        [str(each) for each in unprivileged if not each.pod],
    )


def _names_gpus_in_variable(encoded_answer: str) -> bool:
    """Under the strategy volume-mounts, the variable only names the mounts' directory."""
    answer = base64.b64decode(encoded_answer)
    return b"NVIDIA_VISIBLE_DEVICES" in answer and b"nvidia-container-devices" not in answer
