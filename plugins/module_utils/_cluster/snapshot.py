"""What a cluster has of NVIDIA's stacks, in a number of calls that does not depend on its size."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar, cast

from .._common.value_tree import get
from .components import Component, is_of_gpu_stack, is_operators, summarise_component
from .daemon_sets import DaemonSet, summarise_daemon_set
from .discovery import discover
from .kubectl import Kubectl, Object
from .nodes import DRA_DRIVER, KubeNode, dra_devices_by_node, summarise_node
from .operands import Operand, summarise_operands
from .pods import is_ready, last_warnings, name_of
from .policies import DriverObject, Policy, summarise_driver_object, summarise_policy
from .recognition import COMPUTE_DOMAINS, DEVICE_PLUGIN, DRA, GFD, MPS, NFD, OPERATOR

# A Cluster's parts, for those who read one.
__all__ = [
    "DEVICE_PLUGIN",
    "DRA",
    "DRA_DRIVER",
    "GFD",
    "MPS",
    "NFD",
    "OPERATOR",
    "Cluster",
    "Component",
    "DaemonSet",
    "Discovery",
    "DriverObject",
    "KubeNode",
    "Operand",
    "Policy",
    "observe_cluster",
    "per_cluster",
    "summarise_node",
]

T = TypeVar("T")
_POLICIES = ("clusterpolicies.nvidia.com", "gpuclusters.nvidia.com", "nvidiadrivers.nvidia.com")
_DERIVED = "_derived"
_SLICES = "resourceslices.resource.k8s.io"


@dataclass(frozen=True)
class Discovery:
    """What stays the same from one poll to the next."""

    version: str
    resources: list[str]
    api_versions: list[str]


@dataclass(frozen=True)
class Cluster:
    version: str
    resources: list[str]
    api_versions: list[str]
    nodes: list[KubeNode]
    components: list[Component]
    policy: Policy | None
    # The operator's other mode, with DRA.
    has_gpu_cluster: bool
    # Each one's managed-by label.
    runtime_classes: dict[str, str]
    operands: list[Operand]
    # Those of the GPU stacks.
    daemon_sets: list[DaemonSet] = field(default_factory=list)
    driver_objects: list[DriverObject] = field(default_factory=list)
    # They are no part of a stack that serves GPUs.
    compute_domains: list[Component] = field(default_factory=list)
    # The handler that RuntimeClass nvidia names, if there is that class.
    nvidia_class_handler: str | None = None

    @property
    def default_workload(self) -> str | None:
        return self.policy.default_workload if self.policy else None

    def indexed(self) -> Cluster:
        """A copy that keeps what `per_cluster` derives from it. For one loop over the nodes, which changes nothing."""
        copy = replace(self)
        vars(copy)[_DERIVED] = {}
        return copy

    def operands_on(self, node: str) -> Sequence[Operand]:
        return _operands_by_node(self).get(node, ())


def per_cluster(derive: Callable[[Cluster], T]) -> Callable[[Cluster], T]:
    """For what takes a walk over the cluster and is asked for each node."""

    @wraps(derive)
    def remembered(cluster: Cluster) -> T:
        kept: dict[object, Any] = vars(cluster).get(_DERIVED, {})
        if derive not in kept:
            kept[derive] = derive(cluster)
        return cast("T", kept[derive])

    return remembered


@per_cluster
def _operands_by_node(cluster: Cluster) -> dict[str, list[Operand]]:
    found: dict[str, list[Operand]] = {}
    for operand in cluster.operands:
        found.setdefault(operand.node, []).append(operand)
    return found


def observe_cluster(
    kubectl: Kubectl, ignored: Collection[str] = (), only: str | None = None, known: Discovery | None = None
) -> Cluster:
    """`ignored` are DaemonSets, as namespace/name, that the user knows to be no part of a GPU stack.

    With `only`, no other Node is read, nor its pods, devices or events.
    """
    if known is None:
        version = json.loads(kubectl.run("version", "--output=json"))["serverVersion"]["gitVersion"]
        known = Discovery(version, *discover(kubectl))
    version, resources, api_versions = known.version, known.resources, known.api_versions
    kinds = [
        "daemonsets",
        "deployments",
        "runtimeclasses",
        *(k for k in (*_POLICIES, *([] if only else [_SLICES])) if k in resources),
    ]
    found: dict[str, list[Object]] = {}
    for item in kubectl.items(",".join(kinds), "--all-namespaces"):
        found.setdefault(item["kind"], []).append(item)
    if only and _SLICES in resources:
        found["ResourceSlice"] = kubectl.items(_SLICES, f"--field-selector=spec.nodeName={only}")
    daemon_sets = [
        item
        for item in found.get("DaemonSet", [])
        if is_of_gpu_stack(item) and (name_of(item) not in ignored or is_operators(item))
    ]
    bystanders = set(map(name_of, found.get("DaemonSet", []))) - set(map(name_of, daemon_sets))
    recognised = list(filter(None, map(summarise_component, daemon_sets + found.get("Deployment", []))))
    components = [each for each in recognised if each.role != COMPUTE_DOMAINS]
    selected_by = {requirement["key"] for each in recognised for term in each.terms for requirement in term}
    devices = dra_devices_by_node(found.get("ResourceSlice", []))
    policy = next(map(summarise_policy, found.get("ClusterPolicy", [])), None)
    drivers = found.get("NVIDIADriver", [])
    nodes, driver_objects = [], list(map(summarise_driver_object, drivers))
    for node in kubectl.each("nodes", fields=only and f"metadata.name={only}"):
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        nodes.append(
            summarise_node(node, devices.get(name, []), policy.default_workload if policy else None, selected_by)
        )
        for item, driver in zip(drivers, driver_objects):
            if get(item, "spec.nodeSelector", {}).items() <= labels.items():
                driver.nodes.append(name)
    namespaces = sorted({each.namespace for each in components if each.role != NFD})
    warnings, operands = _observe_pods(kubectl, namespaces, only)
    return Cluster(
        version=version,
        resources=resources,
        api_versions=api_versions,
        nodes=nodes,
        components=components,
        policy=policy,
        has_gpu_cluster="GPUCluster" in found,
        runtime_classes={
            item["metadata"]["name"]: item["metadata"].get("labels", {}).get("app.kubernetes.io/managed-by", "")
            for item in found.get("RuntimeClass", [])
        },
        operands=[operand for operand in operands if operand.daemon_set not in bystanders],
        daemon_sets=[summarise_daemon_set(item, warnings) for item in daemon_sets],
        driver_objects=driver_objects,
        compute_domains=[each for each in recognised if each.role == COMPUTE_DOMAINS],
        nvidia_class_handler=next(
            (item["handler"] for item in found.get("RuntimeClass", []) if item["metadata"]["name"] == "nvidia"), None
        ),
    )


def _observe_pods(kubectl: Kubectl, namespaces: list[str], only: str | None) -> tuple[dict[str, str], list[Operand]]:
    """The last warning of each object, and the stacks' pods."""
    if only is None:
        warnings = last_warnings(event for name in namespaces for event in kubectl.each("events", name, "type=Warning"))
        return warnings, summarise_operands(
            (pod for name in namespaces for pod in kubectl.each("pods", name)), warnings
        )
    here = [pod for pod in kubectl.pods_on(only) if pod["metadata"]["namespace"] in namespaces]
    unready = [pod["metadata"] for pod in here if not is_ready(pod) and pod["status"]["phase"] != "Succeeded"]
    scopes = [(each["namespace"], f"involvedObject.uid={each['uid']}") for each in unready]
    scopes += [(name, "involvedObject.kind=DaemonSet") for name in namespaces if unready or not here]
    warnings = last_warnings(
        event for name, fields in scopes for event in kubectl.each("events", name, f"type=Warning,{fields}")
    )
    return warnings, summarise_operands(here, warnings)
