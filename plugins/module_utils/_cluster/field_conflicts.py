"""The fields on which Helm 4 would fail: server-side apply refuses to change one that another field manager set.

A dry run would say the same, but not for a newer chart, whose fields the CRDs learn only during the upgrade.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._common.codes import handoff as codes
from .._common.findings import Finding
from .kubectl import Kubectl, Object
from .listing import objects_in

_HELM = ("helm", "Apply")
# The keys of a managedFields entry, down to one field: `f:NAME`, or `k:{...}` for an item of a list.
Path = tuple[str, ...]


@dataclass(frozen=True)
class Conflict:
    # Its place in managedFields.
    index: int
    manager: str
    fields: list[str]


def conflict_findings(kubectl: Kubectl, manifests: str, namespace: str, way_to_keep: str) -> list[Finding]:
    """`manifests` is what helm rendered. An object that cannot be read, such as one of a new kind, has no conflict."""
    scope = (f"--namespace={namespace}", "--output=json")
    # kubectl turns the YAML into JSON, since a module has no YAML library.
    wanted = list(
        objects_in(kubectl.offer_text(manifests, "create", "--dry-run=client", "--validate=false", *scope).stdout)
    )
    live = objects_in(kubectl.offer(wanted, "get", "--ignore-not-found", "--show-managed-fields", *scope).stdout)
    by_identity = {_identity(item, namespace): item for item in wanted}
    return [
        _finding(item, found, way_to_keep)
        for item in live
        if (found := conflicts(item, by_identity.get(_identity(item, namespace), {})))
    ]


def conflicts(live: Object, wanted: Object) -> list[Conflict]:
    entries = live["metadata"].get("managedFields", [])
    paths = [list(_paths(entry.get("fieldsV1", {}))) for entry in entries]
    parents = {path[:length] for owned in paths for path in owned for length in range(len(path))}
    found = []
    for index, (entry, owned) in enumerate(zip(entries, paths)):
        fields = [_spelt(path) for path in owned if path not in parents and _differs(live, wanted, path)]
        if fields and (entry.get("manager"), entry.get("operation")) != _HELM:
            found.append(Conflict(index, entry.get("manager", ""), fields))
    return found


def _paths(fields: Object, parent: Path = ()) -> Iterator[Path]:
    for key, children in fields.items():
        if key.startswith(("f:", "k:")):
            yield (*parent, key)
            yield from _paths(children, (*parent, key))


def _differs(live: Object, wanted: Object, path: Path) -> bool:
    """Two managers may share a field while they agree, and whoever made an empty mapping has no say over its keys."""
    present, applied = _at(live, path), _at(wanted, path)
    return applied is not None and present not in (applied, {}, None)


def _at(value: Any, path: Path) -> Any:
    for key in path:
        if key.startswith("f:"):
            value = value.get(key[2:]) if isinstance(value, dict) else None
        else:
            identity = json.loads(key[2:]).items()
            value = next((item for item in value or () if identity <= item.items()), None)
    return value


def _spelt(path: Path) -> str:
    parts = (
        f".{key[2:]}" if key[0] == "f" else f"[{','.join(map(str, json.loads(key[2:]).values()))}]" for key in path
    )
    return "".join(parts).removeprefix(".")


def _identity(item: Object, default_namespace: str) -> tuple[str, str, str]:
    return item["kind"], item["metadata"].get("namespace") or default_namespace, item["metadata"]["name"]


def _finding(item: Object, found: Sequence[Conflict], way_to_keep: str) -> Finding:
    """It names no value, since an `env` list may hold a password."""
    kind, name, namespace = item["kind"], item["metadata"]["name"], item["metadata"].get("namespace")
    patch = [
        step
        for each in reversed(found)
        for step in (
            {"op": "test", "path": f"/metadata/managedFields/{each.index}/manager", "value": each.manager},
            {"op": "remove", "path": f"/metadata/managedFields/{each.index}"},
        )
    ]
    command = ["kubectl", "patch", kind.lower(), name, *(["-n", namespace] if namespace else []), "--type=json"]
    fields = "; ".join(f"{', '.join(each.fields)} (set by {each.manager})" for each in found)
    return codes.FIELD_CONFLICT.finding(
        f"{kind} {name} was changed outside Helm, and Helm 4 would fail on these fields: {fields}.",
        f"To keep their values, {way_to_keep}. To let Helm overwrite them, run: "
        + shlex.join([*command, "-p", json.dumps(patch, separators=(",", ":"))]),
    )
