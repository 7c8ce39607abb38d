"""Another playbook that has a node out of service. Its cordon and its records stay, and only it ends the outage."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._cluster import cordon, marks
from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._node.facts import Node
from .._migration.record import record_of_host, record_of_node
from .._node_plan import absence
from .._patch.record import DONE, RESTORING, stored_record


@dataclass(frozen=True)
class Holder:
    playbook: str
    # Whether it has only its last check left, so that a reset or a reboot cuts into none of its changes.
    is_at_rest: bool
    purpose: str = cordon.MAINTENANCE


def holder_of_host(node: Node) -> Holder | None:
    if (migration := record_of_host(node)) and migration.step != "done":
        # Only the Node knows how far it is.
        return Holder(migration.direction, is_at_rest=False, purpose=cordon.MIGRATION)
    playbook = absence.left_to(node, "repair")
    if playbook == "patch":
        return Holder(playbook, _has_chosen_kernel(node))
    # This `upgrade` is of the operator's driver, whose pod loads it anew in each boot.
    return Holder(playbook, playbook == "upgrade" and node.driver.loaded is not None) if playbook else None


def holder_with_node(holder: Holder | None, node: KubeNode) -> Holder | None:
    if marks.is_unfinished(node.annotations) and (migration := record_of_node(node)):
        holder = Holder(migration.direction, migration.step == "verify", cordon.MIGRATION)
    return holder and Holder(holder.playbook, holder.is_at_rest and node.cordoned, holder.purpose)


def _has_chosen_kernel(node: Node) -> bool:
    """A reboot would end the trial of a new kernel."""
    record = stored_record(node)
    if record is None or any(each.unfinished for each in node.packages):
        return False
    return record.step == DONE or (record.step == RESTORING and node.kernel.running == record.old_kernel)
