"""What is applied beside the chart, and the rights that all of it takes."""

from __future__ import annotations

from typing import Any

from ...module_utils._cluster import lease
from ...module_utils._cluster.cordon import FIELD_MANAGER
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import node as codes
from .._extras.admission import admission_policy
from .._extras.alerts import monitoring_objects
from .._settings.handoff import StackSettings
from .decide import Decision

Object = dict[str, Any]
_RULES, _POLICIES = "prometheusrules.monitoring.coreos.com", "validatingadmissionpolicies.admissionregistration.k8s.io"


_IN_LEASE = {"group": "coordination.k8s.io", "resource": "leases", "namespace": lease.NAMESPACE}
LEASE_RIGHTS = [{"verb": "create", **_IN_LEASE}, {"verb": "update", "name": lease.NAME, **_IN_LEASE}]


def pod_security_labels(desired: StackSettings) -> dict[str, str]:
    return {} if desired.pod_security == "none" else {"pod-security.kubernetes.io/enforce": desired.pod_security}


def exempt_namespaces(own: str, desired: StackSettings) -> list[str]:
    return sorted({own, "kube-system", *desired.gpu_namespaces})


def wanted_objects(decision: Decision, cluster: Cluster, desired: StackSettings) -> tuple[list[Object], list[Object]]:
    """Those to apply, and the extras that are switched off."""
    namespace = decision.wanted.namespace
    wanted = [
        {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": namespace, "labels": pod_security_labels(desired)},
        }
    ]
    # k3s and RKE2 bring the RuntimeClass themselves.
    wanted += [
        item
        for item in decision.rendered.objects
        if item["kind"] != "RuntimeClass"
        or cluster.runtime_classes.get(item["metadata"]["name"], FIELD_MANAGER) == FIELD_MANAGER
    ]
    unwanted = []
    policy = admission_policy(exempt_namespaces(namespace, desired), desired.admission_action)
    for name, enabled, resource, objects in (
        ("alerts", desired.alerts, _RULES, monitoring_objects(namespace, desired.alert_labels)),
        ("admission_policy", desired.admission_policy, _POLICIES, policy),
    ):
        if enabled and resource not in cluster.resources and desired.delivery == "helm":
            raise codes.SETTING_INVALID.refusal(
                f"operator_handoff_{name} needs {resource}, which the cluster does not serve.",
                f"Install what provides it, or set operator_handoff_{name}=false.",
            )
        if enabled:
            wanted += objects
        elif resource in cluster.resources:
            unwanted += objects
    return wanted, unwanted


def needed_rights(
    namespace: str, *, release: bool, objects: list[Object], nodes: bool, drains: bool
) -> list[dict[str, str]]:
    """For a release, what all three charts create, and Helm's own storage."""
    rights = []
    if release:
        rights += [_right(verb, "", "secrets", namespace) for verb in ("create", "update")]
        rights += [_right("create", "", "serviceaccounts", namespace)]
        rights += [_right("create", "apps", resource, namespace) for resource in ("daemonsets", "deployments")]
        rights += [
            _right("create", "rbac.authorization.k8s.io", kind) for kind in ("clusterroles", "clusterrolebindings")
        ]
        rights += [_right("create", "apiextensions.k8s.io", "customresourcedefinitions")]
    for item in objects:
        kind = item["kind"].lower()
        plural = f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}es" if kind.endswith("s") else f"{kind}s"
        rights.append(_right("patch", item["apiVersion"].rpartition("/")[0], plural, item["metadata"].get("namespace")))
    rights += [_right("patch", "", "nodes")] if nodes or drains else []
    rights += [{**_right("create", "", "pods"), "subresource": "eviction"}] if drains else []
    return rights


def _right(verb: str, group: str, resource: str, namespace: str | None = None) -> dict[str, str]:
    return {"verb": verb, "group": group, "resource": resource, **({"namespace": namespace} if namespace else {})}
