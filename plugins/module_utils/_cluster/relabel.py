"""Change Nodes' labels, annotations and taints, each Node in one patch."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from .._common.codes import cluster as codes
from .cordon import FIELD_MANAGER
from .kubectl import Kubectl, Object, last_line
from .marks import STANDALONE

_CONFLICT_ATTEMPTS = 5


def patch_nodes(kubectl: Kubectl, changes: Mapping[str, Object]) -> None:
    """A change has `labels`, where None removes, and perhaps `annotations`, `add_taints` and `remove_taints`."""
    for name, change in changes.items():
        for attempts_left in reversed(range(_CONFLICT_ATTEMPTS)):
            patch = json.dumps(_patch(kubectl, name, change))
            patched = kubectl.attempt(
                "patch", "node", name, "--type=merge", f"--field-manager={FIELD_MANAGER}", "-p", patch
            )
            if patched.ok:
                break
            if not attempts_left or "Conflict" not in patched.stderr:
                raise codes.CLUSTER_UNREACHABLE.refusal(
                    f"Node {name} cannot be patched: {last_line(patched)}", "Run again."
                )


def confine(kubectl: Kubectl, daemon_sets: Sequence[str]) -> None:
    """The charts set no nodeSelector by default, so Helm, Flux and Argo CD leave this one alone."""
    patch = json.dumps({"spec": {"template": {"spec": {"nodeSelector": {STANDALONE: "true"}}}}})
    for namespace, _, name in (daemon_set.partition("/") for daemon_set in daemon_sets):
        options = (f"--namespace={namespace}", "--type=merge", f"--field-manager={FIELD_MANAGER}")
        kubectl.run("patch", "daemonset", name, *options, "-p", patch)


def _patch(kubectl: Kubectl, name: str, change: Object) -> Object:
    patch: Object = {"metadata": {"labels": change["labels"], "annotations": change.get("annotations", {})}}
    replaced = [
        (taint["key"], taint["effect"]) for key in ("add_taints", "remove_taints") for taint in change.get(key, [])
    ]
    if replaced:
        # Taints are one list, so a patch must not overwrite another writer's change to it.
        node = kubectl.get("node", name)
        kept = [taint for taint in node["spec"].get("taints", []) if (taint["key"], taint["effect"]) not in replaced]
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
        patch["spec"] = {"taints": kept + change["add_taints"]}
    return patch
