"""`handoff`: plan once for the cluster, deliver, and change each Node that needs a slot for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.losses import skip_finding
from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._common.codes.migration import VALUES_PENDING
from ...module_utils._common.codes.node import STEP_INEFFECTIVE
from ...module_utils._common.findings import Refusal
from ...module_utils._common.paths import ORIGIN
from ...module_utils._node.toolkit import ACCEPT_MOUNTS, ACCEPT_UNPRIVILEGED, CONFIG
from .._clients.node import PACKAGES, Result, operate
from .._clients.shell.changes import perform
from .._clients.shell.probed_host import ProbedHost
from .._handoff import partitions
from .._handoff.decide import for_host
from .._handoff.isolation import old_plugin
from .._handoff.labels import WORKLOAD
from .._handoff.member import Member
from .._handoff.node_plan import NodeWork
from .._handoff.plan import Delivery, Plan, Request, plan_handoff
from .._handoff.roll_plan import as_warnings
from .._handoff.roll_watch import UPTAKE_SECONDS, Progress, not_taken_up
from .._handoff.waiting import Waiter, unadopted, without_manager
from .._node_plan.builder import PlanBuilder
from .._node_plan.downtime import Downtime, downtime_of
from .._node_plan.toolkit_switches import set_switch
from .._reports.outcome import Outcome, RunFindings, skipped
from .._rollout.context import Context, Step
from .._rollout.hooks import check_hooks
from .._rollout.lineup import Checked, check_downtimes
from .._rollout.operation import Route
from .._rollout.preflight import queue_up, warn_of_forks
from .._rollout.queue import Entry, batches
from .._rollout.slots import Slots
from .files import publish, write
from .maintenance import Maintained, Maintenance
from .members import Observed, look, members_of, observe


@dataclass
class Rounds:
    """A node that the operator's toolkit is only just let onto is drained in a second one."""

    done: int = 0
    retires_settings: bool = False
    keeps_toolkit_open: bool = False


class Handoff(Maintenance):
    role = "operator_handoff"
    name = "handoff"

    def __init__(self) -> None:
        super().__init__()
        self.on_node = {**self.on_node, "close_toolkit": _close_if_planned}
        self.in_cluster = {**self.in_cluster, "change": _change_node}

    def look(self, context: Context) -> PlanBuilder:
        return look(context)

    def downtime(self, context: Context, builder: PlanBuilder) -> Downtime:
        return downtime_of(builder, [], drains=_node_work(context).drain)

    def route(self, context: Context, entry: Entry) -> Route:
        route = super().route(context, entry)
        if WORKLOAD in _node_work(context).change["labels"]:
            # The node is meant to become another, and the change waits until it is.
            with context.files.update(Maintained, context.host) as state:
                state.was_healthy = False
        return route

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        """A drain passes DaemonSets by, and their pods would keep the old plugin's answer."""
        wanted, users = super().checkpoint(context, node, step), _observed(context).member.variable_users
        return (
            replace(wanted, restart_pods=users.allocated) if step == "verify" and _node_work(context).closes else wanted
        )

    def summary(self, context: Context, step: str) -> str:
        return "change the toolkit's config" if step == "close_toolkit" else super().summary(context, step)

    def finished(self, context: Context) -> str:
        return "drained, handed over" if _node_work(context).drain else "handed over"

    def settle(self, context: Context) -> Result:
        _update_member(context, replace(_observed(context).member, left_out_of_service=False))
        return super().settle(context)


def _node_work(context: Context) -> NodeWork:
    return context.files.read(NodeWork, context.host)


def _observed(context: Context) -> Observed:
    return context.files.read(Observed, context.host)


def _update_member(context: Context, member: Member) -> None:
    """For the next round's plan."""
    context.files.write(replace(_observed(context), member=member), context.host)


def _change_node(context: Context) -> Result:
    work, cluster = _node_work(context), context.acting
    if work.mig is not None:
        # The state names no layout, so an old "success" would pass for the new one's.
        cluster.patch_nodes({work.node: NodePatch({partitions.STATE: None})})
    if work.restart:
        cluster.pass_checkpoint(Checkpoint(work.node, restart_pods=work.restart))
    cluster.patch_nodes({work.node: NodePatch(**work.change)})
    _waiter(context, work.node).for_work(work)
    return {"changed": True}


def _waiter(context: Context, node: str | None = None) -> Waiter:
    """The operator's other pods wait for its driver, which may take as long as `verify` allows."""
    cluster = context.looking.around(node) if node else context.looking
    return Waiter(cluster, context.task.say, context.handoff[2].verify_timeout)


