"""The spec that `nvidia-ctk cdi generate` writes, as each release of the toolkit shapes it."""

import os
from collections.abc import Callable
from typing import Any

from .toolkit import Edits, ToolkitError

HOOK = "/usr/bin/nvidia-cdi-hook"
# By the first release that writes them.
_HOOKS = {
    "create-symlinks": (1, 16),
    "enable-cuda-compat": (1, 17),
    "update-ldcache": (1, 16),
    "disable-device-node-modification": (1, 18),
    "update-application-profile": (1, 20),
}
_MOUNT_OPTIONS = ["ro", "nosuid", "nodev", "rbind", "rprivate"]


def document(gpu_table: str, edits: Edits, version: str, number_of: Callable[[str], int]) -> dict[str, Any]:
    release = tuple(int(part) for part in version.split(".")[:2])

    def nodes(paths: list[str]) -> list[dict[str, Any]]:
        return [{"path": path, **(_numbers(number_of(path)) if release >= (1, 19) else {})} for path in paths]

    named: dict[str, list[str]] = {}
    for index, row in enumerate(gpu_table.splitlines()):
        __, __, __, uuid, __, __, mig_mode, instances = row.split("|")
        if mig_mode != "Enabled" or release < (1, 18):
            named[str(index)] = named[uuid] = edits.gpus[uuid]
        for number, instance in enumerate(instances.split()):
            named[f"{index}:{number}"] = named[instance.partition("=")[2]] = edits.gpus[uuid]
    if not named:
        raise ToolkitError('failed to write spec: failed add device "all": invalid device, empty device edits')
    named["all"] = sorted({path for paths in named.values() for path in paths})
    return {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": name, "containerEdits": {"deviceNodes": nodes(named[name])}} for name in sorted(named)],
        "containerEdits": {
            "env": ["NVIDIA_VISIBLE_DEVICES=void"],
            "deviceNodes": nodes(edits.control_devices),
            "hooks": [
                {"hookName": "createContainer", "path": HOOK, "args": [os.path.basename(HOOK), command]}
                for command, since in _HOOKS.items()
                if release >= since
            ],
            "mounts": [
                {"hostPath": outside, "containerPath": inside, "options": _MOUNT_OPTIONS}
                for inside, outside in edits.mounts.items()
            ],
        },
    }


def _numbers(device: int) -> dict[str, Any]:
    numbers = {"major": os.major(device), "minor": os.minor(device)}
    # Upstream leaves out a number that is 0.
    return {**{key: each for key, each in numbers.items() if each}, "fileMode": 0o666, "permissions": "rwm"}
