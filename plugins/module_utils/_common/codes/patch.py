"""Findings of `patch`."""

from __future__ import annotations

from ..findings import Code

UPDATE_WAITS = Code(
    "update_waits", "warning", "A new kernel or driver is left for a later run, and the rest is patched."
)
SECURITY_UPDATES_UNKNOWN = Code(
    "security_updates_unknown", "warning", "No source says which updates are for security, so all are taken."
)
UPDATES_UNKNOWN = Code("updates_unknown", "error", "The package manager cannot tell what it would update.")
SOURCE_UNREAD = Code("source_unread", "warning", "A package source cannot be read, so its updates may be missing.")
KERNEL_LACKS_MODULE = Code("kernel_lacks_module", "error", "The new kernel lacks a module that the node uses.")
KERNEL_NOT_BOOTED = Code("kernel_not_booted", "error", "The node came back with another kernel than it was to boot.")
BOOT_LOADER_UNFIT = Code("boot_loader_unfit", "error", "The boot loader does not take the choice of a kernel.")
BOOT_WITHOUT_FALLBACK = Code(
    "boot_without_fallback", "warning", "If the new kernel does not boot, only the console can choose the old one."
)
PATCH_UNDONE = Code("patch_undone", "error", "An earlier run had begun to put the old kernel and driver back.")
