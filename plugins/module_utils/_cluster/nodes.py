"""What is kept of a Node."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from . import pods, quorum
from .kubectl import Object
from .resources import is_gpu_resource
from .workloads import FOR_VMS, workload_of

DRA_DRIVER = "gpu.nvidia.com"


@dataclass(frozen=True)
class KubeNode:
    name: str
    boot_id: str
    machine_id: str
    ready: bool
    labels: dict[str, str]
    annotations: dict[str, str]
    taints: list[dict[str, str]]
    # Only GPUs.
    allocatable: dict[str, int]
    # The type of each device in its ResourceSlices.
    dra_devices: list[str]
    cordoned: bool = False
    uid: str = ""
    addresses: list[str] = field(default_factory=list)
    runs_etcd: bool = False
    # Whether a device plugin has told the kubelet of GPUs, healthy or not.
    has_gpu_capacity: bool = False


def summarise_node(
    node: Object, dra_devices: list[str], default_workload: str | None = None, selected_by: Collection[str] = ()
) -> KubeNode:
    """`selected_by` are the labels to keep besides those of the GPU stacks."""
    metadata, status = node["metadata"], node.get("status", {})
    for_vms = workload_of(metadata.get("labels", {}), default_workload) in FOR_VMS
    return KubeNode(
        name=metadata["name"],
        boot_id=status.get("nodeInfo", {}).get("bootID", ""),
        machine_id=status.get("nodeInfo", {}).get("machineID", ""),
        ready=pods.is_ready(node),
        labels={
            key: value
            for key, value in metadata.get("labels", {}).items()
            if key in selected_by or re.search("nvidia|10de|kernel-version|os_release", key)
        },
        annotations={
            key: value for key, value in metadata.get("annotations", {}).items() if key.startswith("gpufleet")
        },
        taints=node.get("spec", {}).get("taints", []),
        allocatable={
            name: _quantity(count)
            for name, count in status.get("allocatable", {}).items()
            if is_gpu_resource(name, for_vms=for_vms)
        },
        has_gpu_capacity=any(
            _quantity(count)
            for name, count in status.get("capacity", {}).items()
            if is_gpu_resource(name, for_vms=for_vms)
        ),
        dra_devices=dra_devices,
        cordoned=bool(node.get("spec", {}).get("unschedulable")),
        uid=metadata.get("uid", ""),
        addresses=[each["address"] for each in status.get("addresses", [])],
        runs_etcd=quorum.is_member(metadata.get("labels", {})),
    )


def _quantity(text: str) -> int:
    """The API server writes 1000 as 1k."""
    return int(text.replace("k", "000").replace("M", "000000"))


def dra_devices_by_node(slices: list[Object]) -> dict[str, list[str]]:
    devices: dict[str, list[str]] = {}
    for spec in (each["spec"] for each in slices if each["spec"]["driver"] == DRA_DRIVER):
        for device in spec.get("devices") or []:
            attributes = device.get("basic", device).get("attributes", {})
            devices.setdefault(spec.get("nodeName", ""), []).append(attributes.get("type", {}).get("string", "gpu"))
    return devices
