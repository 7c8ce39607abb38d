"""Cordon a Node, and take back only a cordon of our own."""

from __future__ import annotations

import json
from typing import Any

from .._common.codes import cluster as codes
from .._common.records import read_record
from .._common.value_tree import get
from .kubectl import Kubectl, Object, last_line

ANNOTATION = "gpufleet.nvidia/cordon"
FORMAT_VERSION = 1
FIELD_MANAGER = "gpufleet"
# A cordon that the user asked for. It outlasts other runs, until the user takes it back.
REQUESTED = "requested"
MIGRATION = "migration"
_CONFLICT_ATTEMPTS = 5


def our_purpose(node: Object) -> str | None:
    """Why we cordoned the Node; None if it is not cordoned, or somebody else did it.

    The annotation alone would claim an administrator's cordon that followed their uncordon of ours, so the
    API server's record of who set the field must agree.
    """
    text = node["metadata"].get("annotations", {}).get(ANNOTATION)
    if text is None or not node["spec"].get("unschedulable") or FIELD_MANAGER not in cordon_setters(node):
        return None
    place = f"Annotation {ANNOTATION} of Node {node['metadata']['name']}"
    return str(read_record(text, FORMAT_VERSION, ("purpose",), place)["purpose"])


def cordon_setters(node: Object) -> list[str]:
    return setters_of(node, "spec", "unschedulable")


def setters_of(item: Object, *path: str) -> list[str]:
    """The field managers of one field."""
    *parents, name = (f"f:{key}" for key in path)
    entries = item["metadata"].get("managedFields", [])
    return [entry["manager"] for entry in entries if name in get(entry, ".".join(("fieldsV1", *parents)), {})]


def cordon(kubectl: Kubectl, name: str, purpose: str, max_unavailable: int | None, *, check_mode: bool) -> bool:
    for _ in range(_CONFLICT_ATTEMPTS):
        node = _read(kubectl, name)
        ours = our_purpose(node)
        if node["spec"].get("unschedulable") and (purpose != REQUESTED or ours in (None, REQUESTED)):
            return False
        if ours is None and max_unavailable:
            _refuse_beyond(kubectl, max_unavailable)
        if check_mode or _patch(kubectl, node, _record(purpose)):
            return True
    raise codes.CLUSTER_UNREACHABLE.refusal(f"Node {name} kept changing while it was being cordoned.", "Run again.")


def uncordon(kubectl: Kubectl, name: str, purpose: str, *, check_mode: bool) -> bool:
    for _ in range(_CONFLICT_ATTEMPTS):
        node = _read(kubectl, name)
        ours = our_purpose(node)
        if ours is None or purpose not in (ours, REQUESTED):
            return False
        if check_mode or _patch(kubectl, node, None):
            return True
    raise codes.CLUSTER_UNREACHABLE.refusal(f"Node {name} kept changing while it was being uncordoned.", "Run again.")


def disown(kubectl: Kubectl, name: str, purpose: str) -> None:
    """Leave the cordon, but as somebody else's."""
    if our_purpose(_read(kubectl, name)) == purpose:
        kubectl.run("annotate", "node", name, f"{ANNOTATION}-")


def take_over(kubectl: Kubectl, name: str, purpose: str) -> None:
    """Make a cordon ours without lifting it. Only an apply registers a manager for a value that does not change."""
    metadata = {"name": name, "annotations": {ANNOTATION: _record(purpose)}}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": True}}
    kubectl.send([node], "apply", "--server-side", "--force-conflicts", f"--field-manager={FIELD_MANAGER}")


def _record(purpose: str) -> str:
    return json.dumps({"version": FORMAT_VERSION, "purpose": purpose})


def _read(kubectl: Kubectl, name: str) -> Object:
    return kubectl.get("node", name, "--show-managed-fields")


def _refuse_beyond(kubectl: Kubectl, max_unavailable: int) -> None:
    cordoned = kubectl.items("nodes", "--field-selector=spec.unschedulable=true", "--show-managed-fields")
    out = [node["metadata"]["name"] for node in cordoned if our_purpose(node)]
    if len(out) >= max_unavailable:
        raise codes.TOO_MANY_UNAVAILABLE.refusal(
            f"gpufleet_max_unavailable is {max_unavailable}, and {', '.join(out)} is still out of service.",
            "Finish that node first: run the same playbook on it, or node_maintenance with state in_service.",
        )


def _patch(kubectl: Kubectl, node: Object, record: str | None) -> bool:
    """Set the cordon and its record together. False if the Node changed since it was read."""
    patch: dict[str, Any] = {
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {ANNOTATION: record}},
        "spec": {"unschedulable": True if record else None},
    }
    name = node["metadata"]["name"]
    patched = kubectl.attempt(
        "patch", "node", name, "--type=merge", f"--field-manager={FIELD_MANAGER}", "-p", json.dumps(patch)
    )
    if patched.ok or "Conflict" in patched.stderr:
        return patched.ok
    raise codes.CLUSTER_UNREACHABLE.refusal(
        f"Node {name} cannot be patched: {last_line(patched)}", "The account needs the right to patch nodes."
    )
