"""Fabric Manager at the driver's full version, for every system that says how it is packaged."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...module_utils._common.codes import fabric as codes
from ...module_utils._common.codes.node import REBOOT_UNSAFE
from ...module_utils._driver.bridge import BRIDGE_MODULE, BRIDGE_MODULES, next_boot_without_bridge
from ...module_utils._driver.fabric import MANAGER_REPLACED, FabricState, manager_fault
from ...module_utils._driver.health import HEALTHY
from ...module_utils._node.architectures import full_version_of
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._packages.preview import Simulation
from .builder import Impact, PlanBuilder, Step
from .driver_guard import HEADER, ROLE
from .packages import add_install, collateral, extend_install
from .systems import is_supported, packaging_of
from .systems.offers import Fabric

# It outlasts the driver's packages, because the operator's driver pod waits for this module too.
BRIDGE_AT_BOOT = "/etc/modules-load.d/gpufleet-fabric.conf"
_MANAGER_PACKAGE = re.compile(r"(nvidia-fabric-?manager|libnvidia-nscq)(-\d+)?")
# Those with libcuda or NVML. Helpers such as nvidia-modprobe may be at another version.
_LIBRARY_PACKAGE = re.compile(r"libcuda1|libnvidia-(compute|ml).*|nvidia-driver-cuda.*|nvidia-compute-.*")


class Request(NamedTuple):
    packages: list[str]
    sources: dict[str, Any]
    simulation: Simulation


def is_manager_package(name: str) -> bool:
    return _MANAGER_PACKAGE.fullmatch(name.partition(":")[0]) is not None


def driver_version_after(builder: PlanBuilder, installing: Mapping[str, str | None]) -> str | None:
    versions = (version for name, version in installing.items() if _LIBRARY_PACKAGE.fullmatch(name))
    return next(filter(None, map(full_version_of, filter(None, versions))), builder.node.driver.library_version)


def bridge_file(builder: PlanBuilder) -> dict[str, str | None]:
    fabric = builder.node.driver.fabric
    needed = fabric and fabric.bridged and not fabric.bridge_module_at_boot
    return {BRIDGE_AT_BOOT: f"{HEADER}{BRIDGE_MODULE}\n"} if needed else {}


def plan_reset(builder: PlanBuilder) -> dict[str, str | None]:
    """A manager starts once in a boot. Returns the marker that remembers the reboot after its package has done so."""
    fabric = builder.node.driver.fabric
    if fabric is None:
        return {}
    replacing = _has_run(fabric) and not _is_complete(builder, fabric)
    if replacing or fabric.replaced or fabric.needs_reset:
        builder.reboot_reasons.append("Fabric Manager may start again only after a reset of the GPUs")
    if fabric.needs_reset and builder.verdict.finding:
        builder.findings.append(replace(builder.verdict.finding, severity="warning"))
    return {MANAGER_REPLACED: ""} if replacing and not fabric.replaced else {}


def plan_bridge_module(builder: PlanBuilder) -> None:
    fabric = builder.node.driver.fabric
    if fabric and fabric.bridged and not fabric.bridge_module_loaded:
        summary = f"Load {BRIDGE_MODULE}, through which the NVSwitches are reached"
        builder.steps.append(Step(ROLE, "bridge", summary, ["modprobe", "-a", *BRIDGE_MODULES]))


def plan_bridge_packages(builder: PlanBuilder) -> None:
    """A node that works keeps going without those of its next kernel. It is warned of, and not rebooted."""
    node = builder.node
    for release in node.driver.kernels_without_bridge:
        if (obstacle := _add_extra_modules(builder, release)) and builder.verdict.health != HEALTHY:
            raise codes.FABRIC_DOWN.refusal(
                f"The NVSwitches are reached through modules {' and '.join(BRIDGE_MODULES)}, "
                f"and kernel {release} lacks one or both: {obstacle}.",
                "Add a repository with this kernel's extra modules, update the kernel and reboot, "
                "or install DOCA-OFED's modules.",
            )


def require_bridge_after_reboot(builder: PlanBuilder) -> None:
    if builder.node.kernel.next_boot in builder.node.driver.kernels_without_bridge:
        fault = next_boot_without_bridge(builder.node.kernel.next_boot)
        raise REBOOT_UNSAFE.refusal(f"The node would be rebooted. {fault.message}", fault.remedy)


def _add_extra_modules(builder: PlanBuilder, release: str) -> str | None:
    naming = packaging_of(builder.node).extra_modules if is_supported(builder.node) else None
    if naming is None:
        return "this system has no separate package of them"
    package = naming(release)
    if any(each.name == package for each in builder.node.installed):
        return f"{package} is installed, and does not have them"
    return extend_install(builder, ROLE, [package])


def plan_manager(builder: PlanBuilder) -> list[str]:
    """Returns the packages that it adds. They join the driver's own install, so that neither comes alone."""
    fabric = builder.node.driver.fabric
    if fabric is None or runs_elsewhere(fabric):
        return []
    install = next((step for step in builder.steps if (step.role, step.name) == (ROLE, "install")), None)
    if install is None and _is_complete(builder, fabric):
        return []
    driver = Request([], {}, Simulation([]))
    if install:
        driver = _simulated(builder, install.details["packages"], install.details["sources"])
    version = driver_version_after(builder, {change.name: change.new_version for change in driver.simulation.changes})
    if version is None:
        raise codes.FABRIC_MANAGER_UNAVAILABLE.refusal(
            "The node has NVSwitches, and the version of its driver's libraries cannot be told.",
            "Name the driver's libraries in host_driver_packages.",
        )
    if version == fabric.manager_version and _is_complete(builder, fabric):
        return []
    both = with_manager(builder, driver, version)
    if both.packages == driver.packages:
        if install:
            return []
        raise codes.FABRIC_MANAGER_MISSING.refusal(
            f"The packages of Fabric Manager {version} are installed, but nv-fabricmanager is missing or another's.",
            "Remove any other copy from PATH, or reinstall them.",
        )
    if install:
        builder.steps.remove(install)
    added = add_install(
        builder, ROLE, both.packages, both.sources, both.simulation, install.warnings if install else ()
    )
    if _has_run(fabric):
        # The package restarts the daemon, which before Hopper ends every CUDA program.
        builder.steps[-1] = replace(builder.steps[-1], impact=Impact.OUTAGE)
    return added


