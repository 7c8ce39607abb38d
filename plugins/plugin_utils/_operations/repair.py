"""`repair`: evidence, then the mildest step that may end a node's fault, and quarantine where none does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ...module_utils._cluster import cordon
from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes.cluster import ROLLOUT_HALTED
from ...module_utils._common.codes.repair import NODE_QUARANTINED
from ...module_utils._common.findings import Refusal
from ...module_utils._common.paths import REPAIR
from ...module_utils._driver.health import next_boot_finding
from ...module_utils._hardware.health import REBOOT
from .._clients.node import Result
from .._handoff.member import describe_member
from .._migration.target_state import refuse_broken_config
from .._node_plan import absence
from .._node_plan.builder import PlanBuilder
from .._node_plan.downtime import Downtime, downtime_of
from .._node_plan.node import unmanaged_partitions
from .._node_plan.sysext.plan import reboot_blocker
from .._repair.holder import Holder, holder_of_host, holder_with_node
from .._repair.ladder import Means, symptoms_of
from .._repair.record import ANNOTATION, parse_record, record_of
from .._repair.steps import RepairSteps
from .._repair.triage import WITHHELD, Case
from .._rollout.context import Context, Step
from .._rollout.operation import Left, Route
from .._rollout.progress import NodeProgress
from .._rollout.queue import Entry
from . import repair_plan
from .maintenance import BACK_IN_SERVICE, Maintained, planned_downtime
from .planned import HostWork, NoWork, Planned, observe

_SUMMARIES = {
    "take_up": "choose the steps",
    "before_reset": "take the GPU monitors off the node",
    "reset": "reset the GPU",
    "before_reboot": "note the reboot",
    "note_on_host": "note the attempt",
    "conclude": "judge the node",
    "quarantine": "put it in quarantine",
}
_Work = Callable[[RepairSteps], "Result | None"]
_IN_CLUSTER: Mapping[str, _Work] = {
    "take_up": RepairSteps.take_up,
    "before_reset": RepairSteps.before_reset,
    "before_reboot": RepairSteps.before_reboot,
    "verify": RepairSteps.restart_stack,
    "conclude": RepairSteps.conclude,
    "uncordon": RepairSteps.close,
    "quarantine": RepairSteps.quarantine,
}
_ON_NODE: Mapping[str, _Work] = {"reset": RepairSteps.reset, "note_on_host": RepairSteps.note_on_host}


class Repair(Planned):
    role = "node_repair"
    name = "repair"
    # A fault may be why it is held.
    takes_held_nodes = True

    def __init__(self) -> None:
        super().__init__()
        self.in_cluster = {**self.in_cluster, **{step: partial(_take, work) for step, work in _IN_CLUSTER.items()}}
        self.on_node = {**self.on_node, **{step: partial(_take, work) for step, work in _ON_NODE.items()}}

    def check_run(self, context: Context) -> None:
        repair_plan.settings(context)

    def concerns(self, builder: PlanBuilder) -> bool:
        """Its only card may be the one that is gone."""
        return bool(builder.node.pci.managed_gpus or builder.node.files or builder.node.driver.off_bus)

    def look(self, context: Context) -> PlanBuilder:
        builder = super().look(context)
        context.files.remove(Holder, context.host)
        if holder := holder_of_host(builder.node):
            context.files.write(holder, context.host)
        return builder

    def downtime(self, context: Context, builder: PlanBuilder) -> Downtime | None:
        downtime = super().downtime(context, builder)
        return downtime and context.files.read(Case, context.host).as_its_own(downtime)

    def examine(self, context: Context, builder: PlanBuilder) -> HostWork | NoWork:
        """Only the cluster can tell that a node has no work, so every one is put up for `triage`."""
        member, known = describe_member(builder, *context.handoff[:2]), context.files.find(Case, context.host)
        symptoms = symptoms_of(member)
        is_under_way = context.files.find(NodeProgress, context.host) is not None
        if known and is_under_way:
            withheld = [each for each in known.symptoms if each.cause == WITHHELD]
            case = replace(known, member=member, symptoms=symptoms or withheld)
        else:
            record = parse_record(builder.node.files.get(REPAIR), REPAIR).in_boot(member.system.boot_id)
            case = Case(
                member,
                _means(builder, check_mode=context.task.check_mode),
                record,
                symptoms,
                holder=context.files.find(Holder, context.host),
                not_ours=None if symptoms else member.driver_fault,
            )
        case = replace(case, is_unfinished=absence.left_to(builder.node, None) == self.name)
        context.files.write(case, context.host)
        try:
            if case.ladder.steps:
                return self.work(context, builder, [], reboots=REBOOT in case.ladder.steps, stops_gpus=True)
        except Refusal as refusal:
            if is_under_way:
                raise
            # For `triage` to refuse it, so that its evidence is saved.
            context.files.write(replace(case, obstacles=list(refusal.findings)), context.host)
        # The cluster may yet show a fault that needs a reboot.
        has_instances = member.details is not None and member.details.mig_instances
        builder.mig_at_risk = unmanaged_partitions(builder) if has_instances else {}
        return HostWork(downtime_of(builder, [], drains=False, operation=self.name), member)

    def needs_slot(self, context: Context) -> bool:
        return context.files.read(Case, context.host).has_slot

    def route(self, context: Context, entry: Entry) -> Route:
        case, downtime = context.files.read(Case, context.host), planned_downtime(context)
        holder = context.files.find(Holder, context.host)
        if entry.node:
            # Another job may have tried something while this one waited.
            node = context.looking.around(entry.node).cluster().nodes[0]
            case = replace(case, record=record_of(node).in_boot(case.member.system.boot_id))
            context.files.write(case, context.host)
            holder = holder_with_node(holder, node)
        if not (case.symptoms or case.is_open):
            return Route(reason="its fault has gone")
        needs_drain = bool(case.ladder.steps) and not downtime.drains
        if needs_drain or holder != case.holder or (not case.has_slot and (downtime.drains or downtime.unfinished)):
            raise ROLLOUT_HALTED.refusal("The node has changed since the plan.", "Run again.")
        route = super().route(context, entry) if downtime.drains else Route(["change", *BACK_IN_SERVICE], self.name)
        steps = [step for step in route.steps if step != "verify"]
        return replace(route, steps=[step for step in steps if not holder or step in ("change", "settle")])

    def route_after_failure(self, context: Context, entry: Entry) -> Route:
        """A node that cannot be drained is as broken as before."""
        progress = context.files.read(NodeProgress, context.host)
        if not progress.failures or progress.step in ("slot", "save"):
            return super().route_after_failure(context, entry)
        return (
            Route()
            if progress.step in ("uncordon", "settle")
            else Route(["quarantine", "settle"], self.name, is_undo=True)
        )

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        """The boot that was last seen is the one before a reboot, after which step `booted` has waited."""
        wanted, case = super().checkpoint(context, node, step), context.files.read(Case, context.host)
        wanted = replace(wanted, purpose=case.holder.purpose, daemon_sets=[]) if case.holder else wanted
        return replace(wanted, boot_id=None) if REBOOT in case.taken else wanted

    def summary(self, context: Context, step: str) -> str:
        return _SUMMARIES.get(step) or super().summary(context, step)

    def check(self, context: Context) -> Result:
        member = context.files.read(Maintained, context.host).member or context.files.read(Case, context.host).member
        return RepairSteps(context).check(member, repair_plan.settings(context).level)

    def settle(self, context: Context) -> Result:
        RepairSteps(context).note_on_host()
        return {} if context.files.read(Case, context.host).holder else super().settle(context)

    def finished(self, context: Context) -> str:
        case = context.files.read(Case, context.host)
        word = f"repaired by a {case.taken[-1]}" if case.taken else "well" if case.holder else "released"
        return f"{word}; now run {case.holder.playbook}" if case.holder else word

    def left(self, context: Context, node: KubeNode | None) -> Left:
        case, failures = context.files.read(Case, context.host), context.files.read(NodeProgress, context.host).failures
        if case.holder and any(each.code == NODE_QUARANTINED.name for failure in failures for each in failure.findings):
            return Left(is_out=True, outcome=case.word_for_quarantine)
        if case.record.quarantined is not None and not (
            node and (cordon.ANNOTATION in node.annotations or ANNOTATION not in node.annotations)
        ):
            return Left(is_out=False, outcome=case.word_for_quarantine)
        return super().left(context, node)

    def steps(self) -> dict[str, Step]:
        return {"observe": partial(observe, self), **repair_plan.steps(self)}


def _take(work: _Work, context: Context) -> Result:
    return {"changed": True, **(work(RepairSteps(context)) or {})}


def _means(builder: PlanBuilder, *, check_mode: bool) -> Means:
    """Check mode needs no permission, and shows every step."""
    node, fleet = builder.node, builder.settings.gpufleet
    blocker = reboot_blocker(builder) or next_boot_finding(node.kernel, node.driver, converging=False)
    try:
        refuse_broken_config(node)
    except Refusal as refusal:
        blocker = refusal.findings[0]
    # A virtual machine is restarted instead. The reset is a module's work, which a node without Python cannot run.
    is_virtual = node.hardware is not None and node.hardware.virtualization not in (None, "bare_metal")
    may_reboot = fleet.allow_reboot or check_mode
    return Means(
        fleet.allow_restart or may_reboot,
        may_reboot,
        is_virtual or node.sysext is not None,
        blocker.message if blocker else None,
    )
