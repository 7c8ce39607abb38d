"""Ubuntu: `ubuntu-drivers list` names the drivers for the cards. Its `install` exits 0 on failure, so apt installs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ....module_utils._node.architectures import OPEN, PROPRIETARY
from ....module_utils._node.facts import Node
from . import nvidia_apt
from .offers import Offer, Packaging, kernel_metapackages, per_kernel, preferred_flavour, unfit, with_headers

if TYPE_CHECKING:
    from ..builder import PlanBuilder

_SERIES = r"(?P<branch>\d{3})(?P<server>-server)?(?P<open>-open)?"


class Series(NamedTuple):
    branch: int
    server: bool
    flavour: str
    prebuilt: bool

    @property
    def userspace_suffix(self) -> str:
        return f"{self.branch}{'-server' if self.server else ''}"

    @property
    def suffix(self) -> str:
        return f"{self.userspace_suffix}{'-open' if self.flavour == OPEN else ''}"


def parse_listing(listing: str) -> list[Series]:
    """Best first. The tool's own order and recommendation can favour an old desktop driver."""
    lines = re.finditer(rf"(?m)^[ \t]*nvidia-(?:driver|headless-no-dkms)-{_SERIES}(?P<rest>[,\s].*)?$", listing)
    found = {_series(line, prebuilt="linux-modules-nvidia" in (line["rest"] or "")) for line in lines}
    return sorted(
        found,
        key=lambda series: (
            series.server,
            series.prebuilt,
            series.branch,
            series.flavour == preferred_flavour(series.branch),
        ),
        reverse=True,
    )


def _uses_nvidia(builder: PlanBuilder) -> bool:
    return (nvidia_apt.installed_source(builder.node) or builder.settings.host_driver.source) == nvidia_apt.NVIDIA


def _sources(builder: PlanBuilder) -> dict[str, Any]:
    return nvidia_apt.sources(builder) if _uses_nvidia(builder) else nvidia_apt.distribution_sources(builder)


def _nvidia_names(branch: int, flavour: str) -> nvidia_apt.Names:
    suffix = f"-{branch}" if branch <= nvidia_apt.LAST_NAMED_BRANCH else ""
    return nvidia_apt.Names(
        module=f"nvidia-dkms{suffix}{'-open' if flavour == OPEN else ''}",
        libraries=f"libnvidia-compute{suffix}",
        optional=(
            *(f"{stem}{suffix}" for stem in ("nvidia-utils", "nvidia-compute-utils", "libnvidia-cfg1")),
            "nvidia-persistenced",
        ),
    )


def _same_series(builder: PlanBuilder, names: list[str]) -> tuple[list[str], dict[str, Any]]:
    return (
        nvidia_apt.same_series(builder, _nvidia_names, names)
        if _uses_nvidia(builder)
        else (names, nvidia_apt.distribution_sources(builder))
    )


def _offers(builder: PlanBuilder) -> Iterator[Offer]:
    node = builder.node
    if _uses_nvidia(builder):
        yield from nvidia_apt.offers(builder, _nvidia_names, "host_driver_source says so")
        return
    listed = parse_listing(builder.client.packages(ubuntu_drivers=True).ubuntu_drivers)
    if node.driver.fabric:
        names = {series: f"nvidia-fabricmanager-{series.branch}" for series in listed}
        managers = builder.client.packages(versions_of=sorted(set(names.values()))).versions
        listed.sort(key=lambda series: not (series.server and managers[names[series]]))
    offers = [_offer(node, series) for series in listed]
    if node.kernel.demands_signatures:
        # Any branch that Canonical has signed for this kernel comes before one that DKMS builds.
        for offer in offers:
            if signed := tuple(source for source in offer.module_sources if source.signed):
                yield replace(offer, module_sources=signed)
    yield from offers


def _signed_modules(builder: PlanBuilder) -> str:
    """Each is for one kernel, and the archive keeps the current driver's only for the newest."""
    node, kernel = builder.node, builder.node.kernel
    signed = "Ubuntu has signed modules, which need no key."
    if builder.settings.host_driver.packages:
        return f"{signed} Name a linux-modules-nvidia package in host_driver_packages, or unset that variable."
    if _uses_nvidia(builder):
        step = "run gpufleet.nvidia.upgrade" if nvidia_apt.installed_source(node) else "run again"
        return f"{signed} Set host_driver_source=distribution, and {step}."
    if node.driver.loaded or node.driver.on_disk:  # A new kernel could cost it the driver that it has.
        return ""
    listed = parse_listing(builder.client.packages(ubuntu_drivers=True).ubuntu_drivers)
    fitting = [series for series in listed if series.prebuilt and not unfit(builder, series.flavour, series.branch)]
    if not fitting:
        return ""
    signed += f" None can be installed for kernel {kernel.running}."
    if kernel.next_boot != kernel.running:
        ways = [["install", f"linux-modules-nvidia-{series.suffix}-{kernel.next_boot}"] for series in fitting]
        if any(not simulation.error for simulation in builder.client.packages(transactions=ways).simulations):
            return f"{signed} Reboot into kernel {kernel.next_boot}, which has them, and run again."
    metapackages = " ".join(kernel_metapackages(node))
    command = f" with `apt-get install {metapackages}`" if metapackages else ""
    return f"{signed} Update the kernel{command}, reboot, and run again."


def _installed(node: Node) -> tuple[Offer, str] | None:
    versions = {package.name: package.version for package in node.installed}
    for prefix in ("nvidia-dkms", "linux-modules-nvidia", "nvidia-headless-no-dkms"):
        for match in filter(None, (re.match(f"{prefix}-{_SERIES}", name) for name in versions)):
            series = _series(match, prebuilt=prefix != "nvidia-dkms")
            if version := versions.get(f"nvidia-kernel-common-{series.userspace_suffix}"):
                return _offer(node, series), version
    return None


def _series(match: re.Match[str], *, prebuilt: bool) -> Series:
    return Series(int(match["branch"]), bool(match["server"]), OPEN if match["open"] else PROPRIETARY, prebuilt)


def _offer(node: Node, series: Series) -> Offer:
    prebuilt = per_kernel(node, f"linux-modules-nvidia-{series.suffix}", signed=True) if series.prebuilt else ()
    return Offer(
        name=f"nvidia-driver-{series.suffix}",
        branch=series.branch,
        flavour=series.flavour,
        # The headless metapackage leaves nvidia-smi out.
        userspace=(f"nvidia-utils-{series.userspace_suffix}", f"libnvidia-compute-{series.userspace_suffix}"),
        extras=(f"nvidia-headless-no-dkms-{series.suffix}",),
        module_sources=(*prebuilt, *with_headers(node, f"nvidia-dkms-{series.suffix}")),
    )


PACKAGING = Packaging(
    releases=("22.04", "24.04", "24.10", "25.04", "25.10", "26.04"),
    needs_non_free=False,
    tools=("ubuntu-drivers-common",),
    offers=_offers,
    installed=_installed,
    fabric=nvidia_apt.fabric,
    sources=_sources,
    same_series=_same_series,
    signed_modules=_signed_modules,
    extra_modules=lambda release: f"linux-modules-extra-{release}",
)
