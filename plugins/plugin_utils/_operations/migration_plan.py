"""`migrate`, `rollback` and `upgrade` before the first node leaves service: observe, check, and prepare the fleet."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.host import Host
from ...module_utils._common.paths import MIGRATION
from ...module_utils._node.facts import as_facts
from .._clients.node import Result
from .._clients.task import refusing_lost_host
from .._handoff import cdi_hook
from .._handoff.member import describe_member
from .._handoff.trial import Subject, pod_faults
from .._handoff.waiting import Waiter
from .._migration.candidate import Candidate, describe_candidate, examine
from .._migration.host_access import ModuleHost
from .._migration.host_toolkits import prove_one, stalled_plugin
from .._migration.opt_out_labels import unproven
from .._migration.plan import Plan, Planner, Request
from .._migration.settling import once_settled
from .._node_plan.node import require_root
from .._reports.outcome import Outcome, skipped
from .._rollout.admission import slot_for
from .._rollout.context import Context, Step
from .._rollout.hooks import check_hooks
from .._rollout.preflight import queue_up, warn_of_forks
from .._rollout.queue import Queue
from .._rollout.slots import Slots
from .files import write_additions

_ROLL_SECONDS = 60


@dataclass(frozen=True)
class FleetWork:
    """What the preparation needs of the plan."""

    moving: list[str]
    needs_hook: bool
    witnesses: list[str]


def observe_candidate(context: Context, direction: str, *, brief: bool = False) -> Candidate | None:
    """None for a host without GPUs."""
    (stack, desired, __), query = context.handoff, context.options.selection()
    host = ModuleHost(context.task, context.settings)
    builder = once_settled(partial(host.observe, details=True))
    if not builder.node.pci.managed_gpus and MIGRATION not in builder.node.files:
        return None
    require_root(builder)
    selected = query.selects({**as_facts(builder.node), "name": context.host})
    candidate = describe_candidate(builder, describe_member(builder, stack, desired), direction, selected=selected)
    if candidate.selected and not brief:
        controller = Host().value("/proc/sys/kernel/random/boot_id")
        candidate = examine(candidate, builder, direction, context.options, host, controller)
    context.files.write(candidate, context.host)
    return candidate


def request_for(context: Context, direction: str, hosts: Iterable[str]) -> Request:
    found = {host: context.files.find(Candidate, host) for host in hosts}
    stack, __, verify = context.handoff
    candidates = {host: candidate for host, candidate in found.items() if candidate}
    advisories = context.settings.gpufleet.advisories
    return Request(direction, candidates, stack, verify, context.options, context.command(), advisories)


def observe(context: Context) -> Result:
    """A host's refusal waits for the last play, so that it has its row in the table."""
    __ = context.settings, context.handoff, context.options.selection()
    check_hooks(context)
    context.files.remove(Candidate, context.host)
    outcome = Outcome()
    try:
        with refusing_lost_host():
            outcome.has_gpus = observe_candidate(context, context.task.args["direction"]) is not None
    except Refusal as refusal:
        outcome.refuse(refusal.findings)
    context.files.write(outcome, context.host)
    return {"has_gpus": outcome.has_gpus and outcome.error is None}


def plan(context: Context) -> Result:
    task, direction = context.task, context.task.args["direction"]
    peeks = Slots(context.looking, task.say, break_lock=context.settings.gpufleet.break_lock)
    # A release that another job is changing looks stuck.
    peeks.wait_for_release()
    planner = Planner(request_for(context, direction, task.vars["ansible_play_hosts"]), context.looking)
    found = planner.plan_fleet(None if task.check_mode else context.acting)
    waiting = queue_up(context, direction, planner.lineup)
    if waiting.entries:
        # Refuses before the fleet is prepared, if nodes that nobody brings back fill the limit.
        peeks.attempt(slot_for(context, waiting, waiting.entries[:1], "cordon"))
    for warning in found.warnings:
        task.warn(warning)
    if found.lines:
        task.say("\n".join(found.lines))
    warn_of_forks(context, waiting)
    _note(context, found)
    context.files.write(FleetWork(found.moving, found.needs_hook, found.witnesses))
    can_start = (
        any(node_plan.resumed for node_plan in found.node_plans.values()) or not context.options.is_past_deadline()
    )
    return {
        **({"diff": {"prepared": found.diff}} if found.diff and task.diff else {}),
        "changed": task.check_mode and bool(found.node_plans or found.applies_hook),
        "prepares": bool(found.moving or found.applies_hook) and can_start and not task.check_mode,
    }


