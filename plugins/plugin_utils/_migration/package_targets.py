"""What an upgrade's packages must come with, so that the node's GPUs work after its reboot."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, cast

from ...module_utils._common.codes import fabric as fabric_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.findings import Finding
from ...module_utils._driver.health import next_boot_finding
from ...module_utils._node.architectures import full_version_of
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._packages.preview import Preview, Simulation
from .._node_plan import fabric, secure_boot
from .._node_plan.builder import NodeClient, PlanBuilder
from .._node_plan.packages import collateral
from .._node_plan.systems import headers_of
from .record import Target
from .target_state import refuse_blocked_module

# Daemons and libraries of NVLink that `site` does not install, and that must be at the driver's version.
_COMPANION = re.compile(r"(nvidia-imex|libnvsdm)(-\d+)?")
# Video and graphics, which the headless driver lacks.
_FEATURE = re.compile(r"libnvidia-(encode|decode|fbc|gl|opticalflow).*|libnvcuvid1|libnvoptix1|nvidia-driver-libs")


class _Afterwards:
    """The package manager's answers without the packages that the upgrade removes."""

    def __init__(self, client: NodeClient, removed: list[str]) -> None:
        self._client, self._removed = client, [name.partition(":")[0] for name in removed]

    def packages(self, **question: Any) -> Preview:
        return self._client.packages(**question, without=self._removed)


def complete_target(builder: PlanBuilder, target: Target) -> Target:
    fabric.require_bridge_after_reboot(builder)
    refuse_blocked_module(builder.node)
    target = _with_companions(builder, _with_fabric_manager(builder, target))
    kept = [each.name for each in builder.node.installed if each.qualified_name not in target.remove]
    driver = [name for name in (*kept, *target.install) if is_driver_package(name)]
    if any(is_driver_package(name) and not fabric.is_manager_package(name) for name in target.install):
        secure_boot.require_signed(builder, builder.node.driver.dkms_key, driver)
        _require_next_module(builder, target, driver)
        if secure_boot.builds_module(driver):
            target = _with_compilers(builder, target)
    elif fault := next_boot_finding(builder.node.kernel, replace(builder.node.driver, fabric=None)):
        raise node_codes.REBOOT_UNSAFE.refusal(f"An upgrade reboots the node. {fault.message}", fault.remedy)
    return target


def lost_features(target: Target) -> list[Finding]:
    names = (name.partition(":")[0] for name in target.remove)
    lost = sorted({name for name in names if _FEATURE.fullmatch(name) and name not in target.install})
    finding = codes.FEATURE_LOST.finding(
        f"The new driver is headless, and {', '.join(lost)} goes with the old one.",
        "If pods encode video or render, name the whole driver in host_driver_packages.",
    )
    return [replace(finding, severity="warning")] if lost else []


def _with_companions(builder: PlanBuilder, target: Target) -> Target:
    """Only under the same name: purging the old package would take IMEX's list of nodes along."""
    version = fabric.driver_version_after(builder, target.install)
    leaving = [each.name for each in builder.node.installed if each.qualified_name in target.remove]
    names = [name for name in leaving if _COMPANION.fullmatch(name) and name not in target.install]
    if not names:
        return target
    client = _Afterwards(builder.client, target.remove)
    offered = client.packages(versions_of=names, **target.sources).versions
    fitting = {name: next((each for each in offered[name] if full_version_of(each) == version), "") for name in names}
    harm: str | None = "no source has that name at that version"
    if all(fitting.values()):
        requests = [f"{name}={found}" for name, found in {**target.install, **fitting}.items()]
        simulation = client.packages(transactions=[["install", *requests]], **target.sources).simulations[0]
        more = Simulation([each for each in simulation.changes if each.name not in leaving], simulation.error)
        if (harm := collateral(more)) is None:
            return _installing(builder, target, target.install, simulation)
    raise codes.FEATURE_LOST.refusal(
        f"{', '.join(names)} cannot follow the driver to {version}: {harm}.",
        "Save its configuration and remove it, and install its successor after the upgrade.",
    )


