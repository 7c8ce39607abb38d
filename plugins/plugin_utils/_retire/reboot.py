"""Whether `retire` reboots a node, and whether a driver must outlast that."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._common.codes.node import REBOOT_UNSAFE
from ...module_utils._common.findings import Refusal
from ...module_utils._driver import owner
from ...module_utils._driver.health import next_boot_finding
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import is_module_package
from .._node_plan.absence import stored_record
from .._node_plan.builder import PlanBuilder
from .._node_plan.sysext.plan import reboot_blocker


@dataclass(frozen=True)
class Reboot:
    """Noted on the node, because after a killed run the node no longer shows what has been removed."""

    is_due: bool = False
    loses_driver: bool = False


def plan_reboot(builder: PlanBuilder, *, is_due: bool, loses_driver: bool) -> Reboot:
    """Refuses one after which a driver that stays would not work."""
    node, earlier = builder.node, _earlier_run(builder.node)
    is_never_ours = node.driver.owner in (owner.RUNFILE, owner.VENDOR)
    reboot = Reboot(is_due or earlier.is_due, (loses_driver or earlier.loses_driver) and not is_never_ours)
    if reboot.is_due and not reboot.loses_driver and node.pci.managed_gpus:
        if blocker := reboot_blocker(builder):
            raise Refusal(blocker)
        if fault := next_boot_finding(node.kernel, node.driver, converging=False):
            message = f"The node keeps its driver, and is not rebooted. {fault.message}"
            raise REBOOT_UNSAFE.refusal(message, fault.remedy)
    return reboot


def _earlier_run(node: Node) -> Reboot:
    record = stored_record(node)
    if record is None:
        return Reboot()
    if record["operation"] == "retire" and record["notes"]:
        return Reboot(**record["notes"])
    # A run that noted nothing, such as site's, may have purged the module and left libraries.
    has_module = node.driver.on_disk or any(is_module_package(each.name) for each in node.installed)
    return Reboot(is_due=True, loses_driver=not (has_module or node.sysext or node.driver.owner == owner.OPERATOR))
