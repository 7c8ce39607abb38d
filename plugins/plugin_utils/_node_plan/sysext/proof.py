"""What `handoff` and `verify` say of a sysext node."""

from __future__ import annotations

from ....module_utils._common.findings import Finding
from ..builder import PlanBuilder
from . import flavours
from .health import cdi_fault


def driver_fault(builder: PlanBuilder) -> Finding | None:
    """The first fault below the runtime: the guard, then the driver, then the CDI spec."""
    sysext = builder.sysext
    if sysext is None or not builder.node.pci.managed_gpus:
        return builder.verdict.finding
    return flavours.conflict(sysext) or builder.verdict.finding or cdi_fault(builder.node, sysext)


def notes(builder: PlanBuilder) -> list[Finding]:
    """What is no fault today, but worth knowing."""
    sysext = builder.sysext
    if sysext is None or not builder.node.pci.managed_gpus:
        return []
    return [
        flavours.driverless_boot(flavour, version, sysext)
        for flavour in sorted(sysext.merged_flavours)
        for version in ([] if sysext.diskless else [sysext.next_boot, *sysext.fallbacks])
        if not flavours.boots_with(builder.node, sysext, flavour, version)
    ]
