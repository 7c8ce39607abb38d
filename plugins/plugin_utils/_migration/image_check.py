"""Show that the operator's driver and toolkit can serve a node, before its own are touched."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...module_utils._cluster import marks, workloads
from ...module_utils._cluster.driver_source import FEATURES, SHARING, DriverSetup, DriverSource
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import charts as chart_codes
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding, Refusal, tally
from ...module_utils._common.value_tree import Values
from .._charts.catalogue import Version, numbers
from .._charts.driver import os_tag
from .._charts.wanted import DEVICE_PLUGIN
from .._handoff import labels, layers, partitions
from .._handoff.driver_upgrade import driver_pod
from .._handoff.member import Placed
from .._handoff.pulling import Image
from .._handoff.running_driver import driver_object
from .._handoff.runtimes import refuse_other_source, usual_socket
from .._handoff.serving import operator_versions
from .._settings.handoff import StackSettings
from .._settings.migration import MigrationSettings
from .candidate import Candidate
from .operator_values import Enablement, as_migrated
from .rdma import refuse_unserved_rdma


@dataclass(frozen=True)
class Origin:
    """What will describe a node's driver: these settings, over those of a live object if there is one."""

    source: DriverSource
    settings: Values
    kind: str | None = None
    name: str | None = None


def refuse_unfit_host(placed: Placed, cluster: Cluster, desired: StackSettings) -> None:
    """What would stop a handoff for the whole fleet stops a migration only for this node."""
    migrated, policy = as_migrated(placed), cluster.policy
    layers.operator_driver([migrated], cluster, desired, policy.setup.driver.version if policy else None)
    layers.operator_toolkit([migrated], desired, DEVICE_PLUGIN)
    if policy is None:
        partitions.resolve_layouts([migrated], desired, DEVICE_PLUGIN)
    if risks := layers.node_warnings(migrated, DEVICE_PLUGIN, needs_cdi=False):
        raise Refusal(*(replace(risk, severity="error") for risk in risks))
    socket = placed.member.runtime.socket
    if policy and policy.toolkit and (theirs := policy.toolkit_socket or usual_socket(placed.member.runtime)) != socket:
        raise handoff_codes.RUNTIME_PATHS_DIFFER.refusal(
            f"The operator's toolkit takes one socket, {theirs}, and this node's is {socket}.",
            "Keep the host's driver and toolkit on it.",
        )
    refuse_other_source(placed, policy)


def driver_image(
    placed: Placed,
    candidate: Candidate,
    cluster: Cluster,
    enablement: Enablement,
    chart_version: str,
    all_settings: tuple[StackSettings, MigrationSettings],
) -> Image:
    """Refuses a driver that could not load."""
    (stack, desired), system = all_settings, placed.member.system
    # An operator that is yet to be installed has no ClusterPolicy to read this from.
    if workloads.workload_of(placed.node.labels, workloads.default_workload(enablement.values)) in workloads.FOR_VMS:
        raise Refusal(for_vms())
    tag = os_tag((system.os_id, system.os_version), numbers(chart_version))
    source = driver_origin(placed, cluster, enablement, chart_version).source
    version = None if source.version.startswith("sha256:") else source.version
    actual = replace(stack, driver_version=version or stack.driver_version, driver_module_type=source.module_type)
    layers.refuse_unfit_driver([placed], actual)
    # Ubuntu's precompiled images hold Canonical's signed modules.
    is_signed = desired.image_signs_modules or (source.precompiled and system.os_id == "ubuntu")
    if candidate.demands_signatures and not is_signed:
        raise codes.SECURE_BOOT_UNSIGNED.refusal(
            "The kernel loads only signed modules, as under Secure Boot, and the driver pod builds unsigned ones.",
            "On Ubuntu, set operator_handoff_driver_precompiled=true. "
            "If your image signs them with an enrolled key, set node_migration_image_signs_modules=true.",
        )
    if not (source.precompiled or candidate.headers_offered or desired.image_has_headers):
        raise codes.KERNEL_UNSERVED.refusal(
            f"The driver pod needs the headers of kernel {candidate.next_kernel}, which the archive no longer has.",
            "Update the kernel. If your image brings the headers, set node_migration_image_has_headers=true.",
        )
    setup = enablement.setup
    refuse_unserved_rdma(candidate.rdma, candidate.extra_modules, source)
    _refuse_losses(placed, candidate, setup, numbers(chart_version))
    companions = [
        each.reference()
        for section, each in (("driver.manager", setup.manager), ("toolkit", setup.toolkit))
        if each.repository and each.version and section not in enablement.unknown_tags
    ]
    secret_names = sorted({*source.pull_secrets, *setup.toolkit.pull_secrets})
    return Image(placed.node.name, source.reference(tag, candidate.next_kernel), companions, secret_names)


