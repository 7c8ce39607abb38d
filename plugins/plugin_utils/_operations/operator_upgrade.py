"""`upgrade` on nodes with the operator's driver: its own upgrade is kept off, and we replace each driver pod."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from ...module_utils._cluster import cordon
from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes.handoff import OPERATOR_DRIVER_OUTDATED
from ...module_utils._common.codes.migration import MIGRATION_UNSUPPORTED, OLD_DRIVER_REMAINS
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver import owner
from .._clients.node import Result
from .._handoff import driver_hold, driver_upgrade
from .._handoff.running_driver import configured_version, driver_object, runs_other_version, with_users_driver
from .._handoff.waiting import Waiter
from .._migration import driver_pods
from .._migration.candidate import Candidate
from .._migration.driver_version import VersionChange
from .._node_plan import absence
from .._node_plan.builder import PlanBuilder
from .._reports.outcome import Outcome
from .._reports.tables import abridge
from .._rollout.context import Context, Step
from .._rollout.operation import Route
from .._rollout.progress import NodeProgress
from .._rollout.queue import Entry, Queue
from .._rollout.slots import Slots
from .files import write_additions
from .final_test import could_not_run, offered_now, run_final_test
from .maintenance import BACK_IN_SERVICE, Maintained, planned_downtime
from .migration_plan import call_off
from .planned import HostWork, NoWork, Planned, note, observe, placed_in, plan

_SUMMARIES = {"replace_pod": "replace the driver pod", "go_back": "put the old version back"}
_UPTAKE_SECONDS = 120


@dataclass(frozen=True)
class Before:
    """The node as its upgrade found it. The host's record keeps this for a later run."""

    version: str
    resources: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Replaced:
    """The version that this run has taken out of the values."""

    version: str


@dataclass(frozen=True)
class Told:
    """That this run has held the Nodes, and whether a version that it has asked for is yet to be applied."""

    is_pending: bool


