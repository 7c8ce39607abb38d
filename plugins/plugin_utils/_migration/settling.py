"""The operator's toolkit restarts the runtime whenever its pod starts, so a run may meet a runtime that is away."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._common import wait
from ...module_utils._driver import owner
from .._node_plan.builder import PlanBuilder

_LOOKS = 15


def once_settled(observe: Callable[[], PlanBuilder], pause: Callable[[float], None] = wait.pause) -> PlanBuilder:
    """A runtime that stays away is returned as it is, for the plan to judge."""
    builder = observe()
    for __ in range(_LOOKS):
        node = builder.node
        if node.runtime.cri.ready or node.driver.owner != owner.OPERATOR or not node.kubelet.cluster_member:
            break
        pause(2)
        builder = observe()
    return builder
