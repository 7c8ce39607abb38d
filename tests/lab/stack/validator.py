"""The validations that need the API. Those of the driver and the toolkit are in files/operand."""

from .. import cluster
from . import dra
from .containers import Container, Crash, Steps


def run(container: Container) -> Steps:
    yield from {"cuda": _cuda, "plugin": _plugin, "dra": _dra}[container.env["COMPONENT"]](container)
    while True:
        container.end()
        yield


def _cuda(container: Container) -> Steps:
    pods = f"/api/v1/namespaces/{container.namespace}/pods"
    earlier = f"labelSelector=app=nvidia-cuda-validator&fieldSelector=spec.nodeName={container.node_name}"
    cluster.request("DELETE", f"{pods}?{earlier}")
    workload = {
        "name": "nvidia-cuda-validator",
        "image": container.image,
        "command": ["vectorAdd"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
        "securityContext": {"privileged": True},
    }
    spec = container.pod["spec"]
    inherited = {key: spec[key] for key in ("nodeName", "runtimeClassName", "tolerations") if key in spec}
    validator = f"/apis/apps/v1/namespaces/{container.namespace}/daemonsets/nvidia-operator-validator"
    metadata = {
        "generateName": "nvidia-cuda-validator-",
        "labels": {"app": "nvidia-cuda-validator"},
        # As upstream, the ClusterPolicy controls it, so it does not stop a drain.
        "ownerReferences": cluster.get(validator)["metadata"]["ownerReferences"],
    }
    pod = {"metadata": metadata, "spec": {**inherited, "restartPolicy": "Never", "containers": [workload]}}
    name = cluster.request("POST", pods, pod)["metadata"]["name"]
    while (phase := cluster.get(f"{pods}/{name}")["status"]["phase"]) != "Succeeded":
        if phase == "Failed":
            raise Crash(f"error validating cuda workload: pod {name} failed")
        yield


def _plugin(container: Container) -> Steps:
    # As upstream it reads capacity, which also counts unhealthy devices.
    while not any(
        name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) and count != "0"
        for name, count in container.node["status"]["capacity"].items()
    ):
        yield


def _dra(container: Container) -> Steps:
    while not cluster.items(f"{dra.API}/resourceslices?fieldSelector=spec.nodeName={container.node_name}"):
        yield
