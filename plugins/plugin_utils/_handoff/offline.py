"""The plan of `render`: described hosts in an assumed cluster, put through the planner of `handoff`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.driver_source import DriverSource
from ...module_utils._cluster.snapshot import Cluster, Component, DriverObject, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes.driver import DRIVER_OWNER_CONFLICT
from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.value_tree import get
from ...module_utils._driver.details import Details
from ...module_utils._node.facts import System
from ...module_utils._runtimes.found import K0S
from ...module_utils._runtimes.variable_users import VariableUsers
from .._charts.wanted import DEVICE_PLUGIN, Sharing
from .._clients.cluster import ClusterClient
from .._reports.tables import abridge
from .._settings import kubernetes
from .._settings.declared import EXAMPLE, NO_GPU, VARIABLE, Declaration
from .._settings.handoff import NodeSettings, StackSettings, VerifySettings
from .._settings.node import Settings
from . import partitions
from .decide import Decision, for_host
from .declared import Description, as_prepared, contradictions
from .installation import Installation
from .member import HOST, NOBODY, OPERATOR, Member, RuntimeFacts
from .plan import Plan, Request, plan_files
from .reported import Reported

# The oldest that has all that the values may use.
_KUBERNETES = "v1.34.2"
NEEDS_LIVE_NODES = (
    "Whether each host is as described, with a working driver, toolkit and runtime",
    "Whether a declared host has hand-made MIG partitions, or containers that rely on NVIDIA_VISIBLE_DEVICES",
    f"Whether the cluster is Kubernetes {_KUBERNETES} or newer, and has an untainted Node for the controllers",
    "Whether it has other GPU Nodes, another allocator or NFD, or taints that the stack does not tolerate",
    "Whether a Node is still labelled with a sharing config or MIG layout that the inventory has dropped",
    "Which running pods the values replace, and which ones an admission policy rejects",
)


@dataclass(frozen=True)
class Listed:
    """A host's variables."""

    declared: Declaration | None
    settings: Settings
    stack: StackSettings
    desired: NodeSettings
    verify: VerifySettings


def plan_render(
    hosts: Mapping[str, Listed],
    reported: Mapping[str, Reported],
    access: ClusterClient,
    left_out: Sequence[str] = (),
    known_nodes: Sequence[str] = (),
) -> tuple[Plan, StackSettings]:
    """And the settings that it follows. `left_out` is what else the run is known not to cover.

    `known_nodes` are GPU Nodes that exist, and that some host must therefore be.
    """
    members, nodes, findings, unknown = {}, {}, [], list(left_out)
    faults: dict[Finding, list[str]] = defaultdict(list)
    for host, listed in hosts.items():
        declared, seen = listed.declared, reported.get(host)
        if declared and seen and seen.description:
            findings += [for_host(host, each) for each in contradictions(declared, seen.description)]
        if not (declared or (seen and (seen.description or not seen.has_cards))):
            unknown.append(f"{host} (its report is of an earlier release)" if seen else host)
            continue
        try:
            if description := _description(listed, seen):
                members[host] = _member(host, description, listed, seen)
                nodes[host] = _node(host, members[host], declared, seen)
        except Refusal as refusal:
            faults[refusal.findings[0]].append(host)
    if faults:
        raise Refusal(*(for_host(abridge(names), finding) for finding, names in faults.items()))
    described = {node.name for node in nodes.values()}
    unknown += [f"Node {name}" for name in known_nodes if name not in described]
    first = hosts[next(iter(members or hosts))]
    findings += _check_coverage(members, unknown, first.stack)
    allocator = next((each.allocator for host, each in reported.items() if host in members and each.allocator), None)
    request = Request(members, (), replace(first.stack, delivery="files"), str, first.verify)
    found = Installation(None, None, _other_owners(first.stack), allocator)
    plan, decision = plan_files(request, _cluster(members, nodes), found, access)
    plan.findings += findings + _check_pins(decision, first.stack, is_running=allocator is not None)
    return plan, first.stack


