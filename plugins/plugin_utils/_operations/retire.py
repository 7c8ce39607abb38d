"""`retire`: take what the collection has put on a node off it again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace

from ...module_utils._cluster import cordon
from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._common import paths
from ...module_utils._common.codes import retire as codes
from ...module_utils._common.findings import Finding
from ...module_utils._retire.removal import Traces
from .._clients.decode import decode
from .._clients.node import PACKAGES, Result, operate
from .._clients.shell.changes import operation, perform
from .._handoff.labels import OPERANDS
from .._handoff.member import OPERATOR
from .._migration.target_state import refuse_broken_config
from .._node_plan.builder import PlanBuilder
from .._retire.extensions import plan_extension_removal
from .._retire.host import plan_removal
from .._retire.marks import without_our_marks
from .._retire.removal import Removal
from .._rollout.context import Context
from .._rollout.operation import Route
from .._rollout.progress import NodeProgress
from .._rollout.queue import Entry, Queue
from .maintenance import planned_downtime
from .planned import HostWork, NoWork, Planned, placed_in

_SUMMARIES = {
    "remove": "remove the driver, the toolkit and their settings",
    "check_runtime": "check the runtime's config",
    "release": "remove our labels, taints and annotations",
    "settle": "delete the state folder",
}
_NOTHING = NoWork("nothing of ours is there")


class Retire(Planned):
    role = "node_retire"
    name = "retire"
    minds_partitions = False
    runs_test_pod = False

    def __init__(self) -> None:
        super().__init__()
        self.on_node = {**self.on_node, "remove": _steps_to_take, "check_runtime": self._check_runtime}
        self.in_cluster = {"release": _remove_marks}

    def check_run(self, context: Context) -> None:
        if not (context.task.vars.get("ansible_limit") or context.task.vars.get("gpufleet_hosts")):
            raise codes.HOSTS_NOT_CHOSEN.refusal(
                "retire would take the driver off every host of the inventory.",
                "Choose the hosts with --limit or gpufleet_hosts.",
            )

    def concerns(self, builder: PlanBuilder) -> bool:
        """Its cards may have been taken out already."""
        return bool(builder.node.pci.cards or builder.node.files)

    def examine(self, context: Context, builder: PlanBuilder) -> HostWork | NoWork:
        node = builder.node
        if node.sysext:
            removal = plan_extension_removal(builder, node.sysext)
            has_state = paths.KNOWN_GPUS in node.files or paths.IN_MAINTENANCE in node.files
        else:
            traces = decode(Traces, operate(context.task.look, PACKAGES, "read_traces", {})["traces"])
            removal, has_state = plan_removal(builder, traces), traces.has_state
        context.files.write(removal, context.host)
        lines = [
            *removal.lines,
            *(["Reboot"] if removal.reboot.is_due else []),
            *([f"Delete {paths.STATE}"] * has_state),
        ]
        if not (lines or node.kubelet.cluster_member):
            return _NOTHING
        work = self.work(context, builder, lines, reboots=removal.reboot.is_due)
        return replace(work, downtime=replace(work.downtime, loses_driver=True), warnings=removal.warnings)

    def review(self, context: Context, fleet: Mapping[str, HostWork]) -> dict[str, HostWork | NoWork | Finding]:
        if not any(work.member.in_cluster for work in fleet.values()):
            return {}
        cluster, changes = context.looking.cluster().indexed(), dict[str, HostWork | NoWork | Finding]()
        for host, placed in placed_in(cluster, fleet).items():
            work, marks, name = fleet[host], without_our_marks(cluster, placed.node), placed.node.name
            lines = [*work.downtime.lines, *([f"Change Node {name}: {marks}"] if marks else [])]
            takeover = codes.OPERATOR_TAKES_OVER.finding(
                f"The operator runs drivers, and will give Node {name} one.",
                f"Delete the Node afterwards, or run `kubectl label node {name} {OPERANDS}=false`.",
            )
            is_taken = cluster.policy is not None and cluster.policy.driver and placed.member.driver != OPERATOR
            downtime = replace(work.downtime, lines=[*lines, "Leave it cordoned"])
            changes[host] = (
                replace(work, downtime=downtime, warnings=work.warnings + [takeover] * is_taken) if lines else _NOTHING
            )
        return changes

    def route(self, context: Context, entry: Entry) -> Route:
        route = super().route(context, entry)
        return replace(
            route, steps=[step for step in route.steps if step not in ("verify", "before_uncordon", "uncordon")]
        )

    def checkpoint(self, context: Context, node: str, step: str) -> Checkpoint:
        """The cordon stays, as if an administrator had set it."""
        wanted = super().checkpoint(context, node, step)
        return replace(wanted, service=cordon.CORDONED) if step == "release" else wanted

    def notes(self, context: Context) -> Result:
        return asdict(context.files.read(Removal, context.host).reboot)

    def summary(self, context: Context, step: str) -> str:
        return _SUMMARIES.get(step) or super().summary(context, step)

    def finished(self, context: Context) -> str:
        return "retired, left cordoned" if planned_downtime(context).in_cluster else "retired"

    def settle(self, context: Context) -> Result:
        if context.files.read(NodeProgress, context.host).route.is_undo:
            return super().settle(context)
        perform(context.task.shell, [operation("remove", paths.STATE)])
        return {"changed": True}

    def _check_runtime(self, context: Context) -> None:
        refuse_broken_config(self.look(context).node)


def _steps_to_take(context: Context) -> Result:
    removal = context.files.read(Removal, context.host)
    return {"steps": removal.steps, "reboots": removal.reboot.is_due}


def _remove_marks(context: Context) -> Result:
    if (name := context.files.read(Queue).entry(context.host).node) is None:
        return {}
    cluster = context.looking.around(name).cluster()
    patch = NodePatch(**asdict(without_our_marks(cluster, cluster.nodes[0])))
    return {"changed": context.acting.patch_nodes({name: patch})}
