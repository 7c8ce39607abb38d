"""Tables, and the words for a node in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...module_utils._node.facts import Node
    from .._node_plan.builder import PlanBuilder
    from .._node_plan.node import Plan

_NOTHING = "-"


def describe_cards(node: Node) -> str:
    pci, driver = node.pci, node.driver
    names = {gpu.address: gpu.name.removeprefix("NVIDIA ") for gpu in driver.smi.gpus} if driver.smi else {}
    cards = Counter(
        names.get(gpu.address, gpu.architecture) + (" (vfio)" if gpu.passthrough else "") for gpu in pci.gpus
    )
    return ", ".join(f"{count} x {name}" for name, count in cards.items()) or "none"


def describe_node(builder: PlanBuilder, plan: Plan) -> dict[str, str]:
    pci, driver = builder.node.pci, builder.node.driver
    module = driver.loaded or driver.on_disk
    pending = [finding.code for finding in plan.findings if finding.severity != "info"]
    pending += [step.name for step in plan.now + plan.later]
    return {
        "gpus": describe_cards(builder.node),
        "driver": f"{module.version} {module.flavour}" if module else _NOTHING,
        "owner": (builder.driver_owner if driver.owner == "none" and builder.driver_owner != "host" else driver.owner)
        if pci.gpus
        else _NOTHING,
        "pending": ", ".join(dict.fromkeys(pending)) or _NOTHING,
    }


def abridge(*lists: Sequence[str]) -> str:
    more = sum(map(len, lists)) - 10
    return ", ".join(islice(chain(*lists), 10)) + (f" and {more} more" if more > 0 else "")


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
