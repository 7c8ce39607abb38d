"""Whether the cluster offers a node's GPUs: the layers above the driver and the runtime."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from ...module_utils._cluster import marks, snapshot
from ...module_utils._cluster.resources import is_gpu_resource
from ...module_utils._cluster.snapshot import Cluster, KubeNode, Operand
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding, tally
from . import labels, partitions
from .layers import is_at_least

GPU = "nvidia.com/gpu"
VALIDATOR = "nvidia-operator-validator"
DRIVER_PODS = "driver-daemonset|gpu-driver"
# The order in which the operator's pods wait for each other.
_CHAIN = (DRIVER_PODS, "container-toolkit", "device-plugin|kubelet-plugin", "validator", "")


def offered(node: KubeNode) -> dict[str, float]:
    """Allocatable resources, counted in real devices instead of shares."""
    ours = labels.sharing_of(node)
    devices: dict[str, float] = {}
    for resource, count in node.allocatable.items():
        name = resource.removesuffix(".shared")
        if count and is_gpu_resource(resource):
            # GPU Feature Discovery tells of sharing that someone else configured.
            replicas = str(ours.replicas) if ours else node.labels.get(f"{name}.replicas", "1")
            devices[name] = devices.get(name, 0) + count / (
                int(replicas) if replicas.isdigit() and int(replicas) else 1
            )
    return devices


def offers(node: KubeNode, whole_gpus: int, instances: Mapping[str, int]) -> bool:
    """Under either MIG strategy."""
    mixed = Counter({f"nvidia.com/mig-{profile.replace('+', '.')}": count for profile, count in instances.items()})
    single = Counter({GPU: sum(instances.values())}) if len(instances) == 1 and not whole_gpus else None
    return offered(node) in (+(mixed + Counter({GPU: whole_gpus})), single)


def _may_be_shared(cluster: Cluster, node: KubeNode, whole_gpus: int) -> bool:
    """Without GPU Feature Discovery, nothing tells of time slicing that someone else configured."""
    count = offered(node).get(GPU, 0)
    is_known = (
        has_validator(cluster, node)
        or labels.sharing_of(node)
        or {f"{GPU}.replicas", partitions.STATE} & set(node.labels)
    )
    return not is_known and count > whole_gpus > 0 and count % whole_gpus == 0


def uses_dra(cluster: Cluster, node: KubeNode) -> bool:
    roles = {component.role for component in cluster.components if component.may_run_on(node)}
    return (
        bool(node.dra_devices)
        or cluster.has_gpu_cluster
        or (snapshot.DRA in roles and snapshot.DEVICE_PLUGIN not in roles)
    )


def is_driver(operand: Operand) -> bool:
    return re.search(DRIVER_PODS, operand.app) is not None


def has_validator(cluster: Cluster, node: KubeNode) -> bool:
    """Until it is migrated, a node of the standalone plugin has none of the operator's pods."""
    return (cluster.policy is not None or cluster.has_gpu_cluster) and marks.STANDALONE not in node.labels


def operator_versions(cluster: Cluster) -> list[str]:
    operators = (each for each in cluster.components if each.role == snapshot.OPERATOR)
    return [each.labels.get("app.kubernetes.io/version", "") for each in operators]


def injects_by_cdi(cluster: Cluster, node: KubeNode) -> bool:
    """Whether pods get their GPUs with no RuntimeClass, as under the operator from 25.10."""
    return (
        cluster.policy is not None
        and cluster.policy.cdi
        and has_validator(cluster, node)
        and (cluster.policy.nri or any(is_at_least(version, "25.10") for version in operator_versions(cluster)))
    )


@snapshot.per_cluster
def has_stack(cluster: Cluster) -> bool:
    """A provider's plugin stays installed when it is turned off."""
    return any(
        each.role in (snapshot.OPERATOR, snapshot.DEVICE_PLUGIN, snapshot.DRA)
        and (each.certain or any(map(each.may_run_on, cluster.nodes)))
        for each in cluster.components
    )


