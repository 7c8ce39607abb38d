"""What `site`, `reboot`, `handoff` and role node_maintenance share.

Their work is derived from the node in each run, so they keep no record of their steps on the Node.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from ...module_utils._cluster import cordon
from ...module_utils._cluster.checkpoint import Checkpoint, Drain
from ...module_utils._cluster.drain_check import Needs
from ...module_utils._cluster.losses import data_finding
from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes.audit import MIG_INSTANCES_MISSING
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.paths import IN_MAINTENANCE
from ...module_utils._hardware.changes import KnownFault, known_faults
from .._clients.decode import decode
from .._clients.node import Result
from .._clients.shell.changes import operation, perform
from .._handoff.member import OPERATOR, Member, describe_member, place
from .._handoff.proof import first_fault, pending_faults
from .._handoff.waiting import Waiter, without_validator
from .._node_plan.builder import PlanBuilder
from .._node_plan.downtime import Downtime
from .._rollout.context import Context, Step
from .._rollout.hardware import refuse_new_faults
from .._rollout.lineup import blockers_of
from .._rollout.operation import Left, Route
from .._rollout.progress import NodeProgress
from .._rollout.queue import Entry, Queue
from .._settings.handoff import NodeSettings, StackSettings

_SUMMARIES = {
    "save": "note the maintenance on the host, and download",
    "cordon": "cordon",
    "before_drain": "run the tasks before the drain",
    "drain": "drain",
    "change": "change the node",
    "reboot": "reboot",
    "booted": "wait for the kubelet",
    "verify": "verify",
    "before_uncordon": "run the tasks before the uncordon",
    "uncordon": "restore the cordon's state",
    "settle": "let the DaemonSets recover",
}
BEFORE_THE_CHANGE = ("slot", "save", "cordon", "before_drain", "drain")
BACK_IN_SERVICE = ["before_uncordon", "uncordon", "settle"]


@dataclass
class Maintained:
    """A node as it was when its slot came, and as it was last seen."""

    downtime: Downtime | None = None
    member: Member | None = None
    was_healthy: bool = False
    # Whether a drain is requested of a Node that already has our cordon.
    was_out: bool = False
    daemon_sets: list[str] = field(default_factory=list)
    # None where its hardware is not judged.
    faults: list[KnownFault] | None = None


class Maintenance:
    role = "node_rollout"
    minds_neighbours = True
    name = "maintenance"
    # Whether no other playbook may put the node back in service once this one has begun.
    keeps_node = False
    harmless_steps: Sequence[str] = BEFORE_THE_CHANGE

    def __init__(self) -> None:
        self.on_node: Mapping[str, Step] = {
            "save": self.save,
            "observe_again": self.observe_again,
            "settle": self.settle,
        }
        self.in_cluster: Mapping[str, Step] = {"verify": _wait_for_stack, "check": self.check}

    def look(self, context: Context) -> PlanBuilder:
        raise NotImplementedError

    def downtime(self, context: Context, builder: PlanBuilder) -> Downtime | None:
        """From the node as it is now."""
        raise NotImplementedError

    def finished(self, context: Context) -> str:
        raise NotImplementedError

    def needs_slot(self, context: Context) -> bool:
        return True

    def observe(self, context: Context, *, undoing: bool) -> None:
        if not undoing:
            builder = self.look(context)
            downtime, member = self.downtime(context, builder), _member(builder)
            context.files.write(Maintained(downtime, member, faults=_faults_before(downtime, member)), context.host)

    def route(self, context: Context, entry: Entry) -> Route:
        with context.files.update(Maintained, context.host) as state:
            if (downtime := state.downtime) is None or downtime.left_to:
                return Route(reason="its work is done")
            if entry.node and downtime.request != "in_service" and (pods := _check_node(context, entry.node, state)):
                return Route(skipped_for=pods)
            if entry.node and downtime.request == "drained":
                nodes = context.looking.around(entry.node).cluster().nodes
                state.was_out = any(each.cordoned and cordon.ANNOTATION in each.annotations for each in nodes)
        if downtime.request:
            steps = ["cordon", "before_drain", "drain"] if downtime.drains else ["verify", *BACK_IN_SERVICE]
        else:
            leaving = ["save", "cordon", "before_drain", "drain"] if downtime.drains else []
            steps = [
                *leaving,
                "change",
                "verify",
                *(BACK_IN_SERVICE if downtime.drains or downtime.unfinished else ["settle"]),
            ]
        return Route(steps, self.name)

    def route_after_failure(self, context: Context, entry: Entry) -> Route:
        """Until the change, nothing has happened to the node but its drain."""
        downtime, progress = planned_downtime(context), context.files.read(NodeProgress, context.host)
        if downtime.unfinished or not downtime.drains or progress.step not in self.harmless_steps:
            return Route()
        if context.files.read(Maintained, context.host).was_out:
            return Route()
        return Route(BACK_IN_SERVICE, self.name, is_undo=True)

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        state, downtime = context.files.read(Maintained, context.host), planned_downtime(context)
        rules, is_undo = context.settings.node_maintenance, context.files.read(NodeProgress, context.host).route.is_undo
        is_out = downtime.drains and not is_undo and step not in ("save", "settle")
        drain = Drain(downtime.rules, rules.drain_timeout, step != "drain", downtime.may_skip and step == "drain")
        return Checkpoint(
            node=node,
            service=cordon.IN if step == "uncordon" else cordon.OUT if is_out else None,
            purpose=cordon.REQUESTED if downtime.request else cordon.MAINTENANCE,
            drain=drain if is_out and step in ("drain", "change", "reboot") else None,
            old_boot_id=downtime.boot_id if step == "booted" else None,
            boot_id=self.boot_id(context) if step == "verify" else None,
            # After the uncordon, since a DaemonSet may need a pod that has no other node to run on.
            daemon_sets=state.daemon_sets if step == "settle" and not is_undo else [],
            timeout=rules.ready_timeout,
        )

    def boot_id(self, context: Context) -> str:
        return planned_downtime(context).boot_id

    def summary(self, context: Context, step: str) -> str:
        return _SUMMARIES[step]

    def left(self, context: Context, node: KubeNode | None) -> Left:
        progress = context.files.read(NodeProgress, context.host)
        if node and node.cordoned and cordon.ANNOTATION in node.annotations:
            return Left(is_out=True, is_unfinished=True)
        # A runtime that did not come back, or a host outside a cluster, is as unavailable as a cordoned Node.
        return Left(is_out=not progress.at_end and progress.step not in (*BEFORE_THE_CHANGE, "settle"))

    def save(self, context: Context) -> Result:
        state = context.files.read(Maintained, context.host)
        record = {
            **planned_downtime(context).record,
            "was_healthy": state.was_healthy,
            "faults": None if state.faults is None else [asdict(each) for each in state.faults],
            "operation": self.name if self.keeps_node else None,
            "notes": self.notes(context),
        }
        perform(context.task.shell, [operation("write", IN_MAINTENANCE, json.dumps(record))])
        return {"changed": True}

    def notes(self, context: Context) -> Result:
        """What a later run must know of the node as it was."""
        return {}

    def check(self, context: Context) -> Result:
        state = context.files.read(Maintained, context.host)
        # First, because the plugin withholds a GPU with a fault, and the wait for it would be in vain.
        if state.member and state.faults is not None:
            refuse_new_faults(context, state.faults, state.member)
        return _check_health(context)

    def settle(self, context: Context) -> Result:
        downtime = planned_downtime(context)
        is_noted = downtime.unfinished or (downtime.drains and not downtime.request)
        if is_noted:
            perform(context.task.shell, [operation("remove", IN_MAINTENANCE)])
        return {"changed": is_noted}

    def observe_again(self, context: Context) -> None:
        with context.files.update(Maintained, context.host) as state:
            if state.was_healthy or state.faults is not None:
                state.member = _member(self.look(context))


def planned_downtime(context: Context) -> Downtime:
    downtime = context.files.read(Maintained, context.host).downtime
    if downtime is None:
        raise AssertionError("a node without work has no steps")
    return downtime


def _member(builder: PlanBuilder) -> Member:
    """With handoff's defaults: a node that differs from its variables still serves pods."""
    return describe_member(builder, StackSettings(), NodeSettings())


