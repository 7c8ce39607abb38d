"""The steps of one node's repair, each of which notes itself first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ...module_utils._cluster import cordon
from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes.cluster import ROLLOUT_UNFINISHED
from ...module_utils._common.codes.migration import OPERANDS_STUCK
from ...module_utils._common.codes.repair import GPU_RESET_FAILED
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.paths import REPAIR
from ...module_utils._hardware.health import REBOOT, RESET
from .._acceptance.one_node import level_fault
from .._clients.node import DRIVER, Result, operate
from .._clients.shell.changes import operation, perform
from .._handoff import partitions, serving
from .._handoff.driver_upgrade import driver_pod
from .._handoff.member import OPERATOR, Member
from .._handoff.proof import pending_faults
from .._handoff.waiting import Waiter
from .._reports.tables import abridge
from .._rollout.context import Context
from .._rollout.progress import NodeProgress
from .ladder import symptoms_of
from .record import ANNOTATION, Record
from .triage import Case, has_rollouts_cordon, monitor_labels, plugins_on, quarantine_finding

_LEAVING_SECONDS = 120


class RepairSteps:
    def __init__(self, context: Context) -> None:
        self._context, self._case = context, context.files.read(Case, context.host)

    def take_up(self) -> Result:
        """What an earlier run has left: labels that are off, and the quarantine's cordon."""
        case = self._case
        node = self._node() if case.record.owns_cordon and not case.holder else None
        if node and cordon.ANNOTATION not in node.annotations:
            patch = NodePatch(annotations={cordon.ANNOTATION: cordon.as_record(cordon.MAINTENANCE)})
            self._context.acting.patch_nodes({node.name: patch})
        self._resume()
        self._save(replace(self._case, fault=case.symptoms[0].finding if case.symptoms else None))
        # Such a node is only checked: it was quarantined, or an earlier run's step may have made it well.
        return {"attempts": case.ladder.steps if case.symptoms else ["check"]}

    def before_reset(self) -> None:
        node = self._node()
        labels = monitor_labels(node) if node else []
        self._note(self._trying(RESET, paused=labels), dict.fromkeys(labels, "false"))
        if node and labels:
            # One that stays makes the reset fail, and says so then.
            self._waiter(_LEAVING_SECONDS).until_none(partial(_staying, labels))

    def reset(self) -> None:
        self.note_on_host()
        uuids = sorted({each.uuid for each in self._case.symptoms if each.action == RESET and each.uuid})
        if error := operate(self._context.task.execute, DRIVER, "reset_gpus", {"uuids": uuids})["error"]:
            warning = GPU_RESET_FAILED.finding(
                f"GPU {', '.join(uuids)} was not reset: {error}", "Only a reboot is left to try."
            )
            self._context.task.warn(warning, self._context.host)

    def before_reboot(self) -> None:
        self._note(replace(self._trying(REBOOT), boot_id=self._case.member.system.boot_id))

    def note_on_host(self) -> None:
        if self._case.node is None:
            text = self._case.record.as_text()
            perform(
                self._context.task.shell, [operation("write", REPAIR, text) if text else operation("remove", REPAIR)]
            )

    def restart_stack(self) -> None:
        """A plugin offers a GPU again only when it starts, and a reset takes the MIG instances."""
        case, context = self._case, self._context
        if case.node is None:
            return
        has_started = bool(case.record.paused or (case.symptoms and REBOOT in case.record.tried))
        self._resume()
        waiter = self._waiter(context.handoff[2].verify_timeout)
        waiter.until_none(lambda cluster: _without_driver(case.member, cluster))
        if (cluster := waiter.last_seen) and not has_started:
            context.acting.pass_checkpoint(Checkpoint(case.node, restart_pods=plugins_on(cluster, cluster.nodes[0])))
        if case.member.details and case.member.details.mig_instances:
            waiter.until_none(_unpartitioned)

    def check(self, member: Member, level: str) -> Result:
        context, symptoms = self._context, symptoms_of(member)
        fault = (
            next((each.finding for each in symptoms), None) or member.driver_fault or self._in_cluster(member, level)
        )
        self._save(replace(self._case, member=member, fault=fault, symptoms=symptoms or self._case.symptoms))
        if fault:
            context.say(f"not well yet: {fault.message}")
        return {"is_well": fault is None}

    def conclude(self) -> None:
        """Raises the reason for a quarantine."""
        case = self._case
        if fault := case.fault:
            why = case.ladder.then if symptoms_of(case.member) else "it has not passed its test"
            raise Refusal(quarantine_finding(case, why, fault.message))
        if case.holder:
            # A quarantine from before that playbook is lifted after it.
            record = case.record
            self._note(replace(record.once_well(), quarantined=record.quarantined, owns_cordon=record.owns_cordon))
            command = self._context.command(self._context.host, case.holder.playbook)()
            message = f"The node is well, and stays out of service until {case.holder.playbook} has finished with it."
            self._context.task.warn(ROLLOUT_UNFINISHED.finding(message, f"Run: {command}"), self._context.host)

    def close(self) -> None:
        """Only after the uncordon, since until then the record is what brings a later run back to the node."""
        if not self._context.files.read(NodeProgress, self._context.host).route.is_undo:
            self._note(self._case.record.once_well())

    def quarantine(self) -> None:
        failure, node = self._context.files.read(NodeProgress, self._context.host).failures[0], self._node()
        self._resume()
        if self._case.holder:
            return
        reason = failure.findings[0].message if failure.findings else failure.cause
        owns = self._case.record.owns_cordon or (node is not None and (not node.cordoned or has_rollouts_cordon(node)))
        self._note(replace(self._case.record, quarantined=reason[:1000], owns_cordon=owns))
        if node:
            # Without the annotation it is to other playbooks as an administrator's cordon, and uses up no limit.
            self._context.acting.pass_checkpoint(Checkpoint(node.name, service=cordon.CORDONED))

    def _in_cluster(self, member: Member, level: str) -> Finding | None:
        context, node = self._context, self._case.node
        # The playbook that holds the node runs the test pod itself.
        if node is None or (self._case.holder and level == "pod"):
            return None
        stack, __, verify = context.handoff
        waiter = self._waiter(verify.verify_timeout)
        waiter.until_none(partial(pending_faults, {context.host: member}))
        if waiter.last_seen and not serving.has_stack(waiter.last_seen) and level == "pod":
            return None
        return level_fault(level, context.host, member, context.acting.around(node), stack, verify, context.say)

    def _trying(self, step: str, paused: list[str] | None = None) -> Record:
        self._case = replace(self._case, taken=[*self._case.taken, step])
        record, causes = self._case.record, sorted({each.cause for each in self._case.symptoms})
        return replace(record, tried=[*record.tried, step], causes=record.causes or causes, paused=paused or [])

    def _resume(self) -> None:
        if paused := self._case.record.paused:
            self._note(replace(self._case.record, paused=[]), dict.fromkeys(paused, "true"))

    def _note(self, record: Record, labels: dict[str, str | None] | None = None) -> None:
        if self._case.node:
            self._context.acting.patch_nodes({self._case.node: NodePatch(labels or {}, {ANNOTATION: record.as_text()})})
        self._save(replace(self._case, record=record))

    def _save(self, case: Case) -> None:
        self._case = case
        self._context.files.write(case, self._context.host)

    def _node(self) -> KubeNode | None:
        return self._context.looking.around(self._case.node).cluster().nodes[0] if self._case.node else None

    def _waiter(self, seconds: int) -> Waiter:
        return Waiter(self._context.looking.around(str(self._case.node)), self._context.say, seconds)


def _staying(labels: list[str], cluster: Cluster) -> list[Finding]:
    leaving = {each.name for each in cluster.daemon_sets if not each.selector.keys().isdisjoint(labels)}
    pods = [each.name for each in cluster.operands if each.daemon_set in leaving]
    return [OPERANDS_STUCK.finding(f"These pods still have the GPUs open: {abridge(pods)}.", "")] if pods else []


def _without_driver(member: Member, cluster: Cluster) -> list[Finding]:
    pod = driver_pod(cluster, cluster.nodes[0])
    is_late = member.driver == OPERATOR and not (pod and pod.ready)
    return [OPERANDS_STUCK.finding("The operator's driver pod is not Ready.", "")] if is_late else []


def _unpartitioned(cluster: Cluster) -> list[Finding]:
    node = cluster.nodes[0]
    manager = [each for each in cluster.operands_on(node.name) if partitions.MANAGER in each.app]
    is_late = partitions.CONFIG in node.labels and not (
        manager and manager[0].ready and node.labels.get(partitions.STATE) in ("success", "failed")
    )
    return [OPERANDS_STUCK.finding("The MIG manager has not made the instances again.", "")] if is_late else []
