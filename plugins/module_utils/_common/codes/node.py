"""Findings about the run as a whole and the node's system."""

from __future__ import annotations

from ..findings import Code

VARIABLE_UNKNOWN = Code(
    "variable_unknown", "warning", "A variable has one of the collection's prefixes, and no effect."
)
SETTING_INVALID = Code("setting_invalid", "error", "A variable has a value that it cannot take.")
INPUT_TOO_LARGE = Code(
    "input_too_large", "error", "A play, a variable or a report is past a [limit](large-fleets.md#limits)."
)
ROOT_REQUIRED = Code("root_required", "error", "The play does not run as root on a GPU node.")
OS_UNSUPPORTED = Code("os_unsupported", "error", "Packages are needed on a system that the collection cannot manage.")
STEP_INEFFECTIVE = Code("step_ineffective", "error", "A step ran, yet the node still needs it.")
RECORD_UNREADABLE = Code("record_unreadable", "error", "A stored record is damaged, or a newer release wrote it.")
REBOOT_PENDING = Code("reboot_pending", "warning", "Work waits for `gpufleet_allow_reboot`.")
RESTART_PENDING = Code(
    "restart_pending",
    "warning",
    "A restart of the runtime or of the operator's pods waits for `gpufleet_allow_restart`.",
)
RELOAD_PENDING = Code(
    "reload_pending", "warning", "A daemon-reload would cut off GPU containers and waits for `gpufleet_allow_restart`."
)
CONTAINERS_CUT_OFF = Code(
    "containers_cut_off", "warning", "Containers outside Kubernetes need a restart after a reload."
)
REBOOT_UNSAFE = Code("reboot_unsafe", "error", "A reboot would lose the driver or MIG instances, or end the run.")
