"""A host's own faults in the runtime layer."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._common.codes.runtimes import RUNTIME_HANDLER_DRIFT
from ...module_utils._common.codes.sysext import TOOLKIT_MISSING
from ...module_utils._common.findings import Finding
from ...module_utils._containerd.settings import model_runtime
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import TOOLKIT_PACKAGES
from ...module_utils._runtimes.found import CRIO
from .._handoff.hook_faults import hook_fault
from .._handoff.member import HOST, Member
from .._node_plan.builder import PlanBuilder
from .._node_plan.cdi import mig_deferral, missing_hook
from .._node_plan.runtime import plan_runtime
from .._node_plan.sysext.health import cdi_fault
from .._node_plan.sysext.toolkit import plan_toolkit
from .._node_plan.toolkit import duplicate_specs
from .._node_plan.toolkit_config import config_fault
from .._reports.tables import abridge
from .planning import planned

_WHOEVER_OWNS_THE_TOOLKIT = (toolkit_codes.RUNTIME_TEMPLATE_UNSAFE.name, toolkit_codes.CGROUP_DRIVER_MISMATCH.name)


def runtime_findings(builder: PlanBuilder, member: Member) -> list[Finding]:
    """Nothing else can be told of a runtime that is down or cannot load its config."""
    if member.runtime.fault:
        return []
    node = builder.node
    is_ours = member.toolkit == HOST and not (node.sysext or node.driver.cloud_image)
    of_site = [
        each for each in planned(builder, plan_runtime).findings if is_ours or each.code in _WHOEVER_OWNS_THE_TOOLKIT
    ]
    if builder.sysext:
        told = {each.message for each in filter(None, [member.runtime.handler_fault, cdi_fault(node, builder.sysext)])}
        of_site += [
            each
            for each in of_toolkit_extension(builder)
            if each.message not in told and not (each.code == TOOLKIT_MISSING.name and member.runtime.handler_fault)
        ]
    drift = [] if any(each.code == RUNTIME_HANDLER_DRIFT.name for each in of_site) else _unlike_runc(node)
    config = config_fault(builder) if member.toolkit == HOST and not node.driver.cloud_image else None
    return [*_out_of_step(node), *filter(None, [config]), *of_site, *drift, *duplicate_specs(node), *_exposed(node)]


def of_toolkit_extension(builder: PlanBuilder) -> list[Finding]:
    """One planner guards both of a sysext node's layers. These findings of it are the runtime's."""
    sysext = builder.sysext
    return planned(builder, lambda each: plan_toolkit(each, sysext, [])).findings if sysext else []


def spec_faults(builder: PlanBuilder, member: Member) -> list[Finding]:
    hook = hook_fault(builder.node, host_toolkit=member.toolkit == HOST, reported=builder.node.stale_cdi_specs)
    return [*filter(None, [hook]), *_stale_specs(builder, member)]


def _stale_specs(builder: PlanBuilder, member: Member) -> list[Finding]:
    if builder.sysext:
        return list(filter(None, [cdi_fault(builder.node, builder.sysext)]))
    remedy = "Run gpufleet.nvidia.site, which generates it anew." if member.toolkit == HOST else "Delete it."
    if member.toolkit == HOST and (obstacle := missing_hook(builder.node) or mig_deferral(builder.node)):
        remedy = obstacle.remedy
    return [
        codes.CDI_SPEC_STALE.finding(f"{path} {why}, so containers that use it fail.", remedy)
        for path, why in builder.node.stale_cdi_specs.items()
    ]


def _out_of_step(node: Node) -> list[Finding]:
    versions = {package.name: package.version for package in node.installed if package.name in TOOLKIT_PACKAGES}
    if len({version.partition("-")[0] for version in versions.values()}) < 2:
        return []
    return [
        codes.TOOLKIT_OUT_OF_STEP.finding(
            f"The toolkit's packages differ: {', '.join(' '.join(each) for each in versions.items())}.",
            "Run gpufleet.nvidia.site, which brings them to one version.",
        )
    ]


def _unlike_runc(node: Node) -> list[Finding]:
    runtime = node.runtime
    settings = runtime.config.settings if runtime.config and runtime.kind != CRIO else None
    handler = settings.handlers.get("nvidia") if settings else None
    if settings is None or handler is None:
        return []
    remedy = "Run gpufleet.nvidia.site, or fix the program that wrote it."
    if not handler.runtime_type:
        finding = RUNTIME_HANDLER_DRIFT.finding("The nvidia handler has no runtime_type, so it starts no pod.", remedy)
        return [replace(finding, severity="error")]
    if handler.systemd_cgroup != model_runtime(settings).systemd_cgroup:
        return [RUNTIME_HANDLER_DRIFT.finding("The nvidia handler's cgroup driver is not runc's.", remedy)]
    return []


def _exposed(node: Node) -> list[Finding]:
    exposed = node.exposed_containers
    if not exposed:
        return []
    return [
        codes.CONTAINERS_EXPOSED.finding(
            f"A daemon-reload would cut {abridge(list(map(str, exposed)))} off from the GPUs: {exposed[0].cause}.",
            "Run gpufleet.nvidia.site with a toolkit of 1.18 or later, and then gpufleet.nvidia.handoff, so that "
            "pods get their GPUs through CDI. Until then, drain before installing packages.",
        )
    ]


def unconfigured_handler(node: Node) -> Finding | None:
    runtime = node.runtime
    if runtime.config and runtime.config.settings and "nvidia" not in runtime.config.settings.handlers:
        return toolkit_codes.RUNTIME_HANDLER_MISSING.finding(
            f"{runtime.config_path} has no nvidia handler, so containerd's next start has none.",
            "Run gpufleet.nvidia.site, and look for another program that writes the file.",
        )
    return None
