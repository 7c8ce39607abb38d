"""The three versions of a driver: the loaded module, the module on disk, and the libraries."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .._common.host import Host
from .._node.architectures import OPEN, PROPRIETARY

_VERSION = r"\d{3,}\.\d+(?:\.\d+)?"
# Debian renames the module so that several drivers can be installed side by side.
_MODULE_FILE = re.compile(r"(?m)^(\S*\bnvidia(?:-current|-tesla(?:-\d+)?|-legacy-\d+xx)?(?:-open)?\.ko(?:\.\w+)?):")


@dataclass(frozen=True)
class Module:
    version: str
    flavour: str
    path: str | None = None
    # The key that signed the file, as modinfo names it. Empty where modinfo sees a signature and cannot read it.
    signed_by: str | None = None

    def __str__(self) -> str:
        return f"{self.version} ({self.flavour})"


def loaded_module(host: Host) -> Module | None:
    banner = host.value("/proc/driver/nvidia/version").partition("\n")[0]
    version = re.search(rf"\s({_VERSION})(?:\s|$)", banner)
    return Module(version[1], OPEN if "Open Kernel Module" in banner else PROPRIETARY) if version else None


def module_on_disk(host: Host, kernel: str) -> Module | None:
    """The module that modprobe can find for this kernel."""
    directory = f"/lib/modules/{kernel}"
    index = host.read(f"{directory}/modules.dep") or ""
    for file in _MODULE_FILE.findall("\n".join(line for line in index.splitlines() if "nvidia" in line)):
        if os.path.basename(file).startswith("nvidia"):
            path = os.path.join(directory, file)
            fields = dict(re.findall(r"(?m)^(\w+):[ \t]*(.*)", host.run(["modinfo", path]).stdout))
            if "version" in fields:
                flavour = OPEN if "GPL" in fields.get("license", "") else PROPRIETARY
                return Module(
                    fields["version"], flavour, path, fields.get("sig_key", "" if "sig_id" in fields else None)
                )
    return None


def linked_libraries(host: Host, chroot: list[str]) -> dict[str, str | None]:
    """The driver's libraries in the linker cache, each with the version in its file's name."""
    cache = host.run([*chroot, "ldconfig", "-p"]).stdout
    libraries: dict[str, str | None] = {}
    for name, abi, path in re.findall(r"(?m)^[ \t]*(libcuda|libnvidia-ml)\.so\.1 \((.*?)\) => (.*)", cache):
        # 32-bit twins serve no CUDA program, and CUDA's forward-compatibility copy has a version of its own.
        if "64" not in abi or name in libraries or "/compat/" in path:
            continue
        target = host.run([*chroot, "readlink", "-e", path]).stdout.strip() if chroot else host.realpath(path)
        if target and (chroot or host.exists(target)):
            version = re.search(rf"\.so\.({_VERSION})$", target)
            libraries[name] = version[1] if version else None
    return libraries
