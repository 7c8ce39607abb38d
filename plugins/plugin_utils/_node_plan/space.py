"""Refuse steps that would fill a file system halfway through."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from ...module_utils._common.codes import packages as codes
from ...module_utils._common.findings import Finding
from ...module_utils._node.space import BOOT, CACHE, USR
from .builder import PlanBuilder, Step

# For the package manager's own files. dnf and zypper check the rest before they change anything.
_MARGIN_KIB = 32 * 1024


def shortages(builder: PlanBuilder, steps: Sequence[Step]) -> list[Finding]:
    installs = [step for step in steps if step.name == "install"]
    needs = Counter[str]()
    if installs:
        needs[CACHE] = _MARGIN_KIB + sum(step.details["download_kib"] for step in installs)
        needs[USR] = _MARGIN_KIB + sum(step.details["installed_kib"] for step in installs)
    # The new image is written beside the old one. The driver's packages rebuild it too.
    if any(step.name == "initramfs" or (step.role, step.name) == ("host_driver", "install") for step in steps):
        needs[BOOT] = builder.node.boot.initramfs_kib
    return _shortages(builder, needs)


def lacking_room(builder: PlanBuilder, *, boot_kib: int) -> list[Finding]:
    """For a change whose other needs the package manager checks before it begins."""
    return _shortages(builder, {BOOT: boot_kib, CACHE: _MARGIN_KIB, USR: _MARGIN_KIB})


def _shortages(builder: PlanBuilder, needs: Mapping[str, int]) -> list[Finding]:
    space, findings = builder.node.space, []
    by_mount: dict[str, list[str]] = {}
    for directory in (each for each in needs if each in space):
        by_mount.setdefault(space[directory].mount, []).append(directory)
    for directories in by_mount.values():
        needed, free = sum(needs[each] for each in directories), min(space[each].free_kib for each in directories)
        if free < needed:
            findings.append(
                codes.DISK_FULL.finding(
                    f"The file system of {' and '.join(directories)} has {free / 1024:.1f} MiB free, "
                    f"and this run needs {needed / 1024:.1f} MiB.",
                    "Remove old kernels." if directories == [BOOT] else "Free some, such as the package cache.",
                )
            )
    return findings
