"""The handler's drop-in under k0s and CRI-O, through a migration and back."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._common.codes import runtimes as codes
from ...module_utils._node.facts import Node
from ...module_utils._runtimes.drop_ins import HANDLER
from .._node_plan.builder import PlanBuilder
from .._node_plan.runtimes.drop_in import wanted_drop_in
from .record import Baseline

# Writes a file on the host, or with None removes it.
Put = Callable[[str, "str | None"], None]


def refuse_foreign_handler(node: Node) -> None:
    """Such a file would outlive the host's toolkit, and could override the operator's handler or stop the runtime."""
    found = node.runtime.drop_ins
    if found is None:
        return
    naming = (found.handler_file, found.default_file if found.others.default_runtime == HANDLER else None)
    if file := next((each for each in naming if each and each not in found.operator_files), None):
        raise codes.RUNTIME_HANDLER_FOREIGN.refusal(
            f"{file} names the host's {HANDLER} runtime, which the migration removes.",
            "Take that out, and run gpufleet.nvidia.site, which writes a drop-in of its own.",
        )


def remove_drop_in(node: Node, put: Put) -> None:
    if (found := node.runtime.drop_ins) and found.text is not None:
        put(found.path, None)


def restore_drop_in(before: Baseline, observe: Callable[[], PlanBuilder], put: Put) -> None:
    """Written anew, not from a copy: k0s may since have moved to a config version that rejects the old one."""
    if before.runtime or before.handler_is_default is None:
        return
    runtime = observe().node.runtime
    if runtime.drop_ins is None:
        return
    for path in runtime.drop_ins.operator_files:
        put(path, None)
    wanted = wanted_drop_in(runtime, runtime.drop_ins, as_default=before.handler_is_default)
    put(wanted.path, wanted.text)