def _description(listed: Listed, seen: Reported | None) -> Description | None:
    """None without a GPU. What was observed outranks what is declared."""
    declared, owner = listed.declared, listed.settings.gpufleet.driver_owner
    if seen and seen.description:
        return _as_observed(seen.description, listed) if seen.has_cards else None
    if declared is None or declared.gpu == NO_GPU:
        return None
    description = as_prepared(declared, owner)
    is_precompiled = get(listed.stack.values, "driver.usePrecompiled", listed.stack.driver_precompiled)
    if is_precompiled and description.driver == OPERATOR and not declared.kernel:
        raise SETTING_INVALID.refusal(
            "A precompiled driver has an image for each kernel.", f"Add `kernel` to {VARIABLE}."
        )
    if declared.runtime == K0S and description.toolkit != HOST and not declared.containerd:
        raise SETTING_INVALID.refusal(
            "The operator's toolkit is set up differently for each containerd of k0s.",
            f"Add `containerd` to {VARIABLE}, with its version.",
        )
    if listed.desired.mig_layout == partitions.KEEP:
        raise SETTING_INVALID.refusal(
            f"The values depend on the MIG partitions to keep, and {VARIABLE} does not describe those.",
            "Set operator_handoff_audit_report, or name the layout.",
        )
    is_bare = listed.desired.workload == "vm-passthrough" and description.driver == HOST
    return replace(description, driver=NOBODY) if is_bare else description


def _as_observed(description: Description, listed: Listed) -> Description:
    owner = listed.settings.gpufleet.driver_owner
    if owner and description.driver not in (NOBODY, OPERATOR if owner == OPERATOR else HOST):
        raise DRIVER_OWNER_CONFLICT.refusal(
            f"gpufleet_driver_owner is {owner}, but the report has the {description.driver}'s driver.",
            "Leave the variable unset for this node, or migrate it and run the audit again.",
        )
    if not (description.device_ids or listed.desired.workload):
        raise SETTING_INVALID.refusal(
            "Its cards are bound to vfio, and only the cluster shows whether they serve the operator's VMs.",
            "Set operator_handoff_workload=vm-passthrough if they do, or leave the host out of gpufleet_hosts.",
        )
    return replace(description, driver=OPERATOR) if owner == OPERATOR else description


def _member(host: str, described: Description, listed: Listed, seen: Reported | None) -> Member:
    desired = listed.desired
    return Member(
        system=System(described.os_id, described.os_version, boot_id=host, machine_id=host, as_root=False),
        kernel=described.kernel,
        # One that has yet to join counts, but not one that is for Docker alone.
        in_cluster=listed.settings.container_toolkit.runtime != "none" or bool(seen and seen.node),
        has_cards=True,
        device_ids=described.device_ids,
        driver=described.driver,
        toolkit=described.toolkit,
        driver_files_on_host=described.driver == HOST,
        driver_version=described.driver_version or _pinned_driver(listed, described),
        driver_fault=None,
        details=Details(None, described.gpus, mig_managed=False),
        runtime=RuntimeFacts(**vars(described.runtime)),
        mig_layout=desired.mig_layout,
        sharing=None if desired.sharing == "none" else Sharing(desired.sharing, desired.sharing_replicas),
        workload=desired.workload,
        cuda_version=desired.cuda_version,
        allow_restart=False,
        left_out_of_service=False,
        # These are compared, and neither shown nor stored.
        stack_settings={name: repr(value) for name, value in vars(listed.stack).items()},
        strict_devices=described.strict_devices,
        accepts_mounts=described.accepts_mounts,
        read_only_usr_local=described.read_only_usr_local,
        variable_users=VariableUsers(outside_kubernetes=[f"containers on {host}"] if described.needs_variable else []),
    )


def _pinned_driver(listed: Listed, described: Description) -> str | None:
    branch = listed.settings.host_driver.branch
    return str(branch) if branch and described.driver == HOST else None


