"""What a GPU's PCI device id says about the drivers that support it."""

from __future__ import annotations

import re
from typing import NamedTuple

OPEN = "open"
PROPRIETARY = "proprietary"
FIRST_OPEN_BRANCH = 515
FIRST_OPEN_DEVICE_ID = 0x1E00

_EITHER = (OPEN, PROPRIETARY)


class Architecture(NamedTuple):
    name: str
    flavours: tuple[str, ...]
    first_branch: int | None = None
    last_branch: int | None = None


_KEPLER = Architecture("kepler", (PROPRIETARY,), last_branch=470)
_MAXWELL = Architecture("maxwell", (PROPRIETARY,), last_branch=580)
_PASCAL = Architecture("pascal", (PROPRIETARY,), last_branch=580)
_VOLTA = Architecture("volta", (PROPRIETARY,), last_branch=580)
_TURING = Architecture("turing", _EITHER, first_branch=410)
_AMPERE = Architecture("ampere", _EITHER, first_branch=450)

# NVIDIA publishes no ranges; these are rounded from pci.ids. The first match wins.
_RANGES = (
    (0x0FA0, 0x103F, _KEPLER),
    (0x1180, 0x11FF, _KEPLER),
    (0x1280, 0x133F, _KEPLER),
    (0x0000, 0x133F, Architecture("fermi_or_older", (PROPRIETARY,), last_branch=390)),
    (0x1340, 0x14FF, _MAXWELL),
    (0x15C0, 0x15FF, _PASCAL),
    (0x1600, 0x16FF, _MAXWELL),
    (0x1700, 0x173F, _PASCAL),
    (0x1740, 0x17FF, _MAXWELL),
    (0x1B00, 0x1D7F, _PASCAL),
    (0x1D80, 0x1DFF, _VOLTA),
    (0x1E00, 0x1FFF, _TURING),
    (0x2080, 0x20FF, _AMPERE),
    (0x2180, 0x21FF, _TURING),
    (0x2200, 0x227F, _AMPERE),
    (0x2340, 0x237F, Architecture("hopper", (OPEN,), first_branch=535)),  # Grace Hopper
    (0x2300, 0x23FF, Architecture("hopper", _EITHER, first_branch=520)),
    (0x2400, 0x25FF, _AMPERE),
    (0x2680, 0x28FF, Architecture("ada", _EITHER, first_branch=520)),
    (0x2E00, 0x2E7F, Architecture("blackwell", (OPEN,), first_branch=580)),  # GB10
    (0x2900, 0x2F7F, Architecture("blackwell", (OPEN,), first_branch=570)),
    (0x3180, 0x33FF, Architecture("blackwell", (OPEN,), first_branch=580)),
    # Whatever lies above Blackwell's first range is at least as new as its last.
    (0x2F80, 0xFFFF, Architecture("unknown", (OPEN,), first_branch=580)),
    (FIRST_OPEN_DEVICE_ID, 0xFFFF, Architecture("unknown", (OPEN,))),
)
NAMES = tuple(dict.fromkeys(architecture.name for __, __, architecture in _RANGES))
# GPUs that share a board and coherent memory with a Grace CPU: GH200, GB200 and GB300. The driver says "self-hosted".
_COHERENT = ((0x2340, 0x237F), (0x2940, 0x297F), (0x31A1, 0x31A1), (0x31C0, 0x31FF))
# Thor's. Earlier Jetsons have no GPU on PCI.
_JETSON = (0x2B00,)
# A vGPU has its card's device id, and its profile as the subsystem id. These are the main profiles of common cards.
_VGPU_PROFILES = {
    0x1EB8: (0x1309, 0x1315),  # T4
    0x20B0: (0x146F, 0x1479),  # A100 SXM 40GB
    0x20B2: (0x1523, 0x152E),  # A100 SXM 80GB
    0x20B5: (0x1591, 0x159C),  # A100 PCIe 80GB
    0x20F1: (0x1493, 0x149D),  # A100 PCIe 40GB
    0x2235: (0x14D5, 0x14EA),  # A40
    0x2236: (0x14B6, 0x14C7),  # A10
    0x2330: (0x187A, 0x1888),  # H100 SXM
    0x2331: (0x16D3, 0x16DE),  # H100 PCIe
    0x25B6: (0x1600, 0x160B),  # A16
    0x26B5: (0x176D, 0x1782),  # L40
    0x26B9: (0x1889, 0x189E),  # L40S
    0x27B8: (0x172F, 0x1740),  # L4
    0x2BB5: (0x2160, 0x21A5),  # RTX PRO 6000
}


def has_coherent_memory(device_id: int) -> bool:
    return any(first <= device_id <= last for first, last in _COHERENT)


def is_jetson(device_id: int) -> bool:
    return device_id in _JETSON


def is_vgpu(device_id: int, subsystem_id: int) -> bool:
    profiles = _VGPU_PROFILES.get(device_id)
    return profiles is not None and profiles[0] <= subsystem_id <= profiles[1]


def architecture_of(device_id: int) -> Architecture:
    for first, last, architecture in _RANGES:
        if first <= device_id <= last:
            return architecture
    return Architecture("unknown", (PROPRIETARY,), last_branch=580)


def branch_of(version: str) -> int | None:
    """580 for the driver version 580.82.07, and for the package version 1:580.82.07-0ubuntu1."""
    digits = version.split(":")[-1].split(".")[0]
    return int(digits) if digits.isdigit() else None


def full_version_of(package_version: str) -> str | None:
    """580.82.07 for 1:580.82.07-0ubuntu1."""
    match = re.match(r"(?:\d+:)?(\d{3,}(?:\.\d+){1,2})", package_version)
    return match[1] if match else None


def blocker(architecture: Architecture, flavour: str | None, branch: int | None) -> str | None:
    """Why a driver of this flavour and branch cannot run the card, or None if it can."""
    if flavour and flavour not in architecture.flavours:
        return f"needs the {architecture.flavours[0]} modules"
    if branch and architecture.last_branch and branch > architecture.last_branch:
        return f"needs branch {architecture.last_branch} or older"
    first = max(architecture.first_branch or 0, FIRST_OPEN_BRANCH if flavour == OPEN else 0)
    if branch and branch < first:
        return f"needs branch {first} or newer"
    return None
