"""What is to come off one host."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...module_utils._common.findings import Finding
from .reboot import Reboot


@dataclass(frozen=True)
class Removal:
    lines: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    reboot: Reboot = field(default_factory=Reboot)
    # By the task that takes them, its arguments.
    steps: dict[str, Any] = field(default_factory=dict)
