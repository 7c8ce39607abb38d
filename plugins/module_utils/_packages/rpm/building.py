"""DKMS builds. NVIDIA's packages build only for the running kernel, and hide a failure from rpm."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._common.findings import Refusal
from ..._common.host import Host
from ..apt.recovery import recover
from ..installed import is_driver_package
from .database import installed_rpms
from .tool import HOUR


def build_modules(host: Host, kernels: Iterable[str]) -> None:
    """For those of these kernels that have headers and no module yet."""
    packages = [rpm.label for rpm in installed_rpms(host, ["*nvidia*"]) if is_driver_package(rpm.name)]
    files = host.run(["rpm", "--query", "--list", *packages]).stdout if packages else ""
    for kernel in dict.fromkeys(kernel for kernel in kernels if host.exists(f"/lib/modules/{kernel}/build")):
        for name, version in re.findall(r"(?m)^/usr/src/([^/]+)-([\d.]+)/dkms\.conf$", files):
            module = ("-m", name, "-v", version, "-k", kernel)
            if ": installed" in host.run(["dkms", "status", *module]).stdout:
                continue
            if not (built := host.run(["dkms", "install", *module, "--force"], timeout=HOUR)).ok:
                raise Refusal(recover(host, [], built.stderr, built.stdout))
