"""The driver's rules."""

from __future__ import annotations

from ...module_utils._cluster import marks
from ...module_utils._common.codes import audit as audit_codes
from ...module_utils._common.codes import driver as codes
from ...module_utils._common.codes.handoff import CUDA_UNSUPPORTED
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED, OPERATOR_UPGRADING
from ...module_utils._common.codes.sysext import CDI_STALE
from ...module_utils._common.findings import Finding
from ...module_utils._driver import owner
from ...module_utils._driver.smi import OPERATOR_ROOT
from ...module_utils._node.kernel import natural_order
from .._handoff import driver_upgrade
from . import operands
from .observed import Observed
from .rule import Fix, as_error, as_warning

_WITHOUT_DRIVER = (codes.DRIVER_ABSENT.name, codes.DRIVER_NOT_LOADED.name)
_AT_THE_NEXT_BOOT = (audit_codes.DRIVERS_DOUBLED.name, codes.NEXT_BOOT_WITHOUT_DRIVER.name)


def fix_of_owner(seen: Observed) -> Fix:
    return Fix.ON_HOST if seen.has_operators_driver else Fix.BY_HAND


def fix_of_upgrade(seen: Observed) -> Fix:
    goes_on = seen.node and seen.cluster and driver_upgrade.goes_on(seen.cluster, seen.node)
    return Fix.BY_CLUSTER if goes_on else Fix.BY_HAND


def waits_for_pods(seen: Observed) -> bool:
    """The operator's driver is a pod, so the runtime or the kubelet is why it is absent."""
    return (
        seen.node is not None and _lacks_operators_driver(seen) and not (seen.member.runtime.is_up and seen.node.ready)
    )


def unfinished_migration(seen: Observed) -> Finding | None:
    if seen.node and marks.is_unfinished(seen.node.annotations):
        step = marks.step_of(seen.node.annotations)
        return MIGRATION_UNFINISHED.finding(
            f"A migration, rollback or upgrade is running or has stopped, at step {step}.",
            "If no job is running, run that playbook again, or gpufleet.nvidia.rollback.",
        )
    return next((each for each in _of_site(seen) if each.code == MIGRATION_UNFINISHED.name), None)


def lost_gpus(seen: Observed) -> Finding | None:
    return seen.member.lost_gpus


def leftovers(seen: Observed) -> Finding | None:
    examined, cluster = seen.examined, seen.cluster
    if not (examined and cluster and examined.driver_owner == owner.OPERATOR and examined.driver_mounted):
        return None
    if any(each.code == audit_codes.DRIVERS_DOUBLED.name for each in examined.driver):
        return None
    if cluster.has_gpu_cluster or cluster.driver_objects or (cluster.policy and cluster.policy.driver):
        return None
    return audit_codes.OWNER_LEFTOVERS.finding(
        f"A driver is mounted at {OPERATOR_ROOT}, but no operator in the cluster runs one, so the next boot has none.",
        "Drain and reboot the node, and run gpufleet.nvidia.site. Or turn the operator's driver on again.",
    )


def upgrade_not_done(seen: Observed) -> Finding | None:
    return None if upgrade_under_way(seen) else _upgrade_fault(seen)


def upgrade_under_way(seen: Observed) -> Finding | None:
    fault = _upgrade_fault(seen)
    if not (fault and seen.node and fault.code == OPERATOR_UPGRADING.name):
        return None
    return None if driver_upgrade.state_of(seen.node) == driver_upgrade.FAILED else as_warning(fault)


def not_working(seen: Observed) -> Finding | None:
    fault, node, cluster = seen.member.driver_fault, seen.node, seen.cluster
    # An extension's CDI spec belongs to the runtime.
    if fault is None or fault.code == CDI_STALE.name:
        return None
    # With two drivers' files, whatever else fails follows from that.
    if seen.member.doubled_driver and fault.code != codes.GPU_LOST.name:
        return seen.member.doubled_driver
    # The planner's remedy knows the inventory.
    fault = as_error(next((each for each in _of_site(seen) if each.code == fault.code), fault))
    if not (node and cluster and seen.has_operators_driver):
        return fault
    if not _lacks_operators_driver(seen):
        return operands.with_trouble(fault, cluster, node, otherwise=fault.remedy)
    cause = operands.switched_off(node, "driver") or driver_upgrade.dead_end(cluster, node)
    cause = cause or operands.obstacle(cluster, node, operands.DRIVER) or operands.upgrade_as_cause(cluster, node)
    return as_error(cause or operands.with_trouble(fault, cluster, node))


def too_old_for_cuda(seen: Observed) -> Finding | None:
    member = seen.member
    supported = member.details.cuda_version if member.details else None
    if member.cuda_version and supported and natural_order(supported) < natural_order(member.cuda_version)[:2]:
        return CUDA_UNSUPPORTED.finding(
            f"Driver {member.driver_version} supports CUDA up to {supported}, "
            f"and the workloads need {member.cuda_version}.",
            "Run gpufleet.nvidia.upgrade with a newer host_driver_branch or host_driver_version, or for the "
            "operator's driver with a newer operator_handoff_driver_version.",
        )
    return None


def refused_by_site(seen: Observed) -> list[Finding]:
    return [each for each in _only_of_site(seen) if each.severity == "error" and each.code not in _AT_THE_NEXT_BOOT]


def at_next_boot(seen: Observed) -> list[Finding]:
    return [each for each in _only_of_site(seen) if each.severity != "error" or each.code in _AT_THE_NEXT_BOOT]


def without_containers(seen: Observed) -> list[Finding]:
    """A node whose last card is gone has none to run containers on. One for VMs needs no driver."""
    member, findings = seen.member, _of_site(seen)
    is_lost = any(each.code == codes.GPU_LOST.name for each in findings)
    return findings if not member.runs_containers and (is_lost or not member.workload) else []


def stale_upgrade_state(seen: Observed) -> Finding | None:
    return operands.stale_upgrade(seen.node) if seen.node else None


def ignored_pin(seen: Observed) -> Finding | None:
    return operands.ignored_pin(seen.cluster, seen.node, seen.member) if seen.node and seen.cluster else None


def unpatched(seen: Observed) -> list[Finding]:
    return seen.examined.unpatched_driver if seen.examined else []


def unlike_declaration(seen: Observed) -> list[Finding]:
    return seen.examined.unlike_declaration if seen.examined else []


def _lacks_operators_driver(seen: Observed) -> bool:
    fault, policy = seen.member.driver_fault, seen.cluster.policy if seen.cluster else None
    return bool(fault and fault.code in _WITHOUT_DRIVER and policy and policy.driver and seen.has_operators_driver)


def _upgrade_fault(seen: Observed) -> Finding | None:
    return driver_upgrade.upgrade_fault(seen.cluster, seen.node) if seen.node and seen.cluster else None


def _of_site(seen: Observed) -> list[Finding]:
    return seen.examined.driver if seen.examined else []


def _only_of_site(seen: Observed) -> list[Finding]:
    named = {each.code for each in (seen.member.lost_gpus, seen.member.driver_fault) if each}
    return [each for each in _of_site(seen) if each.code not in named]
