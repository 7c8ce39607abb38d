"""A node's four layers. Above a broken layer, only faults that do not follow from it are named."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._cluster import marks
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes.audit import MIG_INSTANCES_MISSING
from ...module_utils._common.codes.handoff import MIG_FAILED
from ...module_utils._common.codes.migration import MIGRATION_UNFINISHED
from ...module_utils._common.findings import Finding
from ...module_utils._runtimes.found import CRIO
from .._handoff import driver_upgrade, labels, serving
from .._handoff.layers import cdi_disabled, class_mismatch
from .._handoff.member import HOST, NOBODY, OPERATOR, Placed, place
from .._handoff.proof import needs_handler
from . import leftovers, operands, requested, security
from .allocator import allocator_layer
from .host import Examined, as_error
from .host_layers import host_alone, no_toolkit, runtime_layer
from .layer import NAMES, Layer
from .scheduling import scheduling_layer
from .surroundings import Surroundings

_WITHOUT_DRIVER = (driver_codes.DRIVER_ABSENT.name, driver_codes.DRIVER_NOT_LOADED.name)
_MIG_FAULTS = (MIG_FAILED.name, MIG_INSTANCES_MISSING.name)


def judge(host: str, examined: Examined, surroundings: Surroundings | None) -> tuple[KubeNode | None, list[Layer]]:
    """The Node, and the layers in order."""
    node, layers = _judge_function(host, examined, surroundings)
    driver, runtime, allocator, scheduling = layers
    of_operator, access = [], []
    if surroundings and node:
        cluster = surroundings.around(node.boot_id, node.machine_id)
        of_operator = security.of_operator(surroundings.advisories, cluster, node)
        access = security.of_device_access(examined.member, cluster)
    return node, [
        _with_differences(driver, examined.unpatched_driver),
        _with_differences(runtime, examined.unpatched_toolkit + access),
        _with_differences(allocator, of_operator),
        scheduling,
    ]


def _judge_function(
    host: str, examined: Examined, surroundings: Surroundings | None
) -> tuple[KubeNode | None, list[Layer]]:
    member = examined.member
    if surroundings is None or not member.runs_containers:
        driver, runtime, *_ = layers = host_alone(examined)
        if mig := requested.mig_findings(member, None) if member.runs_containers and driver.works else []:
            return None, [driver, runtime, Layer(None, mig), Layer()]
        return None, layers
    cluster = surroundings.around(member.system.boot_id, member.system.machine_id)
    fleet, unplaced = place({host: member}, cluster)
    if unplaced:
        return None, [*host_alone(examined)[:3], Layer("kubelet", list(unplaced.values()))]
    placed = fleet[0]
    if labels.is_for_vms(cluster, placed.node):
        return placed.node, [Layer() for _ in NAMES]
    driver = _driver(examined, placed, cluster)
    runtime = _runtime(examined, placed, cluster, driver_works=driver.works)
    allocator = allocator_layer(placed, cluster, [driver, runtime])
    scheduling = scheduling_layer(examined, placed, cluster, surroundings)
    if any(finding.code == MIGRATION_UNFINISHED.name for finding in driver.findings):
        return placed.node, [driver, *(Layer(each.owner) for each in (runtime, allocator, scheduling))]
    # A MIG manager that failed, or instances that a reboot took, are the cause of a layout that differs.
    explained = not driver.works or any(each.code in _MIG_FAULTS for each in allocator.findings)
    mig = [] if explained else requested.mig_findings(member, placed.node)
    allocator = _with_differences(allocator, mig + requested.sharing_findings(placed))
    scheduling = _with_differences(scheduling, requested.taint_findings(placed.node, examined.taints))
    return placed.node, [driver, runtime, allocator, scheduling]


def _with_differences(layer: Layer, differences: list[Finding]) -> Layer:
    """A node that is unlike the inventory, or lacks a security fix, still serves pods."""
    return replace(layer, findings=[*layer.findings, *differences], still_serves=layer.works)


def _driver(examined: Examined, placed: Placed, cluster: Cluster) -> Layer:
    node, layer = placed.node, host_alone(examined)[0]
    if placed.member.driver == OPERATOR:
        layer = replace(layer, owner=OPERATOR)
    if marks.is_unfinished(node.annotations):
        finding = MIGRATION_UNFINISHED.finding(
            f"A migration, rollback or upgrade is running or has stopped, at step {marks.step_of(node.annotations)}.",
            "If no job is running, run that playbook again, or gpufleet.nvidia.rollback.",
        )
        return Layer(layer.owner, [finding])
    if leftover := leftovers.of_driver(examined, cluster):
        return Layer(NOBODY, [leftover], still_serves=layer.works)
    awaits_operator = cluster.policy and cluster.policy.driver and placed.member.driver != HOST
    if awaits_operator and layer.findings and layer.findings[0].code in _WITHOUT_DRIVER:
        if not (examined.runtime_up and node.ready):
            return Layer(OPERATOR, waits=True)
        cause = operands.switched_off(node, "driver") or driver_upgrade.dead_end(cluster, node)
        cause = cause or operands.obstacle(cluster, node, operands.DRIVER) or operands.upgrade_in_progress(node)
        return replace(layer, findings=[as_error(cause or _with_trouble(layer.findings[0], placed, cluster))])
    findings = [
        *layer.findings,
        *operands.driver_upgrade_findings(cluster, node),
        *operands.ignored_pin(cluster, placed),
    ]
    return replace(layer, findings=findings, still_serves=layer.works)


def _runtime(examined: Examined, placed: Placed, cluster: Cluster, *, driver_works: bool) -> Layer:
    member, node, handler = placed.member, placed.node, examined.handler
    if leftover := leftovers.of_toolkit(examined, placed, cluster):
        return Layer(NOBODY, [leftover])
    if not (needs_handler(placed, cluster) or _relies_on_default_runtime(examined, placed, cluster)):
        handler = None
    elif member.toolkit != HOST and cluster.policy and cluster.policy.toolkit:
        cause = operands.switched_off(node, operands.TOOLKIT) or operands.obstacle(cluster, node, operands.TOOLKIT)
        handler = handler and as_error(cause or _with_trouble(handler, placed, cluster))
    elif member.toolkit == NOBODY:
        handler = no_toolkit()
    if member.toolkit == HOST and member.runtime.cdi_enabled is False and serving.injects_by_cdi(cluster, node):
        handler = handler or cdi_disabled()
    return runtime_layer(examined, member.toolkit, handler or class_mismatch(member, cluster), driver_works)


def _relies_on_default_runtime(examined: Examined, placed: Placed, cluster: Cluster) -> bool:
    """Without a RuntimeClass or CDI, a standalone plugin works only where NVIDIA's runtime is the default."""
    member = placed.member
    if examined.nvidia_is_default:
        return bool(member.runtime.has_handler)
    standalone = cluster.policy is None and not serving.uses_dra(cluster, placed.node)
    by_cdi = any(each.uses_cdi for each in cluster.components)
    return standalone and not by_cdi and member.toolkit == HOST and member.runtime.kind != CRIO


def _with_trouble(fault: Finding, placed: Placed, cluster: Cluster) -> Finding:
    trouble = serving.operand_trouble(cluster, placed.node)
    remedy = "Read that pod's log." if trouble else "Delete the operator's pod for it on this Node, to run it again."
    return replace(fault, message=fault.message + trouble, remedy=remedy)
