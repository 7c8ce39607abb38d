"""Pods that a drained Node needs in order to come back, and where else they could run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._common.codes import cluster as codes
from .._common.findings import Finding
from . import marks, placement, pods, room
from .cordon import ANNOTATION
from .kubectl import Kubectl, Object


@dataclass(frozen=True)
class Role:
    name: str
    # What is lost without it.
    loss: str
    # Any of them marks its pods.
    selectors: list[dict[str, str]]
    namespace: str | None = None

    def includes(self, pod: Object) -> bool:
        labels = pod["metadata"].get("labels", {}).items()
        return self.namespace in (None, pod["metadata"]["namespace"]) and any(
            selector.items() <= labels for selector in self.selectors
        )


def _apps(*names: str) -> list[dict[str, str]]:
    return [{key: name} for key in ("app", "k8s-app") for name in names]


DNS = Role("cluster DNS", "the driver pod could not reach its packages", _apps("kube-dns", "coredns"))
OPERATOR = Role("the GPU Operator", "nothing would start the node's GPU pods", _apps("gpu-operator"))
RANCHER_AGENT = Role("Rancher's agent", "kubectl would lose the cluster", _apps("cattle-cluster-agent"))
KONNECTIVITY = Role("the Konnectivity agent", "the API server could reach no webhook", _apps("konnectivity-agent"))
FOR_OPERATORS_DRIVER = (DNS, OPERATOR, RANCHER_AGENT, KONNECTIVITY)
_TEST_POD_LABELS = {pods.TRIAL_LABEL: "any", **pods.NO_MESH_LABELS}
_OPERAND_LABELS = {"app": "nvidia-driver-daemonset"}


@dataclass(frozen=True)
class Essential:
    role: Role
    # The Nodes that have a Ready replica, or would take one.
    refuges: list[str]

    def is_lost_without(self, nodes: Collection[str]) -> bool:
        return all(name in nodes for name in self.refuges)

    def finding(self, node: str, taints: Sequence[Mapping[str, str]]) -> Finding:
        keys = " and ".join(taint["key"] for taint in taints)
        return codes.ESSENTIAL_POD_STRANDED.finding(
            f"No other node can run {self.role.name} while Node {node} is drained, so {self.role.loss}.",
            "Let it run on another Ready node: check taints, selectors and free CPU and memory. "
            f"In a cluster of one node, have its pods tolerate {keys}.",
        )


def access_roles(kubectl: Kubectl) -> list[Role]:
    """Rancher's proxy serves each cluster under a path. A kubeconfig for the API server itself needs no agent."""
    return [RANCHER_AGENT] if kubectl.server_has_path else []


def webhook_roles(kubectl: Kubectl, namespaces: Collection[str], test_namespace: str | None) -> list[Role]:
    """The services without which the GPU stack's pods in `namespaces`, or the test pod, would not be admitted."""
    to_admit = [(name, labels) for name in namespaces for labels in (_OPERAND_LABELS, _TEST_POD_LABELS)]
    to_admit += [(test_namespace, _TEST_POD_LABELS)] if test_namespace else []
    if not to_admit:
        return []
    configurations = kubectl.items("validatingwebhookconfigurations,mutatingwebhookconfigurations")
    hooks = [hook for each in configurations for hook in each.get("webhooks") or [] if _guards_pods(hook)]
    if not hooks:
        return []
    labels = {name: {"kubernetes.io/metadata.name": name} for name, __ in to_admit}
    for each in kubectl.each("namespaces"):
        labels.get(each["metadata"]["name"], {}).update(each["metadata"].get("labels", {}))
    names = {
        "{namespace}/{name}".format(**hook["clientConfig"]["service"]): hook["name"]
        for hook in hooks
        for namespace, pod_labels in to_admit
        if placement.matches(hook.get("namespaceSelector", {}), labels[namespace])
        and placement.matches(hook.get("objectSelector", {}), pod_labels)
    }
    return [
        Role(f"webhook {name}", "no new pod would be admitted", [selector], service["metadata"]["namespace"])
        for service in kubectl.each("services")
        if (name := names.get(pods.name_of(service))) and (selector := service["spec"].get("selector"))
    ]


