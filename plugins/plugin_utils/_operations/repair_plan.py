"""`repair` before the first node leaves service: judge each, save its evidence, and restart device plugins."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from urllib.parse import quote

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._common.codes.cluster import ROLLOUT_UNFINISHED
from ...module_utils._common.codes.migration import PERMISSION_MISSING
from ...module_utils._common.codes.repair import EVIDENCE_INCOMPLETE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._hardware.health import REBOOT, RESET
from .._clients.node import Result
from .._clients.output_files import write_private_folder
from .._clients.shell.probed_host import ProbedHost
from .._clients.task import refusing_lost_host
from .._handoff.labels import is_gpu_node
from .._handoff.member import place
from .._handoff.proof import pending_faults
from .._handoff.waiting import Waiter
from .._node_plan.absence import left_alone
from .._repair import evidence
from .._repair.ladder import widespread
from .._repair.triage import Case, quarantine_finding, with_node
from .._reports.outcome import Outcome
from .._rollout.context import Context, Step
from .._settings.repair import OWN_VARIABLES, RepairSettings, read_repair_settings
from .planned import HostWork, NoWork, Planned, fleet_of, note, plan

_STEPS = {RESET: "Reset the GPU", REBOOT: "Reboot"}
_PLUGIN_SECONDS = 120


def settings(context: Context) -> RepairSettings:
    return read_repair_settings(context.task.variables(OWN_VARIABLES))


def steps(operation: Planned) -> dict[str, Step]:
    return {
        "triage": triage,
        "save_evidence": save_evidence,
        "restart_plugins": restart_plugins,
        "plan": partial(_plan, operation),
    }


def triage(context: Context) -> Result:
    files, fleet = context.files, fleet_of(context)
    cases = {host: files.read(Case, host) for host in fleet}
    members, gpu_nodes = {host: each.member for host, each in cases.items() if each.member.in_cluster}, len(cases)
    refused: dict[str, Finding] = {}
    if members:
        cluster = context.looking.cluster().indexed()
        gpu_nodes = max(gpu_nodes, sum(map(is_gpu_node, cluster.nodes)))
        placed, unplaced = place({host: replace(each, has_cards=True) for host, each in members.items()}, cluster)
        refused = {host: replace(finding, severity="error") for host, finding in unplaced.items()}
        for each in placed:
            try:
                cases[each.host] = with_node(cases[each.host], each, cluster)
            except Refusal as refusal:
                refused[each.host] = refusal.findings[0]
    fresh = {host: case.symptoms for host, case in cases.items() if not case.record.quarantined}
    refused = {**widespread(fresh, settings(context).max_alike, gpu_nodes), **refused}
    for host, case in cases.items():
        files.write(case, host)
        if reason := refused.get(host) or _left_to_holder(context, host, case):
            note(context, host, reason)
        elif case.obstacles and case.ladder.steps:
            context.files.remove(HostWork, host)
            with context.files.update(Outcome, host) as outcome:
                outcome.refuse(case.obstacles)
        elif case.stays_quarantined:
            _note_quarantine(context, host, case)
        elif case.not_ours and not (case.is_unfinished if case.is_nvsentinels else case.is_open):
            note(
                context,
                host,
                NoWork(f"{case.not_ours.code} is not for repair", [replace(case.not_ours, severity="warning")]),
            )
        elif not (case.symptoms or case.is_open):
            note(context, host, NoWork("healthy"))
    # Also of a node that is refused. One that stays in quarantine has given its evidence.
    faulty = [host for host, case in cases.items() if case.symptoms and (case.holder or not case.stays_quarantined)]
    return {"faulty": [] if context.task.check_mode else faulty}


def _left_to_holder(context: Context, host: str, case: Case) -> NoWork | Finding | None:
    if case.holder is None or (case.holder.is_at_rest and (case.symptoms or case.record.tried)):
        return None
    playbook = case.holder.playbook
    if not case.symptoms:
        return NoWork(f"{playbook} has not finished with it", [left_alone(playbook)])
    finding = ROLLOUT_UNFINISHED.finding(
        f"{case.symptoms[0].finding.message} The node gets no reset and no reboot, because a run of {playbook} is in "
        "the middle of its changes.",
        f"Run this, and repair again if the fault stays: {context.command(host, playbook)()}",
    )
    return replace(finding, severity="error")


def _note_quarantine(context: Context, host: str, case: Case) -> None:
    note(context, host, quarantine_finding(case, case.ladder.then, case.symptoms[0].finding.message))
    with context.files.update(Outcome, host) as outcome:
        outcome.text = case.word_for_quarantine


def save_evidence(context: Context) -> Result:
    """Without it the node is left as it is, since a reset or a reboot would wipe it."""
    case, desired, now = context.files.read(Case, context.host), settings(context), datetime.now(timezone.utc)
    collect = partial(
        evidence.collect, timeout=context.settings.host_driver.probe_timeout, report_timeout=desired.bug_report_timeout
    )
    try:
        with refusing_lost_host():
            found = ProbedHost(context.task.shell).settle(collect)
        when = now.isoformat(timespec="seconds")
        summary = evidence.summary(context.host, case.node, when, case.member, case.symptoms, case.record)
        name = f"{quote(context.host, safe='')}-{now:%Y%m%dT%H%M%SZ}"
        folder = write_private_folder(
            desired.evidence_dir, name, {**found.files, "summary.txt": summary.encode()}, "node_repair_evidence_dir"
        )
    except Refusal as refusal:
        note(context, context.host, refusal.findings[0])
        return {}
    context.say(f"The evidence is in {folder}")
    if found.missing:
        lacking = EVIDENCE_INCOMPLETE.finding(f"The evidence lacks {', '.join(found.missing)}.", "Nothing to do.")
        context.task.warn(lacking, context.host)
    return {"changed": True}


def restart_plugins(context: Context) -> Result:
    """That takes the GPUs from no pod, and so needs neither a slot nor a permission."""
    cases = {host: context.files.read(Case, host) for host in fleet_of(context)}
    cases = {host: case for host, case in cases.items() if case.needs_only_plugin and not case.record.quarantined}
    for host, case in cases.items():
        context.task.say(f"{host}: {case.symptoms[0].finding.message} Restart pod {', '.join(case.plugins)}")
    if context.task.check_mode or not cases:
        return {"changed": bool(cases)}
    for case in cases.values():
        context.acting.pass_checkpoint(Checkpoint(str(case.node), restart_pods=case.plugins))
    members, waiter = (
        {host: case.member for host, case in cases.items()},
        Waiter(context.looking, context.task.say, _PLUGIN_SECONDS),
    )
    waiter.until_none(partial(pending_faults, members))
    for host, member in members.items():
        if waiter.last_seen and not pending_faults({host: member}, waiter.last_seen):
            context.files.remove(HostWork, host)
            context.files.write(Outcome("repaired by a restart of the plugin"), host)
    return {"changed": True}


def _plan(operation: Planned, context: Context) -> Result:
    for host, work in fleet_of(context).items():
        case = context.files.read(Case, host)
        ladder = case.ladder
        lines = [each.finding.message for each in case.symptoms]
        if case.fixed_plugin and any(each.action == RESET for each in case.symptoms):
            lines.append(f"No reset: {_kept_open(case)}")
        lines += [f"{'If the fault stays: ' if index else ''}{_STEPS[step]}" for index, step in enumerate(ladder.steps)]
        if ladder.lacks and not ladder.steps:
            _note_permission(context, host, case, ladder.lacks)
            continue
        lines.append(_last_line(case))
        at_risk = work.downtime.mig_at_risk if ladder.steps else {}
        downtime = replace(work.downtime, lines=lines, drains=bool(ladder.steps), mig_at_risk=at_risk)
        downtime = case.as_its_own(downtime)
        # A quarantine or a release must not wait for the limit, but must for a job that is at work on the node.
        context.files.write(replace(case, has_slot=bool(ladder.steps or downtime.unfinished)), host)
        context.files.write(replace(work, downtime=downtime), host)
    return plan(operation, context)


def _last_line(case: Case) -> str:
    if case.holder:
        return f"Check it, and leave it out of service for {case.holder.playbook} to finish"
    if case.ladder.steps:
        return "If the fault stays: put it in quarantine"
    return f"Put it in quarantine, because {case.ladder.then}" if case.symptoms else "Check it, and release it"


def _kept_open(case: Case) -> str:
    return f"pod {case.fixed_plugin} keeps the GPUs open, and no label takes it off the Node"


def _note_permission(context: Context, host: str, case: Case, variable: str) -> None:
    what = "a reboot" if variable == "gpufleet_allow_reboot" else "a drain and a reset"
    message = f"{case.symptoms[0].finding.message} That needs {what}, which is not permitted."
    if case.fixed_plugin and any(each.action == RESET for each in case.symptoms):
        message += f" A reset would fail: {_kept_open(case)}."
    note(context, host, PERMISSION_MISSING.finding(message, f"Run: {context.command()(variable)}"))