def _switch(context: Context, name: str, *, on: bool) -> Result:
    task = context.task
    text, has_ledger = ProbedHost(task.shell).settle(lambda host: (host.read(CONFIG) or "", host.exists(ORIGIN)))
    # Or `retire` would take this change for somebody else's.
    if has_ledger:
        operate(task.execute, PACKAGES, "begin_change", {"paths": []})
    perform(task.shell, set_switch(text, name, on=on))
    if has_ledger:
        operate(task.execute, PACKAGES, "end_change", {})
    return {"changed": True}


def accept_mounts(context: Context) -> Result:
    result = _switch(context, ACCEPT_MOUNTS, on=True)
    _update_member(context, replace(_observed(context).member, accepts_mounts=True))
    return result


def close_toolkit(context: Context) -> Result:
    result = _switch(context, ACCEPT_UNPRIVILEGED, on=False)
    _update_member(context, replace(_observed(context).member, strict_devices=True))
    return result


def _close_if_planned(context: Context) -> Result:
    return close_toolkit(context) if _node_work(context).closes else {}


def _plan(context: Context) -> tuple[Plan, Delivery | None]:
    (stack, __, verify), (members, unread) = context.handoff, members_of(context)
    keeps_open = (context.files.find(Rounds) or Rounds()).keeps_toolkit_open
    return plan_handoff(Request(members, unread, stack, context.command(), verify, keeps_open), context.looking)


def _last_plan(context: Context) -> Plan:
    return context.files.read(Plan)


def _diff(context: Context, release: str, files: Sequence[Result] = ()) -> Result:
    diffs = [*([{"prepared": release}] if release else []), *files]
    return {"diff": diffs} if diffs and context.task.diff else {}


def plan(context: Context) -> Result:
    task, files = context.task, context.files
    files.remove(Rounds)
    found, delivery = _plan(context)
    files.write(Rounds(keeps_toolkit_open=found.toolkit_stays_open))
    checked = _line_up(context, found)
    if delivery and not task.check_mode:
        delivery.refuse_unpullable(context.acting, context.handoff[2])
    drains = [line for host, lines in checked.lines.items() for line in (f"{host}:", *(f"  {each}" for each in lines))]
    if found.lines:
        task.say("\n".join([*found.lines, *drains]))
    written = write(context, found, context.handoff[0])
    _note_plan(context, found, is_written=bool(written))
    return {
        "changed": bool(written) or (task.check_mode and bool(found.lines) and not found.held_back),
        "acts": bool(found.lines) and not (task.check_mode or found.held_back),
        "publishes": context.handoff[0].delivery == "files" and not task.check_mode,
        "images": found.images,
        "mounting": found.mounting,
        "isolating": list(found.isolating),
        "follows": bool(found.watch.nodes),
        **_diff(context, found.release_diff if task.check_mode else "", written),
    }


def _line_up(context: Context, found: Plan) -> Checked:
    """Keeps the plan for the later steps, without what may hold the values."""
    files, downtimes = context.files, {}
    files.write(replace(found, files={}, release_diff=""))
    files.write(RunFindings([each for each in found.findings if each.severity != "info"]))
    for finding in found.findings:
        context.task.warn(finding)
    for host, work in found.node_work.items():
        observed = files.read(Observed, host)
        if not observed.selected:
            files.write(Outcome("nothing to do: not selected"), host)
        elif not (files.find(Outcome, host) or Outcome()).error:
            files.write(work, host)
            downtimes[host] = replace(
                observed.downtime, drains=work.drain, unfinished=observed.member.left_out_of_service
            )
    if downtimes:
        check_hooks(context)
    checked = check_downtimes(context.looking, downtimes)
    if checked.refused:
        raise Refusal(*(for_host(host, each) for host, findings in checked.refused.items() for each in findings))
    for host, pods in checked.skipped_for.items():
        context.task.warn(skip_finding(pods), host)
        files.write(Outcome(skipped(pods), skipped_for=pods), host)
    return checked


def _note_plan(context: Context, found: Plan, *, is_written: bool) -> None:
    text = "planned" if context.task.check_mode else "handed over"
    text = "waits for gpufleet_allow_restart" if found.held_back else text if found.lines else ""
    text, pending = "" if found.pending_for else text, set(found.pending)
    waits = "waits for the values" if found.pending_for == VALUES_PENDING.name else "waits for rights"
    needs = (
        ["gpufleet_allow_restart"]
        if any("gpufleet_allow_restart=true" in each.remedy for each in found.findings)
        else []
    )
    for host in members_of(context)[0]:
        with context.files.update(Outcome, host) as outcome:
            if outcome.has_gpus and not outcome.text:
                outcome.text = waits if host in pending else text or ("files written" if is_written else "")
                outcome.permissions = needs