def _guards_pods(hook: Object) -> bool:
    return (
        hook.get("failurePolicy") != "Ignore"
        and "service" in hook["clientConfig"]
        and any(
            {"", "*"} & set(rule["apiGroups"])
            and {"pods", "*", "*/*"} & set(rule["resources"])
            and {"CREATE", "*"} & set(rule["operations"])
            and rule.get("scope") != "Cluster"
            for rule in hook.get("rules") or []
        )
    )


def essentials_on(
    kubectl: Kubectl,
    present: Mapping[str, list[Object]],
    roles: Sequence[Role],
    taints: Sequence[Mapping[str, str]],
    operator: Object | None = None,
) -> dict[str, list[Essential]]:
    """By Node of `present`, those that can run only on Nodes of `present`, which are drained with these taints.

    `operator` is the pod spec of an operator that is yet to be installed, and so may be on any Node.
    """
    found: dict[str, list[Essential]] = {name: [] for name in present}
    evicted = [pod for listed in present.values() for pod in pods.evictable(listed)]
    roles = [role for role in roles if any(map(role.includes, evicted))]
    if not roles and operator is None:
        return found
    census = _Census(kubectl, roles)
    groups = [(role, replicas, _nodes_of(pods.evictable(replicas))) for role, replicas in census.replicas()]
    groups += [] if operator is None else [(OPERATOR, [{"spec": {**operator, "containers": []}}], set(present))]
    for role, replicas, hosts in groups:
        essential = Essential(role, census.refuges(replicas))
        # A replacement that tolerates the cordon comes back to the same Node.
        if essential.is_lost_without(present) and not any(placement.tolerates_all(p["spec"], taints) for p in replicas):
            for name in hosts & set(present):
                found[name].append(essential)
    return found


def _nodes_of(listed: Iterable[Object]) -> set[str]:
    return {pod["spec"].get("nodeName", "") for pod in listed}


class _Census:
    """Two list calls, of which only the roles' pods and the sums of all requests are kept."""

    def __init__(self, kubectl: Kubectl, roles: Sequence[Role]) -> None:
        self._roles = roles
        self._pods: list[Object] = []
        # By Node and priority.
        self._requests: dict[str, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for pod in kubectl.each("pods", fields="status.phase!=Succeeded,status.phase!=Failed"):
            self._requests[pod["spec"].get("nodeName", "")][pod["spec"].get("priority", 0)] += room.requests_of(pod)
            self._pods += [pod] if any(role.includes(pod) for role in roles) else []
        self._nodes = [_outline(node) for node in kubectl.each("nodes") if _is_in_service(node)]

    def replicas(self) -> Iterator[tuple[Role, list[Object]]]:
        """Where kube-system has them, pods with the same labels elsewhere are a tenant's, such as its own CoreDNS."""
        for role in self._roles:
            if replicas := list(filter(role.includes, self._pods)):
                yield role, [pod for pod in replicas if pod["metadata"]["namespace"] == "kube-system"] or replicas

    def refuges(self, replicas: Sequence[Object]) -> list[str]:
        serving = _nodes_of(pod for pod in replicas if pods.is_ready(pod) and not pods.is_terminating(pod))
        return [
            node["metadata"]["name"]
            for node in self._nodes
            if node["metadata"]["name"] in serving or any(self._takes(node, pod) for pod in replicas)
        ]

    def _takes(self, node: Object, pod: Object) -> bool:
        spec, free = pod["spec"], room.capacity_of(node)
        for priority, requests in self._requests[node["metadata"]["name"]].items():
            if priority >= spec.get("priority", 0) or spec.get("preemptionPolicy") == "Never":
                free -= requests
        return placement.may_run_on(spec, node) and not room.lacking(pod, free)


def _is_in_service(node: Object) -> bool:
    """A replica on a Node that another job has cordoned is about to be evicted."""
    is_ours = node["spec"].get("unschedulable") and ANNOTATION in node["metadata"].get("annotations", {})
    return pods.is_ready(node) and not is_ours and marks.TAINT not in node["spec"].get("taints", [])


def _outline(node: Object) -> Object:
    metadata = {"name": node["metadata"]["name"], "labels": node["metadata"].get("labels", {})}
    status = {"allocatable": node["status"].get("allocatable", {})}
    return {"metadata": metadata, "spec": node["spec"], "status": status}
