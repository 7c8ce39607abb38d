"""What the plans need to know of one host, and what the host itself has against them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ...module_utils._cluster.driver_source import GPUDIRECT_MODULES
from ...module_utils._cluster.losses import DrainRules
from ...module_utils._common import paths
from ...module_utils._common.codes import fabric as fabric_codes
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes import packages as package_codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.remedies import PUT_BACK
from ...module_utils._driver import health, owner
from ...module_utils._driver.bridge import BRIDGE_MODULE
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import is_driver_package, is_toolkit_package
from ...module_utils._swap.holders import loose_work
from ...module_utils._swap.preflight import Preflight
from ...module_utils._swap.rdma import Rdma
from .._handoff.member import HOST, Member
from .._node_plan import secure_boot
from .._node_plan.builder import PlanBuilder
from .._node_plan.driver_purge import refuse_collateral
from .._node_plan.fabric import require_bridge_after_reboot
from .._node_plan.peermem import refuse_loss_of_peermem
from .._node_plan.runtime import HANDLER
from .._node_plan.runtimes.in_place import config_to_edit
from .._node_plan.systems import headers_of, packaging_of
from .._node_plan.systems.unsupported import refuse_unsupported
from .._settings.advisories import TOOLKIT
from .._settings.migration import MigrationSettings
from .drop_in import refuse_foreign_handler
from .kubespray import stale_variables
from .package_targets import complete_target, lost_features
from .record import MIGRATE, ROLLBACK, UPGRADE, Baseline, Record, SavedPackage, Target, last_upgrade, record_of_host
from .target_state import (
    refuse_blocked_module,
    refuse_broken_config,
    refuse_other_default_runtime,
    reinstallation,
    target_state_fault,
)
from .upgrade import plan_upgrade


class SwapClient(Protocol):
    def preflight(self, packages: dict[str, str], headers: str) -> Preflight:
        """Module private_driver's operation of that name."""

    def check_reinstall(self, arguments: dict[str, Any]) -> None:
        """Raises the refusal that the reinstallation would give."""


@dataclass(frozen=True)
class Candidate:
    member: Member
    selected: bool
    driver_owner: str
    next_kernel: str
    cards: int
    # The host's copy of the record.
    stored: Record | None
    # Whether the host already has what that record is heading for.
    at_target: bool
    # MIG instances that nothing on the host would recreate.
    mig_at_risk: dict[str, int]
    allow_reboot: bool
    max_unavailable: str
    drain_rules: DrainRules
    # The rest is asked only of a host that could start.
    baseline: Baseline | None = None
    target: Target | None = None
    headers_offered: bool = True
    # The mirror or proxy that it gets its packages through, in words.
    package_detour: str | None = None
    demands_signatures: bool = False
    # Those that hold a GPU, and are stopped.
    services: list[str] = field(default_factory=list)
    # The GPUDirect modules that are loaded.
    extra_modules: list[str] = field(default_factory=list)
    rdma: Rdma = field(default_factory=Rdma)
    module_options: dict[str, list[str]] = field(default_factory=dict)
    # The package that is installed in order to save the others.
    saving_tool: str | None = None
    # Those that its own toolkit has.
    toolkit_cves: list[str] = field(default_factory=list)
    # The last upgrade, while a rollback can undo it.
    upgraded: Record | None = None
    why_no_rollback: str = "never migrated"
    warnings: list[Finding] = field(default_factory=list)
    # Against replacing its driver.
    blockers: list[Finding] = field(default_factory=list)

    def blockers_to(self, steps: Collection[str]) -> list[Finding]:
        """Once the packages are changed, only what stands against the reboot still counts."""
        if "swap" in steps:
            return self.blockers
        return [each for each in self.blockers if "reboot" in steps and each.code == node_codes.REBOOT_UNSAFE.name]


def describe_candidate(builder: PlanBuilder, member: Member, direction: str, *, selected: bool) -> Candidate:
    node, rules, stored = builder.node, builder.settings.node_maintenance, record_of_host(builder.node)
    # The host's own MIG service has no nvidia-smi after a migration.
    recreated = node.details is None or (node.details.mig_managed and direction != MIGRATE)
    return Candidate(
        member=member,
        # A query must not strand a node whose facts the migration has changed.
        selected=selected or (stored is not None and stored.step != "done"),
        driver_owner=node.driver.owner,
        next_kernel=node.kernel.next_boot,
        cards=len(node.pci.cards),
        stored=stored,
        at_target=stored is not None and target_state_fault(builder, replace(stored, direction=direction)) is None,
        mig_at_risk={} if recreated or rules.accept_mig_loss or not node.details else node.details.mig_instances,
        allow_reboot=builder.settings.gpufleet.allow_reboot,
        max_unavailable=builder.settings.gpufleet.max_unavailable,
        drain_rules=rules.drain_rules,
    )


