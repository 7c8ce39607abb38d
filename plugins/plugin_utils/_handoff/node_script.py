"""nodes.sh: the labels and taints that must be there when the values arrive."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._cluster.snapshot import KubeNode
from .._charts.wanted import OPERATOR, Sharing, Wanted
from . import labels, partitions
from .decide import Decision
from .labels import DEPLOY, Taint, taint_text
from .member import Placed
from .node_change import taint_mark

# Tells the script's opt-out label from an administrator's.
_OUR_OPT_OUT = "gpufleet.nvidia/fenced"
_DRIVER = f"{DEPLOY}driver"
_HEADER = """#!/bin/sh
# Written by gpufleet.nvidia: the labels and taints that values.yaml relies on.
# Start it before the values are applied. Where it waits, it waits for the operator.
set -eu
"""


@dataclass(frozen=True)
class _Marks:
    node: str
    taints: Sequence[Taint]
    is_present: bool
    is_shut_out: bool
    # Deploy labels.
    excluded: list[str]
    needs_driver: bool
    sharing: Sharing | None
    workload: str | None
    layout: str | None


def node_script(decision: Decision, taints: Sequence[Taint], unread: Sequence[KubeNode]) -> str | None:
    """The operator is kept off all nodes before the first wait."""
    nodes = [_wanted(placed, decision, taints) for placed in decision.fleet]
    nodes += [_kept(node, decision.wanted, taints) for node in unread]
    nodes.sort(key=lambda marks: marks.node)
    commands = [command for part in (_before, _after) for marks in nodes for command in part(marks)]
    return _HEADER + "".join(f"{command}\n" for command in commands) if commands else None


def _wanted(placed: Placed, decision: Decision, taints: Sequence[Taint]) -> _Marks:
    wanted, member, layout = decision.wanted, placed.member, decision.layouts.get(placed.host)
    return _Marks(
        node=placed.node.name,
        taints=taints,
        is_present=wanted.stack != OPERATOR and bool(member.device_ids),
        is_shut_out=labels.is_shut_out(placed, wanted),
        excluded=list(labels.exclusions(placed, wanted)),
        needs_driver=_DRIVER in labels.needed(placed, wanted),
        sharing=member.sharing,
        workload=member.workload,
        layout=layout.name if layout else None,
    )


def _kept(node: KubeNode, wanted: Wanted, taints: Sequence[Taint]) -> _Marks:
    """Only what the Node already has, so that its lines stay while its host is down."""
    present = set(map(taint_text, node.taints))
    parts = {"driver": wanted.driver, "container-toolkit": wanted.toolkit, "mig-manager": wanted.stack == OPERATOR}
    layout = partitions.managed_layout(node)
    return _Marks(
        node=node.name,
        taints=[taint for taint in taints if taint_text(taint) in present],
        is_present=wanted.stack != OPERATOR and node.labels.get(labels.PRESENT) == "true",
        is_shut_out=False,
        excluded=[DEPLOY + name for name, runs in parts.items() if runs and node.labels.get(DEPLOY + name) == "false"],
        needs_driver=wanted.driver is not None and node.labels.get(_DRIVER) == "true",
        sharing=labels.sharing_of(node),
        workload=node.labels.get(labels.WORKLOAD),
        layout=None if layout == partitions.DISABLED else layout,
    )


def _before(marks: _Marks) -> list[str]:
    name = marks.node
    commands = [_taint(name, taint) for taint in marks.taints]
    if marks.is_present:
        commands.append(_label(name, f"{labels.PRESENT}=true"))
    if marks.is_shut_out:
        commands.append(_label(name, f"{labels.OPERANDS}=false"))
    only = f"--field-selector=metadata.name={name}"
    if excluded := _exclusions(marks):
        # The operator erases deploy labels until it has adopted a node. The opt-out would stop an adopted one's pods.
        unadopted = f"--selector={labels.PRESENT}!=true,{labels.OPERANDS}!=false"
        commands.append(_label(only, unadopted, f"{labels.OPERANDS}=false", f"{_OUR_OPT_OUT}=true"))
        commands.append(_label(only, f"--selector={labels.PRESENT}=true", *excluded))
    if marks.needs_driver:
        commands.append(_label(only, f"--selector={_DRIVER}=pre-installed", f"{_DRIVER}=true"))
    return commands


def _after(marks: _Marks) -> list[str]:
    name, commands = marks.node, []
    if excluded := _exclusions(marks):
        adopted = r"--for=jsonpath={.metadata.labels.nvidia\.com/gpu\.present}=true"
        commands.append(shlex.join(["kubectl", "wait", f"node/{name}", adopted, "--timeout=24h"]))
        opted_out = (f"--field-selector=metadata.name={name}", f"--selector={_OUR_OPT_OUT}")
        commands.append(_label(*opted_out, f"{labels.OPERANDS}-", f"{_OUR_OPT_OUT}-", *excluded))
    if marks.sharing:
        commands.append(_label(name, f"{labels.SHARING}={marks.sharing.name}"))
    drained = [f"{labels.WORKLOAD}={marks.workload}"] if marks.workload else []
    if marks.layout:
        drained += [f"{partitions.CONFIG}={marks.layout}", f"{DEPLOY}mig-manager=true"]
    if drained:
        commands.append(f"# handoff does this once the values are in and {name} is drained: {_label(name, *drained)}")
    return commands


def _exclusions(marks: _Marks) -> list[str]:
    return [f"{key}=false" for key in marks.excluded]


def _taint(node: str, taint: Taint) -> str:
    """Without --overwrite kubectl refuses one that was there before, which is not ours to take away later."""
    what = shlex.join(["node", node, taint_text(taint)])
    mark = shlex.join(["node", node, f"{taint_mark(taint)}={taint['key']}:{taint['effect']}"])
    return (
        f"if kubectl taint {what} 2>/dev/null; then kubectl annotate --overwrite {mark}; "
        f"else kubectl taint --overwrite {what}; fi"
    )


def _label(*arguments: str) -> str:
    return shlex.join(["kubectl", "label", "--overwrite", "nodes", *arguments])
