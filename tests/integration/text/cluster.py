"""Stand-ins for kubectl and helm before an invented cluster."""

import json
import re
from pathlib import Path
from unittest.mock import Mock

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.support.api_server import ApiServer, node, pod
from tests.support.transition import DEPLOY, SERVED

# As long as a process's name may be. The lookup is this folder's own.
TEXT = "{{q('ran')}}"
_LABELS = {**SERVED, f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"}
_KUBECTL = {
    "version": {"serverVersion": {"gitVersion": "v1.34.3"}},
    "api-resources": "nodes pods daemonsets.apps clusterpolicies.nvidia.com",
}
_HELM = {
    "history": [{"revision": 1, "status": "deployed", "chart": "gpu-operator-v26.7.0"}],
    "list": "gpu-operator",
    "get": {"note": TEXT},
}
_VALIDATOR = "nvidia-operator-validator"
_HELM_MARKS = {"meta.helm.sh/release-name": "gpu-operator", "meta.helm.sh/release-namespace": "gpu-operator"}
_OPERATOR = {
    "kind": "Deployment",
    "metadata": {
        "namespace": "gpu-operator",
        "name": "gpu-operator",
        "labels": {"app.kubernetes.io/instance": "gpu-operator", "app.kubernetes.io/version": "v26.7.0"},
        "annotations": _HELM_MARKS,
    },
    "spec": {"template": {"spec": {"containers": [{"name": "gpu-operator", "image": "invented"}]}}},
}
_K0S = [
    {"name": "CONTAINERD_SOCKET", "value": "/run/k0s/containerd.sock"},
    {"name": "RUNTIME_CONFIG_SOURCE", "value": "file=/run/k0s/containerd-cri.toml"},
]
_POLICY = {
    "kind": "ClusterPolicy",
    "metadata": {"name": "cluster-policy", "annotations": _HELM_MARKS},
    "spec": {
        "driver": {"enabled": True, "repository": "nvcr.io/nvidia", "image": "driver", "version": "595.91.07"},
        "toolkit": {"enabled": True, "env": _K0S},
    },
}


def _node(host: str) -> dict:
    made = node(f"node-{host}", _LABELS)
    made["metadata"].update(annotations={}, resourceVersion="1")
    made["status"]["nodeInfo"]["bootID"] = f"boot-{host}"
    return made


def _daemon_set(operand: str) -> dict:
    spec = {"nodeSelector": {f"{DEPLOY}{operand}": "true"}, "containers": [{"name": operand, "image": "invented"}]}
    return {
        "kind": "DaemonSet",
        "metadata": {"namespace": "gpu-operator", "name": f"nvidia-{operand}-daemonset"},
        "spec": {"template": {"spec": spec}},
        "status": {"desiredNumberScheduled": 0},
    }


def _validator(host: str) -> dict:
    """That of host `stuck` cannot start."""
    made = pod(f"{_VALIDATOR}-{host}", f"node-{host}", "gpu-operator")
    made["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
    return {**made, "status": {"phase": "Pending", "message": f"cannot mount {TEXT}"}} if host == "stuck" else made


class InventedCluster(ApiServer):
    """Each task has a worker of its own, so only the Lease, which is a file, outlasts one."""

    def __init__(self, folder: Path, hosts: list[str], denied_verb: str | None) -> None:
        # Ansible's own waits need the real clock.
        super().__init__(
            Mock(),
            _OPERATOR,
            _POLICY,
            *map(_daemon_set, ("driver", "container-toolkit")),
            *map(_node, hosts),
            *map(_validator, hosts),
        )
        self._lease, self._denied_verb = folder / "lease.json", denied_verb
        self.witness = lambda argv: None

    def run(self, argv, timeout=60, env=None) -> Completed:
        self.witness(list(argv))
        verb, *words = (word for word in argv[1:] if not word.startswith("-"))
        if verb == self._denied_verb:
            return Completed(1, stderr=f'Error from server: admission webhook "invented" denied the request: {TEXT}')
        answer = _HELM.get(verb, "") if argv[0] == "helm" else self._beyond_pods(verb, words, " ".join(argv))
        if answer is None:
            return super().run(argv)
        return Completed(0, answer if isinstance(answer, str) else json.dumps(answer))

    def _beyond_pods(self, verb: str, words: list[str], line: str):
        if file := re.search(r"--filename=(\S+)", line):
            objects = json.loads(Path(file[1]).read_text())["items"]
            if objects[0]["kind"] == "Lease":
                self._lease.write_text(json.dumps(objects[0]))
            # That is the answer to access reviews, and nobody reads the others.
            return None if objects[0]["kind"] == "Pod" else "true " * len(objects)
        if verb != "get":
            return _KUBECTL.get(verb, "")
        if words[0] == "lease":
            return self._lease.read_text() if self._lease.exists() else ""
        return next((item for item in self.objects if item["metadata"]["name"] == words[1]), {}) if words[1:] else None
