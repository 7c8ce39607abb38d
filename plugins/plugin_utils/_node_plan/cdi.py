"""Which CDI specs to generate, for every playbook that does so."""

from __future__ import annotations

from ...module_utils._common.codes import toolkit as codes
from ...module_utils._common.findings import Finding
from ...module_utils._node.facts import Node

_HOOK = "/usr/bin/nvidia-cdi-hook"
_FIRST_WITH_HOOK = (1, 16)


def mig_deferral(node: Node) -> Finding | None:
    """From 1.18 on nvidia-ctk leaves out GPUs in MIG mode, and fails if no device remains."""
    if node.usable_gpus or not node.mig_gpus:
        return None
    return codes.CDI_SPEC_DEFERRED.finding(
        "No CDI spec is generated, because every GPU is in MIG mode and has no instance.",
        "Once a MIG manager has created the instances, run gpufleet.nvidia.site.",
    )


def missing_hook(node: Node) -> Finding | None:
    """nvidia-ctk names this program whether or not it exists, so a new spec would be no better."""
    packaged = (node.toolkit_release or ()) >= _FIRST_WITH_HOOK
    if not (packaged and any(_HOOK in spec.missing_paths for spec in node.toolkit.cdi_specs)):
        return None
    return codes.TOOLKIT_INCOMPLETE.finding(
        f"{_HOOK} is gone, so containers that get their GPUs through CDI do not start.",
        "Reinstall the package nvidia-container-toolkit-base, at the installed version.",
    )
