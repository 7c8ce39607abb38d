"""What must be saved before a patch, and what else it needs of the host."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes.patch import BOOT_LOADER_UNFIT, BOOT_WITHOUT_FALLBACK
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._packages.installed import is_driver_package, is_for_one_kernel, is_toolkit_package
from ...module_utils._packages.managers import APT, manager_for
from ...module_utils._patch.steps import Startup
from .._migration.candidate import SwapClient
from .._migration.record import SavedPackage, record_of_host
from .._migration.target_state import reinstallation
from .._node_plan import secure_boot, space
from .._node_plan.builder import PlanBuilder
from .._node_plan.peermem import refuse_loss_of_peermem
from .._node_plan.systems import headers_of
from .plan import Patch
from .record import Record

# A kernel's image and its symbol map, beside the initramfs.
_KERNEL_KIB = 24 * 1024


def prepare_record(builder: PlanBuilder, startup: Startup, patch: Patch, host: SwapClient) -> Record:
    """Refuses a patch that could not be undone, or that has no room."""
    node = builder.node
    if patch.reboot_reasons and startup.loader.obstacle and node.kernel.next_boot != patch.kernel:
        raise BOOT_LOADER_UNFIT.refusal(
            f"Kernel {node.kernel.next_boot} boots next, and the running {patch.kernel} cannot be chosen instead: "
            f"{startup.loader.obstacle}.",
            "Run gpufleet.nvidia.reboot first, or make the running kernel the default.",
        )
    old, added = _touched(builder, patch)
    automatic: list[str] = []
    if old:
        preflight = host.preflight(old, headers_of(node, patch.kernel))
        if preflight.irreplaceable:
            raise codes.WAY_BACK_MISSING.refusal(
                f"{', '.join(preflight.irreplaceable)} can be neither downloaded nor saved, so it could not be put "
                "back.",
                "Add a snapshot repository that has these versions. With apt, a source that has dpkg-repack also "
                "serves.",
            )
        automatic = preflight.automatic
        if patch.driver:
            refuse_loss_of_peermem(node, preflight.rdma, patch.driver.install, patch.driver.remove)
    images = 1 + (patch.kernel not in startup.kernels) if patch.reboot_reasons else 0
    if shortages := space.lacking_room(builder, boot_kib=images * node.boot.initramfs_kib + (images > 1) * _KERNEL_KIB):
        raise Refusal(*shortages)
    held = {each.qualified_name for each in node.installed if each.held}
    return Record(
        patch=replace(patch, warnings=[*patch.warnings, *_risks(builder, startup, patch)]),
        loader=startup.loader,
        old_kernel=node.kernel.running,
        old_driver=node.driver.library_version,
        saved=[SavedPackage(name, version, name in held, name in automatic) for name, version in old.items()],
        added=added,
        builds=secure_boot.builds_module([each.name for each in node.installed if is_driver_package(each.name)]),
        modules=[each.name for each in startup.other_modules],
    )


def _touched(builder: PlanBuilder, patch: Patch) -> tuple[dict[str, str], list[str]]:
    """The versions that are replaced, and the packages that are new. An RPM system keeps a kernel that has failed."""
    node, driver = builder.node, patch.driver
    leaving = {name.partition(":")[0] for name in (*driver.install, *driver.remove)} if driver else set()
    ours = [each for each in node.installed if is_driver_package(each.name) or is_toolkit_package(each.name)]
    old = {each.qualified_name: each.version for each in ours if each.name in leaving}
    arriving = [name for name in (driver.install if driver else ()) if name not in {each.name for each in ours}]
    added = [name for name in arriving if name not in old and (is_driver_package(name) or is_toolkit_package(name))]
    if manager_for(node.system.os_id) == APT:
        old |= {each.name: each.old_version for each in patch.kernel_changes if each.old_version}
        new = [*(each.name for each in patch.kernel_changes if not each.old_version), *arriving]
        of_kernel = [name for name in new if is_for_one_kernel(name) or name.endswith(patch.kernel)]
        added += of_kernel if patch.kernel != node.kernel.running else []
    return old, list(dict.fromkeys(added))


def _risks(builder: PlanBuilder, startup: Startup, patch: Patch) -> list[Finding]:
    node, findings = builder.node, []
    if patch.kernel == node.kernel.running:
        return []
    if not startup.loader.falls_back:
        message = (
            f"GRUB cannot write to its /boot, so it keeps choosing kernel {patch.kernel} even if that does not boot."
        )
        findings.append(BOOT_WITHOUT_FALLBACK.finding(message, "Have the node's console at hand."))
    if migrated := record_of_host(node):
        try:
            reinstallation(migrated.before, replace(node, kernel=replace(node.kernel, next_boot=patch.kernel)))
        except Refusal as refusal:
            lost = refusal.findings[0]
            findings.append(replace(lost, severity="warning", message=f"For a later rollback: {lost.message}"))
    return findings
