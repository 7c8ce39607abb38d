"""Findings about RPM systems."""

from __future__ import annotations

from ..findings import Code

REPOSITORY_UNUSABLE = Code("rpm_repository_unusable", "error", "A repository or its key cannot be fetched or verified.")
REPOSITORY_UNSIGNED = Code("rpm_repository_unsigned", "error", "An existing repository turns signature checks off.")
HEADERS_UNAVAILABLE = Code("kernel_devel_unavailable", "error", "No repository has the running kernel's kernel-devel.")
DKMS_UNAVAILABLE = Code("dkms_unavailable", "error", "No repository has DKMS, and EPEL cannot be added.")
VERSIONLOCK_UNAVAILABLE = Code("versionlock_unavailable", "error", "dnf's versionlock plugin cannot be installed.")
DRIVER_NOT_HELD = Code("driver_not_held", "warning", "A precompiled module must stay free to follow the kernel.")
