"""host_driver_version: the package manager is told the version, and whatever else it would install is refused."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._node.architectures import full_version_of
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._packages.preview import Simulation
from .builder import PlanBuilder
from .driver_names import LIBRARIES, MODULE_PACKAGE

RAISE_THE_PIN = "Set host_driver_version to that release, and run gpufleet.nvidia.upgrade."


def other_than_pinned(builder: PlanBuilder, simulation: Simulation) -> str | None:
    pinned = builder.settings.host_driver.version
    parts = (
        each for each in simulation.changes if LIBRARIES.fullmatch(each.name) or MODULE_PACKAGE.fullmatch(each.name)
    )
    others = sorted(filter(None, {full_version_of(each.new_version or "") for each in parts} - {pinned}))
    return f"it is {others[-1]}, and no source has the pinned {pinned}" if pinned and others else None


def at_pinned_version(builder: PlanBuilder, requests: list[str], sources: Mapping[str, Any]) -> list[str]:
    """A request by name gets the newest, also for its dependencies. So each part is named with its version."""
    newest = builder.client.packages(transactions=[["install", *requests]], **sources).simulations[0]
    if other_than_pinned(builder, newest) is None:
        return requests
    parts = [each.name for each in newest.changes if each.new_version and is_driver_package(each.name)]
    offered = builder.client.packages(versions_of=parts, **sources).versions
    exact = {
        name: f"{name}={version}"
        for name in parts
        # Oldest first, so that the newest revision of the release wins.
        for version in reversed(offered[name])
        if full_version_of(version) == builder.settings.host_driver.version
    }
    return list(({request.partition("=")[0]: request for request in requests} | exact).values())
