"""SLES and Leap: SUSE's signed open modules, with NVIDIA's libraries at exactly their version."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....module_utils._node.architectures import OPEN, branch_of
from ....module_utils._node.facts import Node
from ....module_utils._packages.rpm.database import version_order
from . import nvidia_rpms
from .offers import ModuleSource, Offer, Packaging

if TYPE_CHECKING:
    from ..builder import PlanBuilder

# G06 ends with branch 580.
_GENERATIONS = ("G07", "G06")


def _sources(builder: PlanBuilder) -> dict[str, Any]:
    system = builder.node.system
    is_15 = system.os_version.startswith("15")
    directory = "suse16" if not is_15 else "sles15" if system.os_id == "sles" else "opensuse15"
    # SUSE's repository for graphics has libraries of the same names, but no Fabric Manager.
    return nvidia_rpms.repository(builder, directory, "D42D0685" if is_15 else "3A8B5622", "nvidia-fabricmanager")


def _names(node: Node, generation: str) -> tuple[str, ...]:
    """The module first. Its `cuda` variant has the versions that NVIDIA's repository has."""
    module = f"nvidia-open-driver-{generation}-signed-cuda-kmp-{node.kernel.running.rpartition('-')[2]}"
    return module, f"nvidia-compute-utils-{generation}", f"nvidia-compute-{generation}", "nvidia-persistenced"


def _offers(builder: PlanBuilder) -> Iterator[Offer]:
    node = builder.node
    families = [_names(node, generation) for generation in _GENERATIONS]
    wanted = sorted({*nvidia_rpms.FABRIC_MANAGERS, *(name for names in families for name in names)})
    listing = builder.client.packages(versions_of=wanted, **_sources(builder))
    builds = [
        (names, build)
        for names in families
        for version in nvidia_rpms.complete_versions(builder, listing, names)
        for build in listing.versions[names[0]]
        if nvidia_rpms.driver_version(build) == version
    ]
    if not builds:
        raise nvidia_rpms.none_offered(builder, families[-1][:2], listing)
    builds.sort(key=lambda each: _needs_newer_kernel(node, each[1]))
    return iter(nvidia_rpms.shortlist(builder, [_offer(*each) for each in builds]))


def _needs_newer_kernel(node: Node, build: str) -> bool:
    """Within a service pack, a module loads on the kernel that it was built for and on later ones."""
    built_for = build.partition("-")[0].partition("_k")[2]
    return version_order(built_for) > version_order(node.kernel.running.replace("-", "_").rpartition("_")[0])


def _offer(names: tuple[str, ...], build: str) -> Offer:
    version = nvidia_rpms.driver_version(build)
    module = ModuleSource((f"{names[0]}={build}",), follows_kernel=True, signed=True)
    userspace = tuple(f"{name}={version}" for name in names[1:])
    return Offer(f"{names[0]} {version}", branch_of(version), OPEN, userspace, (), (module,))


def _installed(node: Node) -> tuple[Offer, str] | None:
    for package in reversed(node.installed):
        if match := re.fullmatch(r"nvidia-open-driver-(G\d\d)-signed-cuda-kmp-.+", package.name):
            module, *userspace = _names(node, match[1])
            version = nvidia_rpms.driver_version(package.version)
            source = ModuleSource((f"{module}={package.version}",), follows_kernel=True, signed=True)
            return Offer(module, branch_of(version), OPEN, tuple(userspace), (), (source,)), version
    return None


def _headers(_node: Node, release: str) -> str:
    version, __, flavour = release.rpartition("-")
    return f"kernel-{flavour}-devel={version}"


PACKAGING: Packaging = Packaging(
    releases=("15", "16"),
    needs_non_free=False,
    tools=(),
    offers=_offers,
    installed=_installed,
    fabric=nvidia_rpms.fabric(_sources),
    headers=_headers,
    sources=_sources,
    # A module that the user names is prebuilt, or brings what its build needs.
    with_headers=lambda _node, *packages: (ModuleSource(packages, follows_kernel=True),),
    same_series=lambda builder, names: nvidia_rpms.same_series(PACKAGING, builder, names),
)
