"""`verify`: each node's layers in order, up to a pod that uses a GPU. The first broken one is the finding."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._node.kernel import natural_order
from ...module_utils._runtimes.found import CRIO
from .._clients.cluster import ClusterClient
from .._reports.tables import align
from .._settings.handoff import StackSettings, VerifySettings
from . import isolation, labels, partitions, serving
from .driver_upgrade import goes_on, upgrade_fault
from .layers import cdi_disabled, class_mismatch, missing_handler
from .member import HOST, OPERATOR, Member, Placed, place
from .trial import Subject, is_busy, isolation_faults, pod_faults

_BUSY_PAUSE = 10
_BESIDE = (codes.GPUS_NOT_ISOLATED.name, codes.ISOLATION_UNCHECKED.name)


def pending_faults(members: Mapping[str, Member], cluster: Cluster, *, reads_again: bool = False) -> list[Finding]:
    """What the cluster may still mend by itself. A fault in the host's own layers is not waited for.

    With `reads_again`, the hosts' facts are not the last word: the MIG manager may have repartitioned since.
    """
    if not serving.has_stack(cluster):
        return []
    faults = []
    for placed in _serving(members, cluster):
        fault = upgrade_fault(cluster, placed.node)
        if fault and fault.severity == "error":
            faults += [fault] if goes_on(cluster, placed.node) else []
        elif not _host_fault(placed, cluster, only_its_own=True) and (fault := cluster_fault(placed, cluster)):
            is_partitioned = placed.node.labels.get(partitions.STATE) == "success"
            is_stale = reads_again and is_partitioned and fault.code == codes.GPU_COUNT_MISMATCH.name
            faults += [] if is_stale else [fault]
    return faults


def prove(
    members: Mapping[str, Member],
    access: ClusterClient,
    stack: StackSettings,
    wish: VerifySettings,
    *,
    run_pods: bool,
    seen: Cluster | None = None,
    checks_isolation: bool = False,
) -> dict[str, Finding | None]:
    """By GPU host, its first fault. `seen` is the cluster as a wait has just left it."""
    cluster = seen or access.cluster().indexed()
    fleet = _serving(members, cluster)
    faults: dict[str, Finding | None] = {
        host: replace(fault, severity="error") for host, fault in place(members, cluster)[1].items()
    }
    upgrades = {each.host: upgrade_fault(cluster, each.node) for each in fleet}
    for each in fleet:
        # An upgrade that has stopped is the cause of whatever else is missing.
        cause = upgrade if (upgrade := upgrades[each.host]) and upgrade.severity == "error" else None
        faults[each.host] = (
            cause or _host_fault(each, cluster) or class_mismatch(each.member, cluster) or cluster_fault(each, cluster)
        )
    sound = [placed for placed in fleet if faults[placed.host] is None]
    if sound and run_pods:
        subjects = {placed.host: Subject(placed.node, placed.member.driver_version) for placed in sound}
        faults.update(pod_faults(subjects, cluster, access, stack, wish))
        if checks_isolation:
            guarded = {
                each.host: subjects[each.host] for each in sound if not (faults[each.host] or each.member.keeps_open)
            }
            leaks = isolation_faults(guarded, cluster, access, stack, wish)
            faults.update({each.host: _leak(each, cluster, leaks[each.host]) for each in sound if each.host in leaks})
    return {host: fault or upgrades.get(host) for host, fault in faults.items()}


def _leak(placed: Placed, cluster: Cluster, fault: Finding) -> Finding:
    """A node that is yet to be closed serves its pods. One that is set to be closed, and is not, has a fault."""
    member, policy = placed.member, cluster.policy
    is_closed = member.strict_devices if member.toolkit == HOST else policy is not None and policy.strict_devices
    if not is_closed or fault.code != codes.GPUS_NOT_ISOLATED.name:
        return fault
    remedy = "Look for another toolkit or config behind RuntimeClass nvidia, or a webhook that adds SYS_ADMIN."
    return replace(isolation.open_finding(remedy, "The toolkit is set to prevent that."), severity="error")


def once_free(attempt: Callable[[], Finding | None], seconds: int, say: Callable[[str], None]) -> Finding | None:
    """Repeats a proof while the node has no room for its pod. After a drain, evicted pods may still be ending."""
    deadline = time.monotonic() + seconds
    while is_busy(fault := attempt()) and time.monotonic() < deadline:
        say(f"Waiting up to {deadline - time.monotonic():.0f} s for room for the test pod")
        time.sleep(_BUSY_PAUSE)
    return fault


def proof_table(
    hosts: Sequence[str], members: Mapping[str, Member], faults: Mapping[str, Finding | None], *, ran_pods: bool
) -> list[str]:
    rows = [["NODE", "GPUS", "DRIVER", "RESULT"]]
    for host in hosts:
        member, fault = members.get(host), faults.get(host)
        if member is None:
            rows.append([host, "?", "?", "not read"])
        elif member.has_cards or fault:
            sound = "a pod used a GPU" if ran_pods else "sound; check mode runs no pod"
            result = fault.code if fault else sound if host in faults else "passed over: its GPUs go to VMs"
            result = f"{sound}; {result}" if fault and fault.code in _BESIDE and fault.severity != "error" else result
            result = f"not checked: {result}" if is_busy(fault) else result
            rows.append([host, str(len(member.device_ids)), member.driver_version or "-", result])
    return align(rows)


def _serving(members: Mapping[str, Member], cluster: Cluster) -> list[Placed]:
    """Nodes whose GPUs go to VMs run no pod of ours."""
    fleet = place(members, cluster)[0]
    return [each for each in fleet if each.member.runs_containers and not labels.is_for_vms(cluster, each.node)]


def _host_fault(placed: Placed, cluster: Cluster, *, only_its_own: bool = False) -> Finding | None:
    member, policy = placed.member, cluster.policy
    # A bare node is the operator's to fill, if it runs drivers at all.
    operators_driver = member.driver == OPERATOR or (member.driver != HOST and policy is not None and policy.driver)
    operators_toolkit = member.toolkit != HOST and policy is not None and policy.toolkit
    trouble = serving.operand_trouble(cluster, placed.node)
    if member.driver_fault and not (operators_driver and only_its_own):
        fault = replace(member.driver_fault, severity="error")
        return (
            replace(fault, message=fault.message + trouble, remedy="Read that pod's log.")
            if operators_driver
            else fault
        )
    if too_old := cuda_fault(member):
        return too_old
    if (
        member.runtime.has_handler is False
        and needs_handler(placed, cluster)
        and not (operators_toolkit and only_its_own)
    ):
        fault = replace(member.runtime.handler_fault or missing_handler(), severity="error")
        return (
            replace(fault, message=fault.message + trouble, remedy="Read that pod's log.")
            if operators_toolkit
            else fault
        )
    if member.hook_fault and not (operators_toolkit and only_its_own):
        return member.hook_fault
    without_cdi = member.toolkit == HOST and member.runtime.cdi_enabled is False
    return cdi_disabled() if without_cdi and serving.injects_by_cdi(cluster, placed.node) else None


def cuda_fault(member: Member) -> Finding | None:
    supported = member.details.cuda_version if member.details else None
    if member.cuda_version and supported and natural_order(supported) < natural_order(member.cuda_version)[:2]:
        return codes.CUDA_UNSUPPORTED.finding(
            f"Driver {member.driver_version} supports CUDA up to {supported}, "
            f"and the workloads need {member.cuda_version}.",
            "Move to a newer driver branch.",
        )
    return None


def needs_handler(placed: Placed, cluster: Cluster) -> bool:
    """DRA and the operator's NRI mode work without one, even where something has made the RuntimeClass."""
    uses_nri = cluster.policy is not None and cluster.policy.nri and serving.has_validator(cluster, placed.node)
    if uses_nri or uses_crio_hook(placed, cluster):
        return False
    return not serving.uses_dra(cluster, placed.node) and (
        "nvidia" in cluster.runtime_classes or not serving.has_stack(cluster)
    )


def uses_crio_hook(placed: Placed, cluster: Cluster) -> bool:
    """Without CDI, the operator's toolkit gives CRI-O an OCI hook for every runtime, and no handler."""
    member, policy = placed.member, cluster.policy
    return member.runtime.kind == CRIO and member.toolkit != HOST and bool(policy and policy.toolkit and not policy.cdi)


def cluster_fault(placed: Placed, cluster: Cluster) -> Finding | None:
    member = placed.member
    partitioned = sum(gpu.mig_mode for gpu in member.details.gpus) if member.details else 0
    instances = member.details.mig_instances if member.details else {}
    return serving.serving_fault(cluster, placed.node, len(member.device_ids) - partitioned, instances)
