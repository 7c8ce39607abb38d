"""What the rollout must know of a node whose pending work is derived from the node itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster.losses import DrainRules
from ...module_utils._common.paths import IN_MAINTENANCE
from . import absence
from .builder import PlanBuilder


@dataclass(frozen=True)
class Downtime:
    # What it is for, in a user's words.
    lines: list[str]
    drains: bool
    # `drained` or `in_service`, if the user asks for no more than that.
    request: str | None
    in_cluster: bool
    boot_id: str
    machine_id: str
    # Whether an earlier run has left it out of service.
    unfinished: bool
    # The host's record of it, for a later run.
    record: dict[str, Any]
    # Whether its GPU pods cannot come back.
    loses_driver: bool
    mig_at_risk: dict[str, int]
    rules: DrainRules
    limit: str
    # The other playbook that must finish with it.
    left_to: str | None = None
    # Where a test pod must be admitted before its uncordon.
    test_namespace: str | None = None

    @property
    def may_skip(self) -> bool:
        """Whoever asks for a drained node goes on to rely on it, and one that is left cordoned is not in service."""
        return self.request is None and not self.unfinished


def downtime_of(
    builder: PlanBuilder,
    lines: list[str],
    *,
    drains: bool,
    reloads: bool = False,
    request: str | None = None,
    operation: str | None = None,
) -> Downtime:
    node, settings = builder.node, builder.settings
    return Downtime(
        lines=lines,
        drains=drains,
        request=request,
        in_cluster=node.kubelet.cluster_member,
        boot_id=node.system.boot_id,
        machine_id=node.system.machine_id,
        unfinished=IN_MAINTENANCE in node.files,
        record=absence.next_record(node, will_reload=reloads),
        loses_driver=(settings.sysext_guard if node.sysext else settings.host_driver).state == "absent",
        mig_at_risk=builder.mig_at_risk,
        rules=settings.node_maintenance.drain_rules,
        limit=settings.gpufleet.max_unavailable,
        left_to=None if request else absence.left_to(node, operation),
    )
