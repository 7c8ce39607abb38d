"""A node that is up for acceptance, and how far it has come."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.codes import acceptance as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.redact import redact
from .._handoff.member import Member
from .._settings.handoff import VERIFY_LEVELS, VerifySettings

POD, DIAGNOSTICS, BANDWIDTH = VERIFY_LEVELS
_LONGEST_QUOTE = 500


@dataclass(frozen=True)
class Applicant:
    """A node on which the test pod has used a GPU."""

    member: Member
    node: KubeNode
    # The host's own, since pools differ in their level, floor and images.
    desired: VerifySettings

    @property
    def gpus(self) -> int:
        return len(self.member.device_ids)

    def needs(self, level: str) -> bool:
        """One GPU has no other to exchange data with."""
        is_wanted = VERIFY_LEVELS.index(self.desired.verify_level) >= VERIFY_LEVELS.index(level)
        return is_wanted and (level != BANDWIDTH or self.gpus > 1)


@dataclass
class Verdict:
    # The highest that the node has passed.
    level: str = POD
    # The bus bandwidth, in GB/s.
    bandwidth: float | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def error(self) -> Finding | None:
        return next((each for each in self.findings if each.severity == "error"), None)

    def conclude(self, level: str, finding: Finding | None) -> None:
        self.findings += [finding] if finding else []
        if not self.error:
            self.level = level


def unchecked(level: str, cause: str, remedy: str) -> Finding:
    return codes.LEVEL_UNCHECKED.finding(f"Level {level} is not checked. {cause}", remedy)


def quoted(text: str) -> str:
    """A program's words as one sentence of a message."""
    line = " ".join(redact(text).split()).rstrip(".")
    return f"{line[:_LONGEST_QUOTE]}..." if len(line) > _LONGEST_QUOTE else f"{line}."
