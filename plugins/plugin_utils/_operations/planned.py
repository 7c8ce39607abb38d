"""What `patch`, `repair`, `retire` and the upgrade of the operator's driver share: each host plans by itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.matching import mig_loss
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes.node import REBOOT_UNSAFE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._node.facts import as_facts
from .._clients.node import Result
from .._clients.task import refusing_lost_host
from .._handoff.member import Member, Placed, describe_member, place
from .._migration.record import record_of_host
from .._node_plan import absence, outside_work
from .._node_plan.builder import PlanBuilder
from .._node_plan.downtime import Downtime, downtime_of
from .._node_plan.node import require_root, unmanaged_partitions
from .._reports.outcome import Outcome
from .._rollout.context import Context, Step
from .._rollout.hooks import check_hooks
from .._rollout.lineup import check_downtimes, note_checked
from .._rollout.preflight import queue_up, warn_of_forks
from .._rollout.progress import Boots
from .._settings.handoff import NodeSettings, StackSettings
from .maintenance import BEFORE_THE_CHANGE, Maintained, Maintenance
from .members import look


@dataclass(frozen=True)
class HostWork:
    """What one host would leave service for."""

    downtime: Downtime
    member: Member
    warnings: list[Finding] = field(default_factory=list)
    # The variables that it lacks.
    permissions: list[str] = field(default_factory=list)
    diff: str = ""


@dataclass(frozen=True)
class NoWork:
    reason: str
    warnings: list[Finding] = field(default_factory=list)


class Planned(Maintenance):
    keeps_node = True
    # Here, step `change` only checks the lock.
    harmless_steps = (*BEFORE_THE_CHANGE, "change")
    # Whether the node's MIG instances must come back after a reboot.
    minds_partitions = True
    # Where another operation has its playbook's name.
    queue_name = ""
    runs_test_pod = True
    # Whether it works on a node that another playbook has not finished with.
    takes_held_nodes = False

    def examine(self, context: Context, builder: PlanBuilder) -> HostWork | NoWork:
        """For the plan, and again when the node has its slot. May refuse."""
        raise NotImplementedError

    def check_run(self, context: Context) -> None:
        """Refuses variables or a choice of hosts, before any host is read."""

    def review(self, context: Context, fleet: Mapping[str, HostWork]) -> Mapping[str, HostWork | NoWork | Finding]:
        """Once, with the cluster at hand. Returns what it changes, and an error for a host that it refuses."""
        return {}

    def concerns(self, builder: PlanBuilder) -> bool:
        return bool(builder.node.pci.managed_gpus)

    def look(self, context: Context) -> PlanBuilder:
        builder = look(context)
        context.files.write(Boots(builder.node.system.boot_id), context.host)
        return builder

    def downtime(self, context: Context, builder: PlanBuilder) -> Downtime | None:
        work = self.examine(context, builder)
        if isinstance(work, HostWork) and work.permissions:
            raise _not_permitted(context, work)
        return work.downtime if isinstance(work, HostWork) else None

    def observe_again(self, context: Context) -> None:
        with context.files.update(Maintained, context.host) as state:
            state.member = describe_member(self.look(context), StackSettings(), NodeSettings())

    def boot_id(self, context: Context) -> str:
        return context.files.read(Boots, context.host).boot_id

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        """A node may reboot more than once, and a boot may be what has brought its kubelet down."""
        wanted = replace(super().checkpoint(context, node, step), rescuing=step in ("change", "reboot"))
        return replace(wanted, old_boot_id=self.boot_id(context)) if step == "booted" else wanted

    def work(
        self,
        context: Context,
        builder: PlanBuilder,
        lines: list[str],
        *,
        reboots: bool,
        drains: bool = True,
        stops_gpus: bool = False,
    ) -> HostWork:
        """With the checks and the permissions that such an outage needs."""
        node, fleet = builder.node, builder.settings.gpufleet
        if reboots and outside_work.is_controller(node):
            raise REBOOT_UNSAFE.refusal("ansible-playbook runs on this node.", "Run from another machine.")
        if (reboots or stops_gpus) and (users := outside_work.before_outage(builder)):
            raise Refusal(*users)
        builder.mig_at_risk = unmanaged_partitions(builder) if (reboots or stops_gpus) and self.minds_partitions else {}
        if builder.mig_at_risk and not node.kubelet.cluster_member:
            raise Refusal(mig_loss(builder.mig_at_risk))
        is_permitted = fleet.allow_reboot or (not reboots and (fleet.allow_restart or not drains))
        needed = [] if is_permitted else ["gpufleet_allow_reboot" if reboots else "gpufleet_allow_restart"]
        downtime = downtime_of(builder, lines, drains=drains, operation=self.name)
        if self.runs_test_pod:
            downtime = replace(downtime, test_namespace=context.handoff[2].verify_namespace)
        return HostWork(downtime, describe_member(builder, *context.handoff[:2]), permissions=needed)

    def steps(self) -> dict[str, Step]:
        return {"observe": partial(observe, self), "plan": partial(plan, self)}


def placed_in(cluster: Cluster, fleet: Mapping[str, HostWork]) -> dict[str, Placed]:
    """The queue refuses a host without a Node."""
    return {each.host: each for each in place({host: work.member for host, work in fleet.items()}, cluster)[0]}


def note_work(operation: Planned, context: Context, builder: PlanBuilder) -> None:
    require_root(builder)
    if not operation.takes_held_nodes and (migration := record_of_host(builder.node)) and migration.step != "done":
        raise codes.MIGRATION_UNFINISHED.refusal(
            f"A run of {migration.direction} has not finished with the node.",
            f"Run gpufleet.nvidia.{migration.direction} again, or gpufleet.nvidia.rollback.",
        )
    downtime, query = downtime_of(builder, [], drains=False, operation=operation.name), context.options.selection()
    must_finish = absence.left_to(builder.node, None) == operation.name
    if downtime.left_to and not operation.takes_held_nodes:
        note(context, context.host, NoWork(f"{downtime.left_to} has not finished with it"))
    elif must_finish or query.is_empty or query.selects({**as_facts(builder.node), "name": context.host}):
        note(context, context.host, operation.examine(context, builder))
    else:
        note(context, context.host, NoWork("not selected"))


def observe(operation: Planned, context: Context) -> Result:
    """A host's refusal waits for the last play, so that it has its row in the table."""
    __ = context.settings, context.handoff, context.options.selection()
    operation.check_run(context)
    context.files.remove(HostWork, context.host)
    context.files.write(Outcome(), context.host)
    try:
        with refusing_lost_host():
            builder = operation.look(context)
            if not operation.concerns(builder):
                context.files.write(Outcome(has_gpus=False), context.host)
                return {"has_work": False}
            note_work(operation, context, builder)
    except Refusal as refusal:
        with context.files.update(Outcome, context.host) as outcome:
            outcome.refuse(refusal.findings)
    return {"has_work": context.files.find(HostWork, context.host) is not None}


