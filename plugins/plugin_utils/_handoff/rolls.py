"""Which of its pods the operator replaces for new values (controllers/object_controls.go).

Each DaemonSet reads whole sections of the ClusterPolicy, so a key counts unless it is known to leave the pods alone.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.snapshot import Cluster, KubeNode, Operand
from ...module_utils._cluster.spec_summary import is_readable, summarise_spec
from ...module_utils._common.value_tree import get
from .._charts.catalogue import Version, numbers
from .._charts.sharing import UNSHARED
from .._reports.tables import abridge
from . import driver_upgrade, serving
from .labels import SHARING
from .member import Member, Placed
from .running_driver import driver_object


@dataclass(frozen=True)
class Part:
    """One of the operator's DaemonSets."""

    # As in its label nvidia.com/gpu.deploy.NAME.
    name: str
    pods: str
    reads: str
    effect: str
    disrupts: bool = True
    owner: str = "operator"


_SHARED = r"daemonsets\.(?!updateStrategy|rollingUpdate|labels\.(helm\.sh/chart|app\.kubernetes\.io/managed-by)$)"
_SHARED += r"|hostPaths\.(?!kubeletRootDir)"
# These pods begin with a container of the validator's.
_VALIDATED = rf"{_SHARED}|operator\.runtimeClass|cdi\.|validator\.(?!env|args|hostNetwork|plugin|cuda|v[fg])"

DRIVER = Part(
    "driver",
    serving.DRIVER_PODS,
    rf"{_SHARED}|driver\.(?!upgradePolicy|nvidiaDriverCRD)|gds\.|gdrcopy\.",
    "cordons each node, evicts its GPU pods and reloads the driver",
)
TOOLKIT = Part("container-toolkit", "container-toolkit", rf"{_VALIDATED}|toolkit\.", "restarts the container runtime")
MPS = Part(
    "mps-control-daemon",
    "mps-control",
    rf"{_VALIDATED}|devicePlugin\.(?!config\.(create|data)|env|args|mps)|mig\.",
    "ends the work of pods that share a GPU through MPS",
)
PARTS = (
    DRIVER,
    TOOLKIT,
    Part("vfio-manager", "vfio-manager", rf"{_SHARED}|vfioManager\.", "unbinds the GPUs of virtual machines"),
    Part("vgpu-manager", "vgpu-manager", rf"{_SHARED}|vgpuManager\.", "reloads the driver of virtual machines"),
    MPS,
    Part(
        "device-plugin",
        "device-plugin-daemonset",
        rf"{_VALIDATED}|devicePlugin\.(?!config\.(create|data)|mps)|mig\.|toolkit\.(enabled|installDir)"
        r"|gds\.enabled|gdrcopy\.enabled",
        "offers no GPU to new pods for some seconds",
        disrupts=False,
    ),
)
PACE = "The operator sets the pace, not gpufleet_max_unavailable"
CHART = "the chart's version"
# From 26.7, changes to nothing but these restart the driver's pod without evictions (internal/config).
_RESTART_ONLY = re.compile(
    rf"{CHART}|daemonsets\.|driver\.(\w+\.)?(imagePull|resources|\w+Probe|hostNetwork)"
    r"|driver\.(tolerations|labels|annotations|priorityClassName)"
)
# These delete the driver's DaemonSet, and with it all of its pods.
_REMOVES_DRIVERS = {"driver.enabled", "driver.usePrecompiled"}
_STRATEGY, _ON_DELETE = "daemonsets.updateStrategy", "OnDelete"
_OBJECT_READS = r"(?!driver\.upgradePolicy)"

Manifest = Mapping[str, Any]
# By path, the change in words.
Changes = dict[str, str]


