"""What `handoff` and `verify` say of a sysext node."""

from __future__ import annotations

from ....module_utils._common.findings import Finding
from ..builder import Draft
from . import flavours
from .health import cdi_fault


def driver_fault(draft: Draft) -> Finding | None:
    """The first fault below the runtime: the guard, then the driver, then the CDI spec."""
    sysext = draft.sysext
    if sysext is None or not draft.node.pci.managed_gpus:
        return draft.verdict.finding
    return flavours.conflict(sysext) or draft.verdict.finding or cdi_fault(draft.node, sysext)


def notes(draft: Draft) -> list[Finding]:
    """What is no fault today, but worth knowing."""
    sysext = draft.sysext
    if sysext is None or not draft.node.pci.managed_gpus:
        return []
    return [
        flavours.driverless_boot(flavour, version, sysext)
        for flavour in sorted(sysext.merged_flavours)
        for version in ([] if sysext.diskless else [sysext.next_boot, *sysext.fallbacks])
        if not flavours.boots_with(draft.node, sysext, flavour, version)
    ]
