"""An invented fleet that the migration's planner can be taken through, step by step and without any I/O."""

import json
from dataclasses import replace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain_check import DrainCheck
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.driver_source import DriverSetup, DriverSource
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import DrainRules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.package_probe import Answer
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import Outcome
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.candidate import Candidate
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.checkpoints import checkpoint
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.plan import Planner, Request
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import Baseline, SavedPackage, Target
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.migration import read_migration_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import MaintenanceSettings

from .handoff import ADOPTED, Fleet
from .rollout_plan import waves

DEPLOY = marks.DEPLOY
SERVED = {**ADOPTED, **{f"{DEPLOY}{name}": "true" for name in ("driver", "container-toolkit", "device-plugin")}}
SOURCE = DriverSource("nvcr.io/nvidia", "driver", "595.91.07")
BASELINE = Baseline([SavedPackage("nvidia-dkms-580", "580.95.05-1", True, False)], "580.95.05", False, True, None, None)
RULES = DrainRules()
TARGET = Target({"nvidia-dkms-580": "580.96.05-1"}, [], [], {})


class LiveFleet(Fleet):
    """Also stands where ClusterClient does."""

    def __init__(self) -> None:
        super().__init__()
        self.candidates: dict[str, Candidate] = {}
        self.drain_check = DrainCheck([], [], [])
        self.missing_images: set[str] = set()
        # Without the test pod's image.
        self.pulled: list[str] = []
        self.config_maps: dict[str, dict[str, str]] = {}

    def operator(self, driver=False, toolkit=False, source=SOURCE, version="v26.7.0", **setup) -> None:
        self.has_release(version, policy=Policy(driver, toolkit, "single", False, True, DriverSetup(source, **setup)))

    def join(self, host: str, labels=SERVED, member=(), **facts):
        node = self.add(
            host, labels=labels, **{"driver_version": SOURCE.version, "strict_devices": False, **dict(member)}
        )
        node.allocatable["nvidia.com/gpu"] = 1
        plain = Candidate(
            self.members[host], True, "packages", "6.8.0-45-generic", 1, None, False, {}, True, "1", RULES, BASELINE
        )
        self.candidates[host] = replace(plain, **facts)
        return node

    def node(self, host: str):
        return next(node for node in self.state.nodes if node.name == f"node-{host}")

    def planner(self, direction="migrate", **variables) -> Planner:
        stack, __, verify = read_handoff_settings(
            {f"operator_handoff_{key}": value for key, value in variables.items()}
        )
        desired = read_migration_settings({f"node_migration_{key}": value for key, value in variables.items()})
        request = Request(direction, self.candidates, stack, verify, desired, lambda *names: " ".join(names))
        self._last_planner = Planner(request, self)
        return self._last_planner

    def plan(self, direction="migrate", **variables):  # pylint: disable=arguments-renamed
        return self.planner(direction, **variables).plan_fleet(self)

    def waves(self) -> list[list[str]]:
        """Of the last plan."""
        return waves(self._last_planner.lineup)

    def rollout(self, direction="migrate", **variables) -> list[list[str]]:
        self.plan(direction, **variables)
        return self.waves()

    def preparation(self, **variables):
        planner = self.planner(**variables)
        return planner.preparation(planner.seen)

    def drain_checks(self, rules, needs):
        self.needs = needs
        return dict.fromkeys(rules, self.drain_check)

    def config_map(self, namespace, name):
        return self.config_maps.get(f"{namespace}/{name}", {})

    def probe_packages(self, questions, selector, timeout):
        return {host: Answer(False, each["pod"] and Outcome("passed", "")) for host, each in questions.items()}

    def dry_run_pods(self, objects):
        return {}

    def run_pods(self, objects, selector, timeout):
        images = {pod["metadata"]["name"]: [each["image"] for each in pod["spec"]["containers"]] for pod in objects}
        self.pulled += [wanted[0] for wanted in images.values() if "cuda-sample" not in wanted[0]]
        has = {name: self.missing_images.isdisjoint(wanted) for name, wanted in images.items()}
        return {name: Outcome("failed", "" if pulled else "ImagePullBackOff", pulled) for name, pulled in has.items()}


class ModelNode:
    """Puts a node where a run would leave it, for the planner's tests. tests/support/rollout.py runs the real steps."""

    def __init__(self, fleet: LiveFleet, host: str) -> None:
        self._fleet, self._host = fleet, host
        if marks.STANDALONE not in self.node.labels:  # As the fleet's preparation leaves it.
            self.node.labels.update({f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"})

    @property
    def node(self):
        return self._fleet.node(self._host)

    def run(self, direction: str, kill_at=None) -> None:
        """`kill_at` starts with the last step that is recorded."""
        self._change(target=TARGET if direction == "upgrade" else None)
        planner = self._fleet.planner(direction)
        planner.plan_node_plans()
        node_plan = planner.plan.node_plans[self._host]
        for step in node_plan.steps[: node_plan.steps.index(kill_at[0]) + 1 if kill_at else None]:
            wanted, node = checkpoint(node_plan, step, MaintenanceSettings()), self.node
            node.annotations.pop(marks.RECORD, None)
            node.annotations.update({marks.RECORD: json.dumps(wanted.record)} if wanted.record else {})
            labels = {key: value for key, value in {**node.labels, **wanted.labels}.items() if value is not None}
            cordoned = wanted.service != "in" if wanted.service else node.cordoned
            nodes = self._fleet.state.nodes
            nodes[nodes.index(node)] = replace(node, labels=labels, cordoned=cordoned)
            if step == "swap":
                self._change(driver_owner="operator" if direction == "migrate" else "packages")
        stored = replace(node_plan.record, step="cordon", paused=True, swapped=True)
        done = replace(node_plan.record, step="done") if direction == "migrate" else None
        self._change(stored=stored if kill_at else done, baseline=None if kill_at or done else BASELINE, target=None)

    def _change(self, **facts) -> None:
        self._fleet.candidates[self._host] = replace(self._fleet.candidates[self._host], **facts)
