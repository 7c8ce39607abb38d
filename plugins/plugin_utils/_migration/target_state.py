"""What a host must have at the end of each direction."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.findings import Finding
from ...module_utils._driver import health, owner
from ...module_utils._node.facts import Node
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY, RUNTIME_NAME
from ...module_utils._packages.installed import is_for_one_kernel, is_kernel_image
from .._node_plan.builder import PlanBuilder
from .._node_plan.runtime import HANDLER
from .._node_plan.secure_boot import builds_module
from .._node_plan.systems import headers_of
from .record import MIGRATE, ROLLBACK, Baseline, Record


def reinstallation(before: Baseline, node: Node) -> dict[str, Any]:
    """The node may have moved to another kernel since its packages were saved."""
    kernel = node.kernel.next_boot
    images = (
        re.sub("^linux-image-(unsigned-)?", "", each.name) for each in node.installed if is_kernel_image(each.name)
    )
    kernels = (kernel, *images)
    packages = {
        name: version
        for name, version in before.versions.items()
        if not is_for_one_kernel(name) or name.endswith(kernels)
    }
    builds = builds_module(before.versions)
    prebuilt = [name for name in before.versions if name.startswith("linux-modules-nvidia")]
    if prebuilt and not builds and not any(name.endswith(kernel) for name in prebuilt):
        raise codes.WAY_BACK_MISSING.refusal(
            f"The saved driver has prebuilt modules, but none for kernel {kernel}, which boots next.",
            "Make the kernel that the node had before its migration the default.",
        )
    return {"packages": packages, "headers": [headers_of(node, kernel)] if builds else []}


def refuse_broken_config(node: Node) -> None:
    if node.runtime.config and node.runtime.config.error:
        raise node_codes.REBOOT_UNSAFE.refusal(
            f"{node.runtime.kind} would not start after a reboot: {node.runtime.config.error}",
            "Fix its config, and run again.",
        )


def refuse_blocked_module(node: Node) -> None:
    if fault := health.blocked_finding(node.driver):
        raise node_codes.REBOOT_UNSAFE.refusal(f"The node would be rebooted. {fault.message}", fault.remedy)


def refuse_other_default_runtime(node: Node) -> None:
    """Only the handler of the usual name is removed with the toolkit."""
    written = node.runtime.config.settings if node.runtime.config else None
    name = written.default_runtime if written else HANDLER
    binary = written.handlers[name].binary if written and name in written.handlers else ""
    if name != HANDLER and RUNTIME_NAME in binary and not binary.startswith(OPERATOR_DIRECTORY):
        raise node_codes.REBOOT_UNSAFE.refusal(
            f"containerd's default runtime, {name}, runs {binary}. Without the host's toolkit no pod would start.",
            "Have the default runtime run runc.",
        )


def target_state_fault(builder: PlanBuilder, record: Record) -> Finding | None:
    node, driver = builder.node, builder.node.driver
    if len(node.pci.cards) < record.cards:
        return driver_codes.GPU_LOST.finding(
            f"PCI showed {record.cards} GPUs before, and shows {len(node.pci.cards)} now.", health.CHECK_HARDWARE
        )
    if record.direction == MIGRATE:
        return _remains(builder)
    if driver.owner == owner.OPERATOR:
        return codes.OLD_DRIVER_REMAINS.finding(
            f"The driver is still the operator's: {driver.owner_evidence}.", "Look for what starts its pod here."
        )
    if builder.verdict.finding:
        return builder.verdict.finding
    if record.direction == ROLLBACK and record.before.driver_version not in (None, driver.library_version):
        return codes.OLD_DRIVER_REMAINS.finding(
            f"The driver is {driver.library_version}, and was {record.before.driver_version}.",
            "Look for a copy that no package owns.",
        )
    return None


def _remains(builder: PlanBuilder) -> Finding | None:
    driver = builder.node.driver
    signs = {
        f"module {driver.loaded} is loaded": driver.loaded,
        f"{driver.on_disk.path if driver.on_disk else ''} is on disk": driver.on_disk,
        "nvidia-smi is on PATH": driver.has_smi,
    }
    if found := [sign for sign, present in signs.items() if present]:
        return codes.OLD_DRIVER_REMAINS.finding(
            f"The host's driver is not gone: {', and '.join(found)}.", "Remove that copy, which no package owns."
        )
    return builder.verdict.finding if builder.verdict.health == health.NOUVEAU else None