@dataclass(frozen=True)
class Target:
    """What the operator will be told."""

    version: str
    # Those of the ClusterPolicy, as `summarise_spec` gives them.
    settings: Mapping[str, str]
    # The objects beside the chart.
    objects: Sequence[Manifest]

    @property
    def uses_objects(self) -> bool:
        return "driver.useNvidiaDriverCRD" in self.settings

    @property
    def upgrades_drivers(self) -> bool:
        """If not, a driver pod stays as it is until somebody deletes it (controllers/upgrade_controller.go)."""
        drivers = [each for each in self.objects if each["kind"] == "NVIDIADriver"]
        if drivers and numbers(self.version) >= (26, 7):
            return any(get(each, "spec.upgradePolicy.autoUpgrade") for each in drivers)
        return "driver.upgradePolicy.autoUpgrade" in self.settings and "sandboxWorkloads.enabled" not in self.settings

    def object_for(self, node: KubeNode) -> Manifest | None:
        drivers = (each for each in self.objects if each["kind"] == "NVIDIADriver")
        return next(
            (each for each in drivers if get(each, "spec.nodeSelector", {}).items() <= node.labels.items()), None
        )


@dataclass(frozen=True)
class Roll:
    part: Part
    nodes: list[str]
    changes: Changes
    # False for pods that stay until somebody deletes them.
    automatic: bool = True
    # Whether the operator evicts GPU pods first.
    evicts: bool = False

    @property
    def disrupts(self) -> bool:
        return self.part.disrupts and self.automatic

    @property
    def reason(self) -> str:
        return abridge(list(self.changes.values()))

    def __str__(self) -> str:
        effect = self.part.effect
        if self.part is DRIVER and self.changes.keys() & _REMOVES_DRIVERS:
            effect = "takes the driver from all of them at once"
        elif self.part is DRIVER and not self.evicts:
            effect = "cordons each node and restarts its container runtime, but evicts no pod"
        return (
            f"The {self.part.owner} replaces its {self.part.name} pod on Node {', '.join(self.nodes)}, "
            f"which {effect}. Changed: {self.reason}"
        )


def find_rolls(cluster: Cluster, target: Target) -> list[Roll]:
    """Of those with the same changes, the Nodes are named together."""
    rolls: list[Roll] = []
    nodes = {node.name: node for node in cluster.nodes}
    running = running_chart(cluster)
    chart = chart_change(running, numbers(target.version))
    for part in PARTS:
        shared = (
            {**chart, **differences(cluster.policy.settings, target.settings, part.reads)} if cluster.policy else chart
        )
        groups = defaultdict(set)
        for pod in pods_of(part, cluster):
            if (node := nodes.get(pod.node)) is not None and not (part is MPS and has_left_mps(cluster, node)):
                if part is DRIVER:
                    changes = _driver_changes(cluster, node, pod, target, shared)
                else:
                    changes = {**shared, **_strategy_change(cluster, pod, target)}
                groups[tuple(changes.items())].add(node.name)
        for group, names in groups.items():
            if changes := dict(group):
                rolls.append(_roll(part, sorted(names), changes, target, running))
    return rolls


def without_permission(fleet: Sequence[Placed], nodes: Iterable[str], permits: Callable[[Member], bool]) -> set[str]:
    """For a Node outside the run, all hosts in it must agree."""
    allowed = {placed.node.name: permits(placed.member) for placed in fleet}
    everyone = all(allowed.values())
    return {name for name in nodes if not allowed.get(name, everyone)}


def allows_restart(fleet: Sequence[Placed], nodes: Sequence[str]) -> bool:
    return not without_permission(fleet, nodes, lambda member: member.allow_restart)


def pods_of(part: Part, cluster: Cluster) -> Iterator[Operand]:
    """A standalone device plugin has names like the operator's, but another namespace."""
    homes = tuple(f"{each.namespace}/" for each in cluster.components if each.role == snapshot.OPERATOR)
    return (pod for pod in cluster.operands if pod.name.startswith(homes) and re.search(part.pods, pod.app))


