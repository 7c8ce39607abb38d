"""The steps that take one node from wherever its record says to the end of a direction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Refusal
from ...module_utils._common.paths import MIGRATION
from ...module_utils._driver import owner
from ...module_utils._hardware.changes import known_faults
from . import node_labels
from .candidate import Candidate
from .record import MIGRATE, ROLLBACK, STEPS, UPGRADE, Record, record_of_node, span


@dataclass(frozen=True)
class NodePlan:
    node: str
    record: Record
    steps: list[str]
    # Whether an earlier attempt has left the node out of service.
    resumed: bool
    # The patches that take the GPU stack off the Node, and that bring it back.
    labels_out: dict[str, str | None]
    labels_in: dict[str, str | None]
    # Whether the GPU stack can come back while our taint is still there.
    keeps_taint: bool

    @property
    def is_undo(self) -> bool:
        return _is_undo(self.record)

    @property
    def leaves_service(self) -> bool:
        return "save" in self.steps


def plan_node_plan(direction: str, candidate: Candidate, node: KubeNode, cluster: Cluster) -> NodePlan | str:
    """A text says why there is nothing to do."""
    found = _current_record(direction, candidate, node)
    if found is None:
        record = _first_record(direction, candidate, node)
    else:
        record = _next_record(direction, found, candidate, node)
    if isinstance(record, str):
        return record
    steps = _steps(record)
    if blockers := candidate.blockers_to(steps):
        raise Refusal(*blockers)
    if "reboot" in steps:
        record = replace(record, boot_id=candidate.member.system.boot_id)
    labels_out = node_labels.to_pause(node, record, cluster)
    return NodePlan(
        node=node.name,
        record=record,
        steps=steps,
        resumed=found is not None and found.step not in ("save", "done"),
        labels_out=labels_out,
        labels_in=node_labels.to_resume(record, cluster, undo=_is_undo(record)) if labels_out else {},
        keeps_taint=node_labels.tolerates_our_taint(cluster),
    )


def direction_after_failure(record: Record | None, *, rollback: bool) -> str | None:
    """Until its packages are touched, a node can always go back to how it was."""
    if record is None or record.step in ("settle", "done") or _is_undo(record):
        return None
    if not record.swapped:
        return record.home
    return ROLLBACK if rollback and record.direction != ROLLBACK else None


def _is_undo(record: Record) -> bool:
    return record.direction == record.home and not record.swapped


def _current_record(direction: str, candidate: Candidate, node: KubeNode) -> Record | None:
    """The host has its copy from the end of step save to the end of step settle, and while it is migrated."""
    record = record_of_node(node)
    if record is None or candidate.stored or record.step == "settle":
        return record or candidate.stored
    if record.step == "save" and record.home != MIGRATE:
        return record if direction == record.home else None
    if record.step == "done" and candidate.driver_owner != owner.OPERATOR:  # Installed anew since.
        return None
    if record.step == "done" and direction != ROLLBACK:
        return record
    raise codes.WAY_BACK_MISSING.refusal(
        f"Node {node.name} has a record of a migration, but the host has lost {MIGRATION}.",
        "Restore its directory, or remove the Node's annotations and taint under gpufleet.nvidia/ and run "
        "gpufleet.nvidia.site.",
    )


def _first_record(direction: str, candidate: Candidate, node: KubeNode) -> Record | str:
    if direction == ROLLBACK and candidate.upgraded:
        kept = candidate.upgraded
        record = _leaving(
            Record(ROLLBACK, "save", kept.before, kept.target, UPGRADE, {}, {}, False, 0), candidate, node
        )
        # Its labels have had a life of their own since.
        return replace(record, before=replace(record.before, labels=record.labels))
    if direction == ROLLBACK:
        return candidate.why_no_rollback
    if candidate.driver_owner == owner.OPERATOR:
        return "the operator owns its driver"
    if candidate.baseline is None:
        if candidate.blockers:
            raise Refusal(*candidate.blockers)
        return "up to date"
    record = _leaving(
        Record(direction, "save", candidate.baseline, candidate.target, ROLLBACK, {}, {}, False, 0), candidate, node
    )
    return replace(record, before=replace(record.before, labels=record.labels, served=bool(resources_of(node))))


def _next_record(direction: str, found: Record, candidate: Candidate, node: KubeNode) -> Record | str:
    is_migrated = found.step == "done" or (found.step, found.direction, direction) == ("settle", MIGRATE, ROLLBACK)
    if is_migrated and direction != ROLLBACK:
        return "already migrated" if direction == MIGRATE else "the operator owns its driver"
    if is_migrated:
        return _leaving(Record(ROLLBACK, "save", found.before, None, MIGRATE, {}, {}, False, 0), candidate, node)
    if found.direction == direction:
        return _leaving(found, candidate, node) if found.step == "save" else _resumed(found, candidate)
    if found.step == "settle" or direction not in (ROLLBACK, UPGRADE if found.target else MIGRATE):
        raise codes.MIGRATION_UNFINISHED.refusal(
            f"A {found.direction} of Node {node.name} stopped at step {found.step}.",
            f"Finish it with gpufleet.nvidia.{found.direction}.",
        )
    turned = replace(found, direction=direction, step="cordon")
    if _is_undo(turned):
        return replace(
            turned, step="settle" if found.step == "save" else "release" if found.paused else "before_uncordon"
        )
    return turned


def _leaving(record: Record, candidate: Candidate, node: KubeNode) -> Record:
    """MIG instances that are given up leave nothing to compare with."""
    details = candidate.member.details
    lost = details and details.mig_instances and not node_labels.keeps_partitions(node, record)
    recreated = details and details.mig_managed and record.direction != MIGRATE
    resources = {} if lost and not recreated else resources_of(node)
    return replace(
        record,
        labels=node_labels.steering(node),
        resources=resources,
        cordoned=node.cordoned,
        cards=candidate.cards,
        faults=known_faults(candidate.member.hardware),
    )


def _resumed(record: Record, candidate: Candidate) -> Record:
    if record.step in ("reboot", "prove") and candidate.member.system.boot_id == record.boot_id:
        return replace(record, step="reboot")
    if record.step in ("reboot", "prove"):
        # Asking again for a proof that has failed would only fail again.
        return replace(record, step="prove" if candidate.at_target else "release")
    return record


def _steps(record: Record) -> list[str]:
    ahead = STEPS[STEPS.index(record.step) :]
    return [step for step in ahead if not (_is_undo(record) and step in span("swap", "prove"))]


def resources_of(node: KubeNode) -> dict[str, int]:
    offered = {name: count for name, count in node.allocatable.items() if count}
    return {**offered, "DRA devices": len(node.dra_devices)} if node.dra_devices else offered