def label(context: Context) -> Result:
    """First, so that the operator finds its opt-outs when it starts."""
    return {"changed": context.acting.patch_nodes(_patches(_last_plan(context).changes))}


def _patches(changes: dict[str, Result]) -> dict[str, NodePatch]:
    return {node: NodePatch(**change) for node, change in changes.items()}


def deliver(context: Context) -> Result:
    return _deliver(context) if _last_plan(context).deliver else {}


def _deliver(context: Context) -> Result:
    """Plans afresh under the lock, and so that the values are never stored."""
    stack, __, verify = context.handoff
    slots = Slots(context.acting, context.task.say, break_lock=context.settings.gpufleet.break_lock)
    with slots.on_release(stack.timeout):
        found, delivery = _plan(context)
        waiter = Waiter(context.looking, context.task.say, stack.timeout)
        changed = delivery is not None and delivery.carry_out(context.acting, waiter)
    if delivery:
        delivery.refuse_unpullable(context.acting, verify, is_delivered=True)
    return {"changed": changed, **_diff(context, found.release_diff)}


def retire_settings(context: Context) -> Result:
    if context.handoff[0].delivery == "helm":
        return _deliver(context)
    written = write(context, _plan(context)[0], context.handoff[0])
    return {"changed": bool(written), **_diff(context, "", written)}


def wait_for_adoption(context: Context) -> None:
    if nodes := _last_plan(context).adoptions:
        Waiter(context.looking, context.task.say, context.handoff[0].timeout).for_nodes(nodes, unadopted)


def follow(context: Context) -> Result:
    watch, say = _last_plan(context).watch, context.task.say
    late = Waiter(context.looking, say, UPTAKE_SECONDS).until_none(partial(not_taken_up, watch))
    for finding in as_warnings(late):
        context.task.warn(finding)
    retried = context.acting.patch_nodes(_patches(watch.retries))
    for finding in as_warnings(Progress(watch).follow(_waiter(context).until_none)):
        context.task.warn(finding)
    return {"changed": retried}


def wait_for_plugins(context: Context) -> None:
    # The next plan names one that has stayed.
    with suppress(Refusal):
        nodes = list(_last_plan(context).isolating.values())
        Waiter(context.looking, context.task.say, context.handoff[0].timeout).for_nodes(nodes, old_plugin)


def plan_round(context: Context) -> Result:
    """What had to wait for the release, or for the round before."""
    found = _plan(context)[0]
    if found.deliver:
        raise STEP_INEFFECTIVE.refusal(
            f"The delivery ran without an error, but the cluster still needs it: {found.lines[0]}.",
            "Look for another job or controller that changes the same release or object.",
        )
    checked = _line_up(context, found)
    changed = context.acting.patch_nodes(_patches(found.changes))
    node_work = [found.node_work[entry.host] for entry in checked.lineup.entries]
    # A drain may evict the operator itself, so the DaemonSets must be there before it.
    if repartitioned := [work.node for work in node_work if work.mig is not None]:
        _waiter(context).for_nodes(repartitioned, without_manager)
    with context.files.update(Rounds) as rounds:
        waiting = queue_up(context, "handoff", checked.lineup, goes_on=rounds.done > 0)
        rounds.done, rounds.retires_settings = rounds.done + 1, rounds.retires_settings or found.retires_settings
    warn_of_forks(context, waiting)
    return {
        "changed": changed,
        "closing": found.closing,
        "batches": batches(waiting, context.task.vars["ansible_play_batch"]),
        "is_second": rounds.done == 2,
        "has_sequel": rounds.done == 1 and any(not work.drain for work in node_work),
        "retires_settings": rounds.retires_settings,
    }


STEPS: dict[str, Step] = {
    "observe": observe,
    "plan": plan,
    "accept_mounts": accept_mounts,
    "label": label,
    "deliver": deliver,
    "wait_for_adoption": wait_for_adoption,
    "follow": follow,
    "wait_for_plugins": wait_for_plugins,
    "plan_round": plan_round,
    "close_toolkit": close_toolkit,
    "retire_settings": retire_settings,
    "publish": publish,
}
