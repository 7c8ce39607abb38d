"""Plant someone else's operator, and remove whatever stack is installed."""

import contextlib
import json
import shutil
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from . import access, cluster
from .catalog import NEXT_OPERATOR
from .chart_repository import CHARTS
from .commands import LabError, run, wait_for
from .node import Node

_NAMESPACES = {"flux": "flux-gpu", "argocd": "argo-gpu", "gardener": "kube-system"}
_LABEL_PREFIXES = ("nvidia.com/", "feature.node.kubernetes.io/", "gpufleet")
_OWN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_CLUSTER_WIDE = (
    "/apis/nvidia.com/v1/clusterpolicies",
    "/apis/nvidia.com/v1alpha1/nvidiadrivers",
    "/apis/nvidia.com/v1alpha1/gpuclusters",
    "/apis/resource.k8s.io/v1/deviceclasses",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
)
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_DRA_API = "resource.k8s.io/v1/DeviceClass"
_CLEAN_NODE = """
# A driver pod that ended before the plugin has left its modules.
if mountpoint -q /run/nvidia/driver; then
    timeout 30 sh -c 'until /usr/lib/lab/driver-container unload; do sleep 0.3; done'
fi
rm -rf /usr/local/nvidia /run/nvidia/validations /run/cdi/k8s.*
sed -i /^accept-nvidia-visible-devices/d /etc/nvidia-container-runtime/config.toml 2>/dev/null || true
[ ! -e /var/lib/lab/mig-modes.json ] || /usr/lib/lab/mig off
"""


def next_operator_chart(directory: Path) -> Path:
    """Make the chart of an invented patch release, which has another operator image and the same operands."""
    chart = Path(shutil.copytree(CHARTS["operator"], directory / "gpu-operator"))
    metadata = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(
        yaml.safe_dump(metadata | dict.fromkeys(("version", "appVersion"), NEXT_OPERATOR))
    )
    return chart


def plant_operator(manager: str, values: Mapping[str, object]) -> str:
    if manager not in _NAMESPACES:
        raise LabError(f"there is no manager {manager!r}; choose from {', '.join(_NAMESPACES)}")
    namespace, chart, env = _NAMESPACES[manager], CHARTS["operator"], access.environment()
    if not cluster.get(f"/api/v1/namespaces/{namespace}"):
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    release = ("gpu-stack", chart, "--namespace", namespace, "--values=-")
    template = ("template", "--no-hooks", f"--api-versions={_DRA_API}")
    rendered = run("helm", *template, *release, stdin=json.dumps(values), env=env).stdout
    objects = [_marked(each, manager, namespace) for each in yaml.safe_load_all(rendered) if each]
    if manager == "flux":
        # Only Flux leaves a Helm release behind.
        run("helm", "install", *release, stdin=json.dumps(values), env=env)
    else:
        run("kubectl", "apply", "--filename", chart / "crds", env=env)
        run("kubectl", "wait", "--for=condition=Established", "--filename", chart / "crds", env=env)
    apply = ("apply", "--server-side", "--force-conflicts", f"--field-manager={manager}", "--filename=-")
    run("kubectl", *apply, stdin=yaml.safe_dump_all(objects), env=env)
    return namespace


def _marked(manifest: dict[str, Any], manager: str, namespace: str) -> dict[str, Any]:
    metadata = manifest["metadata"]
    labels, annotations = metadata.setdefault("labels", {}), metadata.setdefault("annotations", {})
    if manager == "flux":
        labels |= {"helm.toolkit.fluxcd.io/name": "gpu-stack", "helm.toolkit.fluxcd.io/namespace": "flux-system"}
    elif manager == "argocd":
        kind = f"{manifest['apiVersion'].rpartition('/')[0]}/{manifest['kind']}"
        annotations["argocd.argoproj.io/tracking-id"] = f"gpu-stack:{kind}:{namespace}/{metadata['name']}"
    else:
        # The names are invented; the keys are those of Gardener's resource manager.
        labels["resources.gardener.cloud/managed-by"] = "gardener"
        annotations["resources.gardener.cloud/origin"] = "shoot--lab--gpu/extension-gpu"
        if (manifest["kind"], metadata["name"]) == ("Deployment", "gpu-operator"):
            metadata["name"] = "nvidia-gpu-operator"
    return manifest


