"""A patch in a user's words."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._packages.installed import TOOLKIT_PACKAGES
from ...module_utils._packages.preview import Change
from .._node_plan.builder import PlanBuilder
from .._node_plan.fabric import driver_version_after, is_manager_package
from .._reports.tables import abridge
from .._settings.advisories import DRIVER, TOOLKIT
from .plan import Patch


def describe_patch(builder: PlanBuilder, patch: Patch) -> list[str]:
    node, install = builder.node, patch.driver.install if patch.driver else {}
    running, old_driver = node.kernel.running, node.driver.library_version
    lines = [f"Update {_count(patch.updates)}: {abridge([_from_to(each) for each in patch.updates])}"] * bool(
        patch.updates
    )
    if patch.kernel != running:
        lines.append(f"Change the kernel from {running} to {patch.kernel}")
    elif patch.kernel_changes:
        lines.append(f"Update the kernel's packages: {abridge([_from_to(each) for each in patch.kernel_changes])}")
    if (version := driver_version_after(builder, install)) != old_driver:
        what = "the driver and Fabric Manager" if any(map(is_manager_package, install)) else "the driver"
        lines.append(f"Change {what} from {old_driver} to {version}{_closes(builder, DRIVER, old_driver, version)}")
    elif rest := [f"{name} {each}" for name, each in install.items() if name not in TOOLKIT_PACKAGES]:
        lines.append(f"Install {abridge(rest)}")
    if toolkit := install.get(TOOLKIT_PACKAGES[0]):
        closed = _closes(builder, TOOLKIT, node.toolkit_version, toolkit)
        lines.append(f"Change the toolkit from {node.toolkit_version} to {toolkit}{closed}")
    return [*lines, f"Reboot, because {' and '.join(patch.reboot_reasons)}" if patch.reboot_reasons else "No reboot"]


def package_diff(builder: PlanBuilder, patch: Patch) -> str:
    """Every package, for --diff."""
    installed = {each.name: each.version for each in builder.node.installed}
    driver = patch.driver
    changes = [Change(name, installed.get(name), version) for name, version in driver.install.items()] if driver else []
    changes += [Change(name, installed.get(name), None) for name in driver.remove] if driver else []
    return "".join(f"{_from_to(each)}\n" for each in (*patch.updates, *patch.kernel_changes, *changes))


def _count(changes: Sequence[Change]) -> str:
    return f"{len(changes)} package{'s' * (len(changes) != 1)}"


def _from_to(change: Change) -> str:
    if change.old_version and change.new_version:
        return f"{change.name} from {change.old_version} to {change.new_version}"
    return f"{change.name} {change.new_version} (new)" if change.new_version else f"{change.name} (removed)"


def _closes(builder: PlanBuilder, component: str, old: str | None, new: str | None) -> str:
    table = builder.settings.gpufleet.advisories
    before, after = (table.exposure(component, version, builder.node.backports) for version in (old, new))
    closed = [cve for cve in (before.cves if before else ()) if not (after and cve in after.cves)]
    return f", which closes {', '.join(closed)}" if closed else ""
