"""Where a node is not as the inventory asks. `handoff` is what would make it so."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._cluster.nodes import KubeNode
from ...module_utils._common.codes import audit as codes
from ...module_utils._common.findings import Finding, Refusal, tally
from .._charts.mig import resolve_layout
from .._handoff import labels, node_change, partitions
from .._handoff.member import Member, Placed

_HANDOFF = "Run gpufleet.nvidia.handoff, or change the inventory."


def mig_findings(member: Member, node: KubeNode | None) -> list[Finding]:
    """For a driver that works. The cards are compared also without the Node."""
    if member.mig_layout in (None, partitions.KEEP) or not member.in_cluster:
        return []
    gpus = member.details.gpus if member.details else []
    if len(gpus) != len(member.device_ids):
        message = f"nvidia-smi gave the MIG state of {len(gpus)} of {len(member.device_ids)} GPUs."
        return [codes.MIG_LAYOUT_DIFFERS.finding(message, "Run `nvidia-smi -L` on the node, and audit it again.")]
    try:
        layouts = [
            resolve_layout(card, gpu.memory_mib, member.mig_layout) for card, gpu in zip(member.device_ids, gpus)
        ]
    except Refusal as refusal:
        return list(refusal.findings)
    for index, (layout, gpu) in enumerate(zip(layouts, gpus)):
        if (gpu.mig_mode, _sizes(gpu.mig_instances)) != (bool(layout.profiles), _sizes(layout.profiles)):
            asked = f"{tally(layout.profiles)} on each GPU" if layout.profiles else "whole GPUs"
            has = f"has {tally(gpu.mig_instances)}" if gpu.mig_mode else "is not in MIG mode"
            finding = codes.MIG_LAYOUT_DIFFERS.finding(
                f"operator_handoff_mig_layout asks for {asked}, but GPU {index} {has}.",
                f"{_HANDOFF} Under GitOps, drain the Node and label it {partitions.CONFIG}={layout.name}.",
            )
            is_changing = node is not None and node.labels.get(partitions.STATE) in ("pending", "rebooting")
            return [replace(finding, severity="warning") if is_changing else finding]
    if node is None or (label := node.labels.get(partitions.CONFIG, partitions.DISABLED)) == layouts[0].name:
        return []
    message = f"The GPUs have the layout {layouts[0].name}, but {partitions.CONFIG} asks the MIG manager for {label}."
    return [replace(codes.MIG_LAYOUT_DIFFERS.finding(message, _HANDOFF), severity="warning")]


def sharing_findings(placed: Placed) -> list[Finding]:
    """Whether the plugin follows the label shows in the count of GPUs that it offers."""
    try:
        wanted = node_change.wanted_sharing(placed)
    except Refusal as refusal:
        return list(refusal.findings)
    present = placed.node.labels.get(labels.SHARING)
    if wanted == present:
        return []
    has = f"{labels.SHARING}={present}" if present else f"no label {labels.SHARING}"
    finding = codes.SHARING_DIFFERS.finding(
        f"operator_handoff_sharing asks for {wanted or 'no sharing'}, but the Node has {has}.", _HANDOFF
    )
    return [finding if wanted else replace(finding, severity="warning")]


def taint_findings(node: KubeNode, taints: Sequence[labels.Taint]) -> list[Finding]:
    """A taint that somebody else added is their business."""
    present, wanted = ([labels.taint_text(taint) for taint in group] for group in (node.taints, taints))
    if missing := [text for text in wanted if text not in present]:
        message = f"The Node lacks {', '.join(missing)} of operator_handoff_taints, so any pod can land on it."
        return [codes.TAINTS_DIFFER.finding(message, _HANDOFF)]
    try:
        left = [text for text in node_change.our_taints(node) if text in present and text not in wanted]
    except Refusal:  # The allocator's layer names a damaged record.
        return []
    message = f"The Node still has {', '.join(left)}, which operator_handoff_taints no longer lists."
    return [replace(codes.TAINTS_DIFFER.finding(message, _HANDOFF), severity="warning")] if left else []


def _sizes(profiles: Mapping[str, int]) -> Counter[str]:
    """Without suffixes such as +me, which the Node's label tells apart."""
    return Counter(re.sub(r"(?<=gb).*", "", name) for name in Counter(profiles).elements())