def _with_compilers(builder: PlanBuilder, target: Target) -> Target:
    """As in `site`, one that cannot be had is left out."""
    client = _Afterwards(builder.client, target.remove)
    for compiler in builder.node.kernel.missing_compilers:
        requests = [compiler, *(f"{name}={found}" for name, found in target.install.items() if name != compiler)]
        simulation = client.packages(transactions=[["install", *requests]], **target.sources).simulations[0]
        if collateral(simulation) is None:
            target = _installing(builder, target, target.install, simulation)
    return target


def _installing(builder: PlanBuilder, target: Target, install: dict[str, str], simulation: Simulation) -> Target:
    install = install | {change.name: change.new_version for change in simulation.changes if change.new_version}
    held = {package.name for package in builder.node.installed if package.held}
    hold = [
        name
        for name in install
        if name in target.hold or name in held or (builder.settings.host_driver.hold and is_driver_package(name))
    ]
    return replace(target, install=install, hold=hold)


def _with_fabric_manager(builder: PlanBuilder, target: Target) -> Target:
    """Left to itself it would go to its own newest version, or leave with the old branch."""
    node, version = builder.node, fabric.driver_version_after(builder, target.install)
    if node.driver.fabric is None or version is None:
        return target
    if fabric.runs_elsewhere(node.driver.fabric):
        if version == node.driver.library_version:
            return target
        raise fabric_codes.FABRIC_MANAGER_MISMATCH.refusal(
            f"Fabric Manager runs outside the host's packages, and would not follow the driver to {version}.",
            "Upgrade the two together with that owner's tools.",
        )
    kept = [each for each in node.installed if each.qualified_name not in target.remove]
    after = {each.name: each.version for each in kept} | target.install
    if {full_version_of(found) for name, found in after.items() if fabric.is_manager_package(name)} == {version}:
        return target
    if version == node.driver.fabric.manager_version and not any(map(fabric.is_manager_package, after)):
        return target
    install = {name: found for name, found in target.install.items() if not fabric.is_manager_package(name)}
    client = cast("NodeClient", _Afterwards(builder.client, target.remove))
    requests = [f"{name}={found}" for name, found in install.items()]
    alone = client.packages(transactions=[["install", *requests]], **target.sources).simulations[0]
    both = fabric.with_manager(
        PlanBuilder(replace(node, packages=kept), builder.settings, client),
        fabric.Request(requests, target.sources, alone if requests else Simulation([])),
        version,
    )
    return replace(_installing(builder, target, install, both.simulation), sources=both.sources)


def _require_next_module(builder: PlanBuilder, target: Target, driver: list[str]) -> None:
    """The module itself is checked before the reboot, but by then the old driver is gone."""
    kernel = builder.node.kernel
    headers = headers_of(builder.node, kernel.next_boot)
    # An RPM has the kernel's release as its version, not in its name.
    gets_headers = headers in target.install or any(
        name.endswith("-devel") and kernel.next_boot.startswith(version) for name, version in target.install.items()
    )
    prebuilt = [name for name in driver if name.startswith("linux-modules-nvidia")]
    if any(name.endswith(kernel.next_boot) for name in prebuilt):
        return
    if secure_boot.builds_module(driver):
        if kernel.next_boot_has_headers or gets_headers:
            return
        lacks, remedy = "no headers", f"Install {headers}"
    elif prebuilt or any(each.name.startswith("linux-modules-nvidia") for each in builder.node.installed):
        lacks, remedy = "no prebuilt modules", "Set host_driver_modules=dkms"
    else:
        return
    raise node_codes.REBOOT_UNSAFE.refusal(
        f"Kernel {kernel.next_boot} boots next and has {lacks}, so it would get no module of the new driver.",
        f"{remedy}, or make another kernel the default.",
    )