def with_manager(builder: PlanBuilder, driver: Request, version: str) -> Request:
    """The driver's request and Fabric Manager `version`, from the first way that the package manager accepts."""
    reasons = []
    for way in packaging_of(builder.node).fabric(builder, version):
        sources = {**driver.sources, **way.sources}
        try:
            packages = [*driver.packages, *_requests(builder, way, version, sources, driver.packages)]
        except LookupError as lacking:
            reasons.append(str(lacking))
            continue
        both = _simulated(builder, packages, sources)
        if (harm := _harm(driver.simulation, both.simulation)) is None:
            return both
        reasons.append(f"{way.matched[0]}: {harm}")
    raise codes.FABRIC_MANAGER_UNAVAILABLE.refusal(
        f"The node has NVSwitches, and Fabric Manager {version} cannot be installed. "
        f"{' | '.join(dict.fromkeys(reasons)) or 'This system has no package of it'}.",
        "Remove a Fabric Manager of another branch, add a repository that has this version, or choose another driver "
        "with host_driver_branch, host_driver_version or host_driver_source. NVIDIA builds it only for data-centre "
        "releases.",
    )


def runs_elsewhere(fabric: FabricState) -> bool:
    """As in a container. That one is its owner's."""
    return fabric.manager_state == "active" and fabric.manager_version is None


def _has_run(fabric: FabricState) -> bool:
    return fabric.manager_state == "active" or fabric.registered


def _is_complete(builder: PlanBuilder, fabric: FabricState) -> bool:
    has_subnet_manager = any(package.name == "nvlsm" for package in builder.node.installed)
    in_step = manager_fault(fabric, builder.node.driver.library_version) is None
    return runs_elsewhere(fabric) or (in_step and (not fabric.bridged or has_subnet_manager or _has_run(fabric)))


def _requests(
    builder: PlanBuilder, way: Fabric, version: str, sources: dict[str, Any], asked: Sequence[str]
) -> list[str]:
    installed = {package.name: package.version for package in builder.node.installed}
    offered = builder.client.packages(versions_of=way.matched, **sources).versions
    requests = []
    for name in way.matched:
        fitting = [each for each in (installed.get(name, ""), *offered[name]) if full_version_of(each) == version]
        if not fitting:
            raise LookupError(f"{name} is offered at {', '.join(offered[name][:5]) or 'no version'}")
        requests += [] if fitting[0] == installed.get(name) else [f"{name}={fitting[0]}"]
    fabric = builder.node.driver.fabric
    if fabric and fabric.bridged and "nvlsm" not in installed:
        requests += way.infiniband
    return [request for request in requests if request not in asked]


def _simulated(builder: PlanBuilder, packages: Sequence[str], sources: Mapping[str, Any]) -> Request:
    previewed = (
        builder.client.packages(transactions=[["install", *packages]], **sources).simulations if packages else []
    )
    return Request(list(packages), dict(sources), previewed[0] if previewed else Simulation([]))


def _harm(alone: Simulation, both: Simulation) -> str | None:
    """What Fabric Manager does on top of the driver's own changes."""
    more = Simulation([change for change in both.changes if change not in alone.changes], both.error)
    parts = [
        change.name
        for change in more.changes
        if is_driver_package(change.name)
        and not is_manager_package(change.name)
        and (change.old_version or _LIBRARY_PACKAGE.fullmatch(change.name))
    ]
    return collateral(more) or (f"it would change the driver's {', '.join(parts)}" if parts else None)
