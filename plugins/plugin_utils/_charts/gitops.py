"""Files for a Git repository: values, manifests, a Flux HelmRelease, an Argo CD Application."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.findings import Refusal
from ...module_utils._common.redact import redact
from ...module_utils._common.secret_values import find_secrets
from ...module_utils._common.value_tree import Values, plain
from .text import to_yaml

_OCI = "oci://"


@dataclass(frozen=True)
class Source:
    release: str
    namespace: str
    chart_name: str
    # A Helm repository's URL, or an oci:// reference with or without the chart's name at its end.
    repository: str
    version: str
    pod_security_labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ArgoPlace:
    project: str
    namespace: str
    # A server's URL, or a cluster's name.
    destination: str


def values_file(values: Mapping[str, Any]) -> str:
    return "---\n" + to_yaml(values)


def manifests_file(objects: Iterable[Mapping[str, Any]]) -> str:
    return "".join(map(values_file, objects))


def flux_objects(source: Source, values: Mapping[str, Any], secret: str | None = None) -> list[Values]:
    """The Namespace, HelmRepository and HelmRelease."""
    url = _repository_url(source)
    labels = {"labels": plain(source.pod_security_labels)} if source.pod_security_labels else {}
    metadata = {"name": source.release, "namespace": source.namespace}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": source.namespace, **labels}},
        {
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "HelmRepository",
            "metadata": dict(metadata),
            "spec": {
                "interval": "1h",
                "url": url,
                **({"type": "oci"} if url.startswith(_OCI) else {}),
                **({"secretRef": {"name": secret}} if secret else {}),
            },
        },
        {
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": dict(metadata),
            "spec": {
                "interval": "1h",
                "releaseName": source.release,
                "chart": {
                    "spec": {
                        "chart": source.chart_name,
                        "version": source.version,
                        "sourceRef": {"kind": "HelmRepository", "name": source.release},
                    }
                },
                # By default an upgrade leaves the old CRDs, which lack the new chart's fields.
                "install": {"crds": "CreateReplace"},
                "upgrade": {"crds": "CreateReplace"},
                "values": plain(values),
            },
        },
    ]


def flux_drivers(source: Source, git_repository: str, folder: str) -> Values:
    """The Kustomization for the NVIDIADriver objects, which is tried again until the release has brought their CRD."""
    namespace, __, name = git_repository.partition("/")
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": f"{source.release}-drivers", "namespace": namespace},
        "spec": {
            "interval": "1h",
            "retryInterval": "1m",
            "sourceRef": {"kind": "GitRepository", "name": name},
            "path": f"./{folder.removeprefix('./')}",
            # Deleting one takes the driver from all of its nodes at once.
            "prune": False,
        },
    }


def argo_file(repository: str, revision: str, folder: str, name: str) -> Values:
    """A source of an Application."""
    return {"repoURL": repository, "targetRevision": revision, "path": folder, "directory": {"include": name}}


def argo_application(
    source: Source, values: Mapping[str, Any], place: ArgoPlace, objects: Values | None = None
) -> Values:
    """An Application that is synced by hand, since a sync can replace the drivers of a whole fleet."""
    # Server-side, so that no CRD has to fit into the annotation of a client-side apply.
    policy: Values = {"syncOptions": ["CreateNamespace=true", "ServerSideApply=true"]}
    if source.pod_security_labels:
        policy["managedNamespaceMetadata"] = {"labels": plain(source.pod_security_labels)}
    chart = {
        # Argo CD takes a registry of Helm charts without its scheme.
        "repoURL": _repository_url(source).removeprefix(_OCI),
        "chart": source.chart_name,
        "targetRevision": source.version,
        "helm": {"releaseName": source.release, "valuesObject": plain(values)},
    }
    cluster = {"server" if "://" in place.destination else "name": place.destination}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": source.release, "namespace": place.namespace},
        "spec": {
            "project": place.project,
            **({"sources": [chart, objects]} if objects else {"source": chart}),
            "destination": {**cluster, "namespace": source.namespace},
            "syncPolicy": policy,
        },
    }


def refuse_secrets(values: Any) -> None:
    """Refuse values or manifests that hold a credential, naming where it is and never what it is."""
    findings = [
        codes.VALUES_HOLD_SECRET.finding(
            f"{redact(path) or 'A manifest'} looks like a password, a token, a URL with one, or a Secret, "
            "and files end up in Git.",
            "Create a Secret in the cluster, and refer to it with valueFrom.secretKeyRef. The GPU Operator's operands "
            "take no valueFrom: for the driver, name the Secret in driver.secretEnv.",
        )
        for path in find_secrets(plain(values))
    ]
    if findings:
        raise Refusal(*findings)


def _repository_url(source: Source) -> str:
    url = source.repository.rstrip("/")
    if not url.startswith(("https://", "http://", _OCI)):
        raise codes.CHART_SOURCE_UNUSABLE.refusal(
            f"The chart comes from {redact(url)}, which a controller in the cluster cannot fetch.",
            "Name a Helm repository's URL or an oci:// reference.",
        )
    refuse_secrets({"The chart's repository": url})
    return url.removesuffix(f"/{source.chart_name}") if url.startswith(_OCI) else url
