"""Who provides the driver, the toolkit and the allocator."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ...module_utils._cluster.snapshot import Cluster, per_cluster
from ...module_utils._common.codes import driver as driver_codes
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._common.findings import Finding
from ...module_utils._node.architectures import architecture_of, blocker, branch_of
from ...module_utils._node.kernel import natural_order
from ...module_utils._runtimes.found import CRIO
from .._charts import wanted as stacks
from .._charts.wanted import DEVICE_PLUGIN, DRA, OperatorDriver, OperatorToolkit
from .._settings.handoff import StackSettings
from . import labels, runtimes
from .installation import Installation
from .member import HOST, NOBODY, OPERATOR, Member, Placed, hosts_of
from .running_driver import versions_to_keep, with_users_driver

_DRA_KUBERNETES, _DRA_BRANCH, _DRA_OPERATOR = "1.34.2", 580, "26.7"


def is_at_least(version: str, minimum: str) -> bool:
    return natural_order(version.lstrip("v")) >= natural_order(minimum)


def choose_allocator(
    fleet: list[Placed], cluster: Cluster, found: Installation, desired: StackSettings, chart_version: str
) -> str:
    by_stack = None if desired.stack == stacks.OPERATOR else desired.stack
    named = None if desired.allocator == "auto" else desired.allocator
    if by_stack and named not in (None, by_stack):
        raise node_codes.SETTING_INVALID.refusal(
            f"Stack {desired.stack} cannot have allocator {named}.",
            "Unset operator_handoff_allocator, or change the stack.",
        )
    obstacles = _dra_obstacles(fleet, cluster, desired, chart_version)
    allocator = by_stack or named or found.allocator or (DRA if desired.allocator and not obstacles else DEVICE_PLUGIN)
    if found.allocator not in (None, allocator):
        raise codes.ALLOCATOR_CONFLICT.refusal(
            f"The cluster's GPUs are allocated by {found.allocator}, and workloads depend on that.",
            "Keep that allocator. To change it, move the workloads and uninstall it first.",
        )
    if allocator == DRA and obstacles and found.allocator is None:
        raise codes.ALLOCATOR_UNFIT.refusal(
            f"DRA cannot be used: {'; '.join(obstacles)}.", "Fix that, or set operator_handoff_allocator=device_plugin."
        )
    return allocator


def _dra_obstacles(fleet: list[Placed], cluster: Cluster, desired: StackSettings, chart_version: str) -> list[str]:
    def branch(placed: Placed) -> int | None:
        theirs = placed.member.driver == OPERATOR
        return branch_of((with_users_driver(desired).driver_version if theirs else placed.member.driver_version) or "")

    serving = [placed for placed in fleet if placed.member.runs_containers]
    problems = {
        f"a driver before {_DRA_BRANCH}": [each for each in serving if (branch(each) or _DRA_BRANCH) < _DRA_BRANCH],
        "a runtime without CDI": [each for each in serving if each.member.runtime.cdi_enabled is False],
        "sharing, a MIG layout or VMs, which need the device plugin": [
            each
            for each in fleet
            if each.member.sharing or each.member.mig_layout not in (None, "keep") or each.member.workload
        ],
    }
    obstacles = [f"{hosts_of(hosts)} has {problem}" for problem, hosts in problems.items() if hosts]
    if not is_at_least(cluster.version, _DRA_KUBERNETES):
        obstacles.append(f"Kubernetes {cluster.version} is older than {_DRA_KUBERNETES}")
    if desired.stack == stacks.OPERATOR and not is_at_least(chart_version, _DRA_OPERATOR):
        obstacles.append(f"the operator has it from {_DRA_OPERATOR}")
    if {HOST, OPERATOR} <= {each.member.driver for each in serving}:
        obstacles.append("its one driver root cannot serve host and operator drivers together")
    return obstacles


def operator_driver(
    fleet: list[Placed], cluster: Cluster, desired: StackSettings, installed: str | None = None
) -> OperatorDriver | None:
    """`installed` is the version in values that the new ones are merged into."""
    if bare := [placed for placed in fleet if placed.member.runs_containers and placed.member.driver == NOBODY]:
        raise codes.NODE_UNPREPARED.refusal(
            f"{hosts_of(bare)} has no driver.",
            "Run gpufleet.nvidia.site, or set gpufleet_driver_owner=operator for it.",
        )
    if doubled := [
        placed for placed in fleet if placed.member.workload == "vm-passthrough" and placed.member.driver == HOST
    ]:
        raise driver_codes.DRIVER_OWNER_CONFLICT.refusal(
            f"{hosts_of(doubled)} is to pass its GPUs to VMs, but its host driver holds them.",
            "Run gpufleet.nvidia.site on it with host_driver_state=absent first.",
        )
    users = [placed for placed in fleet if placed.member.runs_containers and placed.member.driver == OPERATOR]
    if not users:
        return None
    if desired.stack != stacks.OPERATOR:
        raise codes.NODE_UNPREPARED.refusal(
            f"{hosts_of(users)} needs the operator's driver, which stack {desired.stack} lacks.",
            "Set operator_handoff_stack=operator.",
        )
    running = next(reversed(versions_to_keep(users, cluster, desired)), None)
    asked = with_users_driver(desired)
    refuse_unfit_driver(users, replace(asked, driver_version=asked.driver_version or running or installed))
    systems = {(placed.member.kernel, placed.member.system.os_id, placed.member.system.os_version) for placed in users}
    using = {placed.host for placed in users}
    others = {(each.member.system.os_id, each.member.system.os_version) for each in fleet if each.host not in using}
    read = {placed.node.name for placed in fleet}
    others.update(system for system, names in _nodes_by_system(cluster).items() if not names <= read)
    return OperatorDriver(
        version=desired.driver_version,
        running=running,
        module_type=desired.driver_module_type,
        precompiled=desired.driver_precompiled,
        systems=tuple(sorted({system[1:] for system in systems})),
        kernels=tuple(sorted(systems)),
        other_systems=tuple(sorted(others)),
        per_system=cluster.policy is not None and cluster.policy.driver and cluster.policy.driver_objects,
    )


@per_cluster
def _nodes_by_system(cluster: Cluster) -> dict[tuple[str, str], set[str]]:
    found = defaultdict(set)
    for node in cluster.nodes:
        if system := labels.system_of(node):
            found[system].add(node.name)
    return found


def refuse_unfit_driver(users: list[Placed], desired: StackSettings) -> None:
    flavour = None if desired.driver_module_type == "auto" else desired.driver_module_type
    for placed in users:
        for architecture in (architecture_of(int(device, 16)) for device in placed.member.device_ids):
            reason = blocker(architecture, flavour, branch_of(desired.driver_version or ""))
            if architecture.last_branch and not desired.driver_version:
                reason = f"needs branch {architecture.last_branch} or older, and the chart's own driver moves on"
            if reason:
                raise driver_codes.DRIVER_WRONG_FLAVOUR.refusal(
                    f"The {architecture.name} card of {placed.host} {reason}.",
                    "Set operator_handoff_driver_version and operator_handoff_driver_module_type to fit it. "
                    "driver.version and driver.kernelModuleType in your values override them.",
                )


def operator_toolkit(fleet: list[Placed], desired: StackSettings, allocator: str) -> OperatorToolkit | None:
    if allocator == DRA:  # Its plugin writes CDI specs by itself.
        return None
    serving = [placed for placed in fleet if placed.member.runs_containers]
    if clash := [placed for placed in serving if (placed.member.driver, placed.member.toolkit) == (OPERATOR, HOST)]:
        raise codes.TOOLKIT_OWNER_CONFLICT.refusal(
            f"{hosts_of(clash)} is to get the operator's driver, which its host toolkit would not find.",
            "Remove that toolkit and its runtime handler, so that the operator brings both.",
        )
    users = [placed for placed in serving if placed.member.toolkit != HOST]
    if not users:
        return None
    if desired.stack != stacks.OPERATOR:
        raise codes.NODE_UNPREPARED.refusal(
            f"{hosts_of(users)} has no container toolkit of its own.", "Run gpufleet.nvidia.site."
        )
    by_paths = defaultdict(list)
    without_crio = [placed for placed in fleet if placed.member.runtime.kind != CRIO]
    for placed in users:
        runtime = placed.member.runtime
        if runtime.config_path is None or runtime.has_handler is None:
            raise toolkit_codes.RUNTIME_UNSUPPORTED.refusal(
                f"On {placed.host} no containerd answers at {runtime.socket} (found: {runtime.kind}).",
                "Start it, or install the toolkit on the host.",
            )
        by_paths[runtimes.toolkit_for(placed, without_crio)].append(placed)
    if len(by_paths) > 1:
        raise codes.RUNTIME_PATHS_DIFFER.refusal(
            "The operator's toolkit takes one socket and one config, but "
            + "; ".join(f"{hosts_of(hosts)} has {paths}" for paths, hosts in by_paths.items())
            + ".",
            "Run gpufleet.nvidia.site on the hosts that differ, with their own driver and toolkit.",
        )
    return next(iter(by_paths))


def node_warnings(placed: Placed, allocator: str, *, needs_cdi: bool) -> list[Finding]:
    """One node's fault is no reason to withhold the stack from the others."""
    member, runtime = placed.member, placed.member.runtime
    findings = runtimes.overwrite_warnings(member, allocator)
    if member.driver == HOST and member.driver_fault:
        findings.append(member.driver_fault)
    if member.toolkit == HOST and runtime.has_handler is False and allocator != DRA:
        findings.append(runtime.handler_fault or missing_handler())
    elif member.toolkit == HOST and needs_cdi and runtime.cdi_enabled is False:
        findings.append(cdi_disabled())
    if cannot_take_toolkit(member):
        findings.append(
            codes.DROP_IN_VERSION_RISK.finding(
                f"containerd {runtime.version} has a version {runtime.config_version} config, and may not start with "
                "the version 4 drop-in of the operator's toolkit, which is therefore kept off this node.",
                "Convert the file with `containerd config migrate` first, or install the toolkit on the host.",
            )
        )
    return [replace(finding, severity="warning") for finding in findings]