def has_left_mps(cluster: Cluster, node: KubeNode) -> bool:
    """The daemon's pod outlasts the Node's config by some seconds, in which a handoff drops that config."""
    unshared = summarise_spec({"devicePlugin": {"config": {"default": UNSHARED}}})
    by_default = cluster.policy is not None and unshared.items() <= cluster.policy.settings.items()
    return node.labels.get("nvidia.com/mps.capable") == "false" or (by_default and SHARING not in node.labels)


def _roll(part: Part, nodes: list[str], changes: Changes, target: Target, running: Version) -> Roll:
    if part is not DRIVER:
        is_switched_off = part is TOOLKIT and "toolkit.enabled" in changes
        return Roll(part, nodes, changes, is_switched_off or target.settings.get(_STRATEGY) != _ON_DELETE)
    if changes.keys() & _REMOVES_DRIVERS:
        return Roll(part, nodes, changes)
    in_place = min(running, numbers(target.version)) >= (26, 7) and all(map(_RESTART_ONLY.match, changes))
    return Roll(part, nodes, changes, target.upgrades_drivers, evicts=target.upgrades_drivers and not in_place)


def running_chart(cluster: Cluster) -> Version:
    """A repackaged chart's version need not be the operator's."""
    charts = (each.labels.get("helm.sh/chart", "") for each in cluster.components if each.role == snapshot.OPERATOR)
    versions = [found[1] for chart in charts if (found := re.search(r"-(v?\d+\.\d+.*)", chart))]
    return max(map(numbers, versions or serving.operator_versions(cluster)), default=())


def chart_change(running: Version, wanted: Version) -> Changes:
    """It is a label on every pod, and another operator has other templates."""
    before, after = (".".join(map(str, version)) for version in (running, wanted))
    return {CHART: f"{CHART} from {before} to {after}"} if running and running != wanted else {}


def _strategy_change(cluster: Cluster, pod: Operand, target: Target) -> Changes:
    before = cluster.policy.settings.get(_STRATEGY) if cluster.policy else None
    catches_up = before == _ON_DELETE != target.settings.get(_STRATEGY) and not driver_upgrade.is_current(cluster, pod)
    return {_STRATEGY: "rolling updates, which find the pod out of date"} if catches_up else {}


def _driver_changes(cluster: Cluster, node: KubeNode, pod: Operand, target: Target, shared: Changes) -> Changes:
    live, wanted = driver_object(cluster, node), target.object_for(node)
    changes = dict(shared)
    if target.uses_objects and (cluster.policy is None or cluster.policy.driver_objects):
        # Its object describes the pod, and the ClusterPolicy adds only the host's root.
        changes = {path: text for path, text in shared.items() if path in (CHART, "hostPaths.rootFS")}
    if live and wanted:
        before = {f"driver.{path}": value for path, value in live.settings.items()}
        changes.update(differences(before, summarise_spec({"driver": wanted["spec"]}), _OBJECT_READS))
        if live.name != wanted["metadata"]["name"]:
            changes["name"] = f"NVIDIADriver {live.name} to {wanted['metadata']['name']}"
    if target.upgrades_drivers and not (driver_upgrade.state_of(node) or driver_upgrade.is_current(cluster, pod)):
        changes["upgrades"] = "automatic upgrades, which find the pod out of date"
    return {} if driver_upgrade.is_skipped(node) and not changes.keys() & _REMOVES_DRIVERS else changes


def differences(before: Mapping[str, str], after: Mapping[str, str], reads: str) -> Changes:
    def in_words(path: str) -> str:
        shown = is_readable(path) and path in before and path in after
        return f"{path} from {before[path]} to {after[path]}" if shown else path

    def is_idle(path: str) -> bool:
        section = path.partition(".")[0]
        return section in ("gds", "gdrcopy") and f"{section}.enabled" not in {*before, *after}

    return {
        path: in_words(path)
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path) and re.match(reads, path) and not is_idle(path)
    }
