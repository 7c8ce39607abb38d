"""The terms in which a system offers drivers, and the kernel's side of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ....module_utils._node.architectures import OPEN, PROPRIETARY
from ....module_utils._node.facts import Node

if TYPE_CHECKING:
    from ..builder import PlanBuilder

# Before this branch the open modules refuse GeForce and workstation cards.
FIRST_GENERAL_OPEN_BRANCH = 545


@dataclass(frozen=True)
class ModuleSource:
    """One way to get a kernel module."""

    packages: tuple[str, ...]
    # Whether a later kernel of the same flavour gets its module too.
    follows_kernel: bool
    # Whether it is prebuilt, with a key that the kernel trusts.
    signed: bool = False


@dataclass(frozen=True)
class Offer:
    """One driver: its branch and flavour where the names give them away, and its packages."""

    name: str
    branch: int | None
    flavour: str | None
    # nvidia-smi and libcuda, which must be at the module's version.
    userspace: tuple[str, ...]
    extras: tuple[str, ...]
    # The best first.
    module_sources: tuple[ModuleSource, ...]
    # Options of the package preview, laid over the system's own.
    sources: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Fabric:
    """One way to get Fabric Manager."""

    # These must be at the driver's full version.
    matched: tuple[str, ...]
    # For switches that are managed through InfiniBand. They have versions of their own.
    infiniband: tuple[str, ...] = ()
    sources: Mapping[str, Any] = field(default_factory=dict)


def with_headers(node: Node, *dkms_packages: str) -> tuple[ModuleSource, ...]:
    return per_kernel(node, "linux-headers", *dkms_packages)


@dataclass(frozen=True)
class Packaging:
    releases: tuple[str, ...]
    # Whether the driver lies in archive components that are off by default.
    needs_non_free: bool
    # Packages that `offers` itself needs.
    tools: tuple[str, ...]
    offers: Callable[[PlanBuilder], Iterator[Offer]]
    # The offer that is already installed, wholly or in part, and its version.
    installed: Callable[[Node], tuple[Offer, str] | None]
    # Given the driver's full version. The best first.
    fabric: Callable[[PlanBuilder, str], Iterable[Fabric]] = lambda _builder, _version: ()
    # The request for the headers of a kernel release.
    headers: Callable[[Node, str], str] = lambda _node, release: f"linux-headers-{release}"
    # The options of the package preview that make the driver visible, unless `needs_non_free` says it all.
    sources: Callable[[PlanBuilder], dict[str, Any]] | None = None
    # The requests and sources that bring these installed packages to the newest release of their branch.
    same_series: Callable[[PlanBuilder, list[str]], tuple[list[str], dict[str, Any]]] = lambda _builder, names: (
        names,
        {},
    )

    # The ways to install these DKMS packages together with the kernel's headers.
    with_headers: Callable[..., tuple[ModuleSource, ...]] = with_headers
    # What the packages of host_driver_packages need on top of the system's sources.
    sources_of_named: Callable[[PlanBuilder], Mapping[str, Any] | None] = lambda _builder: None
    # How a node that was about to get DKMS gets the distribution's signed modules. Empty if it cannot.
    signed_modules: Callable[[PlanBuilder], str] = lambda _builder: ""
    # The package with a kernel's less common modules, such as InfiniBand's, where they are packaged apart.
    extra_modules: Callable[[str], str] | None = None

    def sources_for(self, builder: PlanBuilder) -> dict[str, Any]:
        if self.sources:
            return self.sources(builder)
        return {"non_free": self.needs_non_free and builder.settings.host_driver.manage_repository}


def preferred_flavour(branch: int) -> str:
    return OPEN if branch >= FIRST_GENERAL_OPEN_BRANCH else PROPRIETARY


def unfit(builder: PlanBuilder, flavour: str | None, branch: int | None) -> str | None:
    """What the pins or the cards have against a driver."""
    desired = builder.settings.host_driver
    if desired.branch and branch and branch != desired.branch:
        return f"branch {branch} is not the pinned {desired.branch}"
    if flavour and desired.flavour not in ("auto", flavour):
        return f"not the pinned {desired.flavour} flavour"
    return "; ".join(builder.node.pci.blockers(flavour, branch)) or None


def kernel_metapackages(node: Node) -> list[str]:
    """The installed packages, such as linux-image-cloud-amd64, that bring newer kernels of the running flavour."""
    flavour = kernel_flavour(node.kernel.running)
    return [
        package.name
        for package in node.installed
        if re.match("linux-image-[a-z]", package.name)
        and any(kernel_flavour(image.removeprefix("linux-image-")) == flavour for image in package.kernel_images)
    ]


def per_kernel(node: Node, prefix: str, *common: str, signed: bool = False) -> tuple[ModuleSource, ...]:
    """`prefix` for the running kernel, and if possible for the next one and for the flavour's metapackage.

    A metapackage may depend on a newer kernel, which is why there are ways without it.
    """
    running, next_boot = (f"{prefix}-{release}" for release in (node.kernel.running, node.kernel.next_boot))
    # Ubuntu's virtual kernel is the generic one with fewer drivers, and has no NVIDIA modules under its own name.
    flavours = (name.removeprefix("linux-image-").replace("virtual", "generic") for name in kernel_metapackages(node))
    metas = [f"{prefix}-{flavour}" for flavour in flavours]
    ways = (([running, next_boot, *metas], True), ([running, next_boot], not metas), ([running], False))
    sources = {tuple(dict.fromkeys((*common, *names))): follows for names, follows in reversed(ways)}
    return tuple(ModuleSource(*source, signed) for source in reversed(sources.items()))


def kernel_flavour(release: str) -> str:
    """cloud-amd64 for 6.1.0-18-cloud-amd64 and for 6.12.57+deb13-cloud-amd64."""
    return re.sub(r"^[^-]*(-\d[^-]*)*-?", "", release)
