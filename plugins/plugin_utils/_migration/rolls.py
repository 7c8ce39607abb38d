"""Which pods a migration's preparation replaces, also on nodes outside the run."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._cluster import marks
from ...module_utils._cluster.snapshot import Cluster, Policy
from ...module_utils._cluster.spec_summary import summarise_spec
from ...module_utils._common.codes.migration import PERMISSION_MISSING
from ...module_utils._common.value_tree import get, walk
from .._handoff.member import Placed
from .._handoff.rolls import PACE, Roll, Target, allows_restart, find_rolls, running_chart
from .._handoff.standalone_rolls import mps_rolls
from .operator_values import Enablement


def roll_lines(enablement: Enablement, seen: Sequence[Placed], cluster: Cluster, policy: Policy) -> list[str]:
    """Refuses to have the pods of a node in service replaced without permission."""
    values = enablement.values
    switched_off = {path for path, value in walk(values) if value is False}
    kept = {path: value for path, value in policy.settings.items() if path not in switched_off}
    objects = {"driver": {"useNvidiaDriverCRD": get(values, "driver.nvidiaDriverCRD.enabled")}}
    settings = {**kept, **summarise_spec(values), **summarise_spec(objects)}
    target = Target(".".join(map(str, running_chart(cluster))), settings, enablement.objects)
    rolls = [roll for roll in find_rolls(cluster, target) if roll.automatic]
    _require_permission(rolls, seen, cluster)
    return [*map(str, rolls), *([PACE] if any(roll.disrupts for roll in rolls) else [])]


def confinement_lines(daemon_sets: Sequence[str], seen: Sequence[Placed], cluster: Cluster) -> list[str]:
    """The same for the standalone plugin's DaemonSets, which get a nodeSelector."""
    rolls = mps_rolls(cluster, daemon_sets, {"nodeSelector": "its nodeSelector"})
    _require_permission(rolls, seen, cluster)
    return list(map(str, rolls))


def _require_permission(rolls: Sequence[Roll], seen: Sequence[Placed], cluster: Cluster) -> None:
    in_service = {node.name for node in cluster.nodes if not marks.is_out_of_service(node.annotations)}
    for roll in rolls:
        if roll.disrupts and not allows_restart(seen, [name for name in roll.nodes if name in in_service]):
            raise PERMISSION_MISSING.refusal(
                f"Nothing is changed, because this is not permitted: {roll}.",
                "Run again with gpufleet_allow_restart=true for those nodes, or for all hosts.",
            )
