"""Running containers that were given a GPU, and which of them a `systemctl daemon-reload` would cut off from it.

On a reload, systemd rebuilds each container's device rules from what runc told it. It was told nothing about
devices that NVIDIA's legacy hook added later, and it drops those that have no link in /dev/char.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._common.host import Host

_STATE_DIRECTORIES = (
    "/run/containerd",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
    "/run/docker/containerd/daemon",
)
# Where the bundles are, and how the annotations with a pod's namespace, name and UID begin.
_CONTAINERD_POD = "io.kubernetes.cri.sandbox-"
_POD_KEYS = ("namespace", "name", "uid")
_BUNDLES = {
    **{f"{each}/io.containerd.runtime.v2.task/*/*/config.json": _CONTAINERD_POD for each in _STATE_DIRECTORIES},
    "/run/containers/storage/overlay-containers/*/userdata/config.json": "io.kubernetes.pod.",
}


@dataclass(frozen=True)
class GpuContainer:
    container_id: str
    # As namespace/name; None outside Kubernetes.
    pod: str | None
    # Why a reload would cut it off, if it would.
    cause: str | None
    pod_uid: str | None = None
    # All that the toolkit means by privileged.
    has_sys_admin: bool = False

    def __str__(self) -> str:
        return f"pod {self.pod}" if self.pod else f"container {self.container_id[:12]}"


def find_gpu_containers(host: Host) -> list[GpuContainer]:
    return [
        GpuContainer(
            container_id=file.replace("/userdata/", "/").split("/")[-2],
            pod=pod,
            cause=_cause(host, spec),
            pod_uid=uid,
            has_sys_admin="CAP_SYS_ADMIN" in _capabilities(spec),
        )
        for file, spec, pod, uid in _bundles(host, containing="nvidia")
        if _has_gpus(spec)
    ]


def running_pods(host: Host) -> dict[str, str]:
    """Names by UID. A pod whose container waits for its restart still has its sandbox."""
    return {uid: pod for _file, _spec, pod, uid in _bundles(host) if pod and uid}


def _bundles(host: Host, containing: str = "") -> Iterator[tuple[str, dict[str, Any], str | None, str | None]]:
    """Each one's path and spec, and its pod's name and UID."""
    for pattern, prefix in _BUNDLES.items():
        for file in host.glob(pattern):
            text = host.read(file) or ""
            try:
                spec = dict(json.loads(text)) if containing in text else {}
            except ValueError:  # Still being written.
                continue
            namespace, name, uid = ((spec.get("annotations") or {}).get(prefix + key) for key in _POD_KEYS)
            yield file, spec, f"{namespace}/{name}" if name else None, uid


def _capabilities(spec: dict[str, Any]) -> list[str]:
    return ((spec.get("process") or {}).get("capabilities") or {}).get("bounding") or []


def _is_privileged(spec: dict[str, Any]) -> bool:
    rules = ((spec.get("linux") or {}).get("resources") or {}).get("devices") or []
    return any(rule.get("allow") and rule.get("type", "a") == "a" for rule in rules)


def _devices(spec: dict[str, Any]) -> list[dict[str, Any]]:
    return [each for each in (spec.get("linux") or {}).get("devices") or [] if each["path"].startswith("/dev/nvidia")]


def _has_gpus(spec: dict[str, Any]) -> bool:
    """A privileged container, such as kube-proxy's, has every device of the host, but not the driver's libraries."""
    has_cuda = any("/libcuda.so" in mount["destination"] for mount in spec.get("mounts") or [])
    return _hook_adds_gpus(spec) or (bool(_devices(spec)) and (has_cuda or not _is_privileged(spec)))


def _cause(host: Host, spec: dict[str, Any]) -> str | None:
    uses_systemd = (spec.get("linux") or {}).get("cgroupsPath", "").count(":") == 2
    if not uses_systemd or _is_privileged(spec):
        return None
    devices = _devices(spec)
    if not devices:
        return "its GPUs come from the legacy hook"
    unlinked = [
        device["path"] for device in devices if not host.exists(f"/dev/char/{device['major']}:{device['minor']}")
    ]
    return f"{unlinked[0]} has no link in /dev/char" if unlinked else None


def _hook_adds_gpus(spec: dict[str, Any]) -> bool:
    hooks = (hook["path"] for stage in (spec.get("hooks") or {}).values() for hook in stage or [])
    environment = dict(entry.partition("=")[::2] for entry in (spec.get("process") or {}).get("env") or [])
    asks_for_gpus = environment.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none") or any(
        "nvidia-container-devices" in mount["destination"] for mount in spec.get("mounts") or []
    )
    return asks_for_gpus and any(path.endswith(("-runtime-hook", "nvidia-container-toolkit")) for path in hooks)