def for_vms() -> Finding:
    return codes.MIGRATION_UNSUPPORTED.finding(
        "Its GPUs go to virtual machines, so the operator would not give it a container driver.",
        f"Leave it out of the run, or label its Node {workloads.LABEL}={workloads.CONTAINER}.",
    )


def _refuse_losses(placed: Placed, candidate: Candidate, setup: DriverSetup, chart: Version) -> None:
    """What workloads rely on, and a test pod would not miss."""
    node, details = placed.node, placed.member.details
    refuse_uncordoning_driver(setup)
    if lacking := [
        name for name, key in FEATURES.items() if name in candidate.extra_modules and key not in setup.features
    ]:
        raise codes.FEATURE_LOST.refusal(
            f"The node has {', '.join(lacking)} loaded, which the operator's driver would not load.",
            f"Set {', '.join(FEATURES[name] for name in lacking)} in operator_handoff_values, or unload it. "
            "If the operator's driver is already in use, apply the values with gpufleet.nvidia.handoff.",
        )
    if candidate.baseline and candidate.baseline.handler_is_default and chart < (25, 10):
        raise codes.FEATURE_LOST.refusal(
            "nvidia is the default runtime. Under this operator, pods without a RuntimeClass would get no GPU.",
            "Upgrade the operator to 25.10 or later first.",
        )
    devices = len(placed.member.device_ids) + sum(details.mig_instances.values() if details else ())
    is_standalone = labels.OPERANDS in node.labels or f"{marks.DEPLOY}device-plugin" not in node.labels
    if is_standalone and sum(node.allocatable.values()) > devices and SHARING not in setup.features:
        raise codes.FEATURE_LOST.refusal(
            f"The standalone plugin shares the GPUs as {tally(node.allocatable)}. The operator's has no such config.",
            "Carry that config over as devicePlugin.config in the operator's values.",
        )


def driver_origin(placed: Placed, cluster: Cluster, enablement: Enablement, chart_version: str) -> Origin:
    tag = os_tag((placed.member.system.os_id, placed.member.system.os_version), numbers(chart_version))
    for item in enablement.objects:
        if item["kind"] == "NVIDIADriver" and item["metadata"]["name"].endswith(tag.lower().replace(".", "-")):
            return Origin(DriverSource().updated(item["spec"]), item["spec"])
    selecting = [each for each in cluster.driver_objects if placed.node.name in each.node_set]
    if not (cluster.policy and cluster.policy.driver and cluster.policy.driver_objects):
        kind = "clusterpolicies.nvidia.com" if cluster.policy else None
        return Origin(enablement.setup.driver, enablement.values.get("driver", {}), kind)
    if len(selecting) != 1:
        raise handoff_codes.ALLOCATOR_UNFIT.refusal(
            f"{len(selecting)} NVIDIADriver objects select Node {placed.node.name}, and it needs exactly one.",
            "Change their nodeSelectors.",
        )
    return Origin(selecting[0].source, {}, "nvidiadrivers.nvidia.com", selecting[0].name)


def live_driver(placed: Placed, cluster: Cluster, kernel: str, version: str | None = None) -> tuple[Origin, Image, str]:
    """What describes the driver that the operator runs on this node, its image for a kernel, and its namespace."""
    pod, selecting, policy = driver_pod(cluster, placed.node), driver_object(cluster, placed.node), cluster.policy
    if selecting:
        origin = Origin(selecting.source, {}, "nvidiadrivers.nvidia.com", selecting.name)
    else:
        origin = Origin(policy.setup.driver if policy else DriverSource(), {}, "clusterpolicies.nvidia.com")
    if pod is None or not origin.source.version:
        raise handoff_codes.OPERAND_NOT_READY.refusal(
            f"Node {placed.node.name} has no driver pod of the operator.", "Run gpufleet.nvidia.verify to see why."
        )
    system, source = placed.member.system, replace(origin.source, version=version or origin.source.version)
    tag = os_tag((system.os_id, system.os_version), numbers(next(iter(operator_versions(cluster)), "")))
    image = Image(placed.node.name, source.reference(tag, kernel), [], list(source.pull_secrets))
    return origin, image, pod.name.partition("/")[0]


def refuse_uncordoning_driver(setup: DriverSetup) -> None:
    if setup.uncordons:
        raise chart_codes.VALUES_CONFLICT.refusal(
            "With driver.upgradePolicy.autoUpgrade off, the driver pod uncordons its node before it is proved.",
            "Turn that on, or set ENABLE_GPU_POD_EVICTION to false in driver.manager.env.",
        )
