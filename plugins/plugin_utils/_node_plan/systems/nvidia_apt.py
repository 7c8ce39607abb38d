"""NVIDIA's own repository for Debian and Ubuntu.

It keeps every release, mostly under the same names, and apt would mix them. NVIDIA's answer is a pinning package that
needs a transaction of its own. Here the pin exists only while apt resolves, and each package is then named by version.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ....module_utils._common.codes import driver as codes
from ....module_utils._node.architectures import OPEN, PROPRIETARY, branch_of, full_version_of
from ....module_utils._node.facts import Node
from ....module_utils._node.kernel import natural_order
from ....module_utils._packages.installed import is_driver_package
from ....module_utils._packages.preview import Simulation
from .offers import Fabric, Offer, preferred_flavour, unfit, with_headers

if TYPE_CHECKING:
    from ..builder import PlanBuilder

NVIDIA, DISTRIBUTION = "nvidia", "distribution"
# The last branch for Maxwell to Volta, and the last whose Ubuntu packages carry their branch in their names.
LAST_NAMED_BRANCH = 580
_LAST_OF_DEBIAN = 550
# The first that matches counts. NVIDIA's older packages have the distribution's names, but for their metapackages.
_SIGNS = (
    (NVIDIA, re.compile(r"nvidia-driver-cuda|nvidia-kernel-open-dkms|libnvidia-compute")),
    (DISTRIBUTION, re.compile(r"linux-modules-nvidia-\d.*|libnvidia-compute-\d+-server")),
    (NVIDIA, re.compile(r"cuda-drivers.*|nvidia-open(-\d+)?")),
    (DISTRIBUTION, re.compile(r"nvidia-(open-|tesla-\d+-)?kernel-dkms")),
)
_OF_ONE_RELEASE = re.compile(
    r"nvidia-(open-)?kernel(-open)?-dkms|nvidia-dkms(-open)?|lib(cuda1|nvidia-ml1|nvidia-compute)"
)


class Names(NamedTuple):
    """The headless driver of one branch and flavour."""

    module: str
    libraries: str
    # What releases have moved between packages. Each is taken where the release has it.
    optional: tuple[str, ...]


Naming = Callable[[int, str], Names]


class Release(NamedTuple):
    version: str
    flavour: str
    # The module's package first, each as name=version.
    requests: list[str]


def installed_source(node: Node) -> str | None:
    """Whose packages the driver is, where their names tell."""
    names = [package.name for package in node.installed]
    if node.system.os_id not in ("debian", "ubuntu"):
        return None
    # Ubuntu's own packaging has the daemon in nvidia-compute-utils.
    if node.system.os_id == "ubuntu" and "nvidia-persistenced" in names:
        return NVIDIA
    return next((source for source, sign in _SIGNS if any(map(sign.fullmatch, names))), None)


def sources(builder: PlanBuilder, *, last_resort: bool = False) -> dict[str, Any]:
    """As a last resort the repository gives only what the distribution lacks, and cannot displace its driver."""
    desired, system = builder.settings.host_driver, builder.node.system
    if not desired.manage_repository:
        return {}
    return {
        "nvidia_url": f"{desired.repository_url.rstrip('/')}/{system.os_id}{system.os_version.replace('.', '')}",
        "nvidia_key_url": desired.repository_key_url,
        "nvidia_last_resort": last_resort,
    }


def distribution_sources(builder: PlanBuilder) -> dict[str, Any]:
    """An earlier run may have added the repository, which must not outbid the distribution's driver."""
    desired = builder.settings.host_driver
    return {"nvidia_last_resort": True} if desired.manage_repository and not desired.packages else {}


def offers(builder: PlanBuilder, naming: Naming, why: str) -> Iterator[Offer]:
    """The newest release that fits. `why` says what made this the source."""
    desired, found = builder.settings.host_driver, _releases(builder, naming, builder.settings.host_driver.branch)
    reasons = [_blocker(builder, release, found) for release in found.releases]
    for release in (release for release, reason in zip(found.releases, reasons) if reason is None):
        module, *others = _resolved(builder, release.version, release.requests)
        branch = branch_of(release.version)
        yield Offer(module, branch, release.flavour, tuple(others), (), with_headers(builder.node, module))
        return
    raise codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
        f"NVIDIA's repository is the source, because {why}, and has no driver for this node: "
        f"{'; '.join(list(dict.fromkeys(filter(None, reasons)))[:5]) or 'apt sees none of its packages'}.",
        "Check host_driver_version, host_driver_branch, host_driver_flavour and host_driver_source, and that "
        f"{'host_driver_repository_url' if desired.manage_repository else 'a source of the node'} has the repository.",
    )


