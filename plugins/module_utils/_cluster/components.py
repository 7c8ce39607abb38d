"""What is kept of the workloads that are parts of NVIDIA's GPU stacks."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._common.redact import redact
from .._common.value_tree import environment
from . import marks
from .daemon_sets import tolerations_of
from .kubectl import Object
from .nodes import KubeNode
from .placement import terms_of
from .recognition import recognise
from .selection import may_select

_OPERATORS_KINDS = {"ClusterPolicy", "GPUCluster", "NVIDIADriver"}


@dataclass(frozen=True)
class Component:
    role: str
    namespace: str
    name: str
    labels: dict[str, str]
    # Only those that say who manages it.
    annotations: dict[str, str]
    owner_kinds: list[str]
    tolerations: list[dict[str, str]]
    # Whether a migration keeps it to the Nodes that the operator does not serve yet.
    confined: bool = False
    # How a device plugin hands out GPUs, unless its config file says.
    list_strategy: str = ""
    # Whether it runs NVIDIA's own program, and does not only look like it.
    certain: bool = True
    terms: list[list[Object]] = field(default_factory=lambda: [[]])
    # Where on a node it looks for the driver.
    driver_root: str = "/"
    # Why the cluster refuses to create a Deployment's pods, in Kubernetes' words.
    refusal: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_operand(self) -> bool:
        return bool(_OPERATORS_KINDS.intersection(self.owner_kinds))

    @property
    def uses_cdi(self) -> bool:
        return "cdi" in self.list_strategy

    def may_run_on(self, node: KubeNode) -> bool:
        """The operator turns its operands' labels off and on by itself."""
        return self.is_operand or may_select(self.terms, node.name, node.labels)


def summarise_component(workload: Object) -> Component | None:
    if (recognised := recognise(workload)) is None:
        return None
    metadata, spec = workload["metadata"], workload["spec"]["template"]["spec"]
    variables = {name: value for each in spec["containers"] for name, value in environment(each, "env").items()}
    annotations = metadata.get("annotations", {})
    return Component(
        role=recognised.role,
        namespace=metadata["namespace"],
        name=metadata["name"],
        labels=metadata.get("labels", {}),
        annotations={key: value for key, value in annotations.items() if re.search("helm|argocd|gardener", key)},
        owner_kinds=_owner_kinds(workload),
        tolerations=tolerations_of(spec),
        confined=marks.STANDALONE in spec.get("nodeSelector", {}),
        list_strategy=str(variables.get("DEVICE_LIST_STRATEGY") or ""),
        certain=recognised.certain,
        terms=terms_of(spec),
        driver_root=variables.get("NVIDIA_DRIVER_ROOT") or "/",
        refusal=_replica_failure(workload),
    )


def is_operators(workload: Object) -> bool:
    return bool(_OPERATORS_KINDS.intersection(_owner_kinds(workload)))


def is_of_gpu_stack(daemon_set: Object) -> bool:
    """NVIDIA's name alone says nothing: its network plugins bear it too, and may share the namespace."""
    follows = marks.follows_labels(daemon_set["spec"]["template"]["spec"].get("nodeSelector", {}))
    is_named = re.search("nvidia|gpu", daemon_set["metadata"]["name"]) is not None
    return is_operators(daemon_set) or (follows and is_named) or recognise(daemon_set) is not None


def _replica_failure(workload: Object) -> str:
    conditions = workload.get("status", {}).get("conditions") or []
    failures = (each for each in conditions if (each["type"], each["status"]) == ("ReplicaFailure", "True"))
    return next((redact(each.get("message", "")) for each in failures), "")


def _owner_kinds(workload: Object) -> list[str]:
    return [owner["kind"] for owner in workload["metadata"].get("ownerReferences", [])]
