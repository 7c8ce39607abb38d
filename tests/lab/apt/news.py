"""What has happened in the archive since the nodes were installed."""

import re
from dataclasses import dataclass

from ..layout import KERNEL_RELEASE

NEWER_KERNEL_RELEASE = re.sub(r"^(\d+\.\d+\.)(\d+)", lambda match: f"{match[1]}{int(match[2]) + 1}", KERNEL_RELEASE)
ORDINARY = ("lsof", "cri-tools")


@dataclass(frozen=True)
class News:
    newer_kernel: bool = False
    newer_driver: bool = False
    headers_withdrawn: bool = False
    newer_packages: bool = False

    @property
    def ordinary_version(self) -> str:
        return f"1.{self.newer_packages:d}-1"

    @property
    def kernels(self) -> dict[str, str]:
        """Package versions by kernel release, oldest first."""
        releases = [KERNEL_RELEASE, NEWER_KERNEL_RELEASE] if self.newer_kernel else [KERNEL_RELEASE]
        return {release: ".".join(re.findall(r"\d+", release)[:3]) + "-1" for release in releases}

    def driver_version(self, original: str) -> str:
        """Return the version on offer. The newer one is invented: the same branch, with the next minor number."""
        branch, minor, patch = original.split(".")
        return f"{branch}.{int(minor) + self.newer_driver}.{patch}"

    def original_version(self, offered: str) -> str:
        branch, minor, patch = offered.split(".")
        return f"{branch}.{int(minor) - self.newer_driver}.{patch}"
