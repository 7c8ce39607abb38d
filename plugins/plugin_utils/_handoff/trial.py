"""The test pod that proves a node, and what all of our pods have in common."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._cluster.pods import NO_MESH_ANNOTATIONS, NO_MESH_LABELS, TRIAL_LABEL
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._cluster.trial_pods import LIMITS, Outcome
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from .._clients.cluster import ClusterClient
from .._settings.handoff import StackSettings, VerifySettings
from . import isolation, serving

Object = dict[str, Any]

_REGISTRY = "nvcr.io"
_SAMPLE = "nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"
# The exporter's image lacks the diagnostics' plugins.
_DCGM = "nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04"
_NCCL_TESTS = "nvidia/pytorch:26.01-py3"
# The driver branches of CUDA 12 that are older than the sample's.
_OLDER_CUDA_12 = range(525, 555)
_HAS_GPUS = 3
_ANY_DRIVER = {"NVIDIA_DISABLE_REQUIRE": "true"}
# It also fails if its image did not ask for GPUs, since it would then prove nothing.
_LOOK_FOR_GPUS = f'ls /dev/nvidia[0-9]* 2>/dev/null && exit {_HAS_GPUS}; test -n "$NVIDIA_VISIBLE_DEVICES"'
_DRA = "resource.k8s.io"
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")
# What the restricted Pod Security level asks for, so that any namespace takes it.
_UNPRIVILEGED = {
    "runAsNonRoot": True,
    "runAsUser": 65534,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Subject(NamedTuple):
    node: KubeNode
    driver_version: str | None = None


class Run:
    """Pods that are started, awaited and removed together, each for one key."""

    def __init__(self, purpose: str, namespace: str, timeout: int) -> None:
        self._purpose, self._namespace, self.timeout = purpose, namespace, timeout
        self._id = secrets.token_hex(4)
        self.selector = f"{TRIAL_LABEL}={self._id}"
        self._keys: dict[str, str] = {}
        self.objects: list[Object] = []

    def add_pod(self, key: str, containers: Sequence[Object], pull_secrets: Sequence[str], **spec: Any) -> Object:
        name = f"gpufleet-{self._purpose}-{self._id}-{len(self._keys)}"
        self._keys[name] = key
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "namespace": self._namespace,
                "labels": {TRIAL_LABEL: self._id, **NO_MESH_LABELS},
                "annotations": {**NO_MESH_ANNOTATIONS},
            },
            "spec": {
                "containers": [{"securityContext": _UNPRIVILEGED, **each} for each in containers],
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "automountServiceAccountToken": False,
                "terminationGracePeriodSeconds": 1,
                # Frees what it holds even if this run is killed.
                "activeDeadlineSeconds": self.timeout,
                "imagePullSecrets": [{"name": secret} for secret in pull_secrets],
                **spec,
            },
        }
        self.objects.append(pod)
        return pod

    def outcomes(self, access: ClusterClient, *, dry_run: bool = False) -> dict[str, Outcome]:
        """By key. A dry run gives only the denials; a real one leaves out a pod that something else has deleted."""
        if not self.objects:
            return {}
        if dry_run:
            found = access.dry_run_pods(self.objects)
        else:
            found = access.run_pods(self.objects, self.selector, self.timeout)
        return {self._keys[name]: outcome for name, outcome in found.items()}


def small(limits: Mapping[str, str] = LIMITS) -> Object:
    """Under a quota on CPU or memory, a pod without these is denied."""
    return {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": dict(limits)}


def verify_image(stack: StackSettings, desired: VerifySettings) -> tuple[str, str]:
    return _image(desired.verify_image, _SAMPLE, stack)


def diagnostics_image(stack: StackSettings, desired: VerifySettings) -> tuple[str, str]:
    return _image(desired.verify_diagnostics_image, _DCGM, stack)


def bandwidth_image(stack: StackSettings, desired: VerifySettings) -> tuple[str, str]:
    return _image(desired.verify_bandwidth_image, _NCCL_TESTS, stack)


def _image(own: str | None, default: str, stack: StackSettings) -> tuple[str, str]:
    """Its source, and the reference that nodes pull."""
    return (own, own) if own else (f"{_REGISTRY}/{default}", f"{stack.registry or _REGISTRY}/{default}")


def verify_images(stack: StackSettings, desired: VerifySettings) -> list[tuple[str, str]]:
    """For the list that an air-gapped site mirrors. It has every level's, since a level is often chosen for one run."""
    return [image(stack, desired) for image in (verify_image, diagnostics_image, bandwidth_image)]