def _node(host: str, member: Member, declared: Declaration | None, seen: Reported | None) -> KubeNode:
    try:
        name = (seen and seen.node) or (declared and declared.node) or kubernetes.name(host.lower())
    except ValueError:
        raise SETTING_INVALID.refusal(
            "Its inventory name cannot be that of its Node.", f"Add `node` to {VARIABLE}."
        ) from None
    # A served Node has its MIG labels already, so partitions under a layout are not taken for hand-made ones.
    is_managed = seen and seen.allocator == DEVICE_PLUGIN and member.mig_layout not in (None, partitions.KEEP)
    return KubeNode(name, host, host, True, {partitions.CONFIG: "all-enabled"} if is_managed else {}, {}, [], {}, [])


def _cluster(members: Mapping[str, Member], nodes: Mapping[str, KubeNode]) -> Cluster:
    if doubled := [name for name, count in Counter(node.name for node in nodes.values()).items() if count > 1]:
        raise SETTING_INVALID.refusal(
            f"Several hosts are Node {abridge(doubled)}.",
            f"Correct `node` in {VARIABLE}, and keep gpufleet_hosts to one cluster.",
        )
    drivers = {each.driver_version for each in members.values() if each.driver == OPERATOR}
    has_class = any(each.runtime.kind in ("rke2", "k3s") for each in members.values())
    for_controllers = KubeNode("", "", "", True, {}, {}, [], {}, [])
    return Cluster(
        version=_KUBERNETES,
        resources=[],
        api_versions=[],
        nodes=[*nodes.values(), for_controllers],
        components=[],
        policy=None,
        has_gpu_cluster=False,
        runtime_classes={"nvidia": ""} if has_class else {},
        operands=[],
        # So that the operator's driver keeps its version.
        driver_objects=[DriverObject("", True, [], DriverSource(version=each)) for each in drivers if each],
    ).indexed()


def _other_owners(stack: StackSettings) -> list[Component]:
    """Values that turn NFD or GFD off say that somebody else runs it."""
    roles = [role for role, key in ((snapshot.NFD, "nfd"), (snapshot.GFD, "gfd")) if _is_off(stack, key)]
    return [Component(role, "", role, {}, {}, [], [{"operator": "Exists"}]) for role in roles]


def _is_off(stack: StackSettings, section: str) -> bool:
    return get(stack.values, f"{section}.enabled") is False


def _check_coverage(members: Mapping[str, Member], unknown: Sequence[str], stack: StackSettings) -> list[Finding]:
    how = (
        f"Give each GPU host {VARIABLE}: {EXAMPLE}, or name a new audit's report in operator_handoff_audit_report. "
        f"Declare the others as {{gpu: {NO_GPU}}}, or leave them out of gpufleet_hosts."
    )
    message = f"The values hold for the whole cluster, and nothing describes {abridge(unknown)}."
    if not members or (unknown and not stack.allow_partial):
        raise codes.FLEET_INCOMPLETE.refusal(message if unknown else "No host is described as having a GPU.", how)
    return [codes.HOSTS_LEFT_OUT.finding(message, how)] if unknown else []


def _check_pins(decision: Decision, stack: StackSettings, *, is_running: bool) -> list[Finding]:
    """`handoff` keeps these as the cluster has them."""
    wanted, values = decision.wanted, stack.values
    has_version = stack.driver_version or get(values, "driver.version") or (wanted.driver and wanted.driver.running)
    has_strategy = stack.mig_strategy or get(values, "mig.strategy") or values.get("migStrategy")
    guessed = {
        "operator_handoff_chart_version": not stack.chart_version and f"chart {wanted.chart_version}",
        "operator_handoff_driver_version": wanted.driver and not has_version and "the chart's own driver",
        "operator_handoff_mig_strategy": wanted.mig_strategy == "single" and not has_strategy and "MIG strategy single",
    }
    if not (names := [name for name, guess in guessed.items() if guess]):
        return []
    finding = codes.VERSIONS_UNPINNED.finding(
        f"The files would have {' and '.join(str(guessed[name]) for name in names)}, whatever the cluster runs.",
        f"Set {' and '.join(names)}.",
    )
    if is_running:
        raise Refusal(replace(finding, severity="error"))
    return [finding]
