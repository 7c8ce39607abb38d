"""An admission policy that keeps pods from taking GPUs past the allocator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ...module_utils._cluster.gpu_access import CDI_ANNOTATION, DEVICE_PATHS, Offender
from ...module_utils._common.codes.handoff import PODS_AGAINST_POLICY
from ...module_utils._common.findings import Finding
from .._reports.tables import abridge

_NAME = "gpufleet-nvidia-gpu-access"
_API_VERSION = "admissionregistration.k8s.io/v1"

_VARIABLES = {
    # Only what this request adds is judged, so that older pods can still be updated and lose their finalizers.
    "containers": """
        oldObject == null
        ? dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))
        : dyn(object.spec.?ephemeralContainers.orValue([]).filter(
            c, !oldObject.spec.?ephemeralContainers.orValue([]).exists(old, old.name == c.name)))
    """,
    "annotations": """
        object.metadata.?annotations.orValue({}).filter(
            key, oldObject == null || oldObject.metadata.?annotations[?key] != object.metadata.?annotations[?key])
    """,
    "deviceVolumes": f"""
        object.spec.?volumes.orValue([]).filter(
            v, has(v.hostPath) && v.hostPath.path.split('/').filter(part, part != '' && part != '.').join('/')
            .matches('^({DEVICE_PATHS})$')).map(v, v.name)
    """,
}

# What a pod must not do, and the test that it passes.
_RULES = {
    # A variable with valueFrom has no value, and so fails too.
    "set NVIDIA_VISIBLE_DEVICES to anything but void or none": """
        variables.containers.all(c, c.?env.orValue([]).all(
            e, e.name != 'NVIDIA_VISIBLE_DEVICES' || e.?value.orValue('') in ['void', 'none']))
    """,
    "mount a hostPath that leads to /dev/nvidia*": """
        variables.containers.all(c, c.?volumeMounts.orValue([]).all(m, !(m.name in variables.deviceVolumes)))
    """,
    # The runtime reads a mount point there as a request. It may contain "..", so only the folder's name is certain.
    "mount anything under /var/run/nvidia-container-devices": """
        variables.containers.all(c, c.?volumeMounts.orValue([]).all(
            m, !m.mountPath.contains('nvidia-container-devices')))
    """,
    "request devices by a cdi.k8s.io annotation": f"""
        variables.annotations.all(key, !key.matches('{CDI_ANNOTATION}'))
    """,
}

_REMEDY = (
    "That takes GPUs past the allocator. Request nvidia.com/gpu or a ResourceClaim instead, "
    "or have the namespace added to operator_handoff_gpu_namespaces."
)


# A warning reaches only whoever creates the pod, which is mostly a controller. The audit log keeps it.
_ACTIONS = {"deny": ["Deny"], "warn": ["Warn", "Audit"]}


def admission_policy(allowed_namespaces: Sequence[str], action: str = "deny") -> list[dict[str, Any]]:
    """The policy, and a binding that applies it in every other namespace."""
    return [_policy(), _binding(allowed_namespaces, action)]


def rejections(offenders: Iterable[Offender], action: str) -> list[Finding]:
    """One for each workload, since a DaemonSet has a pod on every node."""
    workloads = defaultdict(list)
    for pod in offenders:
        workloads[pod.namespace, pod.owner, pod.offence].append(pod.name)
    effect = "Under deny, the admission policy would reject" if action == "warn" else "The admission policy rejects"
    return [
        PODS_AGAINST_POLICY.finding(
            f"{effect} the replacement of pod {abridge(sorted(names))}{f' of {owner}' if owner else ''} "
            f"in namespace {namespace}, which {offence}.",
            f"Change it, or add {namespace} to operator_handoff_gpu_namespaces.",
        )
        for (namespace, owner, offence), names in sorted(workloads.items())
    ]


def _policy() -> dict[str, Any]:
    return {
        "apiVersion": _API_VERSION,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": _NAME},
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {
                "resourceRules": [
                    {
                        "apiGroups": [""],
                        "apiVersions": ["v1"],
                        "operations": ["CREATE", "UPDATE"],
                        "resources": ["pods", "pods/ephemeralcontainers"],
                    }
                ]
            },
            "variables": [{"name": name, "expression": _one_line(cel)} for name, cel in _VARIABLES.items()],
            "validations": [
                {
                    "expression": _one_line(cel),
                    "reason": "Forbidden",
                    "message": f"Pods in this namespace may not {offence}. {_REMEDY}",
                }
                for offence, cel in _RULES.items()
            ],
        },
    }


def _binding(allowed_namespaces: Sequence[str], action: str) -> dict[str, Any]:
    # The API server owns this label, so no namespace can exempt itself. NotIn needs at least one value.
    others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": sorted(set(allowed_namespaces))}
    return {
        "apiVersion": _API_VERSION,
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": _NAME},
        "spec": {
            "policyName": _NAME,
            "validationActions": list(_ACTIONS[action]),
            "matchResources": {"namespaceSelector": {"matchExpressions": [others]} if allowed_namespaces else {}},
        },
    }


def _one_line(expression: str) -> str:
    return " ".join(expression.split())
