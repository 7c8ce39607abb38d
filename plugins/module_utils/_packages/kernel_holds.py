"""The record of the kernel holds that are ours, and that therefore go with the prebuilt modules."""

from __future__ import annotations

import json
from collections.abc import Iterable

from .._common.paths import KERNEL_HOLDS
from .._common.records import read_record

FORMAT_VERSION = 1


def needs_held_kernel(packages: Iterable[str]) -> bool:
    """Held modules cannot follow the kernel, and a kernel that moved on alone would boot without a driver."""
    return any(name.startswith("linux-modules-nvidia") for name in packages)


def recorded(text: str | None) -> list[str]:
    return list(read_record(text, FORMAT_VERSION, ["packages"], KERNEL_HOLDS)["packages"]) if text else []


def as_record(packages: Iterable[str]) -> str:
    return json.dumps({"version": FORMAT_VERSION, "packages": sorted(packages)}) + "\n"
