"""What happens to each Node: at once, once the operator has adopted it, or when it has a slot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...module_utils._cluster import marks
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import get
from .._reports.tables import abridge
from . import isolation, labels, layers, node_change, partitions
from .decide import Decision, for_host
from .member import HOST, Placed
from .node_change import Change
from .serving import mig_failure


@dataclass(frozen=True)
class NodeWork:
    node: str
    change: dict[str, Any]
    drain: bool
    gpus: int = 0
    # The instances that must come of it, if it is about MIG.
    mig: dict[str, int] | None = None
    # The DaemonSets whose pods here must start afresh before the change.
    restart: list[str] = field(default_factory=list)
    # Whether the host's toolkit then stops honouring NVIDIA_VISIBLE_DEVICES.
    closes: bool = False


class NodePlan:
    def __init__(
        self,
        decision: Decision,
        cluster: Cluster,
        taints: Sequence[labels.Taint],
        command_with: Callable[[str], str],
        *,
        released: bool,
        scripted: bool = False,
    ) -> None:
        """`released` says that the chart has the wanted values: a sharing label must not arrive before its config."""
        self._decision, self._taints, self._command_with = decision, taints, command_with
        self._scripted = scripted
        self.lines: list[str] = []
        self.findings: list[Finding] = []
        self.changes: dict[str, dict[str, Any]] = {}
        self.adoptions: list[str] = []
        self.node_work: dict[str, NodeWork] = {}
        # Hosts whose toolkit must accept volume mounts before the release, and those that it is closed on at once.
        self.mounting: list[str] = []
        self.closing: list[str] = []
        for placed in decision.fleet:
            self._plan_now(placed, released=released)
            if not node_change.is_opted_out_by_user(placed.node):
                self._plan_later(placed)
            self._plan_isolation(placed, cluster, released=released)
            if (
                placed.member.left_out_of_service
                and placed.host not in self.node_work
                and not placed.member.driver_fault
            ):
                self.node_work[placed.host] = NodeWork(placed.node.name, asdict(Change()), drain=True)
                self.lines.append(f"Put Node {placed.node.name} back in service, which an earlier run left undone")

    def _change(self, placed: Placed, *, share: bool, admit: bool = False) -> Change:
        return node_change.plan_change(
            placed, self._decision.wanted, self._taints, share=share, admit=admit, scripted=self._scripted
        )

    def _plan_now(self, placed: Placed, *, released: bool) -> None:
        name, shares_freely = placed.node.name, not node_change.switches_mps(placed)
        if change := self._change(placed, share=released and shares_freely):
            self.changes[name] = asdict(change)
            self.lines.append(f"Change Node {name}: {change}")
        sharing = node_change.wanted_sharing(placed)
        if shares_freely and not released and placed.node.labels.get(labels.SHARING) != sharing:
            self.lines.append(f"After the release: change Node {name}: {Change({labels.SHARING: sharing})}")
        for key in node_change.switched_off_by_user(placed, self._decision.wanted):
            message = f"Somebody set {key}=false, although the node has none of its own. That stays."
            remedy = f"When it may run again: `kubectl label node {name} --overwrite {key}=true`."
            self._warn(placed, codes.OPERAND_SWITCHED_OFF.finding(message, remedy))

    def _plan_later(self, placed: Placed) -> None:
        name, wanted = placed.node.name, self._decision.wanted
        admission = labels.awaits_toolkit(placed, wanted)
        if admission and layers.cannot_take_toolkit(placed.member):
            return
        if admission and not placed.member.allow_restart:
            message = "The operator is kept off this node, because its toolkit restarts the container runtime."
            remedy = f"To finish, run: {self._command_with('gpufleet_allow_restart')}"
            self._warn(placed, node_codes.RESTART_PENDING.finding(message, remedy))
            return
        if labels.awaits_adoption(placed, wanted):
            self.adoptions.append(name)
            excluded = Change(dict.fromkeys(labels.exclusions(placed, wanted), "false"))
            self.lines.append(f"Once the operator has adopted Node {name}: let its pods onto it, and set {excluded}")
        drained = self._drained_work(placed)
        if admission:
            # Any drain comes in a second round, when the operator's pods are there.
            change = self._change(placed, share=not node_change.switches_mps(placed), admit=True)
            self.node_work[placed.host] = NodeWork(name, asdict(change), drain=False)
            self.lines.append(
                f"When it has a slot: let the operator's toolkit onto Node {name}, which restarts its runtime"
            )
        if drained:
            self.node_work.setdefault(placed.host, drained)
            self.lines.append(f"When it is drained: change Node {name}: {Change(drained.change['labels'])}")

    def _plan_isolation(self, placed: Placed, cluster: Cluster, *, released: bool) -> None:
        member, rendered, host = placed.member, self._decision.rendered, placed.host
        if rendered.by_mounts and member.toolkit == HOST and member.runs_containers and not member.accepts_mounts:
            self.mounting.append(host)
            self.lines.append(f"Have the toolkit of {host} accept GPUs as volume mounts")
        if rendered.needs_variable or not isolation.is_open(member):
            return
        users, line = isolation.users_of(placed, cluster), f"keep pods that ask for no GPU from the GPUs of {host}"
        in_use = f"It is in use by {abridge(users.names)}."
        plugin_stays = released or marks.STANDALONE in placed.node.labels
        if plugin_stays and (old_plugin := isolation.old_plugin(cluster, placed.node)):
            self._warn(placed, old_plugin)
        elif not (rendered.by_mounts or member.runtime.cdi_enabled):
            remedy = "Run gpufleet.nvidia.site with gpufleet_allow_restart=true, and then this again."
            self._warn(placed, isolation.open_finding(remedy, "Its runtime is not known to have CDI on."))
        elif not users.names:
            self.closing.append(host)
            self.lines.append(f"After the release: {line}")
        elif users.outside_kubernetes:
            self._warn(placed, isolation.open_finding("Stop those outside Kubernetes, and run again.", in_use))
        elif not member.allow_restart:
            remedy = f"To drain the node and close it, run: {self._command_with('gpufleet_allow_restart')}"
            self._warn(placed, isolation.open_finding(remedy, in_use))
        else:
            work = self.node_work.get(host) or NodeWork(placed.node.name, asdict(Change()), drain=True)
            self.node_work[host] = replace(work, closes=True)
            self.lines.append(f"When it is drained: {line}")

    def _drained_work(self, placed: Placed) -> NodeWork | None:
        layout, gpus = self._decision.layouts.get(placed.host), len(placed.member.device_ids)
        change = self._change(placed, share=True) if node_change.switches_mps(placed) else Change()
        change.labels.update(node_change.drained_labels(placed, layout))
        failed = placed.node.labels.get(partitions.STATE) == "failed"
        if layout and placed.member.left_out_of_service:
            change.labels[partitions.CONFIG] = layout.name
        if not change:
            if layout and failed:
                self._warn(placed, replace(mig_failure(placed.node.name), severity="warning"))
            return None
        if layout is None or not change.labels.keys() & {partitions.CONFIG, f"{labels.DEPLOY}mig-manager"}:
            return NodeWork(placed.node.name, asdict(change), drain=True)
        # A running manager reads its ConfigMap only as the kubelet syncs it, and acts only on a new label.
        has_config = get(self._decision.rendered.values, "migManager.config.data")
        stale = has_config or placed.node.labels.get(partitions.CONFIG) == layout.name
        return NodeWork(
            placed.node.name,
            asdict(change),
            drain=True,
            gpus=gpus,
            mig={profile: count * gpus for profile, count in layout.profiles.items()},
            restart=[f"{self._decision.wanted.namespace}/{partitions.MANAGER}"] if stale else [],
        )

    def _warn(self, placed: Placed, finding: Finding) -> None:
        self.findings.append(for_host(placed.host, finding))
