"""A cluster of given objects, behind a session, that notes what is read from it."""

import json

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.requests import Session

from .stateful_api import StatefulApi


def cordoned_by(manager: str) -> list[dict]:
    """A Node's managedFields."""
    return [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]


class StatefulServer(StatefulApi):
    resources = ("nodes", "pods", "daemonsets.apps", "resourceslices.resource.k8s.io")

    def __init__(self, monkeypatch, *objects) -> None:
        super().__init__(monkeypatch, *objects)
        self.session = Session(self, None, None, False)
        # The kind and name of every object that a `get` has returned.
        self.served: set[tuple[str, str]] = set()
        for item in self.objects:
            item["metadata"].setdefault("resourceVersion", "1")

    def names_served(self, kind: str) -> set[str]:
        return {name for each, name in self.served if each == kind}

    def _get(self, options, what=None, name=None):
        done = super()._get(options, what, name)
        found = json.loads(done.stdout or '{"items": []}')
        self.served |= {(each["kind"], each["metadata"]["name"]) for each in found.get("items", [found])}
        return done
