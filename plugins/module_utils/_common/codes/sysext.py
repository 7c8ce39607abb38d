"""Findings about nodes whose driver and toolkit are system extensions, and about nodes without Python."""

from __future__ import annotations

from ..findings import Code

PYTHON_MISSING = Code("python_missing", "error", "The host has no usable Python, and is no sysext node.")
SHELL_FAILED = Code("shell_failed", "error", "A shell script could not read or change a node.")
FLAVOUR_CONFLICT = Code("sysext_flavour_conflict", "error", "Two driver flavours are merged, staged or enabled.")
FLAVOUR_UNKNOWN = Code(
    "sysext_flavour_unknown", "error", "The OS has no such flavour, or has several and none is named."
)
IMAGE_MISMATCH = Code("sysext_image_mismatch", "error", "The driver's image is not for the booted OS or kernel.")
IMAGE_MASKED = Code("sysext_image_masked", "error", "The wanted driver's image is masked.")
FETCH_FAILED = Code("sysext_fetch_failed", "error", "An extension's image cannot be had. The present one stays.")
UNIT_FAILED = Code("sysext_unit_failed", "error", "A unit that merges an extension or brings its driver up failed.")
CDI_STALE = Code("sysext_cdi_stale", "error", "The CDI spec is missing, or names paths that do not exist.")
BOOT_WITHOUT_DRIVER = Code(
    "sysext_boot_without_driver", "warning", "An OS update or a rollback would boot with no matching driver."
)
GPU_UNUSED = Code("sysext_gpu_unused", "warning", "The flavour runs some of the node's cards, but not this one.")
DISKLESS = Code("sysext_diskless", "warning", "The node loses /etc at boot, so its boot server must make the change.")
TOOLKIT_MISSING = Code("sysext_toolkit_missing", "warning", "No toolkit is merged, and the OS has none to activate.")
IMPORT_MISSING = Code("sysext_import_missing", "warning", "containerd's config does not import the toolkit's handler.")
DEVICES_OPEN = Code("sysext_devices_open", "info", "Unprivileged pods can take GPUs with `NVIDIA_VISIBLE_DEVICES`.")
DEVICES_STRICT = Code("sysext_devices_strict", "info", "Only privileged pods can take GPUs with that variable.")