def pod_faults(
    subjects: Mapping[str, Subject],
    cluster: Cluster,
    access: ClusterClient,
    stack: StackSettings,
    desired: VerifySettings,
    *,
    dry_run: bool = False,
) -> dict[str, Finding]:
    """By key, the nodes on which no test pod used a GPU. A dry run only asks whether the pods would be admitted."""
    run = Run("verify", desired.verify_namespace, desired.verify_pod_timeout)
    for key, subject in subjects.items():
        _add_test_pod(run, key, subject, cluster, stack, desired)
    kinds = {"Pod": ("", "pods"), "ResourceClaim": (_DRA, "resourceclaims")}
    access.require_rights(
        [
            {"verb": verb, "group": kinds[kind][0], "resource": kinds[kind][1], "namespace": desired.verify_namespace}
            for kind in sorted({item["kind"] for item in run.objects})
            for verb in ("create", "delete")
        ]
    )
    outcomes = run.outcomes(access, dry_run=dry_run)
    faults = {key: _fault(outcomes.get(key), desired) for key in (outcomes if dry_run else subjects)}
    return {key: fault for key, fault in faults.items() if fault}


def isolation_faults(
    subjects: Mapping[str, Subject],
    cluster: Cluster,
    access: ClusterClient,
    stack: StackSettings,
    desired: VerifySettings,
) -> dict[str, Finding]:
    """By key, the nodes on which a pod that asks for no GPU gets one, or could not be run."""
    runtime = {"runtimeClassName": "nvidia"} if "nvidia" in cluster.runtime_classes else {}

    def attempt(keys: Iterable[str], **variables: str) -> dict[str, Outcome]:
        run = Run("isolation", desired.verify_namespace, desired.verify_pod_timeout)
        container = {
            "name": "no-gpu",
            "image": verify_image(stack, desired)[1],
            "command": ["sh", "-c", _LOOK_FOR_GPUS],
            "env": [{"name": name, "value": value} for name, value in {**_ANY_DRIVER, **variables}.items()],
            "resources": small(),
        }
        for key in keys:
            run.add_pod(key, [container], stack.pull_secrets, nodeName=subjects[key].node.name, **runtime)
        return run.outcomes(access)

    outcomes, faults = attempt(subjects, NVIDIA_VISIBLE_DEVICES="all"), {}
    # CUDA's images set the variable themselves, where no admission policy sees it.
    outcomes.update(attempt(key for key, outcome in outcomes.items() if outcome.result == "denied"))
    for key in subjects:
        outcome = outcomes.get(key) or Outcome("failed", "Something deleted it.")
        if outcome.exit_code == _HAS_GPUS:
            faults[key] = isolation.still_open()
        elif outcome.result != "passed" and "no runtime for" not in outcome.detail:
            faults[key] = codes.ISOLATION_UNCHECKED.finding(
                f"Not checked whether a pod that asks for no GPU gets none. {outcome.detail}",
                "That pod runs `sh`, so name one of CUDA's images in operator_handoff_verify_image.",
            )
    return faults


def tested_resource(node: KubeNode) -> str:
    """What the test pod asks a device plugin for."""
    offered = serving.offered(node)
    names = (name for name, count in node.allocatable.items() if count and name.removesuffix(".shared") in offered)
    return min(names, default=serving.GPU)


def is_busy(fault: Finding | None) -> bool:
    return fault is not None and fault.code == codes.GPUS_BUSY.name


def denial(outcome: Outcome, what: str, namespace: str, alternative: str = "") -> Finding:
    return codes.POD_DENIED.finding(
        f"Namespace {namespace} does not admit {what}: {outcome.detail.rstrip('.')}.",
        f"Allow pods with the label {TRIAL_LABEL} there{alternative and f', or {alternative}'}.",
    )


