"""The rules of the container runtime and the toolkit."""

from __future__ import annotations

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes.sysext import CDI_STALE
from ...module_utils._common.findings import Finding
from ...module_utils._node.toolkit import LEFTOVER_REMEDY, OPERATOR_DIRECTORY
from ...module_utils._runtimes.found import CRIO
from .._handoff import isolation, serving
from .._handoff.layers import cdi_disabled, class_mismatch, missing_handler
from .._handoff.member import HOST, NOBODY, OPERATOR
from . import operands
from .observed import Observed
from .rule import Fix, as_error, as_warning


def fix_of_owner(seen: Observed) -> Fix:
    return Fix.ON_HOST if seen.has_operators_toolkit else Fix.BY_HAND


def leftovers(seen: Observed) -> Finding | None:
    if not (seen.examined and seen.cluster and seen.member.toolkit == OPERATOR):
        return None
    if seen.examined.toolkit_pod or seen.has_operators_toolkit:
        return None
    return codes.OWNER_LEFTOVERS.finding(
        f"The nvidia handler runs from {OPERATOR_DIRECTORY}, but no operator in the cluster keeps a toolkit there.",
        LEFTOVER_REMEDY,
    )


def down(seen: Observed) -> Finding | None:
    """A Ready Node with a working driver may have a runtime that only we cannot reach."""
    return None if seen.node and seen.node.ready and not seen.member.driver_fault else unreachable(seen)


def unreachable(seen: Observed) -> Finding | None:
    runtime = seen.member.runtime
    return None if runtime.is_up else runtime.fault


def config_at_next_start(seen: Observed) -> Finding | None:
    runtime = seen.member.runtime
    return runtime.fault if runtime.is_up else None


def hosts_handler(seen: Observed) -> Finding | None:
    return _running_handler(seen) if seen.member.toolkit == HOST else None


def awaited_handler(seen: Observed) -> Finding | None:
    return None if seen.member.toolkit == HOST else _running_handler(seen)


def handler_at_next_start(seen: Observed) -> Finding | None:
    """The files are also all there is to judge a runtime by that does not list its handlers."""
    member = seen.member
    if seen.examined is None or _handler_fault(seen) or unreachable(seen):
        return None
    # A bare node has one fault, not two.
    return None if member.driver_fault and member.toolkit != HOST else _if_needed(seen, seen.examined.handler)


def extensions_spec(seen: Observed) -> Finding | None:
    fault = seen.member.driver_fault
    return as_error(fault) if fault and fault.code == CDI_STALE.name else None


def missing_hook(seen: Observed) -> Finding | None:
    return seen.member.hook_fault


def cdi_off(seen: Observed) -> Finding | None:
    member, node, cluster = seen.member, seen.node, seen.cluster
    if not (node and cluster and member.toolkit == HOST and member.runtime.cdi_enabled is False):
        return None
    return cdi_disabled() if serving.injects_by_cdi(cluster, node) and not _running_handler(seen) else None


def class_names_other_handler(seen: Observed) -> Finding | None:
    return class_mismatch(seen.member, seen.cluster) if seen.cluster and not _running_handler(seen) else None


def stale_specs(seen: Observed) -> list[Finding]:
    return seen.examined.stale_specs if seen.examined and not unreachable(seen) else []


def found_by_site(seen: Observed) -> list[Finding]:
    return seen.examined.runtime if seen.examined else []


def unpatched(seen: Observed) -> list[Finding]:
    return seen.examined.unpatched_toolkit if seen.examined else []


def open_to_all_pods(seen: Observed) -> Finding | None:
    """A host may keep a config from before its migration, which the operator's toolkit does not read."""
    member = seen.member
    may_have_handler = member.runtime.nvidia_handlers or member.runtime.has_handler is None
    if not (seen.cluster and member.runs_containers and may_have_handler):
        return None
    policy = seen.cluster.policy
    by_operator = member.toolkit == OPERATOR and policy is not None and not (policy.nri or policy.strict_devices)
    return isolation.still_open() if by_operator or isolation.is_open(member) else None


def uses_crio_hook(seen: Observed) -> bool:
    """Without CDI, the operator's toolkit gives CRI-O an OCI hook for every runtime, and no handler."""
    policy = seen.cluster.policy if seen.cluster else None
    return seen.member.runtime.kind == CRIO and seen.has_operators_toolkit and not (policy and policy.cdi)


def _handler_fault(seen: Observed) -> Finding | None:
    runtime = seen.member.runtime
    if runtime.is_unused:
        return None
    if runtime.has_handler is False:
        return as_error(runtime.handler_fault or missing_handler())
    return runtime.binary_fault


def _running_handler(seen: Observed) -> Finding | None:
    fault = _handler_fault(seen)
    return _if_needed(seen, fault) if fault and not unreachable(seen) else None


def _if_needed(seen: Observed, fault: Finding | None) -> Finding | None:
    """The fault, or its cause, on a node whose pods need the handler."""
    member, node, cluster = seen.member, seen.node, seen.cluster
    if not _needs_handler(seen):
        return None
    if node and cluster and seen.has_operators_toolkit:
        if fault is None:
            return None
        cause = operands.switched_off(node, operands.TOOLKIT) or operands.obstacle(cluster, node, operands.TOOLKIT)
        return as_error(cause or operands.with_trouble(fault, cluster, node))
    if member.toolkit == NOBODY:
        fault = codes.TOOLKIT_ABSENT.finding(
            "No container toolkit is installed.",
            "Run gpufleet.nvidia.site, or gpufleet.nvidia.handoff for the operator's.",
        )
    # DRA, NRI and some clouds do without, and only the cluster tells.
    is_uncertain = node is None and member.in_cluster and member.toolkit != HOST
    return as_warning(fault) if fault and is_uncertain else fault


def _needs_handler(seen: Observed) -> bool:
    """DRA and the operator's NRI mode work without one, even where something has made the RuntimeClass."""
    runtime, node, cluster = seen.member.runtime, seen.node, seen.cluster
    if not (node and cluster):
        return bool(runtime.has_handler) or not runtime.nvidia_is_default
    uses_nri = cluster.policy is not None and cluster.policy.nri and serving.has_validator(cluster, node)
    uses_dra = serving.uses_dra(cluster, node)
    by_class = "nvidia" in cluster.runtime_classes or not serving.has_stack(cluster)
    if by_class and not (uses_nri or uses_dra or uses_crio_hook(seen)):
        return True
    if runtime.nvidia_is_default:
        return bool(runtime.has_handler)
    # Without a RuntimeClass or CDI, a standalone plugin works only where NVIDIA's runtime is the default.
    is_standalone = cluster.policy is None and not uses_dra
    by_cdi = any(each.uses_cdi for each in cluster.components)
    return is_standalone and not by_cdi and seen.member.toolkit == HOST and runtime.kind != CRIO