class OperatorUpgrade(Planned):
    role = "node_migration"
    name = "upgrade"
    queue_name = "driver_upgrade"

    def __init__(self) -> None:
        super().__init__()
        self.in_cluster = {**self.in_cluster, "replace_pod": _replace_pod, "go_back": _go_back}

    def examine(self, context: Context, builder: PlanBuilder) -> HostWork | NoWork:
        node, wanted = builder.node, _wanted(context)
        loaded, record = node.driver.loaded.version if node.driver.loaded else "", absence.stored_record(node)
        if _is_version(loaded, wanted) and not record:
            return NoWork("up to date")
        # A precompiled driver is named by its branch.
        first = Before(loaded if "." in wanted else loaded.partition(".")[0])
        context.files.write(Before(**record["notes"]) if record and record["notes"] else first, context.host)
        line = f"Change the operator's driver from {loaded or 'none'} to {wanted}"
        return self.work(context, builder, [line], reboots=False, stops_gpus=True)

    def review(self, context: Context, fleet: Mapping[str, HostWork]) -> dict[str, HostWork | NoWork | Finding]:
        if not fleet:
            return {}
        cluster, wanted = context.looking.cluster().indexed(), _wanted(context)
        placed = placed_in(cluster, fleet)
        theirs = [host for host, each in placed.items() if driver_pods.is_skipped_by_user(each.node)]
        placed = {host: each for host, each in placed.items() if host not in theirs}
        driver_pods.refuse_unfit_cluster(cluster, list(placed.values()), context.handoff[0])
        if placed and any(configured_version(cluster, each.node) != wanted for each in placed.values()):
            _change(context, cluster, {each.node.name for each in placed.values()}).check(context.looking, wanted)
        faults = could_not_run(context, cluster, placed)
        if not context.task.check_mode:
            faults |= driver_pods.pull(placed, cluster, wanted, context.acting, context.handoff[2])
        return {**dict.fromkeys(theirs, NoWork(f"its Node has the label {driver_upgrade.SKIP}")), **faults}

    def route(self, context: Context, entry: Entry) -> Route:
        cluster, route = context.looking.around(str(entry.node)).cluster(), super().route(context, entry)
        if route.steps and not entry.resumed and configured_version(cluster, cluster.nodes[0]) != _wanted(context):
            return Route(reason="the old version is back in the values")
        if route.steps and not planned_downtime(context).unfinished:
            before = replace(context.files.read(Before, context.host), resources=offered_now(context, entry.node))
            context.files.write(before, context.host)
        return replace(route, steps=["replace_pod" if step == "change" else step for step in route.steps])

    def route_after_failure(self, context: Context, entry: Entry) -> Route:
        step, before = context.files.read(NodeProgress, context.host).step, context.files.read(Before, context.host)
        if step in self.harmless_steps:
            return super().route_after_failure(context, entry)
        has_way_back = step not in BACK_IN_SERVICE and before.version not in ("", _wanted(context))
        return Route(["go_back", "verify", *BACK_IN_SERVICE], "rollback") if has_way_back else Route()

    def notes(self, context: Context) -> Result:
        return vars(context.files.read(Before, context.host))

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        """In state upgrade-required, the operator would drain the node again once it may."""
        wanted = super().checkpoint(context, node, step)
        if step == "replace_pod":
            return super().checkpoint(context, node, "change")
        return replace(wanted, operators_upgrade="forget") if step == "uncordon" else wanted

    def summary(self, context: Context, step: str) -> str:
        return _SUMMARIES.get(step) or super().summary(context, step)

    def finished(self, context: Context) -> str:
        return "upgraded"

    def check(self, context: Context) -> Result:
        files, node = context.files, str(context.files.read(Queue).entry(context.host).node)
        before, member = files.read(Before, context.host), files.read(Maintained, context.host).member
        wanted = before.version if files.read(NodeProgress, context.host).failures else _wanted(context)
        result, loaded = super().check(context), member.driver_version if member else None
        if not _is_version(loaded or "", wanted):
            raise OLD_DRIVER_REMAINS.refusal(
                f"The host runs driver {loaded}, and not {wanted}.", "Read its driver pod's log."
            )
        if before.resources:
            run_final_test(context, node, before.resources, loaded)
        return result

    def steps(self) -> dict[str, Step]:
        return {
            "observe": self._observe,
            "plan": partial(plan, self, goes_on=True),
            "prepare": _prepare,
            "finish": _finish,
        }

    def _observe(self, context: Context) -> Result:
        """After the rollout of the hosts' own drivers, which has read every host."""
        candidate, outcome = context.files.find(Candidate, context.host), context.files.find(Outcome, context.host)
        is_ours = candidate is not None and candidate.selected and candidate.driver_owner == owner.OPERATOR
        if concerned := bool(is_ours and outcome and not outcome.error and _wanted(context)):
            observe(self, context)
        return {"concerned": concerned}


def _wanted(context: Context) -> str:
    return with_users_driver(context.handoff[0]).driver_version or ""


def _is_version(loaded: str, wanted: str) -> bool:
    return f"{loaded}.".startswith(f"{wanted}.")


def _change(context: Context, cluster: Cluster, nodes: Collection[str]) -> VersionChange:
    found = (context.files.find(Candidate, host) for host in context.task.vars["ansible_play_hosts_all"])
    members = (each.member for each in found if each)
    return VersionChange.of(members, nodes, cluster, context.handoff[0], context.looking)


def _queued(context: Context) -> set[str]:
    return {str(each.node) for each in (context.files.find(Queue) or Queue()).entries}


def _locked(context: Context) -> AbstractContextManager[None]:
    slots = Slots(context.acting, context.task.say, break_lock=context.settings.gpufleet.break_lock)
    return slots.on_release(context.handoff[0].timeout)


def _set_version(context: Context, cluster: Cluster, version: str) -> Finding | None:
    """Returns what is left to the user."""
    change = _change(context, cluster, _queued(context))
    context.files.write(Told(change.by_hand))
    if change.by_hand:
        write_additions(context, change.files(version), change.desired, has_users_values=False)
        return change.pending(version)
    change.deliver(context.acting, version)
    return None


