"""What a cluster has of NVIDIA's stacks, in a number of calls that does not depend on its size."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from .._value_tree import environment, get
from . import marks, pods
from .cordon import FIELD_MANAGER
from .driver_source import DriverSetup, DriverSource
from .kubectl import Kubectl, Object

DRA_DRIVER = "gpu.nvidia.com"
OPERATOR, DEVICE_PLUGIN, DRA, NFD, GFD = "operator", "device_plugin", "dra", "nfd", "gfd"

# By what a workload runs, since its name and namespace are anybody's choice. Other vendors use the same words,
# and GFD shares the plugin's image.
_ROLES = (
    (NFD, "DaemonSet", r"nfd-worker|node-feature-discovery"),
    (GFD, "DaemonSet", r"gpu-feature-discovery"),
    (DRA, "DaemonSet", r"^(?=.*nvidia).*(gpu-kubelet-plugin|dra-driver)"),
    (
        DEVICE_PLUGIN,
        "DaemonSet",
        r"^(?=.*nvidia)(?!.*(mps-control|config-manager|sandbox|kubevirt|rdma)).*device-plugin",
    ),
    (OPERATOR, "Deployment", r"^gpu-operator |nvidia/gpu-operator[:@]"),
)
_POLICIES = ("clusterpolicies.nvidia.com", "gpuclusters.nvidia.com", "nvidiadrivers.nvidia.com")
_SLICES = "resourceslices.resource.k8s.io"


@dataclass(frozen=True)
class Component:
    role: str
    namespace: str
    name: str
    labels: dict[str, str]
    # Only those that say who manages it.
    annotations: dict[str, str]
    owner_kinds: list[str]
    tolerations: list[dict[str, str]]
    # Whether a migration keeps it to the Nodes that the operator does not serve yet.
    confined: bool = False
    # Whether a device plugin hands out GPUs through CDI.
    uses_cdi: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class KubeNode:
    name: str
    boot_id: str
    machine_id: str
    ready: bool
    labels: dict[str, str]
    annotations: dict[str, str]
    taints: list[dict[str, str]]
    # NVIDIA's resources.
    allocatable: dict[str, int]
    # The type of each device in its ResourceSlices.
    dra_devices: list[str]
    cordoned: bool = False


@dataclass(frozen=True)
class Policy:
    """What the operator is told to run."""

    driver: bool
    toolkit: bool
    mig_strategy: str | None
    # Whether NVIDIADriver objects describe the driver.
    driver_objects: bool
    cdi: bool = False
    setup: DriverSetup = field(default_factory=DriverSetup)
    toolkit_socket: str | None = None
    toolkit_source: str | None = None


@dataclass(frozen=True)
class DriverObject:
    """An NVIDIADriver."""

    name: str
    ours: bool
    nodes: list[str]
    source: DriverSource


@dataclass(frozen=True)
class DaemonSet:
    name: str
    selector: dict[str, str]
    tolerations: list[dict[str, str]]
    # None until its controller has seen it.
    desired: int | None


@dataclass(frozen=True)
class Operand:
    node: str
    name: str
    app: str
    ready: bool
    # Why it is not Ready, in Kubernetes' words.
    trouble: str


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


def observe_cluster(kubectl: Kubectl) -> Cluster:
    version = json.loads(kubectl.run("version", "--output=json"))["serverVersion"]["gitVersion"]
    # One broken aggregated API makes this fail, after it has printed the others.
    resources = kubectl.attempt("api-resources", "--output=name").stdout.split()
    kinds = [
        "daemonsets",
        "deployments",
        "runtimeclasses",
        *(k for k in (*_POLICIES, _SLICES) if k in resources),
    ]
    found: dict[str, list[Object]] = {}
    for item in kubectl.items(",".join(kinds), "--all-namespaces"):
        found.setdefault(item["kind"], []).append(item)
    components = list(filter(None, map(_component, found.get("DaemonSet", []) + found.get("Deployment", []))))
    devices = _dra_devices(found.get("ResourceSlice", []))
    drivers = found.get("NVIDIADriver", [])
    nodes, driver_objects = [], list(map(_driver_object, drivers))
    for node in kubectl.each("nodes"):
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        nodes.append(summarise_node(node, devices.get(name, [])))
        for item, driver in zip(drivers, driver_objects):
            if get(item, "spec.nodeSelector", {}).items() <= labels.items():
                driver.nodes.append(name)
    return Cluster(
        version=version,
        resources=resources,
        api_versions=kubectl.run("api-versions").split(),
        nodes=nodes,
        components=components,
        policy=next(map(_policy, found.get("ClusterPolicy", [])), None),
        has_gpu_cluster="GPUCluster" in found,
        runtime_classes={
            item["metadata"]["name"]: item["metadata"].get("labels", {}).get("app.kubernetes.io/managed-by", "")
            for item in found.get("RuntimeClass", [])
        },
        operands=[
            operand
            for namespace in sorted({each.namespace for each in components if each.role != NFD})
            for operand in _operands(kubectl, namespace)
        ],
        daemon_sets=[
            _daemon_set(item)
            for item in found.get("DaemonSet", [])
            if re.search("nvidia|gpu|mps-control", item["metadata"]["name"]) or _component(item)
        ],
        driver_objects=driver_objects,
    )


def summarise_node(node: Object, dra_devices: list[str]) -> KubeNode:
    metadata, status = node["metadata"], node.get("status", {})
    return KubeNode(
        name=metadata["name"],
        boot_id=status.get("nodeInfo", {}).get("bootID", ""),
        machine_id=status.get("nodeInfo", {}).get("machineID", ""),
        ready=pods.is_ready(node),
        labels={
            key: value
            for key, value in metadata.get("labels", {}).items()
            if re.search("nvidia|10de|kernel-version|os_release", key)
        },
        annotations={
            key: value for key, value in metadata.get("annotations", {}).items() if key.startswith("gpufleet")
        },
        taints=node.get("spec", {}).get("taints", []),
        allocatable={
            name: _quantity(count)
            for name, count in status.get("allocatable", {}).items()
            if name.startswith("nvidia.com/")
        },
        dra_devices=dra_devices,
        cordoned=bool(node.get("spec", {}).get("unschedulable")),
    )


def _quantity(text: str) -> int:
    """The API server writes 1000 as 1k."""
    return int(text.replace("k", "000").replace("M", "000000"))


def _component(workload: Object) -> Component | None:
    metadata, spec = workload["metadata"], workload["spec"]["template"]["spec"]
    programs = [" ".join((each["name"], each["image"], *each.get("command", []))) for each in spec["containers"]]
    for role, kind, pattern in _ROLES:
        if workload["kind"] == kind and any(re.search(pattern, program) for program in programs):
            if role == DEVICE_PLUGIN and "mps-control" in metadata["name"]:
                return None
            annotations = metadata.get("annotations", {})
            return Component(
                role=role,
                namespace=metadata["namespace"],
                name=metadata["name"],
                labels=metadata.get("labels", {}),
                annotations={
                    key: value for key, value in annotations.items() if re.search("helm|argocd|gardener", key)
                },
                owner_kinds=[owner["kind"] for owner in metadata.get("ownerReferences", [])],
                tolerations=_tolerations(spec),
                confined=marks.STANDALONE in spec.get("nodeSelector", {}),
                uses_cdi=any(
                    "cdi" in str(environment(each, "env").get("DEVICE_LIST_STRATEGY")) for each in spec["containers"]
                ),
            )
    return None


def _tolerations(pod_spec: Object) -> list[dict[str, str]]:
    return [{key: str(value) for key, value in each.items()} for each in pod_spec.get("tolerations", [])]


def _policy(policy: Object) -> Policy:
    spec = policy.get("spec") or {}
    return Policy(
        driver=spec.get("driver", {}).get("enabled", True),
        toolkit=spec.get("toolkit", {}).get("enabled", True),
        mig_strategy=spec.get("mig", {}).get("strategy"),
        driver_objects=spec.get("driver", {}).get("useNvidiaDriverCRD", False),
        cdi=spec.get("cdi", {}).get("enabled", False),
        setup=DriverSetup().updated(spec),
        toolkit_socket=environment(spec, "toolkit.env").get("CONTAINERD_SOCKET"),
        toolkit_source=environment(spec, "toolkit.env").get("RUNTIME_CONFIG_SOURCE"),
    )


def _daemon_set(item: Object) -> DaemonSet:
    spec, status = item["spec"]["template"]["spec"], item.get("status", {})
    observed = status.get("observedGeneration") == item["metadata"].get("generation")
    return DaemonSet(
        name=pods.name_of(item),
        selector=spec.get("nodeSelector", {}),
        tolerations=_tolerations(spec),
        desired=status.get("desiredNumberScheduled") if observed else None,
    )


def _driver_object(item: Object) -> DriverObject:
    return DriverObject(
        name=item["metadata"]["name"],
        ours=item["metadata"].get("labels", {}).get("app.kubernetes.io/managed-by") == FIELD_MANAGER,
        nodes=[],
        source=DriverSource().updated(item["spec"]),
    )


def _dra_devices(slices: list[Object]) -> dict[str, list[str]]:
    devices: dict[str, list[str]] = {}
    for spec in (each["spec"] for each in slices if each["spec"]["driver"] == DRA_DRIVER):
        for device in spec.get("devices") or []:
            attributes = device.get("basic", device).get("attributes", {})
            devices.setdefault(spec.get("nodeName", ""), []).append(attributes.get("type", {}).get("string", "gpu"))
    return devices


def _operands(kubectl: Kubectl, namespace: str) -> list[Operand]:
    events = pods.last_warnings(kubectl.each("events", namespace, "type=Warning"))
    return [
        Operand(
            node=pod["spec"].get("nodeName", ""),
            name=pods.name_of(pod),
            app=pod["metadata"].get("labels", {}).get("app") or daemon_set.partition("/")[2],
            ready=pods.is_ready(pod) and "deletionTimestamp" not in pod["metadata"],
            trouble=pods.trouble_of(pod, events),
        )
        for pod in kubectl.each("pods", namespace)
        if (daemon_set := pods.daemon_set_of(pod)) and re.search("nvidia|gpu", daemon_set)
    ]
