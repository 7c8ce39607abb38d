"""The record that a node is out of service, and what must hold before it returns.

It is written on the host before the drain, so that a later run can finish what a dead one began.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from ...module_utils._common.codes import driver as codes
from ...module_utils._common.codes.cluster import ROLLOUT_UNFINISHED
from ...module_utils._common.findings import Finding
from ...module_utils._common.paths import IN_MAINTENANCE
from ...module_utils._common.records import read_record
from ...module_utils._common.remedies import PUT_BACK
from ...module_utils._driver import health, owner
from ...module_utils._node.facts import Node
from .builder import PlanBuilder

FORMAT_VERSION = 1


def stored_record(node: Node) -> dict[str, Any] | None:
    text = node.files.get(IN_MAINTENANCE)
    if text is None:
        return None
    record = read_record(text, FORMAT_VERSION, ("boot_id", "gpus", "cut_off"), IN_MAINTENANCE)
    # Release 1.0 wrote none of these.
    later = json.loads(text)
    record |= {"operation": later.get("operation"), "notes": later.get("notes") or {}, "faults": later.get("faults")}
    return {**record, "was_healthy": later.get("was_healthy") is True}


def left_to(node: Node, operation: str | None) -> str | None:
    """The other playbook that alone can finish what it has begun on the node."""
    record = stored_record(node)
    return str(record["operation"]) if record and record["operation"] not in (None, operation) else None


def left_alone(operation: str) -> Finding:
    return ROLLOUT_UNFINISHED.finding(
        f"The node is left alone, because a run of {operation} has not finished with it.",
        f"Run gpufleet.nvidia.{operation} again.",
    )


def next_record(node: Node, *, will_reload: bool) -> dict[str, Any]:
    """An earlier run's record is carried on, since it knows the node as it was."""
    exposed = [container.pod for container in node.exposed_containers if container.pod and will_reload]
    earlier = {"gpus": node.pci.cards, **(stored_record(node) or {})}
    cut_off = sorted({*cut_off_pods(node), *exposed})
    return {**earlier, "version": FORMAT_VERSION, "boot_id": node.system.boot_id, "cut_off": cut_off}


def cut_off_pods(node: Node) -> list[str]:
    """Pods that a reload took the GPUs from. A reboot has restarted them."""
    record = stored_record(node)
    return list(record["cut_off"]) if record and record["boot_id"] == node.system.boot_id else []


def check_cards(builder: PlanBuilder) -> None:
    """By count, because addresses can change at a boot."""
    record, cards = stored_record(builder.node), builder.node.pci.cards
    if record and len(cards) < len(record["gpus"]):
        raise codes.GPU_LOST.refusal(
            f"PCI showed {len(record['gpus'])} GPUs before the maintenance and shows {len(cards)} now, without "
            f"{', '.join(address for address in record['gpus'] if address not in cards)}.",
            f"{health.CHECK_HARDWARE} To do without the card, run {PUT_BACK}.",
        )


def unfit_to_return(builder: PlanBuilder) -> list[Finding]:
    """The operator's driver comes back with its pod, which the uncordon does not hold up."""
    fault = builder.verdict.finding
    on_host = builder.node.driver.owner not in (owner.NONE, owner.OPERATOR, owner.SYSEXT, owner.UNKNOWN)
    wanted = builder.settings.host_driver.state == "present"
    if builder.sysext:
        on_host, wanted = bool(builder.sysext.held_flavours), builder.settings.sysext_guard.state == "present"
    return [replace(fault, severity="error")] if fault and on_host and wanted else []
