"""What the cluster's plan needs to know of one host."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...module_utils._cluster.matching import NodesById
from ...module_utils._cluster.snapshot import Cluster, KubeNode, Policy
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.paths import IN_MAINTENANCE
from ...module_utils._driver import owner
from ...module_utils._driver.details import Details
from ...module_utils._hardware.health import Hardware
from ...module_utils._node.facts import System
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY
from ...module_utils._runtimes.kubelet import DEFAULT_ROOT
from ...module_utils._runtimes.variable_users import VariableUsers
from .._charts.wanted import Sharing
from .._health.host_faults import binary_fault, doubled_driver, service_fault
from .._node_plan.builder import PlanBuilder
from .._node_plan.gpu_count import lost_gpus
from .._node_plan.sysext.health import handler_fault
from .._node_plan.sysext.proof import driver_fault
from .._reports.tables import abridge
from .._settings.handoff import NodeSettings, StackSettings
from .hook_faults import hook_fault

HOST, OPERATOR, NOBODY = "host", "operator", "none"


@dataclass(frozen=True)
class RuntimeFacts:
    kind: str
    socket: str
    config_path: str | None
    version: str
    config_version: int | None
    # None where the runtime does not say.
    has_handler: bool | None
    cdi_enabled: bool | None
    kubelet_root: str = DEFAULT_ROOT
    # Whether Kubespray would take the import of the operator's drop-in out of the config.
    drops_imports: bool = False
    # Why it has none, where the host can tell.
    handler_fault: Finding | None = None
    # The handlers that run NVIDIA's runtime.
    nvidia_handlers: list[str] = field(default_factory=list)
    # Whether CDI could be turned on.
    supports_cdi: bool = True
    # Under any name; AKS has another.
    nvidia_is_default: bool = False
    is_up: bool = True
    # Such as on a machine for Docker alone.
    is_unused: bool = False
    # Why it is down, or will be at its next start.
    fault: Finding | None = None
    # The program of its nvidia handler is gone.
    binary_fault: Finding | None = None


@dataclass(frozen=True)
class Member:
    system: System
    kernel: str
    in_cluster: bool
    has_cards: bool
    # Of the cards that the driver is to run.
    device_ids: list[str]
    # Who has each layer, or is to.
    driver: str
    toolkit: str
    driver_files_on_host: bool
    driver_version: str | None
    driver_fault: Finding | None
    details: Details | None
    runtime: RuntimeFacts
    mig_layout: Any
    sharing: Sharing | None
    workload: str | None
    cuda_version: str | None
    allow_restart: bool
    left_out_of_service: bool
    # A digest of each fleet-wide variable, to compare hosts by without showing the values.
    stack_settings: dict[str, str]
    # Whether the host's toolkit ignores NVIDIA_VISIBLE_DEVICES in containers without SYS_ADMIN.
    strict_devices: bool = False
    hook_fault: Finding | None = None
    read_only_usr_local: bool = False
    evict_jobs: bool = False
    accepts_mounts: bool = False
    # Whether the user wants the host's toolkit to honour that variable in every container.
    keeps_open: bool = False
    variable_users: VariableUsers = field(default_factory=VariableUsers)
    # The PCI bus shows fewer than are expected or recorded.
    lost_gpus: Finding | None = None
    doubled_driver: Finding | None = None
    # None unless the host was read with its details.
    hardware: Hardware | None = None

    @property
    def runs_containers(self) -> bool:
        return bool(self.device_ids) and self.workload != "vm-passthrough"


@dataclass(frozen=True)
class Placed:
    """A GPU host with its Node."""

    host: str
    member: Member
    node: KubeNode
    # The ClusterPolicy's, while sandbox workloads are on.
    default_workload: str | None = None


def describe_member(builder: PlanBuilder, stack: StackSettings, desired: NodeSettings) -> Member:
    node, runtime = builder.node, builder.node.runtime
    loaded = runtime.cri.settings
    handler = loaded.handlers.get("nvidia") if loaded else None
    operator_toolkit = node.toolkit.operator_running or (handler and handler.binary.startswith(OPERATOR_DIRECTORY))
    # On a sysext node /usr is read-only, and the toolkit is an extension even while none is merged.
    host_toolkit = handler or node.toolkit.packaged_runtime_present or builder.driver_owner == owner.SYSEXT
    default = loaded.handlers.get(loaded.default_runtime) if loaded else None
    is_unused = builder.settings.container_toolkit.runtime == "none" and not node.kubelet.cluster_member
    return Member(
        system=node.system,
        kernel=node.kernel.running,
        in_cluster=node.kubelet.cluster_member,
        has_cards=bool(node.pci.cards) and not node.pci.tegra,
        device_ids=[gpu.device_id for gpu in builder.served_gpus],
        driver=_driver_owner(builder),
        toolkit=OPERATOR if operator_toolkit else HOST if host_toolkit else NOBODY,
        driver_files_on_host=node.driver.on_disk is not None
        or node.driver.owner != owner.UNKNOWN
        or node.driver.has_smi,
        driver_version=node.driver.loaded.version if node.driver.loaded else None,
        driver_fault=driver_fault(builder),
        lost_gpus=lost_gpus(builder),
        doubled_driver=doubled_driver(node),
        details=node.details,
        hardware=node.hardware,
        runtime=RuntimeFacts(
            kind=runtime.kind,
            socket=runtime.socket,
            config_path=runtime.config_path,
            version=runtime.config.version if runtime.config else "",
            config_version=runtime.config.config_version if runtime.config else None,
            has_handler=handler is not None if loaded else None,
            cdi_enabled=bool(loaded.cdi_enabled) if loaded else None,
            kubelet_root=node.kubelet.root_dir,
            drops_imports=runtime.kubespray is not None and not runtime.kubespray.imports_operator_drop_in,
            handler_fault=handler_fault(node, builder.sysext) if builder.sysext else None,
            nvidia_handlers=[name for name, each in loaded.handlers.items() if "nvidia" in each.binary]
            if loaded
            else [],
            supports_cdi=loaded is None or loaded.cdi_enabled is not None,
            nvidia_is_default=default is not None and "nvidia" in default.binary,
            is_up=runtime.cri.ready,
            is_unused=is_unused,
            fault=None if is_unused else service_fault(node),
            binary_fault=binary_fault(node),
        ),
        mig_layout=desired.mig_layout,
        sharing=None if desired.sharing == "none" else Sharing(desired.sharing, desired.sharing_replicas),
        workload=desired.workload,
        cuda_version=desired.cuda_version,
        allow_restart=builder.settings.gpufleet.allow_restart,
        strict_devices=node.toolkit.strict_devices,
        accepts_mounts=node.toolkit.accepts_mounts,
        keeps_open=builder.sysext is not None and builder.settings.sysext_guard.strict_devices is False,
        variable_users=node.variable_users,
        hook_fault=hook_fault(node, host_toolkit=bool(host_toolkit and not operator_toolkit)),
        evict_jobs=builder.settings.node_maintenance.evict_jobs,
        read_only_usr_local=node.cdi_hooks.read_only,
        left_out_of_service=IN_MAINTENANCE in node.files,
        stack_settings={
            name: hashlib.sha256(repr(value).encode()).hexdigest()[:8] for name, value in asdict(stack).items()
        },
    )


def place(members: Mapping[str, Member], cluster: Cluster) -> tuple[list[Placed], dict[str, Finding]]:
    """The GPU hosts that have a Node, and why each of the others has none."""
    placed, unplaced, nodes = [], {}, NodesById(cluster.nodes)
    for host, member in members.items():
        if not member.has_cards:
            continue
        if not member.in_cluster:
            unplaced[host] = codes.NODE_NOT_IN_CLUSTER.finding(
                "No kubelet runs on this host.", "Join the host to the cluster, and run again."
            )
            continue
        try:
            node = nodes.match(member.system.boot_id, member.system.machine_id)
            placed.append(Placed(host, _with_operands(member, node, cluster.policy), node, cluster.default_workload))
        except Refusal as refusal:
            unplaced[host] = refusal.findings[0]
    return placed, unplaced


def _with_operands(member: Member, node: KubeNode, policy: Policy | None) -> Member:
    """Between two of the operator's pods, as in a driver upgrade, a node looks bare. Its labels say whose it is."""

    def assigned(operand: str) -> bool:
        return node.labels.get(f"nvidia.com/gpu.deploy.{operand}", "").startswith(("true", "paused"))

    if policy and policy.driver and assigned("driver") and (member.driver == NOBODY or not member.driver_files_on_host):
        member = replace(member, driver=OPERATOR)
    if policy and policy.toolkit and assigned("container-toolkit") and member.toolkit == NOBODY:
        member = replace(member, toolkit=OPERATOR)
    return member


def hosts_of(fleet: list[Placed]) -> str:
    return abridge([placed.host for placed in fleet])


def _driver_owner(builder: PlanBuilder) -> str:
    if builder.driver_owner == OPERATOR:
        return OPERATOR
    return NOBODY if builder.node.driver.owner == owner.NONE else HOST