def same_series(builder: PlanBuilder, naming: Naming, names: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The installed packages at the newest release of their branch."""
    installed = builder.node.driver.library_version or ""
    found = _releases(builder, naming, branch_of(installed))
    newer = (
        release.version
        for release in found.releases
        if branch_of(release.version) == branch_of(installed)
        and natural_order(release.version) > natural_order(installed)
        and _blocker(builder, release, found) is None
    )
    version = next(newer, None)
    if version is None:
        return [], sources(builder)
    offered = builder.client.packages(versions_of=names, nvidia_only=True, **sources(builder)).versions
    parts = [name for name in names if not _skips_release(offered[name], version)]
    return _resolved(builder, version, parts), sources(builder)


def _skips_release(offered: list[str], version: str) -> bool:
    """Whether a package has the driver's versions, but not this one. Asked for by name, it would leave the branch."""
    releases = {full_version_of(each) for each in offered if re.match(r"(\d+:)?\d{3}\.", each)}
    return bool(releases) and version not in releases


def fabric(builder: PlanBuilder, version: str) -> Iterator[Fabric]:
    """The node's own sources first. NVIDIA dropped the branch from these names at 580; Ubuntu keeps it."""
    additions: list[dict[str, Any]] = [{}]
    if builder.settings.host_driver.source != DISTRIBUTION:
        additions.append(sources(builder, last_resort=installed_source(builder.node) != NVIDIA))
    suffixes = ["", f"-{branch_of(version)}"]
    source = installed_source(builder.node) or builder.settings.host_driver.source
    if builder.node.system.os_id == "ubuntu" and source != NVIDIA:
        suffixes.reverse()
    for added in additions:
        for suffix in suffixes:
            matched = (f"nvidia-fabricmanager{suffix}", f"libnvidia-nscq{suffix}")
            yield Fabric(matched, ("nvlsm", "infiniband-diags"), added)


def mixed_releases(simulation: Simulation) -> str | None:
    """Where the node's own sources have this repository, its libraries can outbid Debian's, which end at 550."""
    parts = {
        change.name: full_version_of(change.new_version)
        for change in simulation.changes
        if change.new_version and _OF_ONE_RELEASE.fullmatch(change.name)
    }
    releases = set(filter(None, parts.values()))
    if len(releases) < 2 or all((branch_of(release) or 0) <= _LAST_OF_DEBIAN for release in releases):
        return None
    listed = ", ".join(f"{name} {version}" for name, version in parts.items())
    return f"apt would mix releases ({listed}); if the node has NVIDIA's repository, set host_driver_source=nvidia"


class _Catalogue(NamedTuple):
    # The best first.
    releases: list[Release]
    # The versions that have a Fabric Manager.
    managed: set[str | None]


def _releases(builder: PlanBuilder, naming: Naming, branch: int | None) -> _Catalogue:
    branches = [branch] if branch else [LAST_NAMED_BRANCH + 1, builder.node.pci.last_branch or LAST_NAMED_BRANCH]
    drivers = {(naming(each, flavour), flavour) for each in branches for flavour in (OPEN, PROPRIETARY)}
    managers = ["nvidia-fabricmanager", f"nvidia-fabricmanager-{branches[-1]}"]
    asked = {name for names, __ in drivers for name in (names.module, names.libraries, *names.optional)}
    offered = builder.client.packages(versions_of=[*sorted(asked), *managers], nvidia_only=True, **sources(builder))
    # Newest first, so that the newest revision of a release wins.
    requests = {
        name: {full_version_of(each): f"{name}={each}" for each in reversed(versions)}
        for name, versions in offered.versions.items()
    }
    releases = [
        Release(version, flavour, [requests[name][version] for name in parts if version in requests[name]])
        for names, flavour in drivers
        for parts in [(names.module, names.libraries, *names.optional)]
        for version in requests[names.module].keys() & requests[names.libraries].keys()
        if version
    ]
    releases.sort(
        key=lambda each: (natural_order(each.version), each.flavour == preferred_flavour(branch_of(each.version) or 0)),
        reverse=True,
    )
    return _Catalogue(releases, {version for name in managers for version in requests[name]})


def _blocker(builder: PlanBuilder, release: Release, found: _Catalogue) -> str | None:
    for package in builder.node.installed:
        pin = package.name.partition("nvidia-driver-pinning-")[2]
        if pin and not f"{release.version}.".startswith(f"{pin}."):
            return f"{package.name} is installed"
    if (pinned := builder.settings.host_driver.version) not in (None, release.version):
        return f"it lacks the pinned {pinned}"
    lacks_manager = builder.node.driver.fabric and release.version not in found.managed
    return unfit(builder, release.flavour, branch_of(release.version)) or (
        f"{release.version} has no Fabric Manager" if lacks_manager else None
    )


def _resolved(builder: PlanBuilder, version: str, requests: Sequence[str]) -> list[str]:
    """Every part of the driver that these requests change, by version. Those that were asked for come first."""
    preview = builder.client.packages(transactions=[["install", *requests]], nvidia_version=version, **sources(builder))
    if error := preview.simulations[0].error:
        raise codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
            f"Driver {version} cannot be installed from NVIDIA's repository: {error}",
            "Fix that, or choose another driver with host_driver_branch or host_driver_version.",
        )
    exact = {
        change.name: f"{change.name}={change.new_version}"
        for change in preview.simulations[0].changes
        if change.new_version and is_driver_package(change.name)
    }
    return list(dict.fromkeys([*(request for request in requests if "=" in request), *exact.values()]))
