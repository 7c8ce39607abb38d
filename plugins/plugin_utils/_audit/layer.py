"""One of the layers between a card and a pod."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...module_utils._common.findings import Finding


@dataclass(frozen=True)
class Layer:
    """A layer with no owner was not judged."""

    owner: str | None = None
    findings: Sequence[Finding] = field(default_factory=list)
    # None of its errors stops a pod.
    still_serves: bool = False
    # It needs pods, and none can run on the node.
    waits: bool = False

    @property
    def is_broken(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    @property
    def works(self) -> bool:
        return not self.waits and (self.still_serves or not self.is_broken)
