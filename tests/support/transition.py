"""An invented fleet that the migration's planner can be taken through, step by step and without any I/O."""

import json
from dataclasses import replace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain_check import Outlook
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
        self.outlook = Outlook([], [], [])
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
        stack, _, verify = read_handoff_settings({f"operator_handoff_{key}": value for key, value in variables.items()})
        wish = read_migration_settings({f"node_migration_{key}": value for key, value in variables.items()})
        request = Request(direction, self.candidates, stack, verify, wish, lambda *names: " ".join(names))
        self._last_planner = Planner(request, self)
        return self._last_planner

    def plan(self, direction="migrate", **variables):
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

    def outlooks(self, rules, needs):
        self.needs = needs
        return dict.fromkeys(rules, self.outlook)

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
    """One node as the steps' descriptions say that it changes. It objects to any step that would do harm."""

    def __init__(self, fleet: LiveFleet, host: str) -> None:
        self._fleet, self._host = fleet, host
        if marks.STANDALONE not in self.node.labels:  # As the fleet's preparation leaves it.
            self.node.labels.update({f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"})
        self.packages, self.toolkit, self.loaded = "old", "host", "old"
        self.workloads = self.operands = self.services = True
        self.tainted = False
        self.reboots = 0

    @property
    def node(self):
        return self._fleet.node(self._host)

    def run(self, direction: str, kill_at=None) -> bool:
        """`kill_at` is a step and whether its work gets done. Returns whether the run came to its end."""
        plan = self._planned(direction)
        assert not plan.refused, plan.refused
        journey = plan.journeys.get(self._host)
        for step in journey.steps if journey else ():
            self._pass(checkpoint(journey, step, MaintenanceSettings(), 0))
            if kill_at != (step, False):
                getattr(self, f"_{step}", lambda _: None)(journey)
            if kill_at and kill_at[0] == step:
                return False
        return True

    def _planned(self, direction: str):
        stored = self._fleet.candidates[self._host].stored
        wanted = {"migrate": None, "rollback": "old", "upgrade": "new"}[direction]
        self._change(
            driver_owner="packages" if self.packages else "operator",
            arrived=self.loaded == wanted,
            baseline=None if stored or (direction, self.packages) == ("upgrade", "new") else BASELINE,
            target=TARGET if direction == "upgrade" and not stored else None,
        )
        planner = self._fleet.planner(direction)
        planner.plan_journeys()
        return planner.plan

    def _pass(self, options: dict) -> None:
        node = self.node
        node.annotations.pop(marks.RECORD, None)
        node.annotations.update({marks.RECORD: json.dumps(options["record"])} if options["record"] else {})
        labels = {key: value for key, value in {**node.labels, **options["labels"]}.items() if value is not None}
        cordoned = {"out": True, "cordoned": True, "in": False, None: node.cordoned}[options["service"]]
        self.tainted = options["tainted"]
        self.workloads = not cordoned or (self.workloads and not options["drain"])
        fenced = labels.get(f"{DEPLOY}operands") == "false" and marks.STANDALONE not in labels
        self.operands = not fenced or (self.operands and not options["without_operands"])
        if labels.get(f"{DEPLOY}driver", "true") == "true" and f"{DEPLOY}operands" not in labels:
            assert (self.packages, self.toolkit) == (None, None), "the operator's driver meets the host's"
            self.loaded = "operator"
        elif self.loaded == "operator" and not self.operands:
            self.loaded = None
        if not cordoned:
            assert (self.operands, self.loaded) == (True, self.packages or "operator"), "in service without a driver"
        self._fleet.state.nodes[self._fleet.state.nodes.index(node)] = replace(node, labels=labels, cordoned=cordoned)

    def _change(self, **facts) -> None:
        self._fleet.candidates[self._host] = replace(self._fleet.candidates[self._host], **facts)

    def _require_idle(self) -> None:
        assert (self.node.cordoned, self.tainted, self.workloads, self.operands) == (True, True, False, False)
        assert self._fleet.candidates[self._host].stored, "no way back"

    def _save(self, journey) -> None:
        self._change(stored=replace(journey.record, step="cordon", paused=True, swapped=True))

    def _release(self, journey) -> None:
        self.services = journey.is_retreat

    def _swap(self, journey) -> None:
        self._require_idle()
        self.packages = {"migrate": None, "rollback": "old", "upgrade": "new"}[journey.record.direction]

    def _toolkit(self, journey) -> None:
        self._require_idle()
        self.toolkit = None if journey.record.direction == "migrate" else "host"

    def _reboot(self, _) -> None:
        self._require_idle()
        self.reboots += 1
        self.loaded, self.services = self.packages, True
        member, boot_id = self._fleet.candidates[self._host].member, f"boot-{self._host}-{self.reboots}"
        self._change(member=replace(member, system=replace(member.system, boot_id=boot_id)))
        nodes = self._fleet.state.nodes
        nodes[nodes.index(self.node)] = replace(self.node, boot_id=boot_id)

    def _settle(self, journey) -> None:
        self._change(stored=replace(journey.record, step="done") if journey.record.direction == "migrate" else None)