def remove(nodes: Collection[Node]) -> None:
    namespaces = _namespaces_in_use()
    for path in _CLUSTER_WIDE:
        cluster.request("DELETE", path)
    # Twice, since an operator that is just ending may create an operand anew.
    for __ in range(2):
        for namespace in namespaces:
            cluster.request("DELETE", f"/apis/batch/v1/namespaces/{namespace}/jobs?propagationPolicy=Background")
            for kind in ("deployments", "replicasets", "daemonsets"):
                cluster.request("DELETE", f"/apis/apps/v1/namespaces/{namespace}/{kind}")
        wait_for("the stack's pods to end", lambda: not sum(map(_end_pods, namespaces)), interval=0.3)
    for namespace in namespaces:
        _empty(namespace)
    cluster.request("DELETE", "/apis/resource.k8s.io/v1/resourceslices")
    for definition in cluster.items(_CRDS):
        if definition["spec"]["group"] == "nvidia.com":
            cluster.request("DELETE", f"{_CRDS}/{definition['metadata']['name']}")
    cluster.request("DELETE", cluster.RUNTIME_CLASSES)
    cluster.ensure_runtime_class()
    with ThreadPoolExecutor() as pool:
        list(pool.map(_clean, nodes))


def _namespaces_in_use() -> set[str]:
    """Return those with a Helm release, one of the stand-ins, or the Pod Security label that operands need."""
    workloads = cluster.items("/apis/apps/v1/daemonsets") + cluster.items("/apis/apps/v1/deployments")
    found = [each for each in workloads if "helm.sh/chart" in each["metadata"].get("labels", {})]
    found += cluster.items("/api/v1/secrets?labelSelector=owner=helm")
    labelled = cluster.items("/api/v1/namespaces?labelSelector=pod-security.kubernetes.io/enforce=privileged")
    return {each["metadata"]["namespace"] for each in found} | {each["metadata"]["name"] for each in labelled}


def _end_pods(namespace: str) -> int:
    """Delete pods gracefully, so that the driver and the toolkit undo their work, and return how many there were."""
    path = f"/api/v1/namespaces/{namespace}/pods"
    pods = cluster.items(path)
    for pod in pods:
        if "deletionTimestamp" not in pod["metadata"]:
            cluster.request("DELETE", f"{path}/{pod['metadata']['name']}")
        elif not pod["metadata"]["name"].startswith(("nvidia-driver", "nvidia-gpu-driver", "nvidia-container-toolkit")):
            cluster.request("DELETE", f"{path}/{pod['metadata']['name']}", {"gracePeriodSeconds": 0})
    return len(pods)


def _empty(namespace: str) -> None:
    path = f"/api/v1/namespaces/{namespace}"
    if namespace in _OWN_NAMESPACES:
        cluster.request("DELETE", f"{path}/secrets?labelSelector=owner=helm")
        cluster.request("DELETE", f"{path}/configmaps?labelSelector=helm.sh/chart")
        return
    cluster.request("DELETE", path)
    # The namespace controller would wait five seconds before it even began.
    for kind in ("secrets", "configmaps", "serviceaccounts", "events"):
        cluster.request("DELETE", f"{path}/{kind}")
    for kind in ("resourceclaims", "resourceclaimtemplates"):
        cluster.request("DELETE", f"/apis/resource.k8s.io/v1/namespaces/{namespace}/{kind}")
    with contextlib.suppress(LabError):
        cluster.request("PUT", f"{path}/finalize", {"metadata": {"name": namespace}, "spec": {"finalizers": []}})
    wait_for(f"namespace {namespace} to go", lambda: not cluster.get(path))


def _clean(node: Node) -> None:
    path = f"/api/v1/nodes/{node.kubernetes_name}"
    # RKE2 and k3s keep naming the operator's toolkit until they start without it.
    names_toolkit = node.spec.service != "kubelet" and node.run("ls /usr/local/nvidia", check=False).stdout
    node.run(_CLEAN_NODE)
    found = cluster.get(path)
    metadata = {
        part: dict.fromkeys(key for key in found["metadata"].get(part, {}) if key.startswith(_LABEL_PREFIXES))
        for part in ("labels", "annotations")
    }
    taints = [taint for taint in found["spec"].get("taints", []) if taint["key"].startswith("node.kubernetes.io/")]
    cluster.request("PATCH", path, {"metadata": metadata, "spec": {"taints": taints, "unschedulable": None}})
    if names_toolkit or any(name.startswith("nvidia.com/") for name in found["status"]["capacity"]):
        # A kubelet reports a departed plugin's resources for minutes, and after a restart from its checkpoint.
        node.run(f"systemctl stop {node.spec.service}; rm -f /var/lib/kubelet/device-plugins/kubelet_internal_*")
        node.withdraw_gpus()
        node.run(f"systemctl start {node.spec.service}")
        wait_for(f"{node.name}'s kubelet", lambda: node.run("ss -Hltn sport = 10250").stdout)
    node.wait_until_ready()
