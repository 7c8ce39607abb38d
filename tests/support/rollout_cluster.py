"""The cluster of an invented world: its Nodes, its controllers and its time."""

import json

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import lease, marks

from . import api_server
from .api_server import GPU, READY
from .clock import Clock
from .model_host import CARDS, ModelHost
from .stateful_api import StatefulApi

_OPERANDS = {
    "driver": "nvidia-driver-daemonset",
    "container-toolkit": "nvidia-container-toolkit-daemonset",
    "device-plugin": "nvidia-device-plugin-daemonset",
    "operator-validator": "nvidia-operator-validator",
}


class WorldCluster:
    """Each host has a Node of the same name."""

    def __init__(self, monkeypatch) -> None:
        self.api = StatefulApi(monkeypatch)
        self.api.written = self._changed
        # Alone in its cluster, a node would be uncordoned before its health is known.
        self.api.objects += [*_operator(), api_server.node("without-gpus", **{GPU: "0"})]
        self.clock = Clock(monkeypatch, self._catch_up)
        self.hosts: dict[str, ModelHost] = {}
        # When each Node was cordoned, and when it was back.
        self.absences: list[list] = []
        self.most_out = 0
        self._harm, self._timers, self._second = [], [], 0

    def add_job_pod(self, name: str, on: str, ends_after: float | None = None) -> dict:
        pod = api_server.pod(name, on, wants={GPU: "1"}, restartPolicy="Never")
        pod["metadata"]["ownerReferences"][0]["kind"] = "Job"
        self.api.objects.append(pod)
        if ends_after is not None:
            self.after(ends_after, lambda: pod["status"].update(phase="Succeeded"))
        return pod

    def node(self, name: str) -> dict:
        return self.api.named("node", name)

    def labels(self, name: str) -> dict:
        return dict(self.node(name)["metadata"]["labels"])

    def annotations(self, name: str) -> dict:
        return self.node(name)["metadata"]["annotations"]

    def is_cordoned(self, name: str) -> bool:
        return bool(self.node(name)["spec"].get("unschedulable"))

    def is_tainted(self, name: str) -> bool:
        return marks.TAINT in self.node(name)["spec"].get("taints", [])

    def record(self, name: str) -> dict:
        return json.loads(self.annotations(name).get(marks.RECORD, "{}"))

    def cordon(self, name: str, *, on: bool = True) -> None:
        """As an administrator does."""
        self.api.merge(name, {"spec": {"unschedulable": on or None}}, "kubectl")

    @property
    def locks(self) -> dict:
        found = self.api.named("lease", lease.NAME)
        return json.loads(found["metadata"]["annotations"][lease.SLOTS])["claims"] if found else {}

    def after(self, seconds: float, event) -> None:
        self._timers.append((self.clock.now + seconds, event))

    def _join(self, host: ModelHost, labels: dict) -> None:
        self.hosts[host.name] = host
        node = api_server.node(host.name, labels)
        node["metadata"] |= {"annotations": {}, "resourceVersion": "1"}
        node["spec"] = {}
        self.api.objects.append(node)
        if marks.STANDALONE in labels and not self.api.named("daemonset", "nvidia-device-plugin"):
            self.api.objects.append(_daemon_set("nvidia-device-plugin", marks.STANDALONE, "kube-system"))
        self._reconcile()

    def _catch_up(self) -> None:
        for timer in [each for each in self._timers if each[0] <= self.clock.now]:
            self._timers.remove(timer)
            timer[1]()
        if int(self.clock.now) != self._second:
            self._second = int(self.clock.now)
            self._reconcile()

    def _changed(self) -> None:
        self._reconcile()
        for name in self.hosts:
            absence = next((each for each in self.absences if each[0] == name and each[2] is None), None)
            if self.is_cordoned(name) and not absence:
                self.absences.append([name, self.clock.now, None])
            elif absence and not self.is_cordoned(name):
                absence[2] = self.clock.now
                if self.node(name)["status"]["allocatable"][GPU] == "0" and not self.is_tainted(name):
                    self._harm += [f"{name}: in service without GPUs"] if self.hosts[name].has_handler else []
        self.most_out = max(self.most_out, sum(each[2] is None for each in self.absences))

    def _reconcile(self) -> None:
        """The kubelet, the operator, and the controllers of DaemonSets and of one Deployment."""
        sets, pods = (
            self.api.of_kind("daemonsets"),
            {each["metadata"]["name"]: each for each in self.api.of_kind("pods")},
        )
        for node in (each for each in self.api.of_kind("nodes") if each["metadata"]["name"] in self.hosts):
            name, labels = node["metadata"]["name"], node["metadata"]["labels"]
            host = self.hosts[name]
            for operand in _OPERANDS if labels.get(f"{marks.DEPLOY}operands") != "false" else ():
                labels.setdefault(f"{marks.DEPLOY}{operand}", "true")
            wanted = [
                each for each in sets if each["spec"]["template"]["spec"]["nodeSelector"].items() <= labels.items()
            ]
            apps = [each["metadata"]["name"] for each in wanted]
            if _OPERANDS["driver"] in apps:
                is_bare = (host.packages, host.toolkit) == (None, None) and host.loaded in (None, "operator")
                self._harm += [] if is_bare else [f"{name}: the operator's driver meets the host's"]
                host.loaded = "operator"
            elif host.loaded == "operator":
                host.loaded = None
            works = host.loaded == (host.packages or "operator") and self.clock.now >= host.serves_from
            for each in sets:
                pod = pods.get(f"{each['metadata']['name']}-{name}")
                if each["metadata"]["name"] in apps and not pod:
                    self.api.objects.append(pod := _daemon_pod(each, name))
                elif each["metadata"]["name"] not in apps and pod:
                    self.api.objects.remove(pod)
                if pod:
                    pod["status"]["conditions"] = READY if works else []
            if f"web-{name}" not in pods and not (node["spec"].get("unschedulable") or node["spec"].get("taints")):
                self.api.objects.append(api_server.pod(f"web-{name}", name))
            offers = works and any("device-plugin" in app for app in apps)
            node["status"]["allocatable"][GPU] = str(len(CARDS) * offers)
            node["status"]["conditions"] = READY if host.is_up else []
            node["status"]["nodeInfo"] = {"bootID": host.boot_id, "machineID": f"machine-{name}"}


