"""Apply whole manifests, and only those that differ."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from .._common.codes import handoff as codes
from .cordon import FIELD_MANAGER
from .kubectl import Kubectl, Object

MANAGED_BY = {"app.kubernetes.io/managed-by": FIELD_MANAGER}
# A field that is no longer wanted leaves no other trace to compare.
_DIGEST = "gpufleet.nvidia/digest"


def ensure_objects(
    kubectl: Kubectl, wanted: Sequence[Object], unwanted: Sequence[Object], *, check_mode: bool
) -> list[str]:
    """What changed, a line each. Of the unwanted objects only our own are deleted."""
    stale = [item for item in map(_stamped, wanted) if not _contains(_live(kubectl, item), item)]
    doomed = [item for item in unwanted if _contains(_live(kubectl, item), {"metadata": {"labels": MANAGED_BY}})]
    if stale and not check_mode:
        kubectl.send(stale, "apply", "--server-side", "--force-conflicts", f"--field-manager={FIELD_MANAGER}")
    if doomed and not check_mode:
        kubectl.send(doomed, "delete", "--ignore-not-found")
    return [
        f"{verb} {item['kind']} {item['metadata']['name']}"
        for verb, items in (("Apply", stale), ("Delete", doomed))
        for item in items
    ]


def require_rights(kubectl: Kubectl, rights: Sequence[Object]) -> None:
    """Each right is the resourceAttributes of an access review. kubectl sends them all in one run."""
    reviews = [
        {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": right},
        }
        for right in rights
    ]
    answers = kubectl.send(reviews, "create", "--validate=false", "--output=jsonpath={.status.allowed} ").split()
    missing = [
        f"{right['verb']} {'/'.join(filter(None, (right['resource'], right.get('subresource'))))}"
        + (f" in {right['namespace']}" if "namespace" in right else "")
        for right, allowed in zip(rights, answers)
        if allowed != "true"
    ]
    if missing:
        raise codes.RIGHTS_MISSING.refusal(
            f"The account may not: {', '.join(missing)}.", "Grant that, or use another gpufleet_kubeconfig."
        )


def _stamped(item: Object) -> Object:
    if item["kind"] == "Namespace":  # It may well be shared, so it is not marked as ours.
        return item
    metadata = item["metadata"]
    digest = hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:16]
    labels, annotations = (
        {**metadata.get("labels", {}), **MANAGED_BY},
        {**metadata.get("annotations", {}), _DIGEST: digest},
    )
    return {**item, "metadata": {**metadata, "labels": labels, "annotations": annotations}}


def _live(kubectl: Kubectl, item: Object) -> Object:
    """Empty also while its kind is unknown, as before the chart has brought the CRD."""
    group, metadata = item["apiVersion"].rpartition("/")[0], item["metadata"]
    scope = [f"--namespace={metadata['namespace']}"] if "namespace" in metadata else []
    found = kubectl.attempt("get", f"{item['kind']}.{group}".rstrip("."), metadata["name"], *scope, "--output=json")
    return dict(json.loads(found.stdout)) if found.ok else {}


def _contains(live: Any, wanted: Any) -> bool:
    """The API server adds defaults and drops empty values."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(
            _contains(live[key], value) if key in live else not value for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(_contains, live, wanted))
    return bool(live == wanted)


def set_driver_version(kubectl: Kubectl, names: Sequence[str], version: str) -> None:
    patch = json.dumps({"spec": {"version": version}})
    for name in names:
        kubectl.run(
            "patch", "nvidiadrivers.nvidia.com", name, "--type=merge", f"--field-manager={FIELD_MANAGER}", "-p", patch
        )