def _faults_before(downtime: Downtime | None, member: Member) -> list[KnownFault] | None:
    if downtime is None or downtime.request or downtime.loses_driver or not (downtime.drains or downtime.unfinished):
        return None
    stored = downtime.record.get("faults")
    return known_faults(member.hardware) if stored is None else [decode(KnownFault, each) for each in stored]


def _check_node(context: Context, node: str, state: Maintained) -> list[str]:
    """Notes what must come back, and returns the pods for which the node is skipped."""
    downtime = planned_downtime(context)
    needs = Needs(is_rechecked=True, test_namespace=downtime.test_namespace, tainted=False)
    drain_check = context.looking.drain_checks({node: downtime.rules}, needs)[node]
    if downtime.drains and drain_check.awaited and downtime.may_skip:
        return drain_check.awaited
    data = [data_finding({node: drain_check.with_data})] if drain_check.with_data else []
    if downtime.drains and (blockers := blockers_of(downtime, drain_check) + data):
        raise Refusal(*blockers)
    for warning in drain_check.warnings if downtime.drains else ():
        context.task.warn(warning, context.host)
    state.daemon_sets = [] if downtime.loses_driver else drain_check.daemon_sets + drain_check.operands
    # A fault that it had before is not this run's. Without another Node, its pods may need those that it evicts.
    is_judged = not (downtime.request or downtime.loses_driver or context.files.read(Queue).is_single_node)
    has_gpus = state.member is not None and state.member.runs_containers
    # For a node that an earlier run has left, "before" is before that run.
    state.was_healthy = (is_judged and has_gpus) and (
        bool(downtime.record.get("was_healthy"))
        or _fault(context, state.member, context.looking.around(node).cluster()) is None
    )
    return []