def _operator() -> list[dict]:
    spec = {"template": {"spec": {"containers": [{"name": "gpu-operator", "image": "example/gpu-operator"}]}}}
    metadata = {"name": "gpu-operator", "namespace": "gpu-operator", "labels": {"app.kubernetes.io/version": "v26.7.0"}}
    return [
        {"kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}, "spec": {}},
        {"kind": "Deployment", "metadata": metadata, "spec": spec},
        *(_daemon_set(name, f"{marks.DEPLOY}{operand}", "gpu-operator") for operand, name in _OPERANDS.items()),
    ]


def _daemon_set(name: str, label: str, namespace: str) -> dict:
    image = "nvcr.io/nvidia/k8s-device-plugin" if "device-plugin" in name else f"example/{name}"
    spec = {"nodeSelector": {label: "true"}, "containers": [{"name": "main", "image": image}]}
    owners = [{"kind": "ClusterPolicy"}] if namespace == "gpu-operator" else []
    return {
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": namespace, "ownerReferences": owners},
        "spec": {"template": {"spec": {**spec, "tolerations": [{"operator": "Exists"}]}}},
    }


def _daemon_pod(daemon_set: dict, node: str) -> dict:
    metadata, spec = daemon_set["metadata"], daemon_set["spec"]["template"]["spec"]
    pod = api_server.pod(f"{metadata['name']}-{node}", node, metadata["namespace"], {"app": metadata["name"]}, **spec)
    pod["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": metadata["name"], "controller": True}]
    return pod
