"""What has been tried on a node. Its Node keeps that, and a host outside a cluster itself."""

from __future__ import annotations

import json
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes.node import RECORD_UNREADABLE
from ...module_utils._common.records import read_record
from ...module_utils._hardware.health import REBOOT
from .._clients.decode import decode

ANNOTATION = "gpufleet.nvidia/repair"
FORMAT_VERSION = 1
_ALWAYS_STORED = ("tried", "causes", "quarantined", "owns_cordon", "paused", "history")
# As gpud does, a fault that was mended twice within three days is not mended again.
_MEMORY_SECONDS, _MOST_REPAIRS = 3 * 24 * 3600, 2


@dataclass(frozen=True)
class Repaired:
    causes: list[str]
    # Seconds since the epoch.
    time: float


@dataclass(frozen=True)
class Record:
    # Since the node was last well. Each is noted before it is taken.
    tried: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    # Why it is in quarantine, and whether the cordon is that quarantine's own.
    quarantined: str | None = None
    owns_cordon: bool = False
    # The labels that are off for a reset.
    paused: list[str] = field(default_factory=list)
    history: list[Repaired] = field(default_factory=list)
    # The boot that the noted reboot was to end.
    boot_id: str | None = None

    def as_text(self) -> str | None:
        stored = {key: value for key, value in asdict(self).items() if value or key in _ALWAYS_STORED}
        return None if self == Record() else json.dumps({"version": FORMAT_VERSION, **stored})

    def in_boot(self, boot_id: str) -> Record:
        """A reboot that was noted and never came has not been tried."""
        if self.boot_id != boot_id:
            return self
        return replace(self, tried=[step for step in self.tried if step != REBOOT], boot_id=None)

    def keeps_returning(self, causes: Collection[str], now: float) -> bool:
        recent = [each for each in self.history if now - each.time < _MEMORY_SECONDS]
        return any(sum(cause in each.causes for each in recent) >= _MOST_REPAIRS for cause in causes)

    def once_well(self) -> Record:
        now = time.time()
        history = [*self.history, *([Repaired(self.causes, now)] if self.tried else [])]
        return replace(Record(), history=[each for each in history if now - each.time < _MEMORY_SECONDS])


def record_of(node: KubeNode) -> Record:
    return parse_record(node.annotations.get(ANNOTATION), f"Annotation {ANNOTATION} of Node {node.name}")


def parse_record(text: str | None, place: str) -> Record:
    if text is None:
        return Record()
    stored = read_record(text, FORMAT_VERSION, _ALWAYS_STORED, place)
    if all(isinstance(stored[key], list) for key in ("tried", "causes", "paused", "history")):
        with suppress(KeyError, TypeError, AttributeError):
            return decode(Record, {**stored, "boot_id": json.loads(text).get("boot_id")})
    raise RECORD_UNREADABLE.refusal(f"{place} is damaged.", "Delete it.")
