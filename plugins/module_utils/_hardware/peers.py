"""Compares each GPU with its like on the node: those of the same device and subsystem ID."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from .._common.codes import hardware as codes
from .faults import as_warning, fault
from .health import INSPECT, NONE, Fault
from .smi_xml import GpuReport

# The traits, and their names in a message.
TRAITS = {
    "vbios": "VBIOS",
    "inforom": "infoROM image",
    "ecc_mode": "ECC mode",
    "power_limit": "power limit",
    "link_width": "PCIe link width",
    "nvlinks": "count of active NVLinks",
}
_SETTINGS = {
    "vbios": ("vbios_version",),
    "inforom": ("inforom_version/img_version",),
    "ecc_mode": ("ecc_mode/current_ecc",),
    "power_limit": ("gpu_power_readings/current_power_limit", "power_readings/power_limit"),
}
_WIDTH = "pci/pci_gpu_link_info/link_widths/current_link_width"
# From this performance state on, a link may give up lanes to save power.
_FIRST_IDLE_STATE = 5


def parse_nvlinks(output: str) -> dict[str, int]:
    """The active links by UUID. A card that has none prints nothing, and one with all down a single sentence.

    NVML also knows links that sleep. A link that is neither up nor down leaves its GPU's count unknown.
    """
    parts = re.split(r"(?m)^GPU \d+:.*\(UUID: ([^)]+)\).*$", output)
    return {
        uuid: len(re.findall(r"Link \d+: *[1-9][\d.]* *GB/s", links))
        for uuid, links in zip(parts[1::2], parts[2::2])
        if re.search(r"(?i)GB/s|inactive", links) and not re.search(r"(?i)Link \d+:(?!.*(?:GB/s|inactive))", links)
    }


def board_of(gpu: GpuReport) -> str | None:
    device = gpu.text("pci/pci_device_id")
    return f"{device}/{gpu.text('pci/pci_sub_system_id')}".lower() if device else None


def traits_of(gpu: GpuReport, nvlinks: Mapping[str, int]) -> dict[str, str]:
    """Those that can be compared with another node's."""
    found = {name: gpu.text(*paths) for name, paths in _SETTINGS.items()}
    found["link_width"] = None if _is_idle(gpu) else gpu.text(_WIDTH)
    found["nvlinks"] = None if (links := _links(gpu, nvlinks)) is None else str(links)
    return {name: value for name, value in found.items() if value is not None}


def peer_faults(gpus: Sequence[GpuReport], nvlinks: Mapping[str, int], *, has_switches: bool) -> list[list[Fault]]:
    """For each GPU, in order."""
    boards = [board_of(gpu) for gpu in gpus]
    settings = [{name: gpu.text(*paths) for name, paths in _SETTINGS.items()} for gpu in gpus]
    found = []
    for gpu, board, own in zip(gpus, boards, settings):
        like = [index for index, other in enumerate(boards) if board and other == board]
        peers = [gpus[index] for index in like]
        unlike = _unlike(gpu, own, [settings[index] for index in like])
        found.append([*_nvlinks_down(gpu, peers, nvlinks, has_switches), *_narrow(gpu, peers), *unlike])
    return found


def _is_idle(gpu: GpuReport) -> bool:
    state = re.fullmatch(r"P([0-9]{1,2})", gpu.text("performance_state") or "")
    return state is not None and int(state[1]) >= _FIRST_IDLE_STATE


def _links(gpu: GpuReport, nvlinks: Mapping[str, int]) -> int | None:
    """MIG mode may turn them off."""
    return None if gpu.says("Enabled", "mig_mode/current_mig") else nvlinks.get(gpu.text("uuid") or "")


def _narrow(gpu: GpuReport, peers: Sequence[GpuReport]) -> Iterator[Fault]:
    """Healthy cards in the cloud have 8 of 16 lanes, so only a peer shows what is normal."""
    width, is_idle = gpu.number(_WIDTH), _is_idle(gpu)
    widest = max((peer.number(_WIDTH) or 0 for peer in peers if not is_idle or _is_idle(peer)), default=0)
    if width and width < widest:
        message = f"GPU {gpu.address} has {width} PCIe lanes, and its like on this node {widest}."
        remedy = "Reseat the card and its riser, and check that its slot has all lanes."
        yield fault(codes.PCIE_LINK_NARROW, "link width", INSPECT, message, remedy)


def _nvlinks_down(
    gpu: GpuReport, peers: Sequence[GpuReport], nvlinks: Mapping[str, int], has_switches: bool
) -> Iterator[Fault]:
    links, most = _links(gpu, nvlinks), max((_links(peer, nvlinks) or 0 for peer in peers), default=0)
    if links is not None and links < most:
        message = f"GPU {gpu.address} has {links} active NVLinks, and its like on this node {most}."
        remedy = "Drain and reboot the node. If the links stay down, have the board or the bridge checked."
        found = fault(codes.NVLINK_DOWN, "nvlinks", INSPECT, message, remedy)
        # A PCIe card may have been given no bridge.
        yield found if has_switches or links else as_warning(found)
    elif links == 0 and has_switches:
        message = f"GPU {gpu.address} has no active NVLink, although the node has NVSwitches."
        remedy = "Unless NVLink is off on purpose, read Fabric Manager's log."
        yield as_warning(fault(codes.NVLINK_DOWN, "nvlinks", INSPECT, message, remedy))


def _unlike(
    gpu: GpuReport, own: Mapping[str, str | None], peers: Sequence[Mapping[str, str | None]]
) -> Iterator[Fault]:
    for name, value in own.items():
        for usual, __ in Counter(filter(None, (peer[name] for peer in peers))).most_common(1):
            if value and value != usual:
                message = f"GPU {gpu.address} has the {TRAITS[name]} {value}, and its like on this node {usual}."
                yield fault(codes.GPU_UNLIKE_PEERS, name, NONE, message, "Unless that is meant, make them the same.")
