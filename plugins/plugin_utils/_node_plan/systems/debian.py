"""Debian builds its modules with DKMS, and names no branch except in its older "tesla" series.

It has no recent branch and no Fabric Manager; those come from NVIDIA's repository.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....module_utils._node.architectures import OPEN, PROPRIETARY, branch_of
from ....module_utils._node.facts import Node
from . import nvidia_apt
from .offers import Offer, Packaging, with_headers

if TYPE_CHECKING:
    from ..builder import PlanBuilder

_BRANCH_OF_RELEASE = {"12": 535, "13": 550}


def _why_nvidia(builder: PlanBuilder) -> str | None:
    """None where the driver is, or is to be, Debian's own."""
    node, desired = builder.node, builder.settings.host_driver
    if installed := nvidia_apt.installed_source(node):
        return "the installed driver is from there" if installed == nvidia_apt.NVIDIA else None
    if desired.source != "auto":
        return "host_driver_source says so" if desired.source == nvidia_apt.NVIDIA else None
    if desired.packages:
        return None
    debians = _BRANCH_OF_RELEASE[node.system.os_version]
    if (wanted := desired.branch or branch_of(node.driver.library_version or "") or 0) > debians:
        return f"Debian has no branch {wanted}"
    if (node.pci.last_branch or debians) >= debians and (blockers := node.pci.blockers(None, debians)):
        return blockers[0]
    return "Debian has no Fabric Manager" if node.driver.fabric else None


def _sources(builder: PlanBuilder) -> dict[str, Any]:
    if _why_nvidia(builder):
        return nvidia_apt.sources(builder)
    return {"non_free": builder.settings.host_driver.manage_repository, **nvidia_apt.distribution_sources(builder)}


def _nvidia_names(_branch: int, flavour: str) -> nvidia_apt.Names:
    module = "nvidia-kernel-open-dkms" if flavour == OPEN else "nvidia-kernel-dkms"
    return nvidia_apt.Names(module, "nvidia-driver-cuda", ("nvidia-persistenced",))


def _installed_names(branch: int, flavour: str) -> nvidia_apt.Names:
    """NVIDIA's older releases have no nvidia-driver-cuda."""
    return _nvidia_names(branch, flavour)._replace(libraries="libcuda1")


def _same_series(builder: PlanBuilder, names: list[str]) -> tuple[list[str], dict[str, Any]]:
    if nvidia_apt.installed_source(builder.node) == nvidia_apt.NVIDIA:
        return nvidia_apt.same_series(builder, _installed_names, names)
    return names, nvidia_apt.distribution_sources(builder)


def _offers(builder: PlanBuilder) -> Iterator[Offer]:
    if why := _why_nvidia(builder):
        yield from nvidia_apt.offers(builder, _nvidia_names, why)
        return
    yield _current(builder.node, OPEN)
    yield _current(builder.node, PROPRIETARY)
    if branch := builder.settings.host_driver.branch or builder.node.pci.last_branch:
        yield _tesla(builder.node, branch)


def _installed(node: Node) -> tuple[Offer, str] | None:
    if nvidia_apt.installed_source(node) == nvidia_apt.NVIDIA:
        return None
    for package in node.installed:
        if match := re.fullmatch(r"nvidia-(open-|tesla-(\d+)-)?kernel-dkms", package.name):
            offer = _tesla(node, int(match[2])) if match[2] else _current(node, OPEN if match[1] else PROPRIETARY)
            return offer, package.version
    return None


def _current(node: Node, flavour: str) -> Offer:
    dkms = "nvidia-open-kernel-dkms" if flavour == OPEN else "nvidia-kernel-dkms"
    return Offer(dkms, None, flavour, ("nvidia-smi", "libcuda1"), ("nvidia-persistenced",), with_headers(node, dkms))


def _tesla(node: Node, branch: int) -> Offer:
    series = f"nvidia-tesla-{branch}"
    return Offer(
        name=f"{series}-kernel-dkms",
        branch=branch,
        flavour=PROPRIETARY,
        userspace=(f"{series}-smi", f"lib{series}-cuda1"),
        # Left to itself, nvidia-persistenced would take this library from the current series.
        extras=(f"lib{series}-cfg1", "nvidia-persistenced"),
        module_sources=with_headers(node, f"{series}-kernel-dkms"),
    )


PACKAGING = Packaging(
    releases=("12", "13"),
    needs_non_free=True,
    tools=(),
    offers=_offers,
    installed=_installed,
    fabric=nvidia_apt.fabric,
    sources=_sources,
    same_series=_same_series,
)