def examine(
    candidate: Candidate,
    builder: PlanBuilder,
    direction: str,
    desired: MigrationSettings,
    swap: SwapClient,
    controller_boot: str,
) -> Candidate:
    """Ask the slow questions, if their answers can matter."""
    stored = candidate.stored
    try:
        if stored and direction == ROLLBACK:
            _check_way_back(builder, stored, swap)
        elif direction == ROLLBACK and (last := last_upgrade(builder.node, desired.rollback_days)):
            if isinstance(last, str):
                return replace(candidate, why_no_rollback=last)
            candidate = replace(candidate, upgraded=last)
            _refuse_disorder(builder)
            _check_way_back(builder, last, swap)
        elif not stored and direction != ROLLBACK and candidate.driver_owner != owner.OPERATOR:
            candidate = _examine_start(candidate, builder, direction, desired, swap)
    except Refusal as refusal:
        candidate = replace(candidate, blockers=list(refusal.findings))
    may_reboot = stored or candidate.upgraded or candidate.baseline or candidate.blockers
    if may_reboot and controller_boot == builder.node.system.boot_id:
        unsafe = node_codes.REBOOT_UNSAFE.finding("ansible-playbook runs on this node.", "Run from another machine.")
        return replace(candidate, blockers=[*candidate.blockers, unsafe])
    return candidate


def _examine_start(
    candidate: Candidate, builder: PlanBuilder, direction: str, desired: MigrationSettings, swap: SwapClient
) -> Candidate:
    node = builder.node
    refuse_unsupported(builder)
    _refuse_owner(node, direction, desired)
    _refuse_disorder(builder)
    inforom = health.inforom_finding(node.driver, node.details)
    if inforom and direction == MIGRATE:
        raise Refusal(replace(inforom, severity="error"))
    target = plan_upgrade(builder) if direction == UPGRADE else None
    if direction == UPGRADE and target is None:
        return candidate
    target = complete_target(builder, target) if target else None
    ours = [each for each in node.installed if is_driver_package(each.name) or is_toolkit_package(each.name)]
    preflight = swap.preflight(
        {each.qualified_name: each.version for each in ours}, headers_of(node, node.kernel.next_boot)
    )
    if preflight.irreplaceable:
        raise codes.WAY_BACK_MISSING.refusal(
            f"{', '.join(preflight.irreplaceable)} can be neither downloaded nor saved, so no rollback would be "
            "possible.",
            "Add a snapshot repository that has these versions. With apt, a source that has dpkg-repack also serves.",
        )
    if target:
        refuse_loss_of_peermem(node, preflight.rdma, target.install, target.remove)
    loose = [*preflight.holders.loose, *(str(each) for each in node.gpu_containers if not each.pod)]
    if loose and not builder.settings.node_maintenance.force:
        raise Refusal(loose_work(loose))
    baseline = _baseline(
        node,
        [
            SavedPackage(each.qualified_name, each.version, each.held, each.qualified_name in preflight.automatic)
            for each in ours
        ],
        host_toolkit=candidate.member.toolkit == HOST,
    )
    if direction == MIGRATE:
        _refuse_unsafe_removal(builder, baseline)
    exposure = builder.settings.gpufleet.advisories.exposure(TOOLKIT, node.toolkit_version, node.backports)
    return replace(
        candidate,
        baseline=baseline,
        target=target,
        headers_offered=preflight.headers_offered,
        package_detour=preflight.package_detour,
        demands_signatures=preflight.demands_signatures,
        services=preflight.holders.services,
        extra_modules=[name for name in node.driver.modules if name in GPUDIRECT_MODULES],
        rdma=preflight.rdma,
        warnings=[*builder.findings, *lost_features(target), *filter(None, [inforom])]
        if target
        else stale_variables(node),
        module_options=preflight.module_options,
        saving_tool=preflight.saving_tool,
        toolkit_cves=exposure.cves if exposure else [],
    )


def _baseline(node: Node, packages: list[SavedPackage], *, host_toolkit: bool) -> Baseline:
    runtime = node.runtime
    written = runtime.config.settings if runtime.config and host_toolkit else None
    return Baseline(
        packages=packages,
        driver_version=node.driver.library_version,
        runfile=node.driver.owner == owner.RUNFILE,
        host_toolkit=host_toolkit,
        runtime=config_to_edit(runtime),
        handler_is_default=written.default_runtime == HANDLER if written and HANDLER in written.handlers else None,
    )