def _note(context: Context, found: Plan) -> None:
    files = context.files
    for host, node_plan in found.node_plans.items():
        files.write(node_plan, host)
        files.write(Outcome("planned"), host)
    for host, reason in found.left_out.items():
        files.write(Outcome(f"nothing to do: {reason}"), host)
    for host, pods in found.skipped_for.items():
        files.write(Outcome(skipped(pods), skipped_for=pods), host)
    for host, findings in found.refused.items():
        with files.update(Outcome, host) as outcome:
            outcome.refuse(findings)


def prepare(context: Context) -> Result:
    """Plans afresh under the lock, and so that the values are never stored."""
    task, work, stack = context.task, context.files.read(FleetWork), context.handoff[0]
    request = request_for(context, task.args["direction"], task.vars["ansible_play_hosts"])
    waiter = Waiter(context.looking, task.say, stack.timeout)
    with Slots(context.acting, task.say, break_lock=context.settings.gpufleet.break_lock).on_release(stack.timeout):
        planner = Planner(request, context.looking)
        moving = [placed for placed in planner.seen if placed.host in work.moving]
        preparation = planner.preparation(moving)
        setup = preparation.enablement.setup if preparation else None
        hook = cdi_hook.running_hook(planner.cluster, setup) if work.needs_hook else None
        changed = bool(hook and context.acting.ensure_objects([cdi_hook.daemon_set(hook)]))
        if preparation is None:
            return {"changed": changed}
        preparation.label_nodes(context.acting)
        if hook:
            cdi_hook.await_hook(hook, planner.cluster, waiter)
        preparation.deliver(context.acting)
    changed = changed or bool(preparation.delivers or preparation.opt_outs.labels or preparation.opt_outs.confine)
    if preparation.pending:
        written = write_additions(context, preparation.files, stack, has_users_values=True)
        task.warn(preparation.pending)
        call_off(context)
        return {"changed": changed or bool(written), **({"diff": written} if task.diff else {})}
    nodes, earlier = [placed.node.name for placed in moving], [each.name for each in planner.cluster.operands]
    if faults := waiter.until_none(partial(unproven, preparation.opt_outs, nodes, earlier)):
        raise Refusal(*faults)
    if stalled := stalled_plugin(work.witnesses, Waiter(context.looking, task.say, _ROLL_SECONDS)):
        task.say(f"Restarting pod {stalled.name}, which the operator has not yet updated")
        context.acting.pass_checkpoint(Checkpoint(stalled.node, restart_pods=[stalled.name]))
    for warning in prove_one(work.witnesses, waiter, partial(_run_test_pod, context, planner)):
        task.warn(warning)
    return {"changed": changed or bool(stalled)}


def call_off(context: Context) -> None:
    for host in context.files.read(Queue).pending:
        context.files.write(Outcome("waits for the values"), host)
    context.files.write(Queue())


def _run_test_pod(context: Context, planner: Planner, cluster: Cluster, node: KubeNode) -> Finding | None:
    context.task.say(f"Running a test pod on Node {node.name}, which has its own toolkit")
    version = next((each.member.driver_version for each in planner.seen if each.node.name == node.name), None)
    subject, (stack, __, verify) = (
        Subject(node, version or node.labels.get("nvidia.com/cuda.driver-version.full")),
        context.handoff,
    )
    return pod_faults({node.name: subject}, cluster, context.acting, stack, verify).get(node.name)


STEPS: dict[str, Step] = {"observe": observe, "plan": plan, "prepare": prepare}
