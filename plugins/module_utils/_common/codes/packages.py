"""Findings about package sources and transactions."""

from __future__ import annotations

from ..findings import Code

APT_SOURCE_CONFLICT = Code("apt_source_conflict", "error", "A source is declared twice with different keys.")
APT_SOURCE_UNSIGNED = Code("apt_source_unsigned", "error", "An existing source turns signature checks off.")
APT_REFRESH_FAILED = Code("apt_refresh_failed", "error", "A repository or its key cannot be fetched or verified.")
DPKG_INTERRUPTED = Code("dpkg_interrupted", "error", "Other packages are half installed.")
PACKAGE_INSTALL_FAILED = Code("package_install_failed", "error", "The package manager failed; its error is quoted.")
DISK_FULL = Code("disk_full", "error", "`/boot`, `/var` or `/usr` has no room for the planned change.")
COMMAND_FAILED = Code("command_failed", "error", "A command on the node failed; its error is quoted.")
PURGE_UNSAFE = Code("purge_unsafe", "error", "Purging the driver would change other packages.")
