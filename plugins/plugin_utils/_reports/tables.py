"""The table that closes a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...module_utils._node.facts import Node
    from .._node_plan.builder import Draft
    from .._node_plan.node import Plan

_COLUMNS = ("node", "gpus", "driver", "owner", "pending")
_NOTHING = "-"


def describe_cards(node: Node) -> str:
    pci, driver = node.pci, node.driver
    names = {gpu.address: gpu.name.removeprefix("NVIDIA ") for gpu in driver.smi.gpus} if driver.smi else {}
    cards = Counter(
        names.get(gpu.address, gpu.architecture) + (" (vfio)" if gpu.passthrough else "") for gpu in pci.gpus
    )
    return ", ".join(f"{count} x {name}" for name, count in cards.items()) or "none"


def describe_node(draft: Draft, plan: Plan) -> dict[str, str]:
    pci, driver = draft.node.pci, draft.node.driver
    module = driver.loaded or driver.on_disk
    pending = [finding.code for finding in plan.findings if finding.severity != "info"]
    pending += [step.name for step in plan.now + plan.later]
    return {
        "gpus": describe_cards(draft.node),
        "driver": f"{module.version} {module.flavour}" if module else _NOTHING,
        "owner": (draft.driver_owner if driver.owner == "none" and draft.driver_owner != "host" else driver.owner)
        if pci.gpus
        else _NOTHING,
        "pending": ", ".join(dict.fromkeys(pending)) or _NOTHING,
    }


def fleet_table(
    plans: Mapping[str, Mapping[str, Any]], surviving: Collection[str], skipped_for: Mapping[str, Sequence[str]]
) -> list[str]:
    rows = [[column.upper() for column in _COLUMNS]]
    for host, plan in plans.items():
        row = {**dict.fromkeys(_COLUMNS, "?"), **plan.get("summary", {}), "node": host}
        if host not in surviving:
            left = "" if row["pending"] in ("?", _NOTHING) else f": {row['pending']}"
            row["pending"] = "UNREACHABLE" if plan.get("unreachable") else f"FAILED{left}"
        elif skipped_for.get(host):
            row["pending"] = f"SKIPPED for {abridge(skipped_for[host])}: {row['pending']}"
        rows.append([row[column] for column in _COLUMNS])
    return align(rows)


def abridge(*lists: Sequence[str]) -> str:
    more = sum(map(len, lists)) - 10
    return ", ".join(islice(chain(*lists), 10)) + (f" and {more} more" if more > 0 else "")


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
