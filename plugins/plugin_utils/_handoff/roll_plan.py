"""What a handoff makes the operator do to nodes, whether it may, and whether that can work."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._cluster.spec_summary import summarise_spec
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.codes.node import RESTART_PENDING
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import Values, get
from .._charts import wanted as stacks
from .._charts.cluster_policy import known_defaults, policy_spec
from .._clients.cluster import ClusterClient
from .._reports.tables import abridge
from . import driver_upgrade, labels, roll_checks
from .decide import Decision
from .member import OPERATOR
from .pulling import Image
from .roll_watch import WATCHED, Watch, generations_of
from .rolls import DRIVER, PACE, TOOLKIT, Part, Roll, Target, allows_restart, find_rolls, without_permission
from .running_driver import runs_other_version


def as_warnings(findings: Sequence[Finding]) -> list[Finding]:
    return [replace(finding, severity="warning") for finding in findings]


class RollPlan:
    def __init__(
        self,
        decision: Decision,
        cluster: Cluster,
        read_defaults: Callable[[], Values] | None,
        *,
        changes: bool,
        standalone: Sequence[Roll] = (),
    ) -> None:
        """Without `changes`, the release stays as it is. `standalone` are the rolls of a chart without an operator.

        `read_defaults` gives the chart's own values. It is None for delivery as files, which only reads the cluster.
        """
        self._decision, self._cluster, self._read_defaults = decision, cluster, read_defaults
        self._members = {placed.node.name: placed.member for placed in decision.fleet}
        may_roll = changes and decision.wanted.stack == stacks.OPERATOR and cluster.operands
        self.rolls = find_rolls(cluster, self._target) if may_roll else list(standalone)
        may_retry = read_defaults is not None and decision.wanted.driver is not None
        self._retries = [node.name for node in cluster.nodes if may_retry and self._needs_retry(node)]

    @cached_property
    def _spec(self) -> Values:
        wanted = self._decision.wanted
        read = self._read_defaults or partial(known_defaults, wanted.chart_version, wanted.chart_images)
        return policy_spec(wanted.chart_version, read(), self._decision.rendered.values)

    @cached_property
    def _target(self) -> Target:
        version, rendered = self._decision.wanted.chart_version, self._decision.rendered
        settings = summarise_spec(self._spec)
        if self._cluster.policy and not self._read_defaults:
            # The chart may have been repackaged, so a default that its ClusterPolicy lacks is not taken for a change.
            stated = {*self._cluster.policy.settings, *summarise_spec(policy_spec(version, {}, rendered.values))}
            settings = {path: value for path, value in settings.items() if path in stated or "upgradePolicy" in path}
        return Target(version, settings, rendered.objects)

    @property
    def is_permitted(self) -> bool:
        return allows_restart(self._decision.fleet, self._disrupted())

    def lines(self) -> list[str]:
        lines = [str(roll) for roll in self.rolls if roll.automatic]
        if self._retries:
            lines.append(f"Start the operator's failed driver upgrade again on Node {', '.join(self._retries)}")
        if self._decision.wanted.stack == stacks.OPERATOR and (self._disrupted() or self._retries):
            lines.append(self._pace())
        return lines

    def held_back(self, command_with: Callable[[str], str]) -> Finding:
        return RESTART_PENDING.finding(
            f"Nothing is changed, because {self._summary()}.",
            f"To go on, run: {command_with('gpufleet_allow_restart')}",
        )

    def warnings_for_files(self, access: ClusterClient) -> list[Finding]:
        findings = [*self.warnings(), *as_warnings(self.blockers(access))]
        if not self._disrupted():
            return findings
        remedy = f"Apply them when the nodes may be disrupted, and see that images.txt can be pulled. {self._pace()}."
        return [RESTART_PENDING.finding(f"Once they are applied, {self._summary()}.", remedy), *findings]

    def warnings(self) -> list[Finding]:
        """Of drivers that this run leaves as they are."""
        findings = [
            codes.OPERATOR_DRIVER_OUTDATED.finding(
                f"With autoUpgrade off or sandbox workloads on, Node {abridge(roll.nodes)} keeps its driver pod "
                f"despite the change of {roll.reason}.",
                "Drain each Node, delete its driver pod, and uncordon it once the new pod is Ready.",
            )
            for roll in self.rolls
            if roll.part is DRIVER and not roll.automatic
        ]
        handled = {*self._retries, *self._nodes_of(DRIVER)}
        unhandled = (placed.node for placed in self._decision.fleet if placed.node.name not in handled)
        findings += filter(None, (driver_upgrade.dead_end(self._cluster, node) for node in unhandled))
        return as_warnings(findings)

    def blockers(self, access: ClusterClient) -> list[Finding]:
        evicted = {name for roll in self.rolls if roll.evicts for name in roll.nodes} | self._resumed()
        nodes = [node for node in self._cluster.nodes if node.name in evicted and not self._returns(node)]
        if not nodes:
            return []
        holders = access.gpu_holders(roll_checks.awaited_pods(self._spec))
        sparing = without_permission(self._decision.fleet, evicted, lambda member: member.evict_jobs)
        return roll_checks.eviction_blockers(holders, nodes, self._spec, sparing)

    def images(self) -> dict[str, Image]:
        """By Node, what it must pull for the pods that are replaced, and for its first ones."""
        drivers = {name for roll in self.rolls if roll.part is DRIVER for name in roll.nodes} | self._resumed()
        toolkits = self._nodes_of(TOOLKIT)
        for placed in self._decision.fleet:
            member = placed.member
            if labels.awaits_toolkit(placed, self._decision.wanted) and member.allow_restart:
                toolkits.add(placed.node.name)
                drivers.update([placed.node.name] if member.driver == OPERATOR else [])
        images, pulling = {}, drivers | toolkits
        for node in (each for each in self._cluster.nodes if each.ready and each.name in pulling):
            wanted = {"driver": node.name in drivers, "toolkit": node.name in toolkits}
            if image := roll_checks.images_for(node, self._members.get(node.name), self._target, self._spec, **wanted):
                images[node.name] = image
        return images

    def watch(self) -> Watch:
        """A Node that is down would never finish, and a part that is switched off has no pod to wait for."""
        ready = {node.name for node in self._cluster.nodes if node.ready}
        enabled = {DRIVER: self._decision.wanted.driver, TOOLKIT: self._decision.wanted.toolkit}
        parts = [part for part in WATCHED if enabled[part]]
        nodes = {
            part: (self._nodes_of(part) | (self._resumed() if part is DRIVER else set())) & ready for part in parts
        }
        return Watch(
            {part.name: sorted(names) for part, names in nodes.items() if names},
            {part.name: generations_of(part, self._cluster) for part in parts if self._nodes_of(part)},
            {name: {"labels": {labels.UPGRADE_STATE: driver_upgrade.REQUIRED}} for name in self._retries},
        )

    def _nodes_of(self, part: Part) -> set[str]:
        return {name for roll in self.rolls if roll.part is part and roll.automatic for name in roll.nodes}

    def _disrupted(self) -> list[str]:
        return sorted({name for roll in self.rolls if roll.disrupts for name in roll.nodes})

    def _summary(self) -> str:
        rolls = [roll for roll in self.rolls if roll.disrupts]
        return f"the values make the {rolls[0].part.owner} replace " + "; and ".join(
            f"its {roll.part.name} pod on Node {abridge(roll.nodes)}, for {roll.reason}" for roll in rolls
        )

    def _pace(self) -> str:
        drivers = get(self._spec, "driver.upgradePolicy.maxParallelUpgrades", 0) or "any number"
        others = get(self._spec, "daemonsets.rollingUpdate.maxUnavailable", 1)
        return (
            f"{PACE}: {drivers} at a time for drivers (driver.upgradePolicy), "
            f"{others} for other pods (daemonsets.rollingUpdate)"
        )

    def _needs_retry(self, node: KubeNode) -> bool:
        """The operator leaves a failed Node alone, even for a better driver, until it is labelled anew."""
        return (
            driver_upgrade.state_of(node) == driver_upgrade.FAILED
            and node.name in self._members
            and node.ready
            and self._target.upgrades_drivers
            and not (driver_upgrade.is_skipped(node) or self._returns(node))
            and self._members[node.name].allow_restart
            and self._queue_may_restart
        )

    @cached_property
    def _queue_may_restart(self) -> bool:
        return allows_restart(self._decision.fleet, self._queued())

    def _queued(self) -> list[str]:
        waiting = (node for node in self._cluster.nodes if driver_upgrade.state_of(node) == driver_upgrade.REQUIRED)
        return [node.name for node in waiting if not driver_upgrade.is_skipped(node)]

    def _resumed(self) -> set[str]:
        """Those that wait behind a failed Node go on after it."""
        return {*self._retries, *self._queued()} if self._retries else set()

    @cached_property
    def _driver_changes(self) -> dict[str, Collection[str]]:
        """By Node, the paths of the values that replace its driver pod."""
        return {name: roll.changes for roll in self.rolls if roll.part is DRIVER for name in roll.nodes}

    def _returns(self, node: KubeNode) -> bool:
        """Whether the values go back to the driver that the Node still runs, which ends its upgrade."""
        pod = driver_upgrade.driver_pod(self._cluster, node)
        paths = self._driver_changes.get(node.name, ())
        version = get(self._target.object_for(node), "spec.version") or get(self._spec, "driver.version", "")
        has_failed = driver_upgrade.state_of(node) == driver_upgrade.FAILED
        is_unfinished = "driver.version" in paths or (has_failed and bool(paths))
        return pod is not None and pod.ready and is_unfinished and not runs_other_version(pod, str(version))
