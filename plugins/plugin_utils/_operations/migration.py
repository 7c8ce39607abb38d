"""`migrate`, `rollback` and `upgrade`: one list of steps, of which the Node's record tells those that are left."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from ...module_utils._cluster import marks
from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes.handoff import OPERAND_SWITCHED_OFF
from ...module_utils._common.findings import Finding, Refusal
from .._clients.node import Result
from .._handoff.proof import once_free, prove
from .._handoff.trial import is_busy
from .._handoff.waiting import Waiter
from .._migration.candidate import Candidate
from .._migration.checkpoints import checkpoint, summary_of
from .._migration.host_access import ModuleHost
from .._migration.host_steps import HostSteps
from .._migration.node_plan import NodePlan, direction_after_failure
from .._migration.plan import Planner
from .._migration.record import MIGRATE, ROLLBACK, UPGRADE, record_of_node
from .._migration.service import must_serve, service_fault
from .._rollout.context import Context, Step
from .._rollout.hardware import refuse_new_faults
from .._rollout.operation import Left, Route
from .._rollout.queue import Entry
from .._rollout.slots import Slots
from .migration_plan import observe_candidate, request_for

_FINISHED = {MIGRATE: "migrated", ROLLBACK: "rolled back", UPGRADE: "upgraded"}
_HOST_STEPS = ("save", "release", "swap", "toolkit", "prove", "settle")


class Migration:
    role = "node_migration"

    def __init__(self, direction: str) -> None:
        self._direction = direction
        # A rollback is the way out of an upgrade that the operator cannot finish.
        self.minds_neighbours = direction != ROLLBACK
        self.on_node: Mapping[str, Step] = {
            **{step: partial(_on_host, step) for step in _HOST_STEPS},
            "observe_again": self._observe_again,
        }
        self.in_cluster: Mapping[str, Step] = {
            "save": _require_operator,
            "verify": _wait_for_service,
            "check": _prove,
        }

    def needs_slot(self, context: Context) -> bool:
        return True

    def observe(self, context: Context, *, undoing: bool) -> None:
        """A lost host matters to a rollback only if there is one."""
        context.files.remove(Candidate, context.host)
        try:
            observe_candidate(context, ROLLBACK if undoing else self._direction)
        except Refusal as refusal:
            if not undoing:
                raise
            context.files.write(_Unread(list(refusal.findings)), context.host)

    def route(self, context: Context, entry: Entry) -> Route:
        return _route(context, entry, self._direction)

    def route_after_failure(self, context: Context, entry: Entry) -> Route:
        nodes = context.looking.around(str(entry.node)).cluster().nodes
        record = record_of_node(nodes[0]) if nodes else None
        direction = direction_after_failure(record, rollback=context.options.rollback_on_failure)
        if direction and context.files.find(Candidate, context.host) is None:
            raise Refusal(*context.files.read(_Unread, context.host).findings)
        return _route(context, entry, direction) if direction else Route()

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        return checkpoint(_node_plan(context), step, context.settings.node_maintenance)

    def summary(self, context: Context, step: str) -> str:
        return summary_of(_node_plan(context), step)

    def finished(self, context: Context) -> str:
        return _FINISHED[self._direction]

    def left(self, context: Context, node: KubeNode | None) -> Left:
        if node is None or not marks.is_unfinished(node.annotations) or (record := record_of_node(node)) is None:
            return Left(is_out=False)
        goes_back = record.direction == ROLLBACK
        return Left(
            is_out=marks.is_out_of_service(node.annotations),
            is_unfinished=True,
            resume_with=ROLLBACK if goes_back else None,
            undo_with=None if goes_back or record.step == "settle" else ROLLBACK,
        )

    def _observe_again(self, context: Context) -> None:
        observe_candidate(context, self._direction, brief=True)


@dataclass(frozen=True)
class _Unread:
    findings: list[Finding]


def _node_plan(context: Context) -> NodePlan:
    return context.files.read(NodePlan, context.host)


def _route(context: Context, entry: Entry, direction: str) -> Route:
    host = context.host
    planner = Planner(request_for(context, direction, [host]), context.looking.around(str(entry.node)))
    planner.plan_node_plans(is_rechecked=True)
    planner.require_permission()
    if host in planner.plan.refused:
        raise Refusal(*planner.plan.refused[host])
    if host not in planner.plan.node_plans:
        return Route(skipped_for=planner.plan.skipped_for.get(host, []), reason=planner.plan.left_out.get(host, ""))
    for warning in planner.drain_warnings(host):
        context.task.warn(warning, host)
    node_plan = _with_resources(planner.plan.node_plans[host], _node_plan(context))
    context.files.write(node_plan, host)
    return Route(node_plan.steps, node_plan.record.direction, is_undo=node_plan.is_undo)


def _with_resources(node_plan: NodePlan, planned: NodePlan) -> NodePlan:
    record = node_plan.record
    if node_plan.leaves_service and not record.resources and planned.record.resources:
        # The plugin is restarting, as after the fleet's preparation.
        before = replace(record.before, served=planned.record.before.served)
        return replace(node_plan, record=replace(record, before=before, resources=planned.record.resources))
    return node_plan


def _on_host(step: str, context: Context) -> Result:
    host = ModuleHost(context.task, context.settings)
    HostSteps(_node_plan(context), host, force=context.settings.node_maintenance.force).run(step)
    return {"changed": True, "waited": host.waited}


def _require_operator(context: Context) -> None:
    """The Node has its record by now, so only a handoff that was already under way can turn the driver off."""
    node_plan = _node_plan(context)
    if node_plan.record.direction != MIGRATE or node_plan.is_undo:
        return
    Slots(context.looking, context.task.say, break_lock=context.settings.gpufleet.break_lock).wait_for_release()
    policy = context.looking.around(node_plan.node).cluster().policy
    if not (policy and policy.driver and policy.toolkit):
        raise OPERAND_SWITCHED_OFF.refusal(
            "The operator's driver or toolkit was turned off again since this run began.", "Run again."
        )


def _wait_for_service(context: Context) -> Result:
    node_plan = _node_plan(context)
    waiter = Waiter(context.looking.around(node_plan.node), context.say, context.handoff[2].verify_timeout)
    waiter.for_nodes([node_plan.node], partial(service_fault, node_plan))
    return {"waited": waiter.waited}


def _prove(context: Context) -> Result:
    """As playbook verify does."""
    node_plan, (stack, __, verify) = _node_plan(context), context.handoff
    member = context.files.read(Candidate, context.host).member
    refuse_new_faults(context, node_plan.record.faults, member)
    if not must_serve(node_plan):
        return {}
    members, cluster = {context.host: member}, context.acting.around(node_plan.node)
    # A node that is restored with its old driver may still have its pods, and must not stay cordoned for that.
    seconds = 0 if node_plan.is_undo else min(verify.verify_timeout, verify.verify_pod_timeout)
    fault = once_free(
        lambda: prove(members, cluster, stack, verify, run_pods=True).get(context.host), seconds, context.say
    )
    if fault and node_plan.is_undo and is_busy(fault):
        fault = replace(fault, severity="warning")
    if fault and fault.severity == "error":
        raise Refusal(fault)
    if fault:
        context.task.warn(fault, context.host)
    return {"waited": cluster.pod_seconds}
