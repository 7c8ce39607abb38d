"""The record of a node's progress. The Node has the current one, and the host a copy of how it began."""

from __future__ import annotations

import json
import math
import time
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from ...module_utils._cluster import marks
from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.codes import node as codes
from ...module_utils._common.paths import MIGRATION, UPGRADED
from ...module_utils._common.records import read_record
from ...module_utils._hardware.changes import KnownFault
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import is_driver_package, is_toolkit_package
from .._clients.decode import decode

FORMAT_VERSION = 1
_DAY = 24 * 3600
MIGRATE, ROLLBACK, UPGRADE = DIRECTIONS = ("migrate", "rollback", "upgrade")
STEPS = (
    *("save", "cordon", "before_drain", "drain", "pause", "release", "swap", "toolkit", "reboot", "prove"),
    *("relabel", "verify", "before_uncordon", "uncordon", "settle", "done"),
)


def span(first: str, last: str) -> tuple[str, ...]:
    return STEPS[STEPS.index(first) : STEPS.index(last) + 1]


@dataclass(frozen=True)
class SavedPackage:
    name: str
    version: str
    held: bool
    automatic: bool


@dataclass(frozen=True)
class Baseline:
    """The node with its own driver, as a rollback must leave it."""

    packages: list[SavedPackage]
    driver_version: str | None
    runfile: bool
    host_toolkit: bool
    # containerd_runtime_config's `path` and `containerd`; None under RKE2 and k3s, which write their own config.
    runtime: dict[str, str] | None
    # Whether the handler was the default runtime; None if the host's toolkit had no handler in that config.
    handler_is_default: bool | None
    labels: dict[str, str] = field(default_factory=dict)
    # Whether the cluster offered its GPUs.
    served: bool = False

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}


@dataclass(frozen=True)
class Target:
    """What an upgrade changes."""

    install: dict[str, str]
    remove: list[str]
    hold: list[str]
    # The sources that make the package manager see these versions.
    sources: dict[str, Any]


@dataclass(frozen=True)
class Record:
    direction: str
    # The step that has begun.
    step: str
    before: Baseline
    target: Target | None
    # The rest is about this absence from service. First, the direction that leads to how it began.
    home: str
    # As they were when it began.
    labels: dict[str, str]
    resources: dict[str, int]
    cordoned: bool
    cards: int
    # Those that were Ready, and must recover before the next node starts.
    daemon_sets: list[str] = field(default_factory=list)
    # Whether the GPU stack was taken off the node, and whether its packages were touched.
    paused: bool = False
    swapped: bool = False
    # The boot that must end.
    boot_id: str = ""
    # Seconds since the epoch.
    since: float | None = None
    until: float | None = None
    # The hardware's, when it began. Older records have none.
    faults: list[KnownFault] | None = None

    def as_stored(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **asdict(self)}


def record_of_node(node: KubeNode) -> Record | None:
    text = node.annotations.get(marks.RECORD)
    remedy = f"Run `kubectl annotate node {node.name} {marks.RECORD}-`; the host's copy then takes its place."
    return None if text is None else parse_record(text, f"Annotation {marks.RECORD} of Node {node.name}", remedy)


def parse_record(text: str, place: str, remedy: str = "Restore it from a backup.") -> Record:
    stored = read_record(text, FORMAT_VERSION, [each.name for each in fields(Record) if each.name != "faults"], place)
    stored["faults"] = json.loads(text).get("faults")
    try:
        if stored["step"] in STEPS and stored["direction"] in DIRECTIONS:
            return decode(Record, stored)
    except (KeyError, TypeError, AttributeError):
        pass
    raise codes.RECORD_UNREADABLE.refusal(f"{place} is damaged.", remedy)


def record_of_host(node: Node) -> Record | None:
    """The copy does not follow the steps, so an unfinished one must be taken from its start, with all touched."""
    if MIGRATION not in node.files:
        return None
    record = parse_record(node.files[MIGRATION], MIGRATION)
    return record if record.step == "done" else replace(record, step="cordon", paused=True, swapped=True)


def last_upgrade(node: Node, max_days: int) -> Record | str | None:
    """The record of the upgrade that a rollback would undo, or why it does not."""
    record = parse_record(node.files[UPGRADED], UPGRADED) if UPGRADED in node.files else None
    if record is None or record.target is None:
        return None
    left = {name.partition(":")[0]: at for name, at in {**record.before.versions, **record.target.install}.items()}
    ours = [each for each in node.installed if is_driver_package(each.name) or is_toolkit_package(each.name)]
    if not any(is_driver_package(each.name) for each in ours) or any(
        left.get(each.name) != each.version for each in ours
    ):
        return "its packages have changed since its last upgrade"
    days = (time.time() - (record.until or 0)) / _DAY
    # A rollback that follows a failed run must not take the rest of the fleet back to an earlier month.
    if days > max_days:
        return f"upgraded {days:.0f} days ago; to undo that, set node_migration_rollback_days={math.ceil(days) + 1}"
    return record


def host_copy(record: Record, step: str) -> str:
    return json.dumps(replace(record, step=step).as_stored())
