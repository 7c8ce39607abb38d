"""How many GPUs a node should have. A card that is dead at boot is not on the PCI bus, so only a record shows it."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.codes.driver import GPU_LOST
from ...module_utils._common.codes.node import RECORD_UNREADABLE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.paths import KNOWN_GPUS
from ...module_utils._common.records import read_record
from ...module_utils._driver.health import CHECK_HARDWARE
from ...module_utils._node.facts import Node
from .builder import PlanBuilder

FORMAT_VERSION = 1


def lost_gpus(builder: PlanBuilder) -> Finding | None:
    """By count, because addresses can change at a boot."""
    cards, expected = builder.node.pci.cards, builder.settings.host_driver.expected_gpus
    if expected and len(cards) < expected:
        return GPU_LOST.finding(
            f"host_driver_expected_gpus is {expected}, but PCI shows {len(cards)}: {', '.join(cards) or 'none'}.",
            CHECK_HARDWARE,
        )
    try:
        known = _recorded(builder.node)
    except Refusal as refusal:
        return refusal.findings[0]
    if len(cards) >= len(known) or len(cards) == expected:
        return None
    return GPU_LOST.finding(
        f"The node had {len(known)} GPUs, and PCI now shows {len(cards)}, without "
        f"{', '.join(address for address in known if address not in cards)}.",
        f"{CHECK_HARDWARE} If the card was removed on purpose, run gpufleet.nvidia.site on this host with "
        f"host_driver_expected_gpus={len(cards)}.",
    )


def next_record(builder: PlanBuilder) -> dict[str, Any] | None:
    """None while the stored one is right, and where none would outlast a boot."""
    node = builder.node
    if lost_gpus(builder) or (node.sysext and node.sysext.diskless):
        return None
    known = _recorded(node)
    if len(known) == len(node.pci.cards) or not (known or node.pci.managed_gpus):
        return None
    return {"version": FORMAT_VERSION, "machine_id": node.system.machine_id, "gpus": node.pci.cards}


def _recorded(node: Node) -> list[str]:
    """A record that came with a disk image is another machine's."""
    if KNOWN_GPUS not in node.files:
        return []
    record = read_record(node.files[KNOWN_GPUS], FORMAT_VERSION, ("machine_id", "gpus"), KNOWN_GPUS)
    if not isinstance(record["gpus"], list):
        raise RECORD_UNREADABLE.refusal(f"{KNOWN_GPUS} is damaged.", "Delete it, and run gpufleet.nvidia.site.")
    return list(map(str, record["gpus"])) if record["machine_id"] == node.system.machine_id else []
