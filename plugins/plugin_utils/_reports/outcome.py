"""What a run has to say of each host at its end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.redact import redact
from .tables import abridge


@dataclass
class Outcome:
    # For the table.
    text: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    has_gpus: bool = True
    findings: list[Finding] = field(default_factory=list)
    skipped_for: list[str] = field(default_factory=list)
    # Out of service.
    seconds: float | None = None
    # The variables that pending work waits for.
    permissions: list[str] = field(default_factory=list)
    # The whole cause of a failure, and what the last play fails the host with. That never repeats a task's message.
    error: str | None = None
    last_word: str | None = None

    def refuse(self, findings: Sequence[Finding]) -> None:
        self.findings += [each for each in findings if each not in self.findings]
        self.text = f"REFUSED: {', '.join(dict.fromkeys(each.code for each in findings))}"
        self.error = self.last_word = str(Refusal(*findings))

    def fail(self, result: Mapping[str, Any], *, was_shown: bool) -> None:
        """With a failed task's result."""
        self.findings += [each for each in findings_in(result) if each not in self.findings]
        self.text, self.error = "FAILED", redact(str(result.get("msg") or "A task failed."))
        self.last_word = "Its failed task above has the cause." if was_shown else self.error


@dataclass
class RunFindings:
    """Of the steps that run once for all hosts. Their failure fails every host."""

    findings: list[Finding] = field(default_factory=list)
    error: str | None = None


@dataclass
class Work:
    """For the play after the plan: the hosts that have some, and one that has none."""

    # Each with its place in the first play.
    hosts: dict[str, int] = field(default_factory=dict)
    bystander: str | None = None

    @property
    def in_order(self) -> list[str]:
        return sorted(self.hosts, key=self.hosts.__getitem__)


def skipped(pods: Sequence[str]) -> str:
    return f"skipped for {abridge(pods)}"


def findings_in(result: Mapping[str, Any]) -> list[Finding]:
    """Another module's result may have a key of that name too."""
    found = result.get("findings")
    keys = {"code", "severity", "message", "remedy"}
    return (
        [Finding(**each) for each in found if isinstance(each, Mapping) and each.keys() == keys]
        if isinstance(found, list)
        else []
    )


def last_words(outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    """By host. A refusal that several share is spelt out once."""
    first: dict[str | None, str] = {}
    return {
        host: each.last_word if first.setdefault(each.error, host) == host else f"The same as on {first[each.error]}."
        for host, each in outcomes.items()
        if each.last_word
    }
