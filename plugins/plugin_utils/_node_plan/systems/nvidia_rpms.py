"""What RPM systems share: NVIDIA's repository, which keeps every version of every branch under the same names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ....module_utils._common.codes import driver as codes
from ....module_utils._common.findings import Refusal
from ....module_utils._node.architectures import branch_of
from ....module_utils._node.facts import Node
from ....module_utils._packages.preview import Preview
from ....module_utils._packages.rpm.database import version_order
from .offers import Fabric, Offer, Packaging, unfit

if TYPE_CHECKING:
    from ..builder import PlanBuilder

FABRIC_MANAGERS = ("nvidia-fabricmanager", "nvidia-fabric-manager")
# Each try costs a simulation, and what defeats three drivers defeats the rest.
_MOST_TRIED = 3


def driver_version(package_version: str) -> str:
    """580.95.05 for 580.95.05-1.el9, and for SUSE's 580.95.05_k6.4.0_150600.23.73-1.1."""
    return package_version.partition("-")[0].partition("_")[0]


def repository(builder: PlanBuilder, directory: str, key_id: str, evidence: str) -> dict[str, Any]:
    """A node whose own repositories have the package `evidence`, as from a Satellite server, needs no other."""
    desired = builder.settings.host_driver
    if desired.source == "distribution" or not desired.manage_repository:
        return {}
    return {
        "driver_url": f"{desired.repository_url.rstrip('/')}/{directory}",
        "driver_key_name": f"{key_id}.pub",
        "driver_key_url": desired.repository_key_url,
        "unless_offered": evidence if desired.source == "auto" else None,
    }


def complete_versions(builder: PlanBuilder, listing: Preview, names: Sequence[str]) -> list[str]:
    """The driver versions at which all these are offered, newest first. NVSwitches need Fabric Manager too."""
    offered = [{driver_version(version) for version in listing.versions[name]} for name in names]
    complete = sorted(set.intersection(*offered), key=version_order, reverse=True)
    if (pinned := builder.settings.host_driver.version) in complete:
        return [pinned]
    managed = {driver_version(version) for name in FABRIC_MANAGERS for version in listing.versions[name]}
    return [version for version in complete if version in managed and builder.node.driver.fabric] or complete


def shortlist(builder: PlanBuilder, offers: Sequence[Offer]) -> list[Offer]:
    """The best that fit. If none does, the best of each flavour, for the refusal to explain."""
    fitting = [offer for offer in offers if not unfit(builder, offer.flavour, offer.branch)]
    return fitting[:_MOST_TRIED] or list({offer.flavour: offer for offer in reversed(offers)}.values())


def none_offered(builder: PlanBuilder, names: Iterable[str], listing: Preview) -> Refusal:
    return codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
        f"No repository of this {builder.node.system.os_id} node has {' and '.join(names)} at one version. "
        f"{listing.refresh_complaints}".strip(),
        "Add one that has, or check host_driver_source, host_driver_manage_repository and host_driver_repository_url.",
    )


def fabric(sources: Callable[[PlanBuilder], dict[str, Any]]) -> Callable[[PlanBuilder, str], Iterator[Fabric]]:
    def ways(builder: PlanBuilder, version: str) -> Iterator[Fabric]:
        branch = branch_of(version) or 0
        old, new = ("nvidia-fabric-manager", f"libnvidia-nscq-{branch}"), ("nvidia-fabricmanager", "libnvidia-nscq")
        yield Fabric(new if branch >= 580 else old, ("nvlsm", "infiniband-diags"), sources(builder))

    return ways


def same_series(packaging: Packaging, builder: PlanBuilder, names: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Left to itself, the package manager would go to the newest branch."""
    if (found := packaging.installed(builder.node)) is None:
        raise codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
            f"The driver's packages ({', '.join(names)}) are of a kind whose next version is not known.",
            "Name the packages in host_driver_packages, each with its version.",
        )
    current, version = found
    # Such as Fabric Manager, or the desktop's libraries. One that the new version lacks is left to the resolver.
    parts = list(dict.fromkeys(name for name in _at_version(builder.node, version) if name in names))
    offered = builder.client.packages(versions_of=parts, **packaging.sources_for(builder)).versions
    builds = offered.get(current.module_sources[0].packages[0].partition("=")[0], [])
    of_branch = (driver_version(build) for build in builds if branch_of(build) == current.branch)
    if all(version_order(each) <= version_order(version) for each in of_branch):
        return [], {}
    offers = packaging.offers(pinned_to(builder, current.branch, current.flavour))
    offer = next((each for each in offers if (each.branch, each.flavour) == (current.branch, current.flavour)), None)
    if offer is None or version_order(newer := _version_of(offer)) <= version_order(version):
        return [], {}
    module = {request.partition("=")[0]: request for request in offer.module_sources[0].packages}
    requests = [
        module.get(name) or f"{name}={build}"
        for name in parts
        for build in [each for each in offered[name] if driver_version(each) == newer][:1]
    ]
    return requests, {**packaging.sources_for(builder), **(offer.sources or {})}


def pinned_to(builder: PlanBuilder, branch: int | None, flavour: str | None) -> PlanBuilder:
    desired = replace(builder.settings.host_driver, branch=branch, flavour=flavour or "auto")
    return type(builder)(builder.node, replace(builder.settings, host_driver=desired), builder.client)


def _version_of(offer: Offer) -> str:
    return offer.userspace[0].partition("=")[2]


def _at_version(node: Node, version: str) -> list[str]:
    return [package.qualified_name for package in node.installed if driver_version(package.version) == version]
