"""An invented fleet whose operator runs what a handoff has delivered."""

from dataclasses import replace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.helm import Release
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.policies import (
    summarise_driver_object,
    summarise_policy,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Operand
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.cluster_policy import policy_spec

from .handoff import ADOPTED, Fleet

DEPLOY = "nvidia.com/gpu.deploy."
STATE = "nvidia.com/gpu-driver-upgrade-state"
OS = "feature.node.kubernetes.io/system-os_release."
APPS = {"driver": "nvidia-driver-daemonset", "container-toolkit": "nvidia-container-toolkit-daemonset"}


class OperatedFleet(Fleet):
    def __init__(self) -> None:
        super().__init__()
        self.installed_version = None
        self.installed_objects = []

    def operated(self, host: str, os=("ubuntu", "24.04"), labels=(), **facts):
        """A node with the operator's driver and toolkit."""
        system = {f"{OS}ID": os[0], f"{OS}VERSION_ID": os[1]}
        labels = {**ADOPTED, **system, **{DEPLOY + name: "true" for name in APPS}, **dict(labels)}
        return self.add(host, os, labels, **{"driver": "operator", "toolkit": "operator", **facts})

    def node(self, host: str):
        return next(node for node in self.state.nodes if node.name == f"node-{host}")

    def install(self, **variables) -> None:
        plan = self.plan(**variables)
        self.apply(plan)
        self.apply(plan, node_work=True)
        self.configure()
        self.state.operands.clear()
        for node in self.state.nodes:
            for name in (name for name in APPS if node.labels.get(DEPLOY + name) == "true"):
                self.start_pod(node, APPS[name])
            if self.state.policy.driver and "driver.upgradePolicy.autoUpgrade" in self.state.policy.settings:
                node.labels[STATE] = "upgrade-done"

    def configure(self) -> None:
        """What Helm leaves, before the operator has done anything."""
        self.installed_values, self.installed_version = self.values, self.version
        self.release_found = Release("deployed", self.version, True, 1)
        self.state.components.clear()
        self.runs(
            "operator",
            labels={"app.kubernetes.io/version": self.version, "helm.sh/chart": f"gpu-operator-{self.version}"},
        )
        spec = policy_spec(self.version, self.chart_defaults(None, self.version), self.values)
        self.installed_objects = [item for item in self.objects if item["kind"] == "NVIDIADriver"]
        drivers = [
            replace(
                summarise_driver_object(item),
                ours=True,
                nodes=[
                    node.name
                    for node in self.state.nodes
                    if item["spec"]["nodeSelector"].items() <= node.labels.items()
                ],
            )
            for item in self.installed_objects
        ]
        daemon_sets = [DaemonSet(f"gpu-operator/{app}", {}, [], 1, "1") for app in APPS.values()]
        self.state = replace(
            self.state, policy=summarise_policy({"spec": spec}), driver_objects=drivers, daemon_sets=daemon_sets
        )

    def start_pod(self, node, app: str) -> None:
        image = self.state.policy.setup.driver.reference("ubuntu24.04") if app == APPS["driver"] else app
        name = f"gpu-operator/{app}"
        self.state.operands.append(Operand(node.name, f"{name}-{node.name}", app, True, "", image, name, "1"))

    def change_pod(self, host: str, part: str = "driver", **fields) -> None:
        pods = self.state.operands
        pods[:] = [
            replace(pod, **fields) if (pod.node, pod.app) == (f"node-{host}", APPS[part]) else pod for pod in pods
        ]

    def change_template(self, part: str = "driver", **fields) -> None:
        fields = {"generation": "2", "up_to_date": False, **fields}
        sets = self.state.daemon_sets
        sets[:] = [replace(each, **fields) if each.name.endswith(APPS[part]) else each for each in sets]

    def ensure_objects(self, wanted, unwanted=()):
        super().ensure_objects(wanted, unwanted)
        new = (item for item in wanted if item["kind"] == "NVIDIADriver" and item not in self.installed_objects)
        return [f"Apply NVIDIADriver {item['metadata']['name']}" for item in new]

    def ensure_release(self, source, version, values, timeout, capabilities, add=False):
        reply = super().ensure_release(source, version, values, timeout, capabilities)
        return replace(reply, changed=reply.changed or version != self.installed_version)
