"""From packages to the kernel that they bring, and to the modules that it needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ...module_utils._node.facts import Node
from ...module_utils._node.kernel import natural_order
from ...module_utils._packages.installed import is_driver_package, is_for_one_kernel
from ...module_utils._packages.preview import Change
from ...module_utils._packages.rpm.database import KERNEL
from .._node_plan.driver_guard import precompiled_kmods
from .._node_plan.systems.offers import kernel_flavour

# What moves with the kernel, under any system's names. Other metapackages depend on these.
PATTERNS = (
    *(f"linux-{part}-*" for part in ("image", "headers", "modules", "tools", "cloud-tools")),
    *("kernel", "kernel-*", "kernel[0-9]*"),
)
_PREBUILT = "linux-modules-nvidia-"


def newest_kernel(running: str, installed: Iterable[str], changes: Sequence[Change]) -> str:
    """Of the running one's flavour, once these changes are made."""
    releases = (*installed, *(release for each in changes for release in _releases(running, each)))
    return max((running, *(each for each in releases if _flavour(each) == _flavour(running))), key=natural_order)


def packages_of(node: Node, release: str, changes: Sequence[Change]) -> Iterator[str]:
    """The names of that kernel's image, installed or arriving. An RPM's also without its version."""
    for each in (*changes, *(Change(package.name, None, package.version) for package in node.installed)):
        if release in _releases(node.kernel.running, each):
            yield from (each.name, each.name.removesuffix(f"-{each.new_version}"))


def is_module_of_another(node: Node, name: str) -> bool:
    """Whether it is the RHEL family's precompiled driver for one kernel, and not for the running one."""
    is_for_one = precompiled_kmods([name]) and re.search(r"-\d+\.\d+\.\d+-[\d.]+$", name)
    return bool(is_for_one) and not name.endswith(_without_distribution(node.kernel.running))


def _flavour(release: str) -> tuple[str, list[str]]:
    return kernel_flavour(release), re.findall(r"\+[a-z0-9]+$", release)


def _releases(running: str, change: Change) -> Iterator[str]:
    if change.new_version is None:
        return
    if found := re.fullmatch(r"linux-image-(?:unsigned-)?(\d.*)", change.name):
        yield found[1]
    elif found := re.fullmatch(rf"{KERNEL}(?:-core)?-(?P<edition>\d+\..*)", change.name):
        yield found["edition"] + "".join(re.findall(r"\.(?:x86_64|aarch64)(?:\+\w+)?$", running))
    elif change.name.removesuffix("-base") == f"kernel-{running.rpartition('-')[2]}":
        # SUSE's uname leaves out the last number of the package's release, to which -base appends its own.
        version = re.sub(r"\.1\d{5}(\.\d+)+$", "", change.new_version)
        yield f"{version.rpartition('.')[0]}-{running.rpartition('-')[2]}"


def prebuilt_modules(node: Node, release: str) -> list[str]:
    """The packages with the installed driver's modules for another kernel, where each kernel has its own."""
    names, running = [each.name for each in node.installed if is_driver_package(each.name)], node.kernel.running
    if ubuntus := [name for name in names if name.startswith(_PREBUILT) and name.endswith(running)]:
        return [name.removesuffix(running) + release for name in ubuntus]
    old, new = _without_distribution(running), _without_distribution(release)
    return [name.removesuffix(old) + new for name in precompiled_kmods(names) if name.endswith(old)]


def module_metapackages(names: Iterable[str]) -> list[str]:
    """They follow the archive's newest kernel and driver."""
    return [name for name in names if name.startswith(_PREBUILT) and not is_for_one_kernel(name)]


def _without_distribution(release: str) -> str:
    """As in kmod-nvidia-580.82.07-5.14.0-570.37.1."""
    return release.partition(".el")[0]
