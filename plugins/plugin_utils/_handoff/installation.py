"""What already runs in the cluster, and whose it is."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.snapshot import Cluster, Component
from ...module_utils._common.codes import handoff as codes
from .._charts.wanted import DEVICE_PLUGIN, DRA, OPERATOR

INSTANCE = "app.kubernetes.io/instance"
_MANAGERS = {
    "fluxcd.io": "Flux",
    "argocd.argoproj.io": "Argo CD",
    "gardener.cloud": "Gardener",
    "objectset.rio.cattle.io": "Rancher's Fleet, or a manifest of RKE2 or k3s",
}


@dataclass(frozen=True)
class Installation:
    # The stack's main workload, if it is there.
    main: Component | None
    # Who runs it, if not a plain Helm release of the wanted name and namespace.
    manager: str | None
    others: list[Component]
    # The allocator that serves nodes now, whoever runs it.
    allocator: str | None
    # What it would take to be sure that no controller runs a release that is not ours.
    missing_rights: list[dict[str, str]] = field(default_factory=list)

    def foreign(self, role: str) -> list[Component]:
        return [component for component in self.others if component.role == role]


def find_installation(cluster: Cluster, stack: str, release: str, namespace: str) -> Installation:
    candidates = [each for each in cluster.components if each.role == stack and not each.is_operand]
    candidates.sort(key=lambda each: _manager(each, release, namespace) is not None)
    main = next(iter(candidates), None)

    def belongs(component: Component) -> bool:
        if component.is_operand:
            return stack == OPERATOR
        # Flux, Argo CD and providers render the chart too, so its parts share the namespace and the instance label.
        place = (main.namespace, main.labels.get(INSTANCE)) if main else (namespace, release)
        return component is main or (component.namespace, component.labels.get(INSTANCE)) == place

    roles = {component.role for component in cluster.components}
    allocators = [
        name for name, role in ((DEVICE_PLUGIN, snapshot.DEVICE_PLUGIN), (DRA, snapshot.DRA)) if role in roles
    ]
    if not allocators and main and stack == OPERATOR:
        allocators = [DEVICE_PLUGIN] if cluster.policy else [DRA] if cluster.has_gpu_cluster else []
    return Installation(
        main=main,
        manager=_manager(main, release, namespace) if main else None,
        others=[
            component
            for component in cluster.components
            if not (belongs(component) or (component.confined and stack == OPERATOR and main))
        ],
        allocator=next(iter(allocators), None),
    )


def refuse_doubling(found: Installation) -> None:
    """NFD and GFD are left out of our release instead. An allocator or an operator cannot be."""
    rivals = [each for each in found.others if each.role in (snapshot.OPERATOR, snapshot.DEVICE_PLUGIN, snapshot.DRA)]
    if rivals:
        raise codes.ALLOCATOR_CONFLICT.refusal(
            f"The cluster already runs {', '.join(f'{each} ({each.role})' for each in rivals)}, "
            "and a node can have only one allocator.",
            "Set operator_handoff_stack to the stack that is in use, or remove that one first. "
            "If a DaemonSet allocates no GPU, list it in gpufleet_ignored_daemonsets.",
        )


def _manager(component: Component, release: str, namespace: str) -> str | None:
    marks = " ".join((*component.labels, *component.annotations))
    for mark, manager in _MANAGERS.items():
        if mark in marks:
            return manager
    name = component.annotations.get("meta.helm.sh/release-name")
    if name is None:
        return "Argo CD, the cluster's provider or plain manifests"
    home = component.annotations.get("meta.helm.sh/release-namespace")
    return None if (name, home) == (release, namespace) else f"Helm release {name} in namespace {home}"