def _refuse_owner(node: Node, direction: str, desired: MigrationSettings) -> None:
    found = node.driver.owner
    if node.sysext:
        raise codes.MIGRATION_UNSUPPORTED.refusal(
            f"{node.system.os_id} takes its driver as a system extension, which is neither migrated nor upgraded.",
            "To switch it, run gpufleet.nvidia.site with sysext_guard_flavour and sysext_guard_switch=true.",
        )
    if found == owner.NONE:
        raise handoff_codes.NODE_UNPREPARED.refusal(
            "The host has no driver.",
            "Run gpufleet.nvidia.site, or gpufleet.nvidia.handoff with gpufleet_driver_owner=operator for it.",
        )
    removable = found == owner.RUNFILE and direction == MIGRATE
    if found != owner.PACKAGES and not (removable and desired.uninstall_runfile):
        raise codes.MIGRATION_UNSUPPORTED.refusal(
            f"The driver's owner is {found}: {node.driver.owner_evidence}.",
            "Set node_migration_uninstall_runfile=true; a rollback then needs you to run the installer again."
            if removable
            else "Change it with its owner's own tools.",
        )
    packaging_of(node)


def _refuse_disorder(builder: PlanBuilder) -> None:
    node = builder.node
    if builder.verdict.finding and builder.verdict.health in (health.GPU_LOST, health.UNRESPONSIVE):
        raise Refusal(builder.verdict.finding)
    if unfinished := [package.name for package in node.packages if package.unfinished]:
        raise package_codes.DPKG_INTERRUPTED.refusal(
            f"{', '.join(unfinished)} is half installed.", "Run `dpkg --configure -a`."
        )
    if paths.IN_MAINTENANCE in node.files:
        raise codes.MIGRATION_UNFINISHED.refusal(
            "Another playbook has taken the node out of service.",
            f"Run that playbook again, or put the node back in service with {PUT_BACK}.",
        )
    refuse_broken_config(node)


def _refuse_unsafe_removal(builder: PlanBuilder, baseline: Baseline) -> None:
    node, loaded = builder.node, builder.node.runtime.cri.settings
    if baseline.host_toolkit and not any(is_toolkit_package(name) for name in baseline.versions):
        raise handoff_codes.TOOLKIT_OWNER_CONFLICT.refusal(
            "The host's toolkit is from no package, and would not find the operator's driver.",
            "Delete it, and run gpufleet.nvidia.site, which installs the packaged one.",
        )
    by_hand = node.rancher is not None and node.rancher.template is not None and node.rancher.template.defines_handler
    if (
        baseline.host_toolkit
        and node.runtime.config is None
        and (by_hand or (loaded and loaded.default_runtime == HANDLER))
    ):
        raise toolkit_codes.RUNTIME_TEMPLATE_UNSAFE.refusal(
            f"{node.runtime.kind} names the host's {HANDLER} runtime in its template or as default-runtime, "
            "and would not work without it.",
            "Take that out, and restart it.",
        )
    require_bridge_after_reboot(builder)
    fabric = node.driver.fabric
    if fabric and fabric.bridged and not fabric.bridge_module_at_boot:
        raise fabric_codes.FABRIC_DOWN.refusal(
            f"The operator's driver pod waits for module {BRIDGE_MODULE}, which /etc/modules-load.d does not name.",
            "Run gpufleet.nvidia.site first.",
        )
    refuse_foreign_handler(node)
    refuse_other_default_runtime(node)
    if baseline.packages:
        refuse_collateral(builder, list(baseline.versions))
    if baseline.runtime and baseline.handler_is_default is not None:
        builder.client.containerd_files({**baseline.runtime, "state": "absent"})


def _check_way_back(builder: PlanBuilder, stored: Record, swap: SwapClient) -> None:
    if stored.before.runfile and builder.node.driver.owner != owner.RUNFILE:
        raise codes.WAY_BACK_MISSING.refusal(
            f"Driver {stored.before.driver_version} came from a runfile, which was uninstalled.",
            "Drain the node, label it nvidia.com/gpu.deploy.operands=false, run that installer, and roll back again.",
        )
    if (
        builder.node.driver.owner == owner.OPERATOR
        or builder.node.driver.library_version != stored.before.driver_version
    ):
        secure_boot.require_enrolled(builder.node.driver.dkms_key, stored.before.versions)
    require_bridge_after_reboot(builder)
    refuse_blocked_module(builder.node)
    swap.check_reinstall(reinstallation(stored.before, builder.node))
