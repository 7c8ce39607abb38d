"""What a row of the list says about its rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from ...module_utils._common.findings import Finding
from .observed import Observed

HARDWARE, DRIVER, RUNTIME, ALLOCATOR, SCHEDULING = LAYERS = ("hardware", "driver", "runtime", "allocator", "scheduling")


class Effect(Enum):
    """What a rule's error means for the node. Only the first two stop `verify` and an uncordon."""

    # The layer serves no pod. The rules that need it are left out, because they would name what follows from it.
    DOWN = auto()
    # The layer may serve pods, but not as it must.
    UNFIT = auto()
    # It may stop pods, and only a pod can tell. It hides no other finding, so an audit has all that `verify` names.
    SUSPECT = auto()
    # The node still serves pods: a difference, a missing security fix, or a fault that waits for the next start.
    SERVES = auto()
    # A run has not finished with the node, which explains all else. To that run itself it is no fault.
    IN_ROLLOUT = auto()


class Fix(Enum):
    """Whether a fault may end by itself."""

    BY_HAND = auto()
    # The cluster shows when it has, so `verify` waits for that.
    BY_CLUSTER = auto()
    # Only another look at the host shows it. Until then `verify` waits for the later rules.
    ON_HOST = auto()


@dataclass(frozen=True)
class Rule:
    layer: str
    check: Callable[[Observed], Finding | Sequence[Finding] | None]
    effect: Effect = Effect.DOWN
    # A function where it depends on who owns the layer.
    fix: Fix | Callable[[Observed], Fix] = Fix.BY_HAND
    # This layer and those below it must not be down.
    needs: str | None = None
    # Also for a node whose GPUs run no container, and for one that a run has not finished with.
    always: bool = False
    # An audit only warns of it, and `verify` cannot pass.
    warning_fails: bool = False
    # Left out if an earlier rule has named its code.
    unless_named: bool = False

    def findings(self, seen: Observed) -> Sequence[Finding]:
        found = self.check(seen)
        return [found] if isinstance(found, Finding) else found or []

    def fix_for(self, seen: Observed) -> Fix:
        return self.fix if isinstance(self.fix, Fix) else self.fix(seen)


def as_error(finding: Finding) -> Finding:
    return replace(finding, severity="error")


def as_warning(finding: Finding) -> Finding:
    return replace(finding, severity="warning")
