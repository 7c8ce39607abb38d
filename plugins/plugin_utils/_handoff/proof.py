"""`verify`: the health rules in order, and then a pod that uses a GPU. The first error is the finding."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...module_utils._cluster.resources import is_gpu_resource
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import acceptance
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.wait import polls
from .._acceptance.verdict import POD, Applicant, Verdict
from .._clients.cluster import ClusterClient
from .._health import allocator
from .._health.check import Result, awaited, first_finding
from .._health.observed import Observed, observe
from .._health.rule import ALLOCATOR
from .._reports.tables import align
from .._settings.handoff import StackSettings, VerifySettings
from . import isolation, partitions, serving
from .member import HOST, Member, Placed, place
from .trial import Subject, is_busy, isolation_faults, pod_faults

_BUSY_PAUSE = 10
_BESIDE = (
    codes.GPUS_NOT_ISOLATED.name,
    codes.ISOLATION_UNCHECKED.name,
    acceptance.DIAGNOSTICS_REMARK.name,
    acceptance.BANDWIDTH_UNJUDGED.name,
    acceptance.BANDWIDTH_UNRECORDED.name,
)
_UNCHECKED = (codes.GPUS_BUSY.name, acceptance.LEVEL_UNCHECKED.name)


def first_fault(placed: Placed, cluster: Cluster) -> Finding | None:
    """The error that keeps a node from service. Its cordon and an unfinished migration are none."""
    finding = first_finding(Observed(placed.host, placed.member, placed.node, cluster))
    return finding if _is_error(finding) else None


def pending_faults(members: Mapping[str, Member], cluster: Cluster, *, reads_again: bool = False) -> list[Finding]:
    """What the cluster may still fix by itself. A fault in the host's own layers is not waited for.

    With `reads_again`, the hosts' facts are not the last word: the MIG manager may have repartitioned since.
    """
    if not serving.has_stack(cluster):
        return []
    results = ((seen, awaited(seen)) for seen in observe(members, cluster).values())
    return [result.finding for seen, result in results if result and not (reads_again and _is_stale(seen, result))]


def _is_stale(seen: Observed, result: Result) -> bool:
    if not (seen.node and result.rule.layer == ALLOCATOR and seen.node.labels.get(partitions.STATE) == "success"):
        return False
    fault = allocator.unserved(seen)
    return fault is not None and fault.code == codes.GPU_COUNT_MISMATCH.name


def _is_error(finding: Finding | None) -> bool:
    return finding is not None and finding.severity == "error"


def prove(
    members: Mapping[str, Member],
    access: ClusterClient,
    stack: StackSettings,
    desired: VerifySettings,
    *,
    run_pods: bool,
    seen: Cluster | None = None,
    checks_isolation: bool = False,
) -> dict[str, Finding | None]:
    """By GPU host, its first fault. `seen` is the cluster as a wait has just left it."""
    cluster = seen or access.cluster().indexed()
    fleet = observe(members, cluster)
    found = {host: first_finding(each) for host, each in fleet.items()}
    subjects = {
        host: Subject(each.node, each.member.driver_version)
        for host, each in fleet.items()
        if each.node and each.runs_containers and not _is_error(found[host])
    }
    of_pods: dict[str, Finding | None] = {}
    if subjects and run_pods:
        of_pods.update(pod_faults(subjects, cluster, access, stack, desired))
        if checks_isolation:
            guarded = {
                host: subject
                for host, subject in subjects.items()
                if not (of_pods.get(host) or members[host].keeps_open)
            }
            leaks = isolation_faults(guarded, cluster, access, stack, desired)
            of_pods.update({host: _leak(fleet[host].member, cluster, leak) for host, leak in leaks.items()})
    return {host: of_pods.get(host) or fault for host, fault in found.items() if fault or host in subjects}


def applicants_among(
    members: Mapping[str, Member],
    cluster: Cluster,
    faults: Mapping[str, Finding | None],
    desired: Mapping[str, VerifySettings],
) -> dict[str, Applicant]:
    """The hosts that have passed `prove` with its pods."""
    return {
        host: Applicant(each.member, each.node, desired[host])
        for host, each in observe(members, cluster).items()
        if each.node and each.runs_containers and not _is_error(faults.get(host))
    }


def _leak(member: Member, cluster: Cluster, fault: Finding) -> Finding:
    """A node that is yet to be closed serves its pods. One that is set to be closed, and is not, has a fault."""
    policy = cluster.policy
    is_closed = member.strict_devices if member.toolkit == HOST else policy is not None and policy.strict_devices
    if not is_closed or fault.code != codes.GPUS_NOT_ISOLATED.name:
        return fault
    remedy = "Look for another toolkit or config behind RuntimeClass nvidia, or a webhook that adds SYS_ADMIN."
    return replace(isolation.open_finding(remedy, "The toolkit is set to prevent that."), severity="error")


def once_free(attempt: Callable[[], Finding | None], seconds: int, say: Callable[[str], None]) -> Finding | None:
    """Repeats a proof while the node has no room for its pod. After a drain, evicted pods may still be ending."""
    for waited in polls(seconds, _BUSY_PAUSE):
        if not is_busy(fault := attempt()):
            break
        if waited < seconds:
            say(f"Waiting up to {seconds - waited:.0f} s for room for the test pod")
    return fault


def proof_table(
    hosts: Sequence[str],
    members: Mapping[str, Member],
    faults: Mapping[str, Finding | None],
    *,
    ran_pods: bool,
    cluster: Cluster | None = None,
    verdicts: Mapping[str, Verdict] | None = None,
) -> list[str]:
    """With `cluster`, shared GPUs are followed by the number of shares. `verdicts` add the level and the bandwidth."""
    nodes = {each.host: each.node for each in place(members, cluster)[0]} if cluster else {}
    rows = [["NODE", "GPUS", "DRIVER", "LEVEL", "GB/S", "RESULT"]]
    for host in hosts:
        member, fault, verdict = members.get(host), faults.get(host), (verdicts or {}).get(host)
        if member is None:
            rows.append([host, "?", "?", "?", "?", "not read"])
        elif member.has_cards or fault:
            healthy = "a pod used a GPU" if ran_pods else "healthy; check mode runs no pod"
            healthy = "passed" if verdict and verdict.level != POD else healthy
            result = fault.code if fault else healthy if host in faults else "skipped: its GPUs go to VMs"
            result = f"{healthy}; {result}" if fault and fault.code in _BESIDE and fault.severity != "error" else result
            result = f"not checked: {result}" if fault and fault.code in _UNCHECKED else result
            described = [host, _gpus(member, nodes.get(host)), member.driver_version or "-"]
            rows.append([*described, *level_columns(verdict).values(), result])
    return align([[*row[:3], row[-1]] for row in rows] if verdicts is None else rows)


def level_columns(verdict: Verdict | None) -> dict[str, str]:
    """For the table and the results."""
    measured = verdict and verdict.bandwidth
    return {"level": verdict.level if verdict else "-", "bandwidth": f"{measured:.1f}" if measured else "-"}


def _gpus(member: Member, node: KubeNode | None) -> str:
    """The shares are those that the Node offers, whatever the inventory asks for."""
    shares = sum(count for name, count in node.allocatable.items() if is_gpu_resource(name)) if node else 0
    gpus, details = len(member.device_ids), member.details
    # A GPU in MIG mode is offered as its instances.
    extra = sum(details.mig_instances.values()) - sum(gpu.mig_mode for gpu in details.gpus) if details else 0
    return f"{gpus} ({shares} shares)" if shares > gpus + extra > 0 else str(gpus)
