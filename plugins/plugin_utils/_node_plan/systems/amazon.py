"""Amazon Linux 2023: as RHEL, but each kernel series after the first has packages of its own, such as kernel6.12."""

from __future__ import annotations

from .rhel import Kernels, dnf_packaging, kernel_devel


def _headers(release: str) -> str:
    series = ".".join(release.split(".")[:2])
    return kernel_devel(release, "kernel" if series == "6.1" else f"kernel{series}")


# The DRM modules, which NVIDIA's need, are not part of the kernel's main package.
PACKAGING = dnf_packaging(("2023",), lambda _node: ("amzn2023", "D42D0685"), Kernels(_headers, ("modules-extra",)))
