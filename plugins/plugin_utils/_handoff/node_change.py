"""The patch that gives a Node its labels and taints, and the record of which of them are ours."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._cluster import workloads
from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.records import read_record
from .._charts.mig import Layout
from .._charts.wanted import OPERATOR, Wanted
from . import labels, partitions
from .labels import DEPLOY, OPERANDS, PRESENT, SHARING, WORKLOAD, Taint, taint_text
from .member import Placed

ANNOTATION = "gpufleet.nvidia/handoff"
FORMAT_VERSION = 1
# nodes.sh cannot edit the record, so it leaves an annotation for each taint that it has added.
_SCRIPTED_TAINT = "gpufleet.nvidia/taint-"
# When no longer wanted, `labels` are removed and `excluded` are set to true.
_KEYS = ("labels", "excluded", "taints")

Record = dict[str, list[str]]


@dataclass
class Change:
    """One patch. None removes."""

    labels: dict[str, str | None] = field(default_factory=dict)
    annotations: dict[str, str | None] = field(default_factory=dict)
    add_taints: list[Taint] = field(default_factory=list)
    remove_taints: list[Taint] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        words = [f"{key}-" if value is None else f"{key}={value}" for key, value in self.labels.items()]
        words += [f"taint {taint_text(taint)}" for taint in self.add_taints]
        words += [f"untaint {taint['key']}" for taint in self.remove_taints]
        return ", ".join(words) or "its record"


def is_opted_out_by_user(node: KubeNode) -> bool:
    return node.labels.get(OPERANDS) == "false" and OPERANDS not in _record(node)["labels"]


def wanted_sharing(placed: Placed) -> str | None:
    """A label that somebody else set stays, unless the host asks for another."""
    if placed.member.sharing:
        return placed.member.sharing.name
    return None if SHARING in _record(placed.node)["labels"] else placed.node.labels.get(SHARING)


def switches_mps(placed: Placed) -> bool:
    """That restarts the MPS daemon and changes the compute mode, under whatever runs."""
    ends = (placed.node.labels.get(SHARING), wanted_sharing(placed))
    in_use = any(placed.node.allocatable.values())
    return in_use and ends[0] != ends[1] and any((name or "").startswith("mps-") for name in ends)


def switched_off_by_user(placed: Placed, wanted: Wanted) -> list[str]:
    ours = _record(placed.node)["excluded"]
    return [key for key in labels.needed(placed, wanted) if placed.node.labels.get(key) == "false" and key not in ours]


def plan_change(
    placed: Placed, wanted: Wanted, taints: Sequence[Taint], *, share: bool, admit: bool = False, scripted: bool = False
) -> Change:
    """`share` allows a new sharing label, and `admit` lets the operator's toolkit in.

    With `scripted`, a sharing label that is as wanted came from nodes.sh, and so is ours to remove later.
    """
    node, member, before = placed.node, placed.member, _record(placed.node)
    sharing = wanted_sharing(placed) if share else node.labels.get(SHARING)
    kept = {SHARING: sharing} if sharing else {}
    desired: dict[str, str | None] = {}
    excluded = before["excluded"]
    held_back = labels.awaits_toolkit(placed, wanted) and not admit
    if held_back or labels.awaits_adoption(placed, wanted) or labels.is_shut_out(placed, wanted):
        kept[OPERANDS] = "false"
    elif not is_opted_out_by_user(node):
        # Lifting our opt-out restores every deploy label as true, so the exclusions go in the same patch.
        closing = [key for key in labels.exclusions(placed, wanted) if node.labels.get(key) not in labels.OFF]
        # The driver manager never takes `pre-installed` back, though the host's driver is long gone.
        opening = [
            key for key in labels.needed(placed, wanted) if key in excluded or node.labels.get(key) == "pre-installed"
        ]
        desired.update({**dict.fromkeys(closing, "false"), **dict.fromkeys(opening, "true")})
        excluded = sorted({*excluded, *closing} - {*opening, f"{DEPLOY}mig-manager"})
    if wanted.stack != OPERATOR and member.device_ids:
        desired[PRESENT] = "true"
    # The label keeps a Node that is for VMs only by default from following a new default.
    by_default = placed.default_workload in workloads.FOR_VMS and _workload(placed) == member.workload
    if member.workload and (by_default or not labels.is_adopted(node)):
        desired[WORKLOAD] = member.workload
    desired.update({**dict.fromkeys(before["labels"]), **kept})
    change = Change(labels={key: value for key, value in desired.items() if node.labels.get(key) != value})
    # What was there before us is not ours to take away later.
    from_script = [SHARING] if scripted and member.sharing and sharing == member.sharing.name else []
    ours = sorted(key for key in kept if key in (*before["labels"], *change.labels, *from_script))
    after = {"labels": ours, "excluded": excluded, "taints": _plan_taints(change, node, taints, before["taints"])}
    if after != before:
        change.annotations[ANNOTATION] = (
            json.dumps({"version": FORMAT_VERSION, **after}) if any(after.values()) else None
        )
    return change


def opt_out(node: KubeNode) -> Change:
    """For a Node that the run has not read."""
    record = _record(node)
    ours = {**record, "labels": sorted({*record["labels"], OPERANDS})}
    return Change({OPERANDS: "false"}, {ANNOTATION: json.dumps({"version": FORMAT_VERSION, **ours})})


def drained_labels(placed: Placed, layout: Layout | None) -> Mapping[str, str]:
    """Those that take the GPUs away from running pods."""
    node, member, desired = placed.node, placed.member, {}
    hand_made = partitions.is_hand_made(placed)
    if layout and (hand_made or node.labels.get(partitions.CONFIG, partitions.DISABLED) != layout.name):
        desired[partitions.CONFIG] = layout.name
    if layout and (hand_made or node.labels.get(f"{DEPLOY}mig-manager") == "false"):
        desired[f"{DEPLOY}mig-manager"] = "true"
    if member.workload and labels.is_adopted(node) and _workload(placed) != member.workload:
        desired[WORKLOAD] = member.workload
    return desired


def _workload(placed: Placed) -> str:
    """With sandbox workloads on, as the values have them for any node whose GPUs go to VMs."""
    return workloads.workload_of(placed.node.labels, placed.default_workload or workloads.CONTAINER)


def _plan_taints(change: Change, node: KubeNode, taints: Sequence[Taint], recorded: list[str]) -> list[str]:
    present, wanted = ({taint_text(taint): taint for taint in group} for group in (node.taints, taints))
    change.add_taints = [taint for text, taint in wanted.items() if text not in present]
    ours = dict.fromkeys([*recorded, *_scripted_taints(node)])
    change.remove_taints = [present[text] for text in ours if text in present and text not in wanted]
    needed = {taint_mark(taint) for taint in taints}
    change.annotations |= {
        key: None for key in node.annotations if key.startswith(_SCRIPTED_TAINT) and key not in needed
    }
    return sorted(text for text in wanted if text in recorded or text not in present)


def our_labels(node: KubeNode) -> list[str]:
    record = _record(node)
    return [*record["labels"], *record["excluded"]]


def our_taints(node: KubeNode) -> list[str]:
    return list(dict.fromkeys([*_record(node)["taints"], *_scripted_taints(node)]))


def taint_mark(taint: Taint) -> str:
    """A Node has one taint of each key and effect, and those may not fit into an annotation's name."""
    return _SCRIPTED_TAINT + hashlib.sha256(f"{taint['key']}:{taint['effect']}".encode()).hexdigest()[:8]


def _scripted_taints(node: KubeNode) -> list[str]:
    return [taint_text(taint) for taint in node.taints if taint_mark(taint) in node.annotations]


def _record(node: KubeNode) -> Record:
    if ANNOTATION not in node.annotations:
        return {key: [] for key in _KEYS}
    return read_record(
        node.annotations[ANNOTATION], FORMAT_VERSION, _KEYS, f"Annotation {ANNOTATION} of Node {node.name}"
    )
