"""Change Nodes' labels, annotations, taints and cordons, each Node in one patch."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from .._common.codes import cluster as codes
from .cordon import FIELD_MANAGER
from .kubectl import Kubectl, Object, last_line
from .marks import STANDALONE

_CONFLICT_ATTEMPTS = 5


@dataclass(frozen=True)
class NodePatch:
    # None removes.
    labels: dict[str, str | None] = field(default_factory=dict)
    annotations: dict[str, str | None] = field(default_factory=dict)
    add_taints: list[dict[str, str]] = field(default_factory=list)
    remove_taints: list[dict[str, str]] = field(default_factory=list)
    cordoned: bool | None = None


def patch_nodes(kubectl: Kubectl, patches: Mapping[str, NodePatch]) -> None:
    for name, patch in patches.items():
        patch_node(kubectl, name, partial(_regardless, patch))


def patch_node(kubectl: Kubectl, name: str, decide: Callable[[Object], NodePatch]) -> tuple[Object, bool]:
    """Returns the Node that the patch was decided on, and whether it changed. Nobody else's change is overwritten."""
    for attempts_left in reversed(range(_CONFLICT_ATTEMPTS)):
        node = kubectl.get("node", name, "--show-managed-fields")
        if (body := _body(node, decide(node))) is None:
            return node, False
        options = ("--type=merge", f"--field-manager={FIELD_MANAGER}", f"--patch={json.dumps(body)}")
        patched = kubectl.attempt("patch", "node", name, *options)
        if patched.ok:
            return node, True
        if not attempts_left or "Conflict" not in patched.stderr:
            break
    raise codes.CLUSTER_UNREACHABLE.refusal(
        f"Node {name} cannot be patched: {last_line(patched)}", "The account needs the right to patch nodes."
    )


def _regardless(patch: NodePatch, __: Object) -> NodePatch:
    return patch


def confine(kubectl: Kubectl, daemon_sets: Sequence[str]) -> None:
    """The charts set no nodeSelector by default, so Helm, Flux and Argo CD leave this one alone."""
    patch = json.dumps({"spec": {"template": {"spec": {"nodeSelector": {STANDALONE: "true"}}}}})
    for namespace, __, name in (daemon_set.partition("/") for daemon_set in daemon_sets):
        options = (f"--namespace={namespace}", "--type=merge", f"--field-manager={FIELD_MANAGER}")
        kubectl.run("patch", "daemonset", name, *options, "-p", patch)


def _body(node: Object, patch: NodePatch) -> Object | None:
    metadata = {
        part: {key: value for key, value in wanted.items() if node["metadata"].get(part, {}).get(key) != value}
        for part, wanted in (("labels", patch.labels), ("annotations", patch.annotations))
    }
    spec: Object = {}
    present = node["spec"].get("taints", [])
    replaced = [(taint["key"], taint["effect"]) for taint in (*patch.add_taints, *patch.remove_taints)]
    taints = [taint for taint in present if (taint["key"], taint["effect"]) not in replaced] + patch.add_taints
    if len(taints) != len(present) or any(taint not in present for taint in taints):
        spec["taints"] = taints
    if patch.cordoned not in (None, bool(node["spec"].get("unschedulable"))):
        spec["unschedulable"] = patch.cordoned or None
    if not (spec or any(metadata.values())):
        return None
    # Labels and annotations merge key by key, so they need not lose a race against the kubelet's status.
    version = {"resourceVersion": node["metadata"]["resourceVersion"]} if spec else {}
    return {"metadata": {**metadata, **version}, "spec": spec}
