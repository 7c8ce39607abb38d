"""Which part of the driver a package is, under any system's name for it."""

from __future__ import annotations

import re

PREBUILT_PACKAGE = re.compile(r"linux-modules-nvidia|(kmod-nvidia|nvidia-open-kmod)(?!.*dkms)|nvidia-.*-signed.*-kmp-")
LIBRARIES = re.compile(
    r"lib(nvidia-tesla-\d+-)?cuda1|libnvidia-compute.*|nvidia-driver-cuda(-libs)?|nvidia-compute-G\d\d"
)
MODULE_PACKAGE = re.compile(
    r"nvidia-dkms-.*|nvidia-.*kernel(-open)?-dkms|linux-modules-nvidia-\d.*|kmod-nvidia-.*dkms|nvidia-.*-kmp-(?!meta).*"
)
MANAGER = re.compile(r"nvidia-fabric-?manager(-\d+)?")
