"""`site`, `reboot`, and the roles that plan a node by itself."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._common.findings import Refusal
from .._clients.node import Result, download_packages
from .._node_plan.builder import PlanBuilder
from .._node_plan.downtime import Downtime
from .._node_plan.node import MAINTENANCE
from .._reports.outcome import Outcome
from .._rollout.context import Context, Step
from .._rollout.hooks import check_hooks
from .._rollout.lineup import Checked, check_downtimes, note_checked
from .._rollout.preflight import queue_up, warn_of_forks
from .._rollout.queue import Queue, batches
from . import site_plan
from .maintenance import Maintenance, planned_downtime
from .site_plan import SitePlan


@dataclass
class Shown:
    """The hosts whose work out of service has been printed."""

    hosts: list[str] = field(default_factory=list)


class Site(Maintenance):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.in_cluster = {**self.in_cluster, "change": _open_up}

    def needs_slot(self, context: Context) -> bool:
        return context.settings.node_maintenance.state != "in_service" or _plan(context).progress.roles != [MAINTENANCE]

    def look(self, context: Context) -> PlanBuilder:
        return site_plan.observe(context.task, self.name, details=True)

    def downtime(self, context: Context, builder: PlanBuilder) -> Downtime | None:
        last = _plan(context)
        plan, fresh = site_plan.plan_of(context.task, builder, self.name, last.progress)
        site_plan.refuse_errors(builder, plan)
        # None of its steps has run yet.
        context.files.write(replace(fresh, progress=last.progress, reboots_now=False), context.host)
        return fresh.downtime

    def save(self, context: Context) -> Result:
        """A mirror that fails then costs no downtime."""
        for install in _plan(context).downloads:
            download_packages(context.task.execute, install)
        return super().save(context)

    def boot_id(self, context: Context) -> str:
        return _plan(context).boot_id

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        wanted = super().checkpoint(context, node, step)
        return replace(wanted, restart_pods=_plan(context).cut_off) if step == "verify" else wanted

    def finished(self, context: Context) -> str:
        downtime, progress = planned_downtime(context), _plan(context).progress
        if downtime.request:
            return downtime.request.replace("_", " ")
        drained = "drained, " if downtime.drains and downtime.in_cluster else ""
        if _plan(context).boot_id != downtime.boot_id:
            return f"{drained}rebooted"
        return f"{drained}changed" if progress.done else "back in service"


def _plan(context: Context) -> SitePlan:
    return context.files.read(SitePlan, context.host)


def _open_up(context: Context) -> None:
    """From here on, the planner lets the steps run that the node's slot and drain allow."""
    plan = _plan(context)
    context.files.write(replace(plan, progress=replace(plan.progress, stage=plan.stage)), context.host)


def check(context: Context) -> Result:
    """Before the first change. Shows the plan."""
    context.files.remove(Shown)
    plans = _plans(context)
    checked = _check(context, plans)
    for host, plan in plans.items():
        if host not in checked.refused:
            _show(context, host, plan.lines, checked)
    is_planned = any(plan.lines for plan in plans.values()) or bool(checked.lineup.entries)
    return {"changed": context.task.check_mode and is_planned, "refused": note_checked(context, checked)}


def queue(context: Context) -> Result:
    """After the work that disrupts nothing, which may have shown more to do."""
    plans = _plans(context)
    checked = _check(context, {host: plan for host, plan in plans.items() if plan.downtime})
    for host in checked.lines.keys() - (context.files.find(Shown) or Shown()).hosts:
        _show(context, host, [], checked)
    refused = note_checked(context, checked)
    waiting = queue_up(context, next((plan.operation for plan in plans.values()), "site"), checked.lineup)
    warn_of_forks(context, waiting)
    return {"refused": refused, "batches": batches(Queue() if context.task.check_mode else waiting, list(plans))}


def _plans(context: Context) -> dict[str, SitePlan]:
    files = context.files
    found = {host: files.find(SitePlan, host) for host in context.task.vars["ansible_play_batch"]}
    return {host: plan for host, plan in found.items() if plan and not files.read(Outcome, host).error}


def _check(context: Context, plans: dict[str, SitePlan]) -> Checked:
    downtimes = {host: plan.downtime for host, plan in plans.items() if plan.downtime}
    try:
        if downtimes:
            check_hooks(context)
        return check_downtimes(context.looking, downtimes)
    except Refusal as refusal:
        return Checked(
            refused={host: list(refusal.findings) for host, plan in plans.items() if plan.downtime or plan.lines}
        )


def _show(context: Context, host: str, online: list[str], checked: Checked) -> None:
    later = checked.lines.get(host, [])
    heading = ["Then, when it has a slot:"] if later and host not in checked.skipped_for else []
    if lines := [*online, *heading, *(f"{'  ' if heading else ''}{line}" for line in later)]:
        context.task.say("\n  ".join([f"{host}:", *lines]))
    if later:
        with context.files.update(Shown) as shown:
            shown.hosts.append(host)


def note_failure(context: Context) -> None:
    with context.files.update(Outcome, context.host) as outcome:
        outcome.fail(context.task.args["failure"], was_shown=True)


STEPS: dict[str, Step] = {"check": check, "queue": queue, "note_failure": note_failure}