def _fault(context: Context, member: Member | None, cluster: Cluster) -> Finding | None:
    fleet = place({context.host: member}, cluster)[0] if member and member.runs_containers else []
    fault = first_fault(fleet[0], cluster) if fleet else None
    is_accepted = context.settings.node_maintenance.accept_mig_loss
    return None if fault and is_accepted and fault.code == MIG_INSTANCES_MISSING.name else fault


def _waiter(context: Context, node: str, member: Member) -> Waiter:
    """The operator builds its driver anew after a reboot."""
    ready_timeout = context.settings.node_maintenance.ready_timeout
    seconds = max(ready_timeout, context.handoff[2].verify_timeout) if member.driver == OPERATOR else ready_timeout
    return Waiter(context.looking.around(node), context.say, seconds)


def _wait_for_stack(context: Context) -> Result:
    """The host shows the operator's driver and toolkit only once their pods are back."""
    state, node = context.files.read(Maintained, context.host), context.files.read(Queue).entry(context.host).node
    if not (node and state.was_healthy and state.member and OPERATOR in (state.member.driver, state.member.toolkit)):
        return {}
    waiter = _waiter(context, node, state.member)
    waiter.for_nodes([node], without_validator)
    return {"waited": waiter.waited}


def _check_health(context: Context) -> Result:
    state, node = context.files.read(Maintained, context.host), context.files.read(Queue).entry(context.host).node
    if not (node and state.was_healthy and state.member):
        return {}
    waiter = _waiter(context, node, state.member)
    waiter.until_none(partial(pending_faults, {context.host: state.member}))
    if waiter.last_seen and (fault := _fault(context, state.member, waiter.last_seen)):
        raise Refusal(replace(fault, message=f"The node was healthy before. {fault.message}"))
    return {"waited": waiter.waited}