def _prepare(context: Context) -> Result:
    nodes, wanted = _queued(context), _wanted(context)
    if not nodes:
        return {}
    with _locked(context):
        cluster = context.looking.cluster().indexed()
        changed = context.acting.patch_nodes(driver_hold.holds(cluster))
        context.files.write(Told(is_pending=False))
        old = sorted({configured_version(cluster, node) for node in cluster.nodes if node.name in nodes} - {wanted})
        pending = _set_version(context, cluster, wanted) if old else None
    if pending:
        context.task.warn(pending)
        call_off(context)
    elif old:
        context.files.write(Replaced(old[0]))
        _call_off_if_unheard(context, nodes, wanted)
    return {"changed": changed or bool(old)}


def _call_off_if_unheard(context: Context, nodes: Collection[str], wanted: str) -> None:
    """A default NVIDIADriver need not be the chart's."""
    cluster = context.looking.cluster().indexed()
    deaf = [node for node in cluster.nodes if node.name in nodes and configured_version(cluster, node) != wanted]
    if not deaf:
        return
    source = f"NVIDIADriver {found.name}" if (found := driver_object(cluster, deaf[0])) else "The ClusterPolicy"
    fault = MIGRATION_UNSUPPORTED.finding(
        f"{source} has not taken driver {wanted} from the operator's values.",
        "Run again with operator_handoff_delivery=files, and then set the version there yourself.",
    )
    for host in context.files.read(Queue).pending:
        note(context, host, fault)
    context.files.write(Queue())


def _replace_pod(context: Context, version: str | None = None) -> Result:
    node = str(context.files.read(Queue).entry(context.host).node)
    waiter = Waiter(context.looking.around(node), context.say, context.handoff[2].verify_timeout)
    waiter.for_nodes([node], partial(driver_pods.advance, context.acting, version or _wanted(context)))
    return {"changed": True, "waited": waiter.waited}


def _go_back(context: Context) -> Result:
    old = context.files.read(Before, context.host).version
    with _locked(context):
        pending = _set_version(context, context.looking.cluster().indexed(), old)
    context.files.remove(Replaced)
    if pending:
        raise Refusal(replace(pending, severity="error"))
    return _replace_pod(context, old)


def _finish(context: Context) -> Result:
    """A version that no node has taken does not stay in the values, where any new driver pod would get it."""
    cluster, replaced = context.looking.cluster().indexed(), context.files.find(Replaced)
    if context.task.check_mode or not (held := driver_hold.held_nodes(cluster)):
        return {}
    pods = [pod for node in held if (pod := driver_upgrade.driver_pod(cluster, node))]
    if replaced and all(runs_other_version(pod, _wanted(context)) for pod in pods):
        with _locked(context):
            _set_version(context, cluster, replaced.version)
        waiter = Waiter(context.looking, context.task.say, _UPTAKE_SECONDS)
        waiter.until_none(lambda seen: list(filter(None, [_still_held(seen)])))
    # Another job may be between its holds and its change of the version.
    with _locked(context):
        cluster = context.looking.cluster().indexed()
        free = [node.name for node in driver_hold.held_nodes(cluster) if _is_free(context, cluster, node)]
        for name in free:
            context.acting.pass_checkpoint(Checkpoint(name, operators_upgrade="forget"))
        context.acting.patch_nodes(dict.fromkeys(free, driver_hold.RELEASE))
    if warning := _still_held(cluster):
        context.task.warn(warning)
    return {"changed": bool(free)}


def _is_free(context: Context, cluster: Cluster, node: KubeNode) -> bool:
    """Not while values may be on their way, nor a node that we have left cordoned for a later run."""
    told = context.files.find(Told)
    is_settled = not told.is_pending if told else configured_version(cluster, node) == _wanted(context)
    return is_settled and driver_hold.is_in_step(cluster, node) and cordon.ANNOTATION not in node.annotations


def _still_held(cluster: Cluster) -> Finding | None:
    names = [node.name for node in driver_hold.held_nodes(cluster) if not driver_hold.is_in_step(cluster, node)]
    finding = OPERATOR_DRIVER_OUTDATED.finding(
        f"Node {abridge(names)} keeps the label {driver_upgrade.SKIP}, because its driver pod is not of the operator's "
        "present values. It gets those if that pod is deleted.",
        "Run gpufleet.nvidia.upgrade for it, with the version that all are to have.",
    )
    return replace(finding, severity="warning") if names else None
