"""Which packages an upgrade changes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from ...module_utils._common.codes import driver as codes
from ...module_utils._common.codes.migration import DRIVER_WAITS
from ...module_utils._common.findings import Refusal
from ...module_utils._driver import owner
from ...module_utils._node.architectures import branch_of
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import (
    TOOLKIT_PACKAGES,
    is_driver_package,
    is_for_one_kernel,
    is_toolkit_package,
)
from ...module_utils._packages.managers import APT, manager_for
from ...module_utils._packages.preview import Preview, Simulation
from .._node_plan import driver_install, toolkit
from .._node_plan.builder import NodeClient, PlanBuilder
from .._node_plan.driver import differs_from_pin, refuse_impossible_settings
from .._node_plan.driver_guard import precompiled_kmods
from .._node_plan.systems import packaging_of
from .._node_plan.systems.nvidia_apt import installed_source
from .._node_plan.systems.offers import Offer
from .._settings.advisories import release_of
from .record import Target

_PREBUILT = "linux-modules-nvidia-"
_WITH_A_NEW_KERNEL = "run gpufleet.nvidia.patch, or set host_driver_modules=dkms"
_FIRMWARE = re.compile(r"nvidia-firmware-.*-\d{3}(\.\d+){1,2}")


class _Unhindered:
    """The package manager's answers as they would be without some packages, and without the driver's holds."""

    def __init__(self, client: NodeClient, without: list[str], unheld: list[str]) -> None:
        self._client, self._without, self._unheld = client, without, unheld

    def packages(self, **question: Any) -> Preview:
        return self._client.packages(**question, without=self._without, unheld=self._unheld)


def plan_upgrade(builder: PlanBuilder) -> Target | None:
    """The driver that `site` would choose if the pins name another; else the newest of the installed series."""
    builder = _after_reboot(builder)
    if differs_from_pin(builder):
        old = [package for package in builder.node.installed if is_driver_package(package.name)]
        bare = _as_bare(builder, [package.name for package in old])
        return _target(builder, bare, *_chosen_afresh(bare), replaced=[package.qualified_name for package in old])
    ways, refusals = ways_within_series(builder), []
    for requests, sources in ways:
        try:
            return target_for(builder, requests, sources)
        except Refusal as refusal:
            refusals.append(refusal)
    is_prebuilt = any(name.startswith(_PREBUILT) for name in ways[0][0])
    if not is_prebuilt or (toolkit_alone := target_for(builder, [], sources)) is None:
        raise refusals[0]
    cause = refusals[-1].findings[0].message.partition(": ")[2]
    message = f"The new driver cannot be installed with prebuilt modules for kernel {builder.node.kernel.next_boot}."
    builder.findings.append(DRIVER_WAITS.finding(f"{message} {cause}", f"To upgrade it, {_WITH_A_NEW_KERNEL}."))
    return toolkit_alone


def ways_within_series(builder: PlanBuilder) -> list[tuple[list[str], dict[str, Any]]]:
    """The requests and sources for the newest driver of the installed series, the best first."""
    requests, sources = _same_series(_after_reboot(builder))
    # A metapackage of prebuilt modules follows the archive's newest kernel, which the node may lack.
    without = [name for name in requests if not name.startswith(_PREBUILT) or is_for_one_kernel(name)]
    return [(requests, sources), *([(without, sources)] if without != requests else [])]


def target_for(
    builder: PlanBuilder, driver: list[str], sources: dict[str, Any], *, with_toolkit: bool = True
) -> Target | None:
    """Within the installed series."""
    return _target(builder, _as_bare(builder, []), driver, sources, with_toolkit=with_toolkit)


def _target(
    builder: PlanBuilder,
    bare: PlanBuilder,
    driver: list[str],
    sources: dict[str, Any],
    replaced: Sequence[str] = (),
    *,
    with_toolkit: bool = True,
) -> Target | None:
    node, requests = builder.node, list(driver)
    if with_toolkit and any(package.name in TOOLKIT_PACKAGES for package in node.installed):
        sources = {**sources, **toolkit.sources_of(builder)}
        version = toolkit.fitting_versions(builder)[0]
        is_older = release_of(version) < release_of(node.toolkit_version or "")
        if builder.settings.container_toolkit.version or not is_older:
            requests += [f"{name}={version}" for name in TOOLKIT_PACKAGES]
    if not requests:
        return None
    simulation = bare.client.packages(transactions=[["install", *requests]], **sources).simulations[0]
    removed = [each.name for each in simulation.changes if not each.new_version and is_driver_package(each.name)]
    rest = Simulation([each for each in simulation.changes if each.name not in removed], simulation.error)
    _refuse_harm(builder, bare, rest, switches=bool(replaced))
    install = {each.name: each.new_version for each in rest.changes if each.new_version}
    if not install:
        return None
    return Target(
        install, [*removed, *(replaced or _old_firmware(node, install))], _holds(builder, [*install]), sources
    )


def _old_firmware(node: Node, install: Mapping[str, str]) -> list[str]:
    """Each release has a package of its own, which nothing needs once another has come."""
    if not any(map(_FIRMWARE.fullmatch, install)):
        return []
    return [
        each.qualified_name for each in node.installed if _FIRMWARE.fullmatch(each.name) and each.name not in install
    ]


def _after_reboot(builder: PlanBuilder) -> PlanBuilder:
    """On an RPM system the new module is made only for the kernel that boots next, so no other needs headers."""
    node = builder.node
    if manager_for(node.system.os_id) == APT:
        return builder
    return PlanBuilder(
        replace(node, kernel=replace(node.kernel, running=node.kernel.next_boot)), builder.settings, builder.client
    )


def _as_bare(builder: PlanBuilder, without: list[str]) -> PlanBuilder:
    node = builder.node
    driver = replace(node.driver, owner=owner.NONE, loaded=None, on_disk=None, next_boot=None)
    packages = [package for package in node.packages if not is_driver_package(package.name)]
    held = [package.name for package in node.installed if package.held and is_driver_package(package.name)]
    client = cast("NodeClient", _Unhindered(builder.client, without, held))
    desired = builder.settings.host_driver
    # An installed kind of module changes only when asked to, or with the source.
    same_source = desired.source == "auto" or installed_source(node) in (None, desired.source)
    kept = driver_install.installed_kind(node) if desired.modules == "auto" and same_source else None
    module = node.driver.on_disk or node.driver.loaded
    if (
        module
        and same_source
        and desired.modules not in ("auto", driver_install.installed_kind(node))
        and not desired.branch
    ):
        # Another kind of module is no reason for another driver.
        flavour = module.flavour if desired.flavour == "auto" else desired.flavour
        desired = replace(desired, branch=branch_of(module.version), flavour=flavour)
    if module and desired.version and desired.flavour == "auto" and desired.branch == branch_of(module.version):
        desired = replace(desired, flavour=module.flavour)
    settings = replace(builder.settings, host_driver=replace(desired, modules=kept or desired.modules))
    return PlanBuilder(replace(node, driver=driver, packages=packages), settings, client)


def _chosen_afresh(bare: PlanBuilder) -> tuple[list[str], dict[str, Any]]:
    refuse_impossible_settings(bare)
    needs_tool = driver_install.plan_install(bare) is None
    details = bare.steps[-1].details
    if needs_tool:
        raise codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
            f"Choosing a driver needs {', '.join(details['packages'])}.", "Install it, or set host_driver_packages."
        )
    return list(details["packages"]), dict(details["sources"])


def _same_series(builder: PlanBuilder) -> tuple[list[str], dict[str, Any]]:
    """Prebuilt modules of other kernels are left for apt to update or remove."""
    desired = builder.settings.host_driver
    if desired.version or any("=" in request for request in desired.packages):
        return [], {}
    driver = [package for package in builder.node.installed if is_driver_package(package.name)]
    kernel = builder.node.kernel.next_boot
    # The firmware comes as a dependency, under a new name.
    names = [
        each.qualified_name for each in driver if not (is_for_one_kernel(each.name) or _FIRMWARE.fullmatch(each.name))
    ]
    # By name, since apt would be content to remove the old kernel's modules and install none.
    for_one_kernel = (re.match(r"(linux-.*?)-\d+\.\d+\.\d+", each.name) for each in driver)
    is_prebuilt = driver_install.installed_kind(builder.node) == driver_install.PREBUILT
    names += sorted({f"{found[1]}-{kernel}" for found in for_one_kernel if found and is_prebuilt})
    return packaging_of(builder.node).same_series(builder, names)


def _refuse_harm(builder: PlanBuilder, bare: PlanBuilder, simulation: Simulation, *, switches: bool) -> None:
    branch = None if switches else branch_of(builder.node.driver.library_version or "")
    if harm := driver_install.harm_of(bare, Offer("", branch, None, (), (), ()), simulation, completing=False):
        raise codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
            f"The driver and the toolkit are not upgraded: {harm}.",
            "To move to another branch, set host_driver_branch or host_driver_version. If Ubuntu's prebuilt "
            f"modules need a newer kernel, {_WITH_A_NEW_KERNEL}.",
        )


def _holds(builder: PlanBuilder, names: list[str]) -> list[str]:
    """Each package that changes loses its hold."""
    held, settings = {package.name for package in builder.node.installed if package.held}, builder.settings
    holds_driver = settings.host_driver.hold and not precompiled_kmods(names)
    return [
        name
        for name in names
        if name.partition(":")[0] in held
        or (holds_driver and is_driver_package(name))
        or (settings.container_toolkit.hold and is_toolkit_package(name))
    ]
