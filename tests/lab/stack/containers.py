"""The stand-in containers that really run, and what each can see.

A program is a generator that takes one step each round, and is closed when its container ends. It starts once the
container's script (files/operand) has passed its own checks and made the pipe /verdict.
"""

import contextlib
import os
import weakref
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import cluster, k0s
from ..node import Node
from ..seed import MARKER, identity

Manifest = dict[str, Any]
Steps = Generator[None, None, None]
_OPERATOR = "gpu-operator"


class Crash(Exception):
    """Ends the container with this message."""


@dataclass(frozen=True)
class Gpu:
    minor: int
    address: str
    name: str
    uuid: str
    memory_mib: int
    is_lost: bool
    # Enabled, Disabled or [N/A]
    mig_mode: str
    # Profiles by UUID.
    instances: dict[str, str]


class NodeFiles:
    """A node's files as seen from the host. A path by process ID could lead to the host's once the node has ended."""

    def __init__(self, root: Path, owner: str) -> None:
        handle = os.open(root, os.O_PATH | os.O_DIRECTORY)
        weakref.finalize(self, os.close, handle)
        self.path = Path(f"/proc/self/fd/{handle}")
        if Path(f"{self.path}{MARKER}").read_text() != owner:
            raise FileNotFoundError(f"{root} is not the root of {owner}")

    @classmethod
    def of(cls, node: Node) -> "NodeFiles | None":
        """None between boots."""
        with contextlib.suppress(OSError):
            if root := node.root():
                return cls(root, identity(node.spec))
        return None


class World:
    """The cluster as it was at the start of this round."""

    def __init__(self, machines: Iterable[Node]) -> None:
        self.machines = {node.kubernetes_name: node for node in machines}
        self.pods: list[Manifest] = []
        self.nodes: dict[str, Manifest] = {}

    def refresh(self) -> None:
        self.pods = cluster.items("/api/v1/pods?resourceVersion=0")
        self.nodes = {node["metadata"]["name"]: node for node in cluster.items("/api/v1/nodes")} if self.pods else {}

    def pods_on(self, node_name: str) -> list[Manifest]:
        return [pod for pod in self.pods if pod["spec"].get("nodeName") == node_name]

    def containers(self, programs: Collection[str]) -> Iterator["Container"]:
        roots = {name: NodeFiles.of(self.machines[name]) for name in self.nodes if name in self.machines}
        for pod in self.pods:
            statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
            ids = {each["name"]: each["containerID"].rpartition("/")[2] for each in statuses if "containerID" in each}
            root = roots.get(pod["spec"].get("nodeName"))
            for spec in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
                if root and spec["name"] in ids and spec.get("command", [""])[0] in programs:
                    container = Container(self, pod, spec, ids[spec["name"]], root)
                    if container.is_serving():
                        yield container


class Container:
    def __init__(self, world: World, pod: Manifest, spec: Manifest, runtime_id: str, files: NodeFiles) -> None:
        self.world, self.pod, self.id, self._files = world, pod, runtime_id, files
        self.program: str = spec["command"][0]
        self.image: str = spec["image"]
        self.env: dict[str, str] = {each["name"]: each.get("value", "") for each in spec.get("env", [])}
        self.namespace: str = pod["metadata"]["namespace"]
        self.node_name: str = pod["spec"]["nodeName"]
        self.machine = world.machines[self.node_name]
        state = "run/containerd" if self.machine.spec.service == "kubelet" else "run/k3s/containerd"
        state = k0s.STATE if self.machine.spec.service in k0s.SERVICES else state
        self._root = files.path / state / "io.containerd.runtime.v2.task/k8s.io" / runtime_id / "rootfs"

    @property
    def node_root(self) -> Path:
        return self._files.path

    @property
    def node(self) -> Manifest:
        return self.world.nodes[self.node_name]

    @property
    def labels(self) -> dict[str, str]:
        return self.node["metadata"]["labels"]

    def is_serving(self) -> bool:
        # NFD runs without root, so it can make no pipe.
        return self.has_file("bin" if self.program.startswith("nfd-") else "verdict")

    def has_file(self, name: str) -> bool:
        return os.path.lexists(self._root / name)

    def neighbours(self) -> list[Manifest]:
        return self.world.pods_on(self.node_name)

    def label(self, labels: Mapping[str, str | None]) -> None:
        set_labels(self.node, labels, self.program)

    def end(self, failure: str = "") -> None:
        flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        with contextlib.suppress(OSError), open(os.open(self._root / "verdict", flags), "w") as pipe:
            pipe.write(failure)

    def config_map(self, volume: str) -> dict[str, str] | None:
        """Return the data of the ConfigMap behind one of the pod's volumes, or None without that volume."""
        for each in self.pod["spec"].get("volumes", []):
            if each["name"] == volume:
                found = cluster.get(f"/api/v1/namespaces/{self.namespace}/configmaps/{each['configMap']['name']}")
                return (found or {}).get("data", {})
        return None

    def driver_version(self) -> str:
        return self._nvml("version").strip()

    def gpus(self) -> list[Gpu]:
        found = []
        for row in self._nvml("gpus").splitlines():
            minor, address, name, uuid, memory, state, mode, pairs = row.split("|")
            instances = {pair.partition("=")[2]: pair.partition("=")[0] for pair in pairs.split()}
            found.append(Gpu(int(minor), address, name, uuid, int(memory), state == "lost", mode, instances))
        return found

    def xids(self) -> Counter[tuple[str, int]]:
        """Of this boot, by UUID and number."""
        return Counter((line.split()[0], int(line.split()[1])) for line in self._nvml("xids").splitlines())

    def driver_root(self) -> str:
        """Return the root that the pod was told of, or else the one that the operator's validator found."""
        if "NVIDIA_DRIVER_ROOT" in self.env:
            return self.env["NVIDIA_DRIVER_ROOT"]
        ready = self.node_root / "run/nvidia/validations/driver-ready"
        return ready.read_text().rpartition("=")[2].strip() if ready.exists() else "/"

    def _nvml(self, name: str) -> str:
        try:
            return (self.node_root / "run/lab/nvml" / name).read_text()
        except FileNotFoundError:
            return ""


def set_labels(node: Manifest, labels: Mapping[str, str | None], author: str = _OPERATOR) -> None:
    _set(node, "labels", labels, author)


def set_annotations(node: Manifest, annotations: Mapping[str, str | None]) -> None:
    _set(node, "annotations", annotations, _OPERATOR)


def set_cordon(node: Manifest, is_cordoned: bool, author: str = _OPERATOR) -> None:
    _patch(node, {"spec": {"unschedulable": is_cordoned or None}}, author)
    node["spec"]["unschedulable"] = is_cordoned


def _set(node: Manifest, part: str, wanted: Mapping[str, str | None], author: str) -> None:
    """Write the entries that differ, where None removes one, and keep this round's copy of the Node true."""
    present = node["metadata"].get(part, {})
    if changes := {key: value for key, value in wanted.items() if present.get(key) != value}:
        _patch(node, {"metadata": {part: changes}}, author)
        node["metadata"][part] = {key: value for key, value in (present | changes).items() if value is not None}


def _patch(node: Manifest, patch: Manifest, author: str) -> None:
    """The Node's managedFields name the author, as they would name upstream's program."""
    cluster.request("PATCH", f"/api/v1/nodes/{node['metadata']['name']}?fieldManager={author}", patch)
