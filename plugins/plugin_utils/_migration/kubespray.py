"""Kubespray's variables outlive a migration, and its next run writes the host's handler again."""

from __future__ import annotations

from ...module_utils._common.codes import runtimes as codes
from ...module_utils._common.findings import Finding
from ...module_utils._node.facts import Node
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY
from ...module_utils._runtimes.drop_ins import HANDLER


def stale_variables(node: Node) -> list[Finding]:
    """Refuses a default runtime: whenever the operator's drop-in was absent, no pod would start, nor its toolkit."""
    runtime = node.runtime
    written = runtime.config.settings if runtime.config and runtime.kubespray else None
    handler = written.handlers.get(HANDLER) if written else None
    if not (written and handler) or handler.binary.startswith(OPERATOR_DIRECTORY):
        return []
    if written.default_runtime == HANDLER:
        raise codes.RUNTIME_HANDLER_FOREIGN.refusal(
            f"Kubespray makes the host's {HANDLER} runtime the default, and would again once that toolkit is gone.",
            "Set containerd_default_runtime to runc in Kubespray's variables, and run it.",
        )
    return [
        codes.RUNTIME_VARIABLES_STALE.finding(
            f"Kubespray's next run would write a handler for {handler.binary}, which the migration removes.",
            f"Take {HANDLER} out of containerd_additional_runtimes afterwards, and put it back for a rollback.",
        )
    ]
