"""What the rules read of one node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.findings import Finding
from .._handoff import labels
from .._handoff.member import HOST, OPERATOR, Member, Placed, place

if TYPE_CHECKING:
    from .._audit.host import Examined
    from .._audit.surroundings import Surroundings


@dataclass(frozen=True)
class Observed:
    host: str
    member: Member
    # Both are None for a host that is judged without its Node.
    node: KubeNode | None = None
    cluster: Cluster | None = None
    # Why it has none, in a cluster that was read.
    unplaced: Finding | None = None
    # Only an audit reads these two.
    examined: Examined | None = None
    surroundings: Surroundings | None = None

    @property
    def runs_containers(self) -> bool:
        return self.member.runs_containers and not (
            self.node and self.cluster and labels.is_for_vms(self.cluster, self.node)
        )

    @property
    def has_operators_driver(self) -> bool:
        """A bare node is the operator's to fill, if it runs drivers at all."""
        policy = self.cluster.policy if self.cluster else None
        return self.member.driver == OPERATOR or (self.member.driver != HOST and policy is not None and policy.driver)

    @property
    def has_operators_toolkit(self) -> bool:
        policy = self.cluster.policy if self.cluster else None
        return self.member.toolkit != HOST and policy is not None and policy.toolkit

    @property
    def placed(self) -> Placed | None:
        if not (self.node and self.cluster):
            return None
        return Placed(self.host, self.member, self.node, self.cluster.default_workload)


def observe(members: Mapping[str, Member], cluster: Cluster) -> dict[str, Observed]:
    """Each host with its Node."""
    fleet, unplaced = place(members, cluster)
    found = {each.host: Observed(each.host, each.member, each.node, cluster) for each in fleet}
    return {
        host: found.get(host) or Observed(host, member, unplaced=unplaced.get(host)) for host, member in members.items()
    }
