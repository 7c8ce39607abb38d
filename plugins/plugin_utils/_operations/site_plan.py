"""Observe a node and plan its driver, toolkit and reboot. A converged `site` runs nothing else, so this stays light."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...module_utils._common import paths
from ...module_utils._common.codes.node import STEP_INEFFECTIVE
from ...module_utils._common.codes.sysext import DEVICES_OPEN, DISKLESS
from ...module_utils._common.findings import Refusal
from ...module_utils._common.host import Host
from ...module_utils._node.facts import as_facts
from .._clients.node import ModuleClient, Result
from .._clients.run_files import RunFiles
from .._clients.task import Task
from .._node_plan import absence, gpu_count
from .._node_plan.builder import PlanBuilder, reloads
from .._node_plan.downtime import Downtime, downtime_of
from .._node_plan.gate import Stage
from .._node_plan.node import MAINTENANCE, ROLES, Plan, Progress, Run, is_request, plan_node
from .._reports.outcome import Outcome
from .._reports.tables import describe_node
from .._retire.extensions import first_record
from .._settings.migration import ALL_VARIABLES, OWN_VARIABLES, read_migration_settings
from .._settings.node import VARIABLES, read_settings

_NOTEWORTHY = (DEVICES_OPEN.name, DISKLESS.name)


@dataclass(frozen=True)
class SitePlan:
    """A host's latest."""

    operation: str
    progress: Progress
    # What it does while the node is in service.
    lines: list[str] = field(default_factory=list)
    downtime: Downtime | None = None
    # How far that takes the node out of service.
    stage: int = Stage.ONLINE
    boot_id: str = ""
    reboots_now: bool = False
    # The pods that a reload has taken the GPUs from.
    cut_off: list[str] = field(default_factory=list)
    # Of the `install` steps that wait for the node's slot.
    downloads: list[dict[str, Any]] = field(default_factory=list)


def observe(task: Task, operation: str, *, details: bool = False) -> PlanBuilder:
    settings = read_settings(task.variables(VARIABLES))
    if operation == "reboot":
        settings = replace(settings, node_maintenance=replace(settings.node_maintenance, state="rebooted"))
    client = ModuleClient(task.look, task.shell)
    return PlanBuilder(client.node(settings.host_driver.probe_timeout, details=details), settings, client)


def plan_first(task: Task, files: RunFiles, operation: str, roles: list[str]) -> Result:
    host, query = task.vars["inventory_hostname"], read_migration_settings(task.variables(OWN_VARIABLES)).selection()
    files.remove(SitePlan, host)
    files.remove(Outcome, host)
    builder = observe(task, operation)
    node, record = builder.node, absence.stored_record(builder.node)
    # An earlier run has been killed after the reboot that this one asks for.
    progress = Progress(roles, rebooted=record is not None and record["boot_id"] != node.system.boot_id)
    facts = {"ansible_facts": {"nvidia_pci": asdict(node.pci)}}
    if record or is_request(builder, progress) or query.is_empty or query.selects({**as_facts(node), "name": host}):
        return {**_act_on(task, files, builder, operation, progress), **facts}
    columns = describe_node(builder, Plan([], [], None, [], progress))
    files.write(Outcome("nothing to do: not selected", columns, has_gpus=bool(node.pci.gpus)), host)
    return {"changed": False, "has_work": False, "has_steps": False, **facts}


def plan_again(task: Task, files: RunFiles) -> Result:
    """Success is the state of the node: the planner refuses a step that has run and is still needed."""
    last = files.read(SitePlan, task.vars["inventory_hostname"])
    builder = observe(task, last.operation)
    if last.reboots_now and builder.node.system.boot_id == last.boot_id:
        raise STEP_INEFFECTIVE.refusal(
            "The host still has the boot ID from before its reboot.",
            "Run `systemd-inhibit --list` on it, to see what delays its shutdown.",
        )
    return _act_on(task, files, builder, last.operation, last.progress)


def plan_of(task: Task, builder: PlanBuilder, operation: str, progress: Progress) -> tuple[Plan, SitePlan]:
    command = task.rerun(ALL_VARIABLES, task.vars["inventory_hostname"])
    plan = plan_node(builder, progress, Run(command, Host().value("/proc/sys/kernel/random/boot_id")))
    return plan, SitePlan(
        operation=operation,
        progress=plan.progress,
        lines=[step.summary for step in plan.now],
        downtime=_downtime(builder, plan),
        stage=int(plan.slot_stage or Stage.IN_SLOT),
        boot_id=builder.node.system.boot_id,
        reboots_now=any(step.name == "reboot" for step in plan.now),
        cut_off=absence.cut_off_pods(builder.node),
        downloads=[step.details for step in plan.later if step.name == "install"],
    )


def refuse_errors(builder: PlanBuilder, plan: Plan) -> None:
    if errors := [finding for finding in plan.findings if finding.severity == "error"]:
        if paths.IN_MAINTENANCE in builder.node.files:
            stranded = f"{errors[-1].remedy}\nThe node stays cordoned until a run finds it healthy."
            errors[-1] = replace(errors[-1], remedy=stranded)
        raise Refusal(*errors)


def _act_on(task: Task, files: RunFiles, builder: PlanBuilder, operation: str, progress: Progress) -> Result:
    host, (plan, summary) = task.vars["inventory_hostname"], plan_of(task, builder, operation, progress)
    lasting = [each for each in plan.findings if each.severity == "warning"]
    files.write(
        Outcome("", describe_node(builder, plan), bool(builder.node.pci.gpus), lasting, permissions=plan.needs), host
    )
    _tell(task, plan)
    refuse_errors(builder, plan)
    gpus = None if progress.roles == [MAINTENANCE] else gpu_count.next_record(builder)
    recording = [f"Record that the node has {len(gpus['gpus'])} GPUs"] if gpus else []
    files.write(replace(summary, lines=recording + summary.lines), host)
    noting = {"words": ["write", paths.KNOWN_GPUS, json.dumps(gpus)]}
    return {
        "changed": False,
        "has_work": bool(plan.now or summary.downtime or gpus),
        "has_steps": bool(plan.now),
        # Unlike ansible_check_mode, this follows a play's or a block's keyword.
        "check_mode": task.check_mode,
        "steps": {role: {step.name: step.details for step in plan.now if step.role == role} for role in ROLES},
        "gpu_record": [{"operations": [*first_record(builder.node), noting]}] if gpus else [],
    }


def _tell(task: Task, plan: Plan) -> None:
    """A plan that another will follow shows only its steps' own warnings; the rest may not last."""
    host, is_final = task.vars["inventory_hostname"], task.check_mode or not (plan.now or plan.slot_stage)
    for finding in plan.findings if is_final else [warning for step in plan.now for warning in step.warnings]:
        if finding.severity == "warning":
            task.warn(finding, host)
        elif finding.severity == "info" and finding.code in _NOTEWORTHY:
            task.say(f"{host}: {finding}")


def _downtime(builder: PlanBuilder, plan: Plan) -> Downtime | None:
    if is_request(builder, plan.progress):
        state = builder.settings.node_maintenance.state
        is_idle = not (builder.node.kubelet.cluster_member or paths.IN_MAINTENANCE in builder.node.files)
        line = "Leave it drained" if state == "drained" else "Put it back in service"
        return None if is_idle else downtime_of(builder, [line], drains=state == "drained", request=state)
    if plan.slot_stage is None:
        return None
    lines = [step.summary for step in plan.later] or ["Put it back in service, which an earlier run left undone"]
    return downtime_of(builder, lines, drains=plan.slot_stage is Stage.DRAINED, reloads=reloads(plan.later))
