"""Judge the host toolkit's own config, which its runtime reads at each container's start."""

from __future__ import annotations

from ...module_utils._common.codes import toolkit as codes
from ...module_utils._common.findings import Finding
from .builder import PlanBuilder


def config_fault(builder: PlanBuilder) -> Finding | None:
    """Rootless Podman needs settings that stop pods, and the operator's driver comes and goes with its pod."""
    faults = builder.node.toolkit.config_faults
    if not (faults and builder.node.kubelet.cluster_member and builder.driver_owner == "host"):
        return None
    return codes.TOOLKIT_CONFIG_INVALID.finding(
        f"GPU pods cannot work with the toolkit's config. {'. '.join(faults)}.",
        "Correct or delete that line. Nothing needs a restart.",
    )
