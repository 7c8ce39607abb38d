"""Remove a driver that came from packages."""

from __future__ import annotations

from ...module_utils._common import paths
from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes import packages as codes
from ...module_utils._driver import owner
from ...module_utils._packages.installed import is_driver_package
from . import kernel_hold
from .builder import Impact, PlanBuilder, Step
from .driver_guard import ROLE, blacklist_file, plan_files
from .systems import packaging_of


def plan_purge(builder: PlanBuilder) -> None:
    node, driver = builder.node, builder.node.driver
    if driver.owner not in (owner.NONE, owner.PACKAGES):
        raise driver_codes.DRIVER_OWNER_CONFLICT.refusal(
            f"Only a driver from packages is purged. This one's owner is {driver.owner}: {driver.owner_evidence}.",
            "Remove it with its owner's own tools.",
        )
    builder.driver_will_work = False
    packages = [package.qualified_name for package in node.packages if is_driver_package(package.name)]
    # These go with the purge and not before it, which may have to wait.
    files = [path for path in paths.OF_THE_DRIVER if path in node.files]
    files += [spec.path for spec in node.toolkit.cdi_specs]
    if driver.owner == owner.PACKAGES and not packages:
        packaging_of(node)
    if packages:
        refuse_collateral(builder, packages)
        if kernel_hold.our_holds(builder):
            kernel_hold.plan_record(builder)
        # The packages take their own blacklist with them.
        plan_files(builder, blacklist_file(builder))
    busy = bool(driver.modules) and bool(builder.client.gpu_holders())
    if packages or files:
        details = {
            "packages": packages,
            "files": files,
            "unload": bool(driver.modules) and not busy,
            "marker": paths.DRIVER_PURGED if busy else None,
        }
        summary = f"Purge {', '.join(packages + files)}"
        # A container that is still loading its data has no device open yet.
        impact = Impact.OUTAGE if busy or node.gpu_containers else Impact.RELOAD
        builder.steps.append(Step(ROLE, "purge", summary, details, impact))
    if busy or (driver.modules and not packages):
        builder.reboot_reasons.append("the purged driver's module is still loaded")


def refuse_collateral(builder: PlanBuilder, packages: list[str]) -> None:
    simulation = builder.client.packages(transactions=[["purge", *packages]], refresh=False).simulations[0]
    named = {name.partition(":")[0] for name in packages}
    others = [each.name for each in simulation.changes if each.new_version or each.name.partition(":")[0] not in named]
    if simulation.error or others:
        harm = simulation.error or f"{simulation.manager} would also change {', '.join(others)}"
        raise codes.PURGE_UNSAFE.refusal(f"The driver is not purged: {harm}.", "Remove those packages yourself first.")
