"""Package steps that the driver and the toolkit share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._common.codes import packages as codes
from ...module_utils._common.codes.rpm import VERSIONLOCK_UNAVAILABLE
from ...module_utils._common.findings import Finding
from ...module_utils._packages.installed import TOOLKIT_PACKAGES, is_any_kernel, is_driver_package, is_headers_package
from ...module_utils._packages.managers import DNF, manager_for
from ...module_utils._packages.preview import Simulation
from ...module_utils._packages.rpm.locks import VERSIONLOCK_PLUGIN
from .builder import Impact, PlanBuilder, Step
from .install_summary import describe_install


def finish_interrupted(builder: PlanBuilder, role: str) -> bool:
    """Plan to finish an install of ours that was cut short. True if the role's other steps must wait for that."""
    unfinished = [package.name for package in builder.node.packages if package.unfinished]
    if not any(is_driver_package(name) or name in TOOLKIT_PACKAGES for name in unfinished):
        return False
    if not any(step.name == "configure" for step in builder.steps):
        summary = f"Finish the interrupted installation of {', '.join(unfinished)}"
        builder.steps.append(Step(role, "configure", summary, unfinished, Impact.RELOAD))
    return True


def collateral(simulation: Simulation) -> str | None:
    """What an install must never do along the way."""
    if simulation.error:
        return simulation.error
    if removed := [change.name for change in simulation.changes if change.new_version is None]:
        return f"{simulation.manager} would remove {', '.join(removed)}"
    if kernels := [change.name for change in simulation.changes if is_any_kernel(change.name)]:
        return f"{simulation.manager} would install the kernel {', '.join(kernels)}"
    return None


def add_install(
    builder: PlanBuilder,
    role: str,
    packages: Sequence[str],
    sources: Mapping[str, Any],
    simulation: Simulation,
    warnings: Sequence[Finding] = (),
) -> list[str]:
    """Returns the packages that the install brings to the node."""
    if unfinished := [package.name for package in builder.node.packages if package.unfinished]:
        raise codes.DPKG_INTERRUPTED.refusal(
            f"{', '.join(unfinished)} is half installed, so apt cannot be used.",
            "Wait if an update is running; otherwise run `dpkg --configure -a`.",
        )
    added = [change.name for change in simulation.changes if change.old_version is None]
    undoable = [
        name for name in added if is_driver_package(name) or is_headers_package(name) or name in TOOLKIT_PACKAGES
    ]
    details: dict[str, Any] = {"packages": list(packages), "sources": dict(sources), "undo": undoable}
    details |= {"download_kib": simulation.download_kib, "installed_kib": simulation.installed_kib}
    builder.steps.append(
        Step(role, "install", describe_install(packages, simulation), details, Impact.RELOAD, warnings)
    )
    return added


def extend_install(builder: PlanBuilder, role: str, packages: Sequence[str]) -> str | None:
    """Add packages to the role's install, or plan one for them. Returns what speaks against it, if anything does."""
    install = next((step for step in builder.steps if (step.role, step.name) == (role, "install")), None)
    planned, sources = (install.details["packages"], install.details["sources"]) if install else ([], {})
    requests = list(dict.fromkeys([*planned, *packages]))
    simulation = builder.client.packages(transactions=[["install", *requests]], **sources).simulations[0]
    if harm := collateral(simulation):
        return harm
    add_install(builder, role, requests, sources, simulation)
    if install:
        extended = builder.steps.pop()
        builder.steps[builder.steps.index(install)] = replace(
            install, summary=extended.summary, details=extended.details
        )
    return None


def add_hold(builder: PlanBuilder, role: str, names: Iterable[str], changing: Iterable[str] = ()) -> None:
    """Each package that is `changing` loses its hold."""
    held = {package.qualified_name for package in builder.node.installed if package.held}
    held -= {package.qualified_name for package in builder.node.installed if package.name in changing}
    if missing := sorted(set(names) - held):
        summary = f"Hold {', '.join(missing)} against automatic updates{_tool_for_holds(builder, role)}"
        builder.steps.append(Step(role, "hold", summary, missing))


def _tool_for_holds(builder: PlanBuilder, role: str) -> str:
    """The end of the step's summary, if the step must first install dnf's plugin."""
    node = builder.node
    if manager_for(node.system.os_id) != DNF or any(package.name == VERSIONLOCK_PLUGIN for package in node.installed):
        return ""
    if any(step.name == "hold" for step in builder.steps):
        return ""
    if harm := collateral(builder.client.packages(transactions=[["install", VERSIONLOCK_PLUGIN]]).simulations[0]):
        raise VERSIONLOCK_UNAVAILABLE.refusal(
            f"Holding packages needs {VERSIONLOCK_PLUGIN}: {harm}.",
            f"Enable the distribution's repository that has it, or set {role}_hold=false.",
        )
    return f", after installing {VERSIONLOCK_PLUGIN}"