@snapshot.per_cluster
def _refusals(cluster: Cluster) -> str:
    """A pod that the API server rejects does not exist, so only its owner can tell."""
    owners = [
        *((f"DaemonSet {each.name}", each.refusal) for each in cluster.daemon_sets),
        *((f"Deployment {each}", each.refusal) for each in cluster.components),
    ]
    return next((f" {name} cannot create its pod: {why.rstrip('.')}." for name, why in owners if why), "")


def operand_trouble(cluster: Cluster, node: KubeNode) -> str:
    """The first of the node's GPU pods that is not Ready, or why there is none."""
    present = cluster.operands_on(node.name)
    for pattern in _CHAIN:
        for operand in present:
            if not operand.ready and re.search(pattern, operand.app):
                return f" Pod {operand.name} is not Ready. {operand.trouble}".rstrip()
    if node.labels.get(labels.OPERANDS) == "false" and marks.STANDALONE not in node.labels:
        return f" The Node has {labels.OPERANDS}=false."
    if refusals := _refusals(cluster):
        return refusals
    hard = [labels.taint_text(taint) for taint in node.taints if not taint["key"].startswith("node.kubernetes.io/")]
    return "" if present else f" No GPU pod is on the Node{f', which has the taints {hard}' if hard else ''}."


def serving_fault(cluster: Cluster, node: KubeNode, whole_gpus: int, instances: Mapping[str, int]) -> Finding | None:
    look = f"Read `kubectl get pods -A --field-selector spec.nodeName={node.name}` and those pods' logs."
    if not has_stack(cluster) and not offered(node):
        return codes.ALLOCATOR_MISSING.finding("The cluster has no GPU allocator.", "Run gpufleet.nvidia.handoff.")
    trouble = operand_trouble(cluster, node)
    if uses_dra(cluster, node):
        kinds = Counter(node.dra_devices)
        # With dynamic MIG the driver also lists each partition that it could make.
        agrees = (
            kinds["gpu"] >= whole_gpus
            and kinds["mig"] >= sum(instances.values())
            and kinds["gpu"] <= whole_gpus + sum(instances.values())
        )
        has = f"its ResourceSlices have {tally(kinds)}"
    else:
        agrees = offers(node, whole_gpus, instances) or (not instances and _may_be_shared(cluster, node, whole_gpus))
        has = f"its allocatable resources are {tally(node.allocatable)}"
    if not agrees:
        code = codes.GPU_COUNT_MISMATCH if offered(node) or node.dra_devices else codes.ALLOCATOR_MISSING
        present = tally({"whole GPU": whole_gpus, **instances})
        return code.finding(f"Node {node.name} has {present}, but {has}.{trouble}", look)
    validators = [operand for operand in cluster.operands_on(node.name) if operand.app == VALIDATOR]
    if has_validator(cluster, node) and not any(validator.ready for validator in validators):
        return codes.VALIDATOR_NOT_READY.finding(
            f"The operator's validator is not Ready on Node {node.name}.{trouble}", look
        )
    return None


def mig_failure(node: str) -> Finding:
    return codes.MIG_FAILED.finding(
        f"The MIG manager failed on Node {node}.",
        "Read the log of its nvidia-mig-manager pod. Some cards need a reboot to change mode.",
    )


def partition_fault(cluster: Cluster, node: KubeNode, gpus: int, instances: Mapping[str, int]) -> Finding | None:
    state = node.labels.get(partitions.STATE)
    if state == "success" and offers(node, 0 if instances else gpus, instances):
        return None
    return codes.MIG_FAILED.finding(
        f"On Node {node.name} the MIG state is {state or 'unset'} and the resources are {tally(offered(node))}, "
        f"where {tally(instances or {'whole GPU': gpus})} is wanted.{operand_trouble(cluster, node)}",
        mig_failure(node.name).remedy,
    )
