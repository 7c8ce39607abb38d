"""Delivery as files. The same nodes and variables give the same bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.codes import node as codes
from ...module_utils._common.codes.charts import OBJECTS_LEFT_OUT
from ...module_utils._common.findings import Finding
from ...module_utils._common.value_tree import Values
from .._charts import gitops
from .._reports.tables import abridge
from .._settings.handoff import StackSettings
from .decide import Decision
from .node_script import node_script
from .objects import Object, pod_security_labels
from .source import ChartSource

KUSTOMIZATION, OURS = "kustomization.yaml", "# Written by gpufleet.nvidia.\n"
_OBJECTS, _FLUX, _ARGO = "objects.yaml", "helmrelease.yaml", "application.yaml"
_DRIVERS = "drivers/nvidiadrivers.yaml"


def image_list(images: list[tuple[str, str]]) -> str:
    """One image a line; with a private registry, its source and then its copy."""
    return "".join(f"{' '.join(dict.fromkeys(pair))}\n" for pair in images)


def output_files(
    decision: Decision,
    objects: list[Object],
    source: ChartSource,
    desired: StackSettings,
    unread: Sequence[KubeNode] = (),
) -> dict[str, str | None]:
    """By name. None is a file that an earlier run may have written and that is no longer wanted."""
    values = decision.rendered.values
    gitops.refuse_secrets(values)
    manifests: dict[str, list[Object]] = {_OBJECTS: objects, _FLUX: [], _ARGO: []}
    if desired.gitops != "none":
        manifests |= {_DRIVERS: []} if desired.gitops_path else {}
        origin = _origin(source, decision.wanted.chart_version, desired)
        manifests |= (_for_flux if desired.gitops == "flux" else _for_argo)(origin, values, objects, desired)
    return {
        "values.yaml": gitops.values_file(values),
        **{name: gitops.manifests_file(each) or None for name, each in manifests.items()},
        **_kustomization(manifests, desired),
        "nodes.sh": node_script(decision, desired.taints, unread),
    }


def left_out(objects: Sequence[Object], desired: StackSettings) -> list[Finding]:
    names = [f"{item['kind']} {item['metadata']['name']}" for item in objects if item["kind"] != "Namespace"]
    if desired.gitops == "none" or desired.gitops_path or not names:
        return []
    also = " and operator_handoff_argocd_repository" if desired.gitops == "argocd" else ""
    return [
        OBJECTS_LEFT_OUT.finding(
            f"{_ARGO if also else _FLUX} does not bring {_OBJECTS}, which has {abridge(names)}.",
            f"Set operator_handoff_gitops_path{also}, or apply that file yourself.",
        )
    ]


def _origin(source: ChartSource, version: str, desired: StackSettings) -> gitops.Source:
    if source.is_local:
        raise codes.SETTING_INVALID.refusal(
            f"{desired.gitops} cannot fetch the chart from the path {source.location}.",
            "Set operator_handoff_chart to a repository or an oci:// reference.",
        )
    labels = pod_security_labels(desired)
    return gitops.Source(source.release, source.namespace, source.name, source.location, version, labels)


def _for_flux(
    origin: gitops.Source, values: Values, objects: list[Object], desired: StackSettings
) -> dict[str, list[Object]]:
    release = gitops.flux_objects(origin, values, desired.flux_secret)
    if not desired.gitops_path:
        return {_FLUX: release}
    # Flux applies none of a set that holds a kind it does not know, and only the release brings this one.
    drivers = [item for item in objects if item["kind"] == "NVIDIADriver"]
    folder = f"{desired.gitops_path}/{_DRIVERS.partition('/')[0]}"
    return {
        _FLUX: release + ([gitops.flux_drivers(origin, desired.flux_source, folder)] if drivers else []),
        # Kustomize refuses a second Namespace of the same name.
        _OBJECTS: [item for item in objects if item["kind"] not in ("Namespace", "NVIDIADriver")],
        _DRIVERS: drivers,
    }


def _for_argo(
    origin: gitops.Source, values: Values, __: list[Object], desired: StackSettings
) -> dict[str, list[Object]]:
    place = gitops.ArgoPlace(desired.argocd_project, desired.argocd_namespace, desired.argocd_destination)
    repository, path = desired.argocd_repository, desired.gitops_path
    if bool(repository) != bool(path):
        raise codes.SETTING_INVALID.refusal(
            f"Argo CD finds {_OBJECTS} only with both operator_handoff_argocd_repository and "
            "operator_handoff_gitops_path.",
            "Set both, or neither.",
        )
    extra = gitops.argo_file(repository, desired.argocd_revision, path, _OBJECTS) if repository and path else None
    return {_ARGO: [gitops.argo_application(origin, values, place, extra)]}


def _kustomization(manifests: Mapping[str, list[Object]], desired: StackSettings) -> dict[str, str]:
    """Without the path, a file of this name is the user's own."""
    if desired.gitops == "none" or not desired.gitops_path:
        return {}
    names = [name for name in ((_FLUX, _OBJECTS) if desired.gitops == "flux" else (_ARGO,)) if manifests[name]]
    listing = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": names}
    return {KUSTOMIZATION: OURS + gitops.values_file(listing)}
