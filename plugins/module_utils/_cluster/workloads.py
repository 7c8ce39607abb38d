"""Whether a Node's GPUs go to containers or to virtual machines, as getWorkloadConfig in the operator decides it."""

from __future__ import annotations

from collections.abc import Mapping

from .._common.value_tree import Values, get

LABEL = "nvidia.com/gpu.workload.config"
CONTAINER = "container"
FOR_VMS = ("vm-passthrough", "vm-vgpu")


def default_workload(spec: Values) -> str | None:
    """Of a ClusterPolicy's spec or the chart's values. None while sandbox workloads are off."""
    if not get(spec, "sandboxWorkloads.enabled"):
        return None
    named = get(spec, "sandboxWorkloads.defaultWorkload")
    return named if named in FOR_VMS else CONTAINER


def workload_of(labels: Mapping[str, str], default: str | None) -> str:
    """The label counts only while sandbox workloads are on, and only with a value that the operator knows."""
    if default is None:
        return CONTAINER
    return labels[LABEL] if labels.get(LABEL) in (CONTAINER, *FOR_VMS) else default
