"""Fit a container's spec to a node that has no cgroup controllers and shares the host's kernel.

It takes runc's arguments.
"""

import json
import os
from pathlib import Path
from typing import Any

# runc mounts a fresh sysfs, which shows the host's hardware. These are the node's simulated parts.
_SIMULATED = ("/sys/module", "/sys/bus/pci")


def main(arguments: list[str]) -> int:
    bundle = arguments[arguments.index("--bundle") + 1] if "--bundle" in arguments else "."
    with open(f"{bundle}/config.json") as file:
        spec = json.load(file)
    spec["process"].pop("oomScoreAdj", None)
    linux = spec["linux"]
    linux["resources"] = {"devices": linux.get("resources", {}).get("devices", [])}
    # Without QoS cgroups the kubelet names no parent slice, and containerd falls back to a cgroupfs path.
    if "--systemd-cgroup" in arguments and ":" not in linux.get("cgroupsPath", ""):
        linux["cgroupsPath"] = f"kubepods.slice:cri-containerd:{arguments[-1]}"
    elif linux.get("cgroupsPath", "").startswith("/k8s.io/"):
        # As on a real node, whose programs tell a pod's processes by this name.
        linux["cgroupsPath"] = f"/kubepods/{arguments[-1]}"
    _protect_the_host(spec, os.path.realpath(f"{bundle}/rootfs"))
    with open(f"{bundle}/config.json", "w") as file:
        json.dump(spec, file)
    return 0


def _protect_the_host(spec: dict[str, Any], root: str) -> None:
    """A privileged pod would get the host's /sys and /proc writable."""
    shared = _read_only_parts_of_proc()
    read_only = {*spec["linux"].get("readonlyPaths", []), *shared}
    mounts = []
    for mount in spec["mounts"]:
        mounts.append(mount)
        if mount.get("type") == "sysfs":
            mounts += [{"destination": path, "source": path, "options": ["bind"]} for path in _SIMULATED]
    for mount in mounts:
        source = os.path.realpath(os.path.join(root, mount.get("source", "")))
        if mount.get("type") == "sysfs" or any(Path(source).is_relative_to(top) for top in ("/sys", *shared)):
            mount["options"] = [*(option for option in mount.get("options", []) if option != "rw"), "ro"]
        elif Path(root).is_relative_to(source):
            # A volume such as the node's / holds the pod's own root, and so a second copy of its /proc.
            read_only.add(os.path.join(mount["destination"], os.path.relpath(root, source), "proc"))
    spec["mounts"], spec["linux"]["readonlyPaths"] = mounts, sorted(read_only)


def _read_only_parts_of_proc() -> list[str]:
    """As the node has them; see mount-hardware."""
    with open("/proc/self/mounts") as table:
        rows = [line.split() for line in table]
    read_only = (path for __, path, kind, options, *__ in rows if kind == "proc" and "ro" in options.split(","))
    return [path for path in read_only if os.path.dirname(path) == "/proc"]
