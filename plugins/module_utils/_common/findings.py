"""Findings: the one shape in which the collection says what is wrong."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

Severity = Literal["info", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"[{self.code}] {self.message} {self.remedy}".rstrip()


@dataclass(frozen=True)
class Code:
    """An entry of the catalogue in `codes`. The name is public and never changes."""

    name: str
    severity: Severity
    meaning: str

    def finding(self, message: str, remedy: str) -> Finding:
        return Finding(self.name, self.severity, message, remedy)

    def refusal(self, message: str, remedy: str) -> Refusal:
        return Refusal(Finding(self.name, "error", message, remedy))


class Refusal(Exception):
    """Work stops here, for the reasons in `findings`."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(map(str, findings)))
        self.findings = findings

    def as_result(self) -> dict[str, Any]:
        """The keys that a failed module or action returns."""
        return {"msg": str(self), "findings": [asdict(finding) for finding in self.findings]}


def tally(counts: Mapping[str, float]) -> str:
    """Resources or MIG instances as a message names them."""
    return ", ".join(f"{count:g} x {name}" for name, count in counts.items() if count) or "none"
