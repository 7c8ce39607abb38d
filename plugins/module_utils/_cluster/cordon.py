"""Cordon a Node and keep autoscalers off it, and take back only what is ours."""

from __future__ import annotations

import json

from .._common.records import read_record
from .._common.value_tree import get
from .kubectl import Kubectl, Object

ANNOTATION = "gpufleet.nvidia/cordon"
AUTOSCALERS = "gpufleet.nvidia/autoscalers"
FORMAT_VERSION = 1
FIELD_MANAGER = "gpufleet"
# Why a Node is cordoned. A cordon that the user has requested outlasts other runs, until the user takes it back.
MAINTENANCE, MIGRATION, REQUESTED = "maintenance", "migration", "requested"
# What is wanted of a Node. The last leaves it cordoned, as somebody else had it.
OUT, IN, CORDONED = "out", "in", "cordoned"
# An autoscaler removes an empty node, cordoned or not.
_OPT_OUTS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
Annotations = dict[str, "str | None"]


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


def cordon_change(node: Object, service: str | None, purpose: str) -> tuple[bool, Annotations]:
    """Whether the Node is to be cordoned, and the annotations that go with that."""
    is_cordoned, ours = bool(node["spec"].get("unschedulable")), our_purpose(node)
    if service is None:
        return is_cordoned, {}
    if service == OUT:
        is_new = not is_cordoned or (purpose == REQUESTED and ours is not None)
        return True, {**({ANNOTATION: as_record(purpose)} if is_new else {}), **_keep_autoscalers_off(node)}
    if ours is not None and purpose not in (ours, REQUESTED):
        return True, {}
    return service == CORDONED or (is_cordoned and ours is None), {ANNOTATION: None, **_let_autoscalers_back(node)}


def take_over(kubectl: Kubectl, name: str, purpose: str) -> None:
    """Make a cordon ours without lifting it. Only an apply registers a manager for a value that does not change."""
    metadata = {"name": name, "annotations": {ANNOTATION: as_record(purpose)}}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": True}}
    kubectl.send([node], "apply", "--server-side", "--force-conflicts", f"--field-manager={FIELD_MANAGER}")


def as_record(purpose: str) -> str:
    return json.dumps({"version": FORMAT_VERSION, "purpose": purpose})


def _keep_autoscalers_off(node: Object) -> Annotations:
    present = node["metadata"].get("annotations", {})
    replaced = {key: present.get(key) for key in _OPT_OUTS if present.get(key) != "true"}
    if not replaced:
        return {}
    record = {"version": FORMAT_VERSION, "replaced": {**_replaced(node), **replaced}}
    return {**dict.fromkeys(replaced, "true"), AUTOSCALERS: json.dumps(record)}


def _let_autoscalers_back(node: Object) -> Annotations:
    present = node["metadata"].get("annotations", {})
    return {**{key: old for key, old in _replaced(node).items() if present.get(key) == "true"}, AUTOSCALERS: None}


def _replaced(node: Object) -> Annotations:
    """The opt-outs that we set, each with the value that it had."""
    text, name = node["metadata"].get("annotations", {}).get(AUTOSCALERS), node["metadata"]["name"]
    place = f"Annotation {AUTOSCALERS} of Node {name}"
    return dict(read_record(text, FORMAT_VERSION, ("replaced",), place)["replaced"]) if text else {}
