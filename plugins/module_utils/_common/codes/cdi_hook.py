"""Findings about the program that CDI specs name as their hook."""

from ..findings import Code

CDI_HOOK_MISSING = Code("cdi_hook_missing", "error", "A CDI spec names a hook that is gone, so GPU pods do not start.")
CDI_HOOK_UNAVAILABLE = Code(
    "cdi_hook_unavailable", "error", "A node would lack the CDI hook that the operator's device plugin names."
)
