"""Findings about security fixes."""

from __future__ import annotations

from ..findings import Code

KNOWN_VULNERABILITY = Code(
    "known_vulnerability", "error", "The driver, toolkit or operator has a severe CVE that a newer release fixes."
)
DRIVER_END_OF_LIFE = Code("driver_end_of_life", "warning", "The driver's branch gets no more security fixes.")
KERNEL_UPDATE_HELD = Code("kernel_update_held", "error", "A hold keeps a kernel security update from the node.")
