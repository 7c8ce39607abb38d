"""GPU work that no drain can move, because it does not run in a pod."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._common.codes import node as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.host import Host
from ...module_utils._node.facts import Node
from ...module_utils._swap.holders import loose_work
from .builder import Impact, PlanBuilder, Step, reloads


def blockers(builder: PlanBuilder, permitted: Sequence[Step]) -> list[Finding]:
    if any(step.impact is Impact.OUTAGE for step in permitted) and builder.node.driver.modules:
        return before_outage(builder)
    users = _exposed(builder) if reloads(permitted) and not builder.settings.node_maintenance.force else []
    return [loose_work(users)] if users else []


def is_controller(node: Node) -> bool:
    return node.system.boot_id == Host().value("/proc/sys/kernel/random/boot_id")


def before_outage(builder: PlanBuilder) -> list[Finding]:
    if builder.settings.node_maintenance.force or not builder.node.driver.modules:
        return []
    # An nvidia-smi that hangs in a broken driver is no work, and only a reboot ends it.
    holders = [each for each in builder.client.gpu_holders() if each.is_loose and each.name != "nvidia-smi"]
    users = [*map(str, holders), *(str(each) for each in builder.node.gpu_containers if not each.pod)]
    return [loose_work(users)] if users else []


def cut_off_warnings(builder: PlanBuilder, steps: Sequence[Step]) -> list[Finding]:
    if not (_exposed(builder) and reloads(steps)):
        return []
    message = f"The reload takes the GPUs from {', '.join(_exposed(builder))}."
    return [codes.CONTAINERS_CUT_OFF.finding(message, "Restart them.")]


def _exposed(builder: PlanBuilder) -> list[str]:
    return [str(container) for container in builder.node.exposed_containers if not container.pod]
