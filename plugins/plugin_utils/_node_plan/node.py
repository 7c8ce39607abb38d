"""The one plan that check mode and real runs share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ...module_utils._cluster.matching import mig_loss
from ...module_utils._common import paths
from ...module_utils._common.codes import node as codes
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver.health import inforom_finding, next_boot_finding
from ...module_utils._node.pci import pci_findings
from .._migration.record import record_of_host
from . import absence, outside_work, space
from .builder import Impact, PlanBuilder, Step
from .driver import plan_driver
from .gate import Gated, Need, Stage, gate
from .gpu_count import lost_gpus
from .sysext import plan as sysext
from .systems.unsupported import refuse_unsupported
from .toolkit import plan_toolkit

DRIVER, TOOLKIT, SYSEXT, MAINTENANCE = ROLES = ("host_driver", "container_toolkit", "sysext_guard", "node_maintenance")
_REQUESTED = "it was requested"


@dataclass(frozen=True)
class Progress:
    """What this run has done to the node so far. Nothing that a later run needs is kept here."""

    roles: list[str]
    stage: int = Stage.ONLINE
    done: list[str] = field(default_factory=list)
    rebooted: bool = False


@dataclass(frozen=True)
class Run:
    # The command that repeats this run on this node, with more variables set to true.
    command_with: Callable[..., str]
    controller_boot_id: str = ""


@dataclass(frozen=True)
class Plan:
    now: list[Step]
    later: list[Step]
    # How far the node must leave service, or None if it needs no slot.
    slot_stage: Stage | None
    findings: list[Finding]
    # As it will be once the steps in `now` have run.
    progress: Progress
    # The variables that denied steps wait for.
    needs: list[str] = field(default_factory=list)


def plan_node(builder: PlanBuilder, progress: Progress, run: Run) -> Plan:
    """A plan with an error has no steps: every refusal comes before the first change."""
    for planner in _planners(builder, progress):
        try:
            planner(builder)
        except Refusal as refusal:
            builder.findings += refusal.findings
            break
    else:
        _plan_reboot(builder, progress, run)
    gated = gate(builder, Stage(progress.stage))
    if len(gated.now) > 1:
        # A reboot gets a round of its own, so that it is judged by what the other steps really left behind.
        gated.now = [step for step in gated.now if step.name != "reboot"]
    findings = builder.findings + [_ineffective(step) for step in gated.now if step.summary in progress.done]
    if _is_returning(builder, progress) and not (gated.now or gated.later):
        findings += [fault for fault in absence.unfit_to_return(builder) if fault not in findings]
    if not _has_error(findings):
        permitted = gated.now + (gated.later if progress.stage == Stage.ONLINE else [])
        findings += outside_work.blockers(builder, permitted) + space.shortages(builder, permitted)
    if _has_error(findings):
        return Plan([], [], None, findings, progress)
    if progress.stage != Stage.ONLINE:
        # A node gets one slot. Whatever else came up during it waits for the next run.
        gated = Gated(gated.now, denied=gated.denied + [(step, _ANOTHER_TURN) for step in gated.later[:1]])
    needs = sorted({need.variable for __, need in gated.denied})
    findings += [
        _pending(builder, step, need, partial(run.command_with, *needs), gated.blocked) for step, need in gated.denied
    ]
    findings += [warning for step in gated.now for warning in step.warnings]
    findings += outside_work.cut_off_warnings(builder, gated.now)
    is_ours = paths.IN_MAINTENANCE in builder.node.files and not absence.left_to(builder.node, None)
    unfinished = is_ours and progress.stage == Stage.ONLINE
    slot_stage = gated.stage if gated.later else Stage.IN_SLOT if unfinished else None
    return Plan(gated.now, gated.later, slot_stage, findings, _advance(progress, gated.now), needs)


def _has_error(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def _planners(builder: PlanBuilder, progress: Progress) -> list[Callable[[PlanBuilder], None]]:
    planners: list[Callable[[PlanBuilder], None]] = [] if is_request(builder, progress) else [_leave_to_migration]
    planners += [absence.check_cards] if _is_returning(builder, progress) else []
    planners += [_check_node] if progress.roles != [MAINTENANCE] else []
    if builder.node.pci.managed_gpus and builder.node.sysext:
        if progress.roles != [MAINTENANCE]:
            planners += [sysext.plan_sysext if SYSEXT in progress.roles else sysext.leave_to_sysext_guard]
    elif builder.node.pci.managed_gpus:
        purging = DRIVER in progress.roles and builder.settings.host_driver.state == "absent"
        planners += [refuse_unsupported] if progress.roles != [MAINTENANCE] else []
        planners += [plan_driver] if DRIVER in progress.roles else []
        planners += [plan_toolkit] if TOOLKIT in progress.roles and not purging else []
    return [require_root, *planners] if builder.node.pci.managed_gpus or MAINTENANCE in progress.roles else planners


def is_request(builder: PlanBuilder, progress: Progress) -> bool:
    """Whether the user only asks for a drain or its end."""
    return progress.roles == [MAINTENANCE] and builder.settings.node_maintenance.state != "rebooted"


def _is_returning(builder: PlanBuilder, progress: Progress) -> bool:
    node = builder.node
    return paths.IN_MAINTENANCE in node.files and not (is_request(builder, progress) or absence.left_to(node, None))


def require_root(builder: PlanBuilder) -> None:
    if not builder.node.system.as_root:
        raise codes.ROOT_REQUIRED.refusal(
            "The node cannot be read in full or changed without root.",
            "Add `-e ansible_become=true -e ansible_become_user=root`, and --ask-become-pass if sudo needs a password.",
        )


def _leave_to_migration(builder: PlanBuilder) -> None:
    """Between two owners a node looks bare or broken, and fixing it would undo the work."""
    record = record_of_host(builder.node)
    if record and record.step != "done":
        finding = MIGRATION_UNFINISHED.finding(
            f"The node is left alone, because a run of {record.direction} has not finished with it.",
            f"Run gpufleet.nvidia.{record.direction} again, or gpufleet.nvidia.rollback.",
        )
        raise Refusal(replace(finding, severity="warning"))
    if operation := absence.left_to(builder.node, None):
        raise Refusal(absence.left_alone(operation))


def _check_node(builder: PlanBuilder) -> None:
    pci = builder.node.pci
    builder.findings += pci_findings(pci)
    builder.findings += filter(None, [inforom_finding(builder.node.driver, builder.node.details)])
    if lost := lost_gpus(builder):
        raise Refusal(lost)
    if not pci.managed_gpus and builder.verdict.finding:  # The only card is gone, and the driver remembers it.
        raise Refusal(builder.verdict.finding)


def _plan_reboot(builder: PlanBuilder, progress: Progress, run: Run) -> None:
    if (
        MAINTENANCE in progress.roles
        and builder.settings.node_maintenance.state == "rebooted"
        and not progress.rebooted
    ):
        builder.reboot_reasons.append(_REQUESTED)
    if not builder.reboot_reasons:
        return
    builder.steps.append(
        Step(MAINTENANCE, "reboot", f"Reboot, because {' and '.join(builder.reboot_reasons)}", True, Impact.OUTAGE)
    )
    if not builder.settings.gpufleet.allow_reboot:
        return
    if run.controller_boot_id == builder.node.system.boot_id:
        message = "The node needs a reboot, but ansible-playbook runs on it."
        builder.findings.append(
            codes.REBOOT_UNSAFE.finding(message, "Run from another machine, or reboot it yourself.")
        )
    elif blocker := sysext.reboot_blocker(builder):
        builder.findings.append(blocker)
    elif not _changes_driver(builder) and (
        fault := next_boot_finding(builder.node.kernel, builder.node.driver, converging=DRIVER in progress.roles)
    ):
        builder.findings.append(codes.REBOOT_UNSAFE.finding(f"The node is not rebooted. {fault.message}", fault.remedy))
    else:
        builder.mig_at_risk = unmanaged_partitions(builder)
        # For a cluster member the operator may recreate them, which only its Node can tell.
        if builder.mig_at_risk and not builder.node.kubelet.cluster_member:
            builder.findings.append(mig_loss(builder.mig_at_risk))


def unmanaged_partitions(builder: PlanBuilder) -> dict[str, int]:
    """A reboot keeps the MIG mode and loses the instances."""
    if builder.settings.node_maintenance.accept_mig_loss:
        return {}
    details = builder.client.gpu_details(builder.settings.host_driver.probe_timeout)
    return details.mig_instances if details and not details.mig_managed else {}


def _changes_driver(builder: PlanBuilder) -> bool:
    return any(builder.has_step(DRIVER, name) for name in ("configure", "install", "build", "purge"))


def _ineffective(step: Step) -> Finding:
    return codes.STEP_INEFFECTIVE.finding(
        f"This step ran without an error, but the node still needs it: {step.summary}.",
        "Look for something on the node that undoes or overrides it.",
    )


_ANOTHER_TURN = Need(Stage.DRAINED, False, "gpufleet_allow_reboot", codes.REBOOT_PENDING)


def _pending(builder: PlanBuilder, step: Step, need: Need, command: Callable[[], str], blocked: list[Step]) -> Finding:
    why = ""
    if need.code is codes.RELOAD_PENDING:
        exposed = builder.node.exposed_containers
        names = ", ".join(map(str, exposed))
        why = f" It reloads systemd, which would cut {names} off from the GPUs: {exposed[0].cause}."
    if blocked and step.impact is not Impact.RESTART:
        why += f" Waiting with it: {', '.join(each.name for each in blocked)}."
    return (need.code or codes.REBOOT_PENDING).finding(
        f"Not done: {step.summary}.{why}", f"To finish, run: {command()}"
    )


def _advance(progress: Progress, steps: list[Step]) -> Progress:
    rebooted = progress.rebooted or any(step.name == "reboot" for step in steps)
    return replace(progress, done=progress.done + [step.summary for step in steps], rebooted=rebooted)
