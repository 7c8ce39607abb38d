"""What a host shows by itself: the faults that `site` would report, and those that it would fix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED
from ...module_utils._common.findings import Finding
from ...module_utils._driver import owner
from ...module_utils._driver.health import REBOOT
from ...module_utils._packages.installed import TOOLKIT_PACKAGES
from .._handoff.declared import differences
from .._handoff.member import Member
from .._health.rule import as_error
from .._node_plan.builder import PlanBuilder
from .._node_plan.node import DRIVER, SYSEXT
from .._node_plan.peermem import lacks_peermem
from .._reports.tables import describe_cards
from . import security
from .planning import planned, whole_role
from .runtime import of_toolkit_extension, runtime_findings, spec_faults, unconfigured_handler


@dataclass(frozen=True)
class Examined:
    member: Member
    cards: str
    driver_owner: str
    toolkit_version: str | None
    driver: list[Finding]
    # Those that stand whatever the driver's state.
    runtime: list[Finding]
    # A handler that the files lack. Only the cluster can tell whether it is needed.
    handler: Finding | None
    # A driver that is down has no device files either.
    stale_specs: list[Finding]
    # Those that the inventory asks for.
    taints: list[dict[str, str]] = field(default_factory=list)
    # Whether the operator's driver is mounted, and whether its toolkit's pod is assigned here.
    driver_mounted: bool = False
    toolkit_pod: bool = False
    # The security fixes that these lack.
    unpatched_driver: list[Finding] = field(default_factory=list)
    unpatched_toolkit: list[Finding] = field(default_factory=list)
    unlike_declaration: list[Finding] = field(default_factory=list)


def examine(
    builder: PlanBuilder, member: Member, taints: Sequence[dict[str, str]] = (), declared: Any = None
) -> Examined:
    """`declared` is the host's gpufleet_declared."""
    node, is_unused = builder.node, member.runtime.is_unused
    toolkit = next((package.version for package in node.installed if package.name == TOOLKIT_PACKAGES[0]), None)
    return Examined(
        member=member,
        cards=describe_cards(node),
        driver_owner=node.driver.owner,
        toolkit_version=toolkit,
        driver=_driver_findings(builder, member),
        runtime=runtime_findings(builder, member) if member.runs_containers and not is_unused else [],
        handler=None if is_unused else unconfigured_handler(node),
        stale_specs=spec_faults(builder, member),
        taints=list(taints),
        driver_mounted=node.driver.owner == owner.OPERATOR and node.driver.has_smi,
        toolkit_pod=node.toolkit.operator_running,
        unpatched_driver=security.of_driver(builder, member) if member.has_cards else [],
        unpatched_toolkit=security.of_host_toolkit(builder, member) if member.has_cards else [],
        unlike_declaration=differences(declared, member),
    )


def _driver_findings(builder: PlanBuilder, member: Member) -> list[Finding]:
    plan = planned(builder, whole_role(SYSEXT if builder.node.sysext else DRIVER))
    of_runtime = of_toolkit_extension(builder)
    findings = [each for each in plan.findings if each not in of_runtime]
    if unfinished := [each for each in findings if each.code == MIGRATION_UNFINISHED.name]:
        return [as_error(unfinished[0])]
    if errors := [each for each in findings if each.severity == "error"] + list(filter(None, [member.doubled_driver])):
        return errors
    if builder.verdict.finding:
        return [as_error(builder.verdict.finding)]
    findings += filter(None, [lacks_peermem(builder)])
    unwritten = plan.has_step(DRIVER, "files")
    remedy = "Run gpufleet.nvidia.site with gpufleet_allow_reboot=true, which first writes the settings."
    return findings + [
        driver_codes.DRIVER_REBOOT_NEEDED.finding(
            f"A reboot is due, because {reason}.", remedy if unwritten else REBOOT
        )
        for reason in plan.reboot_reasons
    ]
