"""The kernel's hold, which only Ubuntu's prebuilt modules need. An administrator's own is never lifted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...module_utils._common import paths
from ...module_utils._node.facts import Node
from ...module_utils._packages.kernel_holds import as_record, needs_held_kernel, recorded
from .builder import PlanBuilder, Step
from .systems.offers import kernel_metapackages

ROLE = "host_driver"


def held_kernels(node: Node) -> list[str]:
    metapackages = kernel_metapackages(node)
    return [package.name for package in node.installed if package.held and package.name in metapackages]


def our_holds(builder: PlanBuilder) -> list[str]:
    """Without a record, a hold beside held prebuilt modules on a node of ours is one that `upgrade` or `site` set."""
    node = builder.node
    if paths.KERNEL_HOLDS in node.files:
        return recorded(node.files[paths.KERNEL_HOLDS])
    with_modules = needs_held_kernel(package.name for package in node.installed if package.held)
    is_ours = builder.settings.host_driver.hold and paths.MODULES_AT_BOOT in node.files
    return held_kernels(node) if with_modules and is_ours else []


def our_holds_with(builder: PlanBuilder, arriving: Iterable[str]) -> list[str]:
    """Also those that the `arriving` packages will need."""
    node, needed = builder.node, builder.settings.host_driver.hold and needs_held_kernel(arriving)
    return [
        *our_holds(builder),
        *(name for name in kernel_metapackages(node) if needed and name not in held_kernels(node)),
    ]


def plan_hold(builder: PlanBuilder) -> None:
    unheld = [name for name in kernel_metapackages(builder.node) if name not in held_kernels(builder.node)]
    plan_record(builder, unheld)
    if unheld:
        summary = (
            f"Hold the kernel ({', '.join(unheld)}), security updates included, "
            "because the held prebuilt modules cannot follow it"
        )
        builder.steps.append(Step(ROLE, "hold_kernel", summary, unheld))


def plan_record(builder: PlanBuilder, newly_held: Sequence[str] = ()) -> None:
    """Before the hold, and before a purge."""
    node = builder.node
    record = as_record({*our_holds(builder), *newly_held})
    if (held_kernels(node) or newly_held) and record != node.files.get(paths.KERNEL_HOLDS):
        # An install that fails leaves a record without modules, which the next plan clears.
        details = {"path": paths.KERNEL_HOLDS, "content": record}
        builder.steps.append(Step(ROLE, "note_holds", "Record which holds on the kernel are ours", details))


def plan_release(builder: PlanBuilder) -> None:
    node = builder.node
    if paths.KERNEL_HOLDS in node.files and not needs_held_kernel(package.name for package in node.installed):
        held = {package.name for package in node.installed if package.held}
        names = [name for name in our_holds(builder) if name in held]
        summary = f"Let {', '.join(names) or 'the kernel'} be updated again, as no prebuilt modules need its hold"
        builder.steps.append(Step(ROLE, "unhold", summary, {"packages": names, "record": paths.KERNEL_HOLDS}))
