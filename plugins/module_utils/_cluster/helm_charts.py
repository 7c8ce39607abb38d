"""Objects from which a distribution's controller runs Helm. It undoes any other change to their releases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._common.value_tree import get
from . import pods
from .kubectl import Kubectl, Object

# Those of RKE2 and k3s, and of k0s.
KINDS = ("helmcharts.helm.cattle.io", "charts.helm.k0sproject.io")
_UNMANAGED = "helmcharts.helm.cattle.io/unmanaged"


@dataclass(frozen=True)
class ChartOwners:
    # By release, as namespace/name, the object that it comes from. Its values may be secret, and are not kept.
    by_release: dict[str, str]
    # The rights that it would take to know all of them.
    missing_rights: list[dict[str, str]]


def observe_chart_owners(kubectl: Kubectl, kinds: Sequence[str]) -> ChartOwners:
    owners = ChartOwners({}, [])
    for kind in kinds:
        if kubectl.attempt("auth", "can-i", "list", kind, "--all-namespaces").stdout.startswith("no"):
            resource, __, group = kind.partition(".")
            owners.missing_rights.append({"verb": "list", "group": group, "resource": resource})
            continue
        for item in kubectl.items(kind, "--all-namespaces"):
            if _UNMANAGED not in item["metadata"].get("annotations", {}):
                owners.by_release[_release_of(item)] = f"{item['kind']} {pods.name_of(item)}"
    return owners


def _release_of(item: Object) -> str:
    namespace = get(item, "spec.targetNamespace") or get(item, "spec.namespace") or item["metadata"]["namespace"]
    return f"{namespace}/{get(item, 'spec.releaseName') or item['metadata']['name']}"
