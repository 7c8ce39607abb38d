"""etcd needs most of its members, and neither a drain nor a disruption budget knows of that."""

from __future__ import annotations

from collections.abc import Mapping

from . import pods
from .kubectl import Kubectl, Object

# An external etcd does not show in the cluster, so every control-plane Node counts as a member.
_ROLES = tuple(f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd"))


def is_member(labels: Mapping[str, str]) -> bool:
    return any(role in labels for role in _ROLES)


def members(kubectl: Kubectl) -> dict[str, str]:
    """What is wrong with each, by its Node; an empty text for a healthy one."""
    nodes = [node for role in _ROLES for node in kubectl.items("nodes", f"--selector={role}")]
    etcd = kubectl.items("pods", "--namespace=kube-system", "--selector=component=etcd")
    unready = {pod["spec"].get("nodeName") for pod in etcd if not pods.is_ready(pod)}
    return {node["metadata"]["name"]: _trouble(node, unready) for node in nodes}


def _trouble(node: Object, without_etcd: set[str]) -> str:
    conditions = {each["type"]: each["status"] for each in node.get("status", {}).get("conditions") or []}
    if not pods.is_ready(node):
        return "is not Ready"
    if conditions.get("EtcdIsVoter", "True") != "True":  # RKE2 and k3s
        return "is no voting member"
    return "has an etcd pod that is not Ready" if node["metadata"]["name"] in without_etcd else ""
