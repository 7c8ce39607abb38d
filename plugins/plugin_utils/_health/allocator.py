"""The allocator's rules: whether the cluster offers the GPUs that the host has."""

from __future__ import annotations

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes.handoff import ALLOCATOR_CONFLICT
from ...module_utils._common.findings import Finding
from .._handoff import partitions, serving
from .._settings.advisories import OPERATOR, TOOLKIT
from . import operands, requested
from .observed import Observed
from .rule import as_error, as_warning


def doubled(seen: Observed) -> Finding | None:
    if not (seen.node and seen.node.dra_devices and serving.offered(seen.node)):
        return None
    return ALLOCATOR_CONFLICT.finding(
        "A device plugin and the DRA driver both offer the GPUs, so two pods can get the same one.",
        "Uninstall one of them, or keep it off this Node.",
    )


def unserved(seen: Observed) -> Finding | None:
    """How the Node's offer falls short, whatever the cause. The offer of one that is not Ready means nothing."""
    if not (seen.node and seen.cluster and seen.node.ready):
        return None
    details = seen.member.details
    whole_gpus = len(seen.member.device_ids) - (sum(gpu.mig_mode for gpu in details.gpus) if details else 0)
    return serving.serving_fault(seen.cluster, seen.node, whole_gpus, details.mig_instances if details else {})


def gpus_not_offered(seen: Observed) -> Finding | None:
    node, cluster, fault = seen.node, seen.cluster, unserved(seen)
    if not (node and cluster and fault):
        return None
    cause = operands.obstacle(cluster, node, operands.ALLOCATOR) or operands.upgrade_as_cause(cluster, node)
    return as_error(cause or fault)


def mig_stops_pods(seen: Observed) -> Finding | None:
    fault, node = mig_fault(seen), seen.node
    return fault if fault and node and (unserved(seen) or not (serving.offered(node) or node.dra_devices)) else None


def mig_fault(seen: Observed) -> Finding | None:
    details, node, cluster = seen.member.details, seen.node, seen.cluster
    if not (node and cluster and node.ready):
        return None
    state = node.labels.get(partitions.STATE)
    if state == "failed":
        return serving.mig_failure(node.name)
    empty = sum(gpu.mig_mode and not gpu.mig_instances for gpu in details.gpus) if details else 0
    # The DRA driver can make instances as pods ask for them.
    if not empty or state == "pending" or serving.uses_dra(cluster, node):
        return None
    return codes.MIG_INSTANCES_MISSING.finding(
        f"{empty} of the GPUs are in MIG mode without an instance, as after a reboot, and so serve no pod.",
        "Give the node an operator_handoff_mig_layout, make the instances again, or turn MIG off.",
    )


def operator_at_work(seen: Observed) -> Finding | None:
    return operands.upgrade_in_progress(seen.node) if seen.node and seen.node.ready else None


def stops_next_pod(seen: Observed) -> Finding | None:
    obstacle = operands.obstacle(seen.cluster, seen.node, operands.ANY) if seen.node and seen.cluster else None
    return as_warning(obstacle) if obstacle else None


def doubled_nfd(seen: Observed) -> Finding | None:
    return operands.doubled_nfd(seen.cluster, seen.node) if seen.node and seen.cluster else None


def mig_layout_differs(seen: Observed) -> list[Finding]:
    """A MIG manager that failed, or instances that a reboot took, are the cause of a layout that differs."""
    return [] if seen.unplaced or mig_fault(seen) else requested.mig_findings(seen.member, seen.node)


def sharing_differs(seen: Observed) -> list[Finding]:
    return requested.sharing_findings(placed) if (placed := seen.placed) else []


def unpatched(seen: Observed) -> list[Finding]:
    """The operator's toolkit has a version of its own, which the values may set."""
    node, cluster = seen.node, seen.cluster
    if not (node and cluster and seen.surroundings and cluster.policy and (pods := cluster.operands_on(node.name))):
        return []
    table = seen.surroundings.advisories
    operator = table.exposure(OPERATOR, next(iter(serving.operator_versions(cluster)), None))
    findings = (
        [operator.finding("Raise operator_handoff_chart_version, and run gpufleet.nvidia.handoff.")] if operator else []
    )
    for pod in (each for each in pods if each.app.startswith("nvidia-container-toolkit")):
        toolkit = table.exposure(TOOLKIT, pod.image.partition("@")[0].rpartition("/")[2].partition(":")[2])
        if toolkit and not (operator and set(toolkit.cves) <= set(operator.cves)):
            return [*findings, toolkit.finding("Raise or remove toolkit.version in the operator's values.")]
    return findings
