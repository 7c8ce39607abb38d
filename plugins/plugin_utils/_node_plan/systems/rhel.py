"""RHEL, Rocky and Alma: NVIDIA's DKMS packages, from a numbered module stream wherever the repository has streams."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ....module_utils._common.codes import rpm as codes
from ....module_utils._node.architectures import OPEN, PROPRIETARY, branch_of
from ....module_utils._node.facts import Node
from ....module_utils._packages.installed import is_driver_package
from ....module_utils._packages.preview import Preview
from . import nvidia_rpms
from .offers import ModuleSource, Offer, Packaging, preferred_flavour, unfit

if TYPE_CHECKING:
    from ..builder import PlanBuilder

_MODULES = {OPEN: "kmod-nvidia-open-dkms", PROPRIETARY: "kmod-nvidia-latest-dkms"}
_FLAVOUR_OF = {
    **{name: flavour for flavour, name in _MODULES.items()},
    "nvidia-open": OPEN,
    "cuda-drivers": PROPRIETARY,
}
_STREAMS = {OPEN: "open", PROPRIETARY: "dkms"}
# nvidia-smi and libcuda, without the desktop's libraries.
_USERSPACE = ("nvidia-driver-cuda", "nvidia-driver-cuda-libs")
_EPEL = "epel-release"


@dataclass(frozen=True)
class Kernels:
    """How a system packages what DKMS and its module need of a kernel."""

    headers: Callable[[str], str]
    # Further packages of each kernel, by what their names have in place of "devel".
    parts: tuple[str, ...] = ()

    def extra_modules(self, release: str) -> str:
        return self.headers(release).replace("-devel-", f"-{next(iter(self.parts), 'modules')}-")

    def ways(self, node: Node, *dkms_packages: str) -> tuple[ModuleSource, ...]:
        running, next_boot = map(self.headers, (node.kernel.running, node.kernel.next_boot))
        ways = []
        # EPEL's dkms needs kernel-devel-matched. Unless told its version, dnf takes the newest, with its kernel.
        for matched in (False,) if any("-devel-matched-" in each.name for each in node.installed) else (True, False):
            for devels in ((running, next_boot), (running,)):
                names = [devel.replace("-devel-", f"-{part}-") for devel in devels for part in ("devel", *self.parts)]
                names += [devels[-1].replace("-devel-", "-devel-matched-")] if matched else []
                ways.append(ModuleSource(tuple(dict.fromkeys((*dkms_packages, *names))), follows_kernel=True))
        return tuple(dict.fromkeys(ways))


def dnf_packaging(
    releases: tuple[str, ...], repository: Callable[[Node], tuple[str, str]], kernels: Kernels
) -> Packaging:
    """`repository` gives the system's directory in NVIDIA's repository, and the id of its key."""

    def sources(builder: PlanBuilder) -> dict[str, Any]:
        return nvidia_rpms.repository(builder, *repository(builder.node), evidence=_MODULES[OPEN])

    packaging: Packaging = Packaging(
        releases=releases,
        needs_non_free=False,
        tools=(),
        offers=lambda builder: iter(_offers(builder, sources(builder), kernels)),
        installed=partial(_installed, kernels=kernels),
        fabric=nvidia_rpms.fabric(sources),
        headers=lambda _node, release: kernels.headers(release),
        sources=sources,
        sources_of_named=lambda builder: _sources_of_named(builder, sources(builder), kernels),
        with_headers=kernels.ways,
        signed_modules=_signed_modules,
        extra_modules=kernels.extra_modules,
        same_series=lambda builder, names: nvidia_rpms.same_series(packaging, builder, names),
    )
    return packaging


def kernel_devel(release: str, package: str = "kernel") -> str:
    """kernel-64k-devel-5.14.0-570.el9 for 5.14.0-570.el9.aarch64+64k."""
    version, __, variant = release.partition("+")
    return "-".join(filter(None, (package, variant, "devel", re.sub(r"\.(x86_64|aarch64)$", "", version))))


def _offers(builder: PlanBuilder, sources: dict[str, Any], kernels: Kernels) -> list[Offer]:
    node = builder.node
    devel = kernels.headers(node.kernel.running)
    names = [*_MODULES.values(), *_USERSPACE, *nvidia_rpms.FABRIC_MANAGERS, devel, "dkms", _EPEL]
    listing = builder.client.packages(versions_of=names, streams=True, **sources)
    newest = {
        (branch_of(version) or 0, flavour): version
        for flavour, module in _MODULES.items()
        for version in reversed(nvidia_rpms.complete_versions(builder, listing, (module, *_USERSPACE)))
    }
    if not newest:
        raise nvidia_rpms.none_offered(builder, (_MODULES[OPEN], _USERSPACE[0]), listing)
    _refuse_without_headers(node, devel, listing)
    epel = {"epel": True} if _needs_epel(builder, listing) else {}

    def rank(series: tuple[int, str]) -> tuple[bool, int, bool]:
        return _stream(*series) == listing.enabled_stream, series[0], series[1] == preferred_flavour(series[0])

    offers = [
        replace(
            _offer(node, series[1], newest[series], kernels, pinned=True),
            sources={**epel, "stream": _stream(*series)} if listing.streams else epel,
        )
        for series in sorted(newest, key=rank, reverse=True)
        if _stream(*series) in listing.streams or not listing.streams
    ]
    if not offers:
        raise nvidia_rpms.none_offered(builder, ("a numbered stream of nvidia-driver", "its packages"), listing)
    return nvidia_rpms.shortlist(builder, offers)


def _stream(branch: int, flavour: str) -> str:
    return f"{branch}-{_STREAMS[flavour]}"


def _installed(node: Node, kernels: Kernels) -> tuple[Offer, str] | None:
    versions = {package.name: nvidia_rpms.driver_version(package.version) for package in node.installed}
    for flavour, module in _MODULES.items():
        if module in versions:
            return _offer(node, flavour, versions[module], kernels, pinned=False), versions[module]
    return None


def _offer(node: Node, flavour: str, version: str, kernels: Kernels, *, pinned: bool) -> Offer:
    module, *userspace = (f"{name}={version}" if pinned else name for name in (_MODULES[flavour], *_USERSPACE))
    return Offer(
        name=f"{_MODULES[flavour]} {version}",
        branch=branch_of(version),
        flavour=flavour,
        userspace=tuple(userspace),
        extras=(),
        module_sources=kernels.ways(node, module),
    )


def _sources_of_named(builder: PlanBuilder, sources: dict[str, Any], kernels: Kernels) -> Mapping[str, Any] | None:
    """The stream that has the DKMS driver of host_driver_packages, and EPEL. The default stream would hide it."""
    named = dict(request.partition("=")[::2] for request in builder.settings.host_driver.packages)
    flavour = next((flavour for name, flavour in _FLAVOUR_OF.items() if name in named), None)
    if flavour is None:
        return None
    branches = (branch_of(version) for name, version in named.items() if is_driver_package(name))
    branch = next(filter(None, branches), builder.settings.host_driver.branch)
    offers = _offers(nvidia_rpms.pinned_to(builder, branch, flavour), sources, kernels)
    return next((offer for offer in offers if offer.flavour == flavour), offers[0]).sources


def _signed_modules(builder: PlanBuilder) -> str:
    """NVIDIA's precompiled modules are no help: its certificate must be enrolled at the console too."""
    if builder.node.system.os_id != "almalinux" or unfit(builder, OPEN, None):
        return ""
    return (
        "AlmaLinux has signed modules, which need no key. Run `dnf install almalinux-release-nvidia-driver`, then set "
        "host_driver_source=distribution and host_driver_packages=nvidia-open-kmod,nvidia-driver-cuda."
    )


