"""Findings about runtimes whose config has other writers: k0s, CRI-O and Kubespray."""

from __future__ import annotations

from ..findings import Code

RUNTIME_HANDLER_DRIFT = Code(
    "runtime_handler_drift", "warning", "A config that is only verified, such as Kubespray's, lacks the right handler."
)
RUNTIME_HANDLER_FOREIGN = Code(
    "runtime_handler_foreign", "error", "Somebody else's drop-in sets the `nvidia` handler or the default runtime."
)
RUNTIME_DROP_IN_REJECTED = Code(
    "runtime_drop_in_rejected", "error", "k0s or CRI-O would not start again with one of its files."
)
RUNTIME_CONFIG_OVERWRITTEN = Code(
    "runtime_config_overwritten", "warning", "Kubespray's next run would remove the `nvidia` handler."
)
RUNTIME_PROGRAM_DIFFERS = Code(
    "runtime_program_differs", "warning", "As CRI-O's default, the handler moves every pod between crun and runc."
)
RUNTIME_VARIABLES_STALE = Code(
    "runtime_variables_stale", "warning", "After a migration, Kubespray's variables name a toolkit that is gone."
)
