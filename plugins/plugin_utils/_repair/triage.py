"""Which nodes `repair` works on, and how."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ...module_utils._cluster import cordon
from ...module_utils._cluster.marks import DEPLOY, STANDALONE
from ...module_utils._cluster.neighbours import NVSENTINEL
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes.cluster import NEIGHBOUR_AT_WORK
from ...module_utils._common.codes.handoff import ALLOCATOR_MISSING, GPU_COUNT_MISMATCH
from ...module_utils._common.codes.repair import NODE_QUARANTINED
from ...module_utils._common.findings import Finding
from ...module_utils._common.redact import redact
from ...module_utils._hardware.health import REBOOT
from .._handoff import serving
from .._handoff.member import Member, Placed
from .._handoff.proof import first_fault
from .._node_plan.downtime import Downtime
from .holder import Holder, holder_with_node
from .ladder import Ladder, Means, Symptom, ladder_for, symptoms_of
from .record import Record, record_of

WITHHELD = "withheld"
_ALLOCATORS = ("device-plugin", "kubelet-plugin")
# The operator's pods that keep every GPU open, by the label that puts each on a Node. The last is for other people's.
_MONITORS = ("device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter", "mig-manager", "client")


@dataclass(frozen=True)
class Case:
    member: Member
    means: Means
    record: Record = field(default_factory=Record)
    symptoms: list[Symptom] = field(default_factory=list)
    node: str | None = None
    # By a cordon that no rollout would lift or count.
    is_cordoned: bool = False
    # Whether an earlier `repair` was cut off on it.
    is_unfinished: bool = False
    is_nvsentinels: bool = False
    # As planned, since a slot that was not taken cannot be renewed.
    has_slot: bool = False
    # The pods that offer its GPUs.
    plugins: list[str] = field(default_factory=list)
    # The plugin's pod that no label takes off the Node, and that would make a reset fail.
    fixed_plugin: str | None = None
    holder: Holder | None = None
    # Why the host can take no step now, such as GPU work outside Kubernetes.
    obstacles: list[Finding] = field(default_factory=list)
    # A fault that is not for `repair`, or another controller's claim on the node.
    not_ours: Finding | None = None
    # What keeps it from service after the last step.
    fault: Finding | None = None
    # By this run.
    taken: list[str] = field(default_factory=list)

    @property
    def ladder(self) -> Ladder:
        if self.is_nvsentinels:
            return Ladder(then="NVSentinel is working on it")
        means = replace(self.means, no_reset=True) if self.fixed_plugin else self.means
        return ladder_for(self.symptoms, self.record, means) if self.symptoms else Ladder()

    @property
    def is_open(self) -> bool:
        """Whether an earlier `repair` has left it to a later one."""
        return bool(self.record.quarantined or self.record.tried or self.is_unfinished)

    @property
    def needs_only_plugin(self) -> bool:
        return [each.cause for each in self.symptoms] == [WITHHELD] and not self.record.tried

    @property
    def stays_quarantined(self) -> bool:
        if self.holder:
            return bool(self.symptoms and not (self.ladder.steps or self.ladder.lacks or self.record.paused))
        is_at_rest = (self.is_cordoned or not self.node) and not self.is_unfinished
        return bool(self.symptoms and self.record.quarantined and not self.ladder.steps and is_at_rest)

    @property
    def word_for_quarantine(self) -> str:
        """A node that another playbook holds still counts against the limit, and so is not in one."""
        return "NOT REPAIRED" if self.holder else "QUARANTINED"

    def as_its_own(self, downtime: Downtime) -> Downtime:
        """A node that another playbook holds is out of service already, and goes first as a resumed one does."""
        return replace(downtime, left_to=None, unfinished=True) if self.holder else downtime


def has_rollouts_cordon(node: KubeNode) -> bool:
    """Not one that the user has asked for."""
    return node.annotations.get(cordon.ANNOTATION) == cordon.as_record(cordon.MAINTENANCE)


def plugins_on(cluster: Cluster, node: KubeNode) -> list[str]:
    return [each.name for each in cluster.operands_on(node.name) if any(name in each.app for name in _ALLOCATORS)]


def monitor_labels(node: KubeNode) -> list[str]:
    """Those that are on. Other playbooks ask only whether a Node has the standalone plugin's, so it may be false."""
    return [key for key in (*(f"{DEPLOY}{name}" for name in _MONITORS), STANDALONE) if node.labels.get(key) == "true"]


def _fixed_plugin(cluster: Cluster, node: KubeNode) -> str | None:
    """A device plugin keeps NVML open, to watch for Xids. A change of its DaemonSet would restart it on every Node."""
    labels = monitor_labels(node)
    fixed = {each.name for each in cluster.daemon_sets if each.selector.keys().isdisjoint(labels)}
    pods = (each for each in cluster.operands_on(node.name) if "device-plugin" in each.app)
    return next((each.name for each in pods if each.daemon_set in fixed), None)


def with_node(case: Case, placed: Placed, cluster: Cluster) -> Case:
    node, symptoms = placed.node, symptoms_of(placed.member)
    case = replace(case, record=record_of(node).in_boot(case.member.system.boot_id), node=node.name)
    case = replace(case, plugins=plugins_on(cluster, node), fixed_plugin=_fixed_plugin(cluster, node))
    case = replace(case, holder=holder_with_node(case.holder, node))
    case = replace(case, is_cordoned=node.cordoned and not has_rollouts_cordon(node))
    fault = None if symptoms or case.holder or not serving.has_stack(cluster) else first_fault(placed, cluster)
    # The plugin never takes back its word that a GPU is unhealthy.
    if fault and case.plugins and _is_withheld(placed, cluster, fault):
        symptoms, fault = [Symptom(WITHHELD, REBOOT, fault)], None
    if (state := node.labels.get(NVSENTINEL)) and (symptoms or case.is_open):
        claim = NEIGHBOUR_AT_WORK.finding(
            f"NVSentinel is working on Node {node.name} ({redact(state)}).", "Run again if it gives up."
        )
        return replace(case, symptoms=[], not_ours=claim, is_nvsentinels=True)
    return replace(case, symptoms=symptoms, not_ours=None if symptoms else fault or case.not_ours)


def _is_withheld(placed: Placed, cluster: Cluster, fault: Finding) -> bool:
    """Not where the Node offers other things than the host has: that is in the settings, which no reboot changes."""
    details, offered = placed.member.details, serving.offered(placed.node)
    instances = sum(details.mig_instances.values()) - sum(gpu.mig_mode for gpu in details.gpus) if details else 0
    is_short = sum(offered.values()) + len(placed.node.dra_devices) < len(placed.member.device_ids) + instances
    withholds_all = fault.code == ALLOCATOR_MISSING.name and placed.node.has_gpu_capacity
    return (
        (fault.code == GPU_COUNT_MISMATCH.name or withholds_all)
        and is_short
        and all(each.ready for each in cluster.operands_on(placed.node.name))
    )


def quarantine_finding(case: Case, why: str, cause: str) -> Finding:
    if case.holder:
        return NODE_QUARANTINED.finding(
            f"The node stays out of service, as {case.holder.playbook} has left it, because {why}. {cause}",
            "Give the evidence to the vendor. Once the node is well, run gpufleet.nvidia.repair, and then "
            f"gpufleet.nvidia.{case.holder.playbook}.",
        )
    where = f"Node {case.node} is in quarantine" if case.node else "The host is unfit for work"
    return NODE_QUARANTINED.finding(
        f"{where}, because {why}. {cause}",
        "Give the evidence to the vendor. Once the node is well, run gpufleet.nvidia.repair to release it.",
    )
