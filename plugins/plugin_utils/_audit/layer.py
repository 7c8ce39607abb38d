"""One of the layers between a card and a pod."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...module_utils._findings import Finding

NAMES = ("driver", "runtime", "allocator", "scheduling")


@dataclass(frozen=True)
class Layer:
    """A layer with no owner was not judged."""

    owner: str | None = None
    findings: Sequence[Finding] = field(default_factory=list)

    @property
    def is_broken(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)