def _fault(outcome: Outcome | None, desired: VerifySettings) -> Finding | None:
    if outcome is None:
        return codes.TEST_POD_FAILED.finding("Something deleted the test pod before it ended.", "Run again.")
    if outcome.result == "denied":
        alternative = "set operator_handoff_verify_namespace or operator_handoff_verify_image to one that is allowed"
        return denial(outcome, "the test pod", desired.verify_namespace, alternative)
    if outcome.result == "busy":
        return codes.GPUS_BUSY.finding(
            f"Not checked with a pod, because there is no room for one. The other layers are healthy. {outcome.detail}",
            "Run again when the node has room. To check all but the pod, run gpufleet.nvidia.verify with --check.",
        )
    if outcome.result == "failed":
        return codes.TEST_POD_FAILED.finding(
            f"The test pod did not succeed. {outcome.detail}",
            "Check operator_handoff_verify_image and the node's runtime.",
        )
    return None


def _add_test_pod(
    run: Run, key: str, subject: Subject, cluster: Cluster, stack: StackSettings, desired: VerifySettings
) -> None:
    node, is_sample = subject.node, not (desired.verify_image or desired.verify_command)
    # What the user's own test needs is unknown, so it gets limits only where they are demanded.
    resources = small() if is_sample else {"limits": {}}
    container: Object = {"name": "gpu", "image": verify_image(stack, desired)[1], "resources": resources}
    container.update({"command": list(desired.verify_command)} if desired.verify_command else {})
    spec: Object = {}
    if not desired.verify_image and _may_be_older_cuda_12(subject.driver_version):
        # The sample runs on any driver of CUDA 12. But its image lists only some as fit, and holds
        # forward-compatibility libraries that the toolkit would prefer, and that reject GeForce cards.
        container["env"] = [{"name": "NVIDIA_DISABLE_REQUIRE", "value": "true"}]
        container["volumeMounts"] = [{"name": "no-compat", "mountPath": "/usr/local/cuda/compat"}]
        spec["volumes"] = [{"name": "no-compat", "emptyDir": {}}]
    add_gpu_pod(run, key, container, node, cluster, stack, **spec)


def add_gpu_pod(
    run: Run,
    key: str,
    container: Object,
    node: KubeNode,
    cluster: Cluster,
    stack: StackSettings,
    all_gpus: int | None = None,
    **spec: Any,
) -> Object:
    """It gets one GPU, instance or share. With `all_gpus`, the number that the node has, it leaves none to others."""
    # Not `nodeName`: only the scheduler allocates a claim, and knows which GPUs it has promised to other pods.
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]}
    spec["affinity"] = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}
    }
    if serving.uses_dra(cluster, node):
        container["resources"]["claims"] = [{"name": "gpu"}]
        pod = run.add_pod(key, [container], stack.pull_secrets, **spec)
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": pod["metadata"]["name"]}]
        run.objects.insert(-1, _claim(pod["metadata"], node, cluster, all_gpus))
        return pod
    every_share = {name: str(count) for name, count in node.allocatable.items() if count}
    container["resources"]["limits"].update(every_share if all_gpus else {tested_resource(node): "1"})
    # The pod asks as users' pods do, or it would prove a way that they do not take.
    if "nvidia" in cluster.runtime_classes and not serving.injects_by_cdi(cluster, node):
        spec["runtimeClassName"] = "nvidia"
    return run.add_pod(key, [container], stack.pull_secrets, **spec)


def _may_be_older_cuda_12(driver_version: str | None) -> bool:
    branch = (driver_version or "").partition(".")[0]
    return not branch.isdigit() or int(branch) in _OLDER_CUDA_12


def _claim(metadata: Object, node: KubeNode, cluster: Cluster, count: int | None) -> Object:
    version = next((each for each in _DRA_VERSIONS if f"{_DRA}/{each}" in cluster.api_versions), _DRA_VERSIONS[0])
    wanted: Object = {"deviceClassName": "gpu.nvidia.com" if "gpu" in node.dra_devices else "mig.nvidia.com"}
    wanted.update({"allocationMode": "ExactCount", "count": count} if count else {})
    request = {"name": "gpu", **(wanted if version == "v1beta1" else {"exactly": wanted})}
    spec = {"devices": {"requests": [request]}}
    return {"apiVersion": f"{_DRA}/{version}", "kind": "ResourceClaim", "metadata": metadata, "spec": spec}
