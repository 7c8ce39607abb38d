"""An invented cluster that also keeps what a rollout writes: Nodes' patches, the Lease and Events."""

import json
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.requests import Session
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from .api_server import ApiServer

RESOURCES = "nodes pods daemonsets.apps resourceslices.resource.k8s.io"


def merge(target: dict, patch: dict) -> None:
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


def cordoned_by(manager: str) -> list[dict]:
    """A Node's managedFields."""
    return [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]


class StatefulServer(ApiServer):
    def __init__(self, monkeypatch, *objects) -> None:
        super().__init__(monkeypatch, *objects)
        self.session = Session(self, None, None, False)
        # The kind and name of every object that a `get` has returned.
        self.served: set[tuple[str, str]] = set()
        for item in self.objects:
            item["metadata"].setdefault("resourceVersion", "1")

    def named(self, kind: str, name: str) -> dict | None:
        return next((each for each in self.of_kind(kind) if each["metadata"]["name"] == name), None)

    def names_served(self, kind: str) -> set[str]:
        return {name for each, name in self.served if each == kind}

    def run(self, argv, timeout=60, env=None) -> Completed:
        version = json.dumps({"serverVersion": {"gitVersion": "v1.34.3"}})
        fixed = {"version": version, "api-versions": "v1 apps/v1", "api-resources": RESOURCES}
        return Completed(0, fixed[argv[1]]) if argv[1] in fixed else super().run(argv)

    def _get(self, options, what, name=None):
        if name:
            items = list(filter(None, [self.named(what, name)]))
            text = json.dumps(items[0]) if items else ""
        else:
            selector = options.get("selector", "")
            must_exist = selector and "=" not in selector
            items = json.loads(super()._get({**options, "selector": ""} if must_exist else options, what).stdout)[
                "items"
            ]
            items = [each for each in items if not must_exist or selector in each["metadata"]["labels"]]
            text = json.dumps({"items": items})
        self.served |= {(each["kind"], each["metadata"]["name"]) for each in items}
        return Completed(0, text)

    def _patch(self, options, kind, name):
        item, patch = self.named(kind, name), json.loads(options["patch"])
        merge(item, patch)
        if "unschedulable" in patch["spec"]:
            item["metadata"]["managedFields"] = (
                cordoned_by(options["field-manager"]) if item["spec"].get("unschedulable") else []
            )
        return Completed(0)

    def _create(self, options):
        (item,) = json.loads(Path(options["filename"]).read_text())["items"]
        self.objects = [
            each for each in self.objects if each is not self.named(item["kind"].lower(), item["metadata"]["name"])
        ]
        self.objects.append(item)
        return Completed(0)

    _replace = _create

    def _delete(self, options, *__):
        return Completed(0)
