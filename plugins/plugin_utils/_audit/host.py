"""What a host shows by itself: the faults that `site` would report, and those that it would mend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED
from ...module_utils._common.findings import Finding
from ...module_utils._driver import owner
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import TOOLKIT_PACKAGES
from .._handoff.member import Member
from .._node_plan.builder import Draft
from .._node_plan.node import DRIVER, SYSEXT
from .._reports.tables import describe_cards
from . import security
from .planning import planned, whole_role
from .runtime import handler_fault, of_toolkit_extension, runtime_findings, spec_faults


@dataclass(frozen=True)
class Examined:
    member: Member
    cards: str
    driver_owner: str
    toolkit_version: str | None
    # Under any name; AKS has another.
    nvidia_is_default: bool
    runtime_up: bool
    driver: list[Finding]
    # Those that stand whatever the driver's state.
    runtime: list[Finding]
    # Only the cluster can tell whether the handler is needed.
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


def examine(draft: Draft, member: Member, taints: Sequence[dict[str, str]] = ()) -> Examined:
    node, loaded = draft.node, draft.node.runtime.cri.settings
    default = loaded.handlers.get(loaded.default_runtime) if loaded else None
    toolkit = next((package.version for package in node.installed if package.name == TOOLKIT_PACKAGES[0]), None)
    # Such as a machine for Docker alone.
    without_cri = draft.settings.container_toolkit.runtime == "none" and not member.in_cluster
    return Examined(
        member=member,
        cards=describe_cards(node),
        driver_owner=node.driver.owner,
        toolkit_version=toolkit,
        nvidia_is_default=default is not None and "nvidia" in default.binary,
        runtime_up=node.runtime.cri.ready,
        driver=_driver_findings(draft),
        runtime=runtime_findings(draft, member) if member.runs_containers and not without_cri else [],
        handler=None if without_cri else handler_fault(node, member),
        stale_specs=spec_faults(draft, member),
        taints=list(taints),
        driver_mounted=node.driver.owner == owner.OPERATOR and node.driver.has_smi,
        toolkit_pod=node.toolkit.operator_running,
        unpatched_driver=security.of_driver(draft, member) if member.has_cards else [],
        unpatched_toolkit=security.of_host_toolkit(draft, member) if member.has_cards else [],
    )


def as_error(finding: Finding) -> Finding:
    return replace(finding, severity="error")


def _driver_findings(draft: Draft) -> list[Finding]:
    plan = planned(draft, whole_role(SYSEXT if draft.node.sysext else DRIVER))
    of_runtime = of_toolkit_extension(draft)
    findings = [each for each in plan.findings if each not in of_runtime]
    if unfinished := [each for each in findings if each.code == MIGRATION_UNFINISHED.name]:
        return [as_error(unfinished[0])]
    if errors := [each for each in findings if each.severity == "error"] + _doubled_driver(draft.node):
        return errors
    if draft.verdict.finding:
        return [as_error(draft.verdict.finding)]
    unwritten = plan.has_step(DRIVER, "files")
    remedy = "Run gpufleet.nvidia.site, which writes the settings, and then reboot" if unwritten else "Reboot"
    return findings + [
        driver_codes.DRIVER_REBOOT_NEEDED.finding(f"A reboot is due, because {reason}.", f"{remedy} the node.")
        for reason in plan.reboot_reasons
    ]


def _doubled_driver(node: Node) -> list[Finding]:
    if node.driver.owner != owner.OPERATOR or node.driver.on_disk is None:
        return []
    return [
        codes.DRIVERS_DOUBLED.finding(
            f"The operator's driver runs, and the host has module {node.driver.on_disk}, which the next boot loads.",
            "Remove the host's driver, or label the Node nvidia.com/gpu.deploy.driver=false and reboot it.",
        )
    ]