def note(context: Context, host: str, found: HostWork | NoWork | Finding) -> None:
    context.files.remove(HostWork, host)
    with context.files.update(Outcome, host) as outcome:
        if isinstance(found, Finding):
            outcome.refuse([found])
        elif isinstance(found, HostWork):
            context.files.write(found, host)
        else:
            outcome.text, outcome.findings = f"nothing to do: {found.reason}", list(found.warnings)
    for warning in found.warnings if isinstance(found, NoWork) else ():
        context.task.warn(warning, host)


def plan(operation: Planned, context: Context, *, goes_on: bool = False) -> Result:
    """With `goes_on`, the run has had another rollout before."""
    task, files = context.task, context.files
    check_hooks(context)
    for host, found in operation.review(context, fleet_of(context)).items():
        note(context, host, found)
    fleet = fleet_of(context)
    for host, work in fleet.items():
        for warning in work.warnings:
            task.warn(warning, host)
        with files.update(Outcome, host) as outcome:
            outcome.findings, outcome.permissions = list(work.warnings), work.permissions
    checked = check_downtimes(context.looking, {host: work.downtime for host, work in fleet.items()})
    for host, lines in checked.lines.items():
        task.say("\n  ".join([f"{host}:", *lines]))
    if not task.check_mode:
        denied = [each for each in checked.lineup.entries if fleet[each.host].permissions]
        checked.refused |= {each.host: list(_not_permitted(context, fleet[each.host]).findings) for each in denied}
        checked.lineup.entries = [each for each in checked.lineup.entries if each not in denied]
    note_checked(context, checked)
    warn_of_forks(context, queue_up(context, operation.queue_name or operation.name, checked.lineup, goes_on=goes_on))
    diffs = [{"prepared": f"{host}:\n{work.diff}"} for host, work in fleet.items() if work.diff and task.diff]
    return {"changed": task.check_mode and bool(checked.lineup.entries), **({"diff": diffs} if diffs else {})}


def fleet_of(context: Context) -> dict[str, HostWork]:
    found = {host: context.files.find(HostWork, host) for host in context.task.vars["ansible_play_hosts_all"]}
    return {host: work for host, work in found.items() if work}


def _not_permitted(context: Context, work: HostWork) -> Refusal:
    what = "reboots" if "gpufleet_allow_reboot" in work.permissions else "drains"
    return codes.PERMISSION_MISSING.refusal(
        f"The node is left as it is: this run {what} it, which is not permitted.",
        f"Run: {context.command()(*work.permissions)}",
    )
