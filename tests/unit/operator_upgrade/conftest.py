"""An invented operator that runs the driver, by its ClusterPolicy or by NVIDIADriver objects. Helm is stood in for."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.objects import MANAGED_BY
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.cluster import ClusterClient
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.driver_hold import HOLD
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.driver_upgrade import SKIP
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration import driver_version

from tests.support import rollout
from tests.support.handoff import ADOPTED
from tests.support.model_host import VERSIONS, ModelHost

DAEMON_SET = "nvidia-driver-daemonset"
SOURCE = {"repository": "example", "image": "driver", "version": VERSIONS["operator"]}


@dataclass
class OperatorsHost(ModelHost):
    version: str = VERSIONS["operator"]
    # The versions whose pod never gets Ready on it.
    fails_with: list[str] = field(default_factory=list)

    def facts(self) -> dict:
        facts = super().facts()
        return {**facts, "driver": json.loads(json.dumps(facts["driver"]).replace(VERSIONS["operator"], self.version))}


class OperatorsWorld(rollout.World):
    """A run fails the test if it lets the operator's own upgrade at a node."""

    def __init__(self, monkeypatch, folder) -> None:
        super().__init__(monkeypatch, folder)
        self.output, self.by_hand = folder / "values", False
        self.api.resources += ("nvidiadrivers.nvidia.com",)
        self.api.named("clusterpolicy", "cluster-policy")["spec"] = {"driver": dict(SOURCE)}
        self._patch_node, self.api._patch = self.api._patch, self._patch_object
        monkeypatch.setattr(rollout, "ModelHost", OperatorsHost)
        monkeypatch.setattr(driver_version, "values_owner", self._owner)
        monkeypatch.setattr(ClusterClient, "ensure_release", lambda *words, **__: self._helm(words[3]))

    @property
    def policy(self) -> dict:
        return self.api.named("clusterpolicy", "cluster-policy")["spec"]["driver"]

    def join(self, name, pool="main"):
        return self.add(name, {**ADOPTED, "pool": pool}, packages=None, loaded=None, toolkit=None)

    def add_object(self, name, labels=None, **spec) -> None:
        self.policy["useNvidiaDriverCRD"] = True
        metadata = {"name": name, "labels": dict(MANAGED_BY if labels is None else labels)}
        self.api.objects.append({"kind": "NVIDIADriver", "metadata": metadata, "spec": {**SOURCE, **spec}})

    def upgrade(self, version, hosts=None, **variables):
        return self.run("upgrade", hosts, **self.to(version), **variables)

    def to(self, version) -> dict:
        return {"operator_handoff_driver_version": version, "operator_handoff_output_dir": str(self.output)}

    def apply_values(self, version) -> None:
        """As the chart does, which also renders the default object."""
        charts = [each for each in self.api.of_kind("nvidiadrivers") if each["metadata"]["name"] == "default"]
        for spec in (self.policy, *(each["spec"] for each in charts)):
            spec["version"] = version
        self._changed()

    def configured(self, name) -> str:
        objects = self.api.of_kind("nvidiadrivers") if self.policy.get("useNvidiaDriverCRD") else []
        specs = [each["spec"] for each in objects]
        selecting = (each for each in specs if each.get("nodeSelector", {}).items() <= self.labels(name).items())
        return next(selecting, self.policy)["version"]

    @property
    def versions(self) -> list[str]:
        return [host.version for host in self.hosts.values()]

    @property
    def held(self) -> list[str]:
        return [name for name in self.hosts if SKIP in self.labels(name) or HOLD in self.annotations(name)]

    def _owner(self, *__):
        source = SimpleNamespace(namespace="gpu-operator")
        return SimpleNamespace(source=source, by_hand=self.by_hand, name="Flux", running_version=lambda __: "v26.7.0")

    def _helm(self, values) -> None:
        # The plan only asks what would change.
        if not self._task.startswith("Check the nodes"):
            self.apply_values(values["driver"]["version"])

    def _patch_object(self, options, kind, name, *words):
        if kind == "node":
            return self._patch_node(options, kind, name)
        self.api.named(kind, name)["spec"].update(json.loads(words[-1])["spec"])
        self._changed()
        return Completed(0)

    def _reconcile(self) -> None:
        """As with OnDelete, a driver pod gets the version that is configured when it is made."""
        super()._reconcile()
        daemon_set, is_outdated = self.api.named("daemonset", DAEMON_SET), False
        for name, host in self.hosts.items():
            if (pod := self.api.named("pod", f"{DAEMON_SET}-{name}")) is None:
                continue
            if "version" not in pod["metadata"]["labels"]:
                if host.version != self.configured(name):
                    self._require(host, "a new driver", is_drained=True)
                host.version = pod["metadata"]["labels"]["version"] = self.configured(name)
                pod["spec"]["containers"] = [{"name": "main", "image": f"example/driver:{host.version}-debian13"}]
            if host.version in host.fails_with:
                pod["status"]["conditions"] = []
            is_behind = host.version != self.configured(name)
            pod["metadata"]["labels"]["pod-template-generation"] = "1" if is_behind else "2"
            is_outdated |= is_behind
            if is_behind and SKIP not in self.labels(name):
                self._harm.append(f"{name}: the operator upgrades it by itself")
        daemon_set["metadata"]["annotations"] = {"deprecated.daemonset.template.generation": "2"}
        daemon_set["status"] = {"currentNumberScheduled": 1, "updatedNumberScheduled": int(not is_outdated)}


@pytest.fixture
def world(monkeypatch, tmp_path):
    world = OperatorsWorld(monkeypatch, tmp_path)
    world.join("a")
    world.join("b")
    return world
