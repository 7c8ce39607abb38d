"""Run a pod that uses a GPU."""

import secrets

from . import cluster
from .commands import LabError, wait_for
from .images import POD_IMAGE
from .node import GPU_RESOURCE

PODS = "/api/v1/namespaces/default/pods"


def gpu_pod(node_name: str, command: list[str]) -> dict[str, object]:
    """Return the manifest of a pod that the scheduler can place only on the named Node."""
    allocatable = cluster.get(f"/api/v1/nodes/{node_name}")["status"]["allocatable"]
    container = {
        "name": "gpu",
        "image": POD_IMAGE,
        "command": command,
        # As in CUDA's images. It gives the pod its GPUs where no device plugin runs.
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
        "resources": {"limits": {GPU_RESOURCE: 1} if allocatable.get(GPU_RESOURCE, "0") != "0" else {}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"gpu-{secrets.token_hex(4)}"},
        "spec": {
            "runtimeClassName": "nvidia",
            "nodeSelector": {"kubernetes.io/hostname": node_name},
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
        },
    }


def run_to_completion(manifest: dict[str, object]) -> str:
    """Return the pod's log, or raise with its first warning. The pod is deleted either way."""
    name = cluster.request("POST", PODS, manifest)["metadata"]["name"]
    try:
        status = wait_for(f"pod {name} to end", lambda: _final_status(name), timeout=60)
        log = cluster.text(f"{PODS}/{name}/log")
        if status["phase"] != "Succeeded":
            raise LabError(f"pod {name} failed: {log}{status.get('message') or status.get('containerStatuses')}")
        return log
    finally:
        cluster.request("DELETE", f"{PODS}/{name}", {"gracePeriodSeconds": 0})


def _final_status(name: str) -> dict[str, object] | None:
    events = cluster.get(f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}")["items"]
    for event in events:
        # For up to 3 s after a runtime's restart the kubelet has not dialled again. It retries the pod.
        if "Error while dialing" not in event["message"] and event["reason"] in (
            "FailedScheduling",
            "FailedCreatePodSandBox",
            "Failed",
        ):
            raise LabError(f"pod {name}: {event['reason']}: {event['message']}")
    status = cluster.get(f"{PODS}/{name}")["status"]
    return status if status["phase"] in ("Succeeded", "Failed") else None