def cannot_take_toolkit(member: Member) -> bool:
    """The toolkit takes its drop-in's version from `config dump`, and 2.3 refuses an import newer than the root."""
    runtime = member.runtime
    return member.toolkit == NOBODY and is_at_least(runtime.version or "0", "2.3") and (runtime.config_version or 4) < 4


def class_mismatch(member: Member, cluster: Cluster) -> Finding | None:
    handler = cluster.nvidia_class_handler
    if handler in (None, "nvidia", *member.runtime.nvidia_handlers) or member.runtime.has_handler is None:
        return None
    return codes.RUNTIME_CLASS_MISMATCH.finding(
        f"RuntimeClass nvidia names the handler {handler}, which is no NVIDIA runtime on this node. "
        "No pod of that class gets a GPU.",
        "Its handler cannot be edited. Run `kubectl delete runtimeclass nvidia`, and then gpufleet.nvidia.handoff.",
    )


def cdi_disabled() -> Finding:
    return codes.CDI_DISABLED.finding(
        "The container runtime has CDI off, so a pod without RuntimeClass nvidia gets no GPU.",
        "Run gpufleet.nvidia.site, which turns it on from containerd 1.7.",
    )


def missing_handler() -> Finding:
    return toolkit_codes.RUNTIME_HANDLER_MISSING.finding(
        "The running container runtime has no nvidia handler.",
        "Run gpufleet.nvidia.site with gpufleet_allow_restart=true.",
    )