def _refuse_without_headers(node: Node, devel: str, listing: Preview) -> None:
    if not (listing.versions[devel] or any(package.name == devel for package in node.installed)):
        raise codes.HEADERS_UNAVAILABLE.refusal(
            f"No repository has {devel}, without which no module can be built for kernel {node.kernel.running}. "
            f"{listing.refresh_complaints}".strip(),
            "Add the vault or snapshot repository of this kernel's release, or update the kernel and reboot. "
            "An exclude or a lock in dnf's settings also hides it.",
        )


def _needs_epel(builder: PlanBuilder, listing: Preview) -> bool:
    present = {package.name for package in builder.node.installed}
    if "dkms" in present or listing.versions["dkms"]:
        return False
    if _EPEL in present or not listing.versions[_EPEL] or not builder.settings.host_driver.manage_repository:
        raise codes.DKMS_UNAVAILABLE.refusal(
            f"No enabled repository has dkms, which builds the module. {listing.refresh_complaints}".strip(),
            "Enable EPEL or a mirror of it. RHEL has no epel-release of its own; install the Fedora project's.",
        )
    return True


def _repository(node: Node) -> tuple[str, str]:
    major = node.system.os_version.partition(".")[0]
    return f"rhel{major}", "D42D0685" if major == "9" else "CDF6BA43"


PACKAGING = dnf_packaging(("9", "10"), _repository, Kernels(kernel_devel))
