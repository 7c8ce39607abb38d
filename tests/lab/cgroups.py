"""The lab's cgroups: the limits on the whole, and the only way in which the lab signals a process.

A process ID can be used again, and `cgroup.procs` shows 0 for a process that the reader cannot see. So no signal is
sent to an ID: the kernel kills or freezes a cgroup's members itself.
"""

import contextlib
import os
import re
from pathlib import Path

from . import device_policy
from .commands import LabError, wait_for
from .layout import NAME

GIB = 1 << 30
MEMORY = 6 * GIB
TASKS = 4096
HIERARCHIES = Path("/sys/fs/cgroup")
MEMINFO = Path("/proc/meminfo")
# By controller, the file that holds its limit in cgroup v2 and in v1.
_LIMITS = {"memory": ("memory.max", "memory.limit_in_bytes"), "pids": ("pids.max", "pids.max")}


class CannotContain(LabError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"not starting, because the lab could harm this machine: {reason}")


def path(name: str = "") -> Path:
    """Return a cgroup of the v2 hierarchy, by default the one that holds the whole lab."""
    for hierarchy in (HIERARCHIES, HIERARCHIES / "unified"):
        if (hierarchy / "cgroup.controllers").exists():
            return hierarchy / NAME / name
    raise CannotContain(f"it needs cgroup v2, alone or hybrid, and none is mounted at {HIERARCHIES}.")


def limit_file(controller: str) -> Path:
    """Return the file that limits the whole lab. A hybrid host has its controllers in v1."""
    in_v2, in_v1 = _LIMITS[controller]
    if controller in (path().parent / "cgroup.subtree_control").read_text().split():
        return path() / in_v2
    if (HIERARCHIES / controller / "tasks").exists():
        return HIERARCHIES / controller / NAME / in_v1
    raise CannotContain(f"the {controller} controller is neither mounted nor enabled in {path().parent}.")


def create() -> None:
    """Make the lab's top cgroup with its limits, or refuse. It enables no controller, so nodes see none."""
    limit_memory(MEMORY)
    _set_limit("pids", TASKS)
    path().mkdir(exist_ok=True)
    if not (path() / "cgroup.kill").exists():
        raise CannotContain("this kernel has no cgroup.kill, which came with Linux 5.14.")
    try:
        device_policy.attach(path())
    except OSError as error:
        raise CannotContain(f"the kernel refused the filter that hides its disks and devices ({error}).") from None


def limit_memory(size: int) -> None:
    """A limit protects the host only if the lab reaches it before the host runs out."""
    available = int(re.search(r"^MemAvailable: +(\d+) kB", MEMINFO.read_text(), re.MULTILINE)[1]) << 10
    if available < size:
        raise CannotContain(f"it may use {size / GIB:g} GiB of memory, and only {available / GIB:.1f} GiB are free.")
    _set_limit("memory", size)


def entrances(name: str) -> list[Path]:
    """Make a cgroup in the lab, and return the files to which a process writes its ID to join it."""
    limits = [limit_file(controller) for controller in _LIMITS]
    if not all(limit.exists() for limit in limits):
        raise LabError("no lab is running. Start one with `make lab-up`.")
    directories = dict.fromkeys([path(name), *(limit.parent / name for limit in limits)])
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    return [directory / "cgroup.procs" for directory in directories]


def members(name: str = "") -> list[int]:
    """Return the processes in a cgroup and below it."""
    found: list[int] = []
    for directory, __, __ in os.walk(path(name)):
        with contextlib.suppress(OSError):
            found += map(int, Path(directory, "cgroup.procs").read_text().split())
    return [pid for pid in found if pid]


def freeze(name: str) -> None:
    (path(name) / "cgroup.freeze").write_text("1")


def remove(name: str = "") -> None:
    """Kill the processes of one cgroup, or by default of the whole lab, and remove it."""
    # On a hybrid host systemd-nspawn mirrors its cgroups into the named v1 hierarchy.
    tops = [HIERARCHIES / hierarchy / NAME / name for hierarchy in ("", "unified", "systemd", *_LIMITS)]

    def gone() -> bool:
        for top in tops:
            if (top / "cgroup.kill").exists():
                (top / "cgroup.kill").write_text("1")
            for directory, __, __ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(directory)
        return not any(top.exists() for top in tops)

    wait_for(f"the processes in {NAME}/{name} to end", gone, timeout=30, interval=0.02)


def _set_limit(controller: str, value: int) -> None:
    file = limit_file(controller)
    try:
        file.parent.mkdir(exist_ok=True)
        file.write_text(str(value))
    except OSError as error:
        raise CannotContain(f"its {controller} limit cannot be set ({error}).") from None
