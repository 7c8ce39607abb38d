"""Findings about NVSwitch machines."""

from __future__ import annotations

from ..findings import Code

FABRIC_MANAGER_MISSING = Code("fabric_manager_missing", "error", "The node has NVSwitches and no Fabric Manager.")
FABRIC_MANAGER_MISMATCH = Code("fabric_manager_mismatch", "error", "Fabric Manager is not at the driver's version.")
FABRIC_MANAGER_UNAVAILABLE = Code(
    "fabric_manager_unavailable", "error", "No source has Fabric Manager at the driver's version."
)
FABRIC_DOWN = Code("fabric_down", "error", "Fabric Manager does not run, or a GPU has not joined the fabric.")
