"""An API server that also keeps Nodes, with merge patches, versions and field managers, and the Lease."""

import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from .api_server import ApiServer

_CONFLICT = Completed(1, stderr="Error from server (Conflict): the object has been modified")


class StatefulApi(ApiServer):
    resources = ("nodes", "pods", "daemonsets.apps", "clusterpolicies.nvidia.com")

    def __init__(self, monkeypatch, *objects) -> None:
        super().__init__(monkeypatch, *objects)
        self.is_down = False
        self.events: list[dict] = []
        self.evictions: list[str] = []

    def written(self) -> None:
        """What follows each write."""

    def named(self, kind, name):
        return next((each for each in self.of_kind(kind) if each["metadata"]["name"] == name), None)

    def pods_on(self, node):
        return [each for each in self.of_kind("pods") if each["spec"].get("nodeName") == node]

    def merge(self, name, patch, manager) -> None:
        node = self.named("node", name)
        was_cordoned = node["spec"].get("unschedulable")
        _merge(node, patch)
        if (is_cordoned := node["spec"].get("unschedulable")) != was_cordoned:
            entry = {"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
            node["metadata"]["managedFields"] = [entry] if is_cordoned else []
        _raise_version(node)
        self.written()

    def run(self, argv, timeout=60, env=None) -> Completed:
        if self.is_down and "config" not in argv:
            return Completed(1, stderr="The connection to the server cluster.example:6443 was refused")
        if "api-versions" in argv:
            return Completed(0, "v1\napps/v1\nnvidia.com/v1\n")
        return Completed(0, "\n".join(self.resources)) if "api-resources" in argv else super().run(argv)

    def _version(self, options):
        return Completed(0, json.dumps({"serverVersion": {"gitVersion": "v1.34.3"}}))

    def _get(self, options, what=None, name=None):
        if what is None:
            found = (self.named(each["kind"].lower(), each["metadata"]["name"]) for each in _manifests(options))
            return Completed(0, json.dumps({"items": list(filter(None, found))}))
        if name is None:
            return Completed(0, json.dumps({"items": self._listed(options, what)}))
        if (item := self.named(what, name)) is None:
            return Completed(0) if "ignore-not-found" in options else Completed(1, stderr="Error (NotFound)")
        hidden = {} if "show-managed-fields" in options else {"managedFields": []}
        return Completed(0, json.dumps({**item, "metadata": {**item["metadata"], **hidden}}))

    def _listed(self, options, what):
        address = urlsplit(what)
        *scope, plural = address.path.split("/")
        namespace = scope[-1] if "namespaces" in scope else options.get("namespace")
        fields = options.get("field-selector") or parse_qs(address.query).get("fieldSelector", [""])[0]
        terms = [term.split("=") for term in fields.split(",") if term]
        key, __, value = options.get("selector", "").partition("=")
        return [
            each
            for each in self.of_kind(plural)
            if all((_field(each, path.rstrip("!")) == wanted) != path.endswith("!") for path, wanted in terms)
            and namespace in (None, each["metadata"].get("namespace"))
            and (not key or (key in (labels := each["metadata"].get("labels", {})) and value in ("", labels[key])))
        ]

    def _patch(self, options, __, name):
        patch, version = json.loads(options["patch"]), self.named("node", name)["metadata"]["resourceVersion"]
        if patch["metadata"].get("resourceVersion", version) != version:
            return _CONFLICT
        self.merge(name, patch, options["field-manager"])
        return Completed(0)

    def _create(self, options):
        items = _manifests(options)
        if items[0]["kind"] == "SelfSubjectAccessReview":
            return Completed(0, "true " * len(items))
        if items[0]["kind"] == "Event":
            self.events += items
            return Completed(0)
        if items[0]["kind"] != "Lease":
            return super()._create(options)
        if self.of_kind("leases"):
            return Completed(1, stderr="Error from server (AlreadyExists)")
        return self._store(items[0])

    def _replace(self, options):
        (lease,), (old,) = _manifests(options), self.of_kind("leases")
        if lease["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"]:
            return _CONFLICT
        self.objects.remove(old)
        return self._store(lease)

    def _store(self, item):
        _raise_version(item)
        self.objects.append(item)
        self.written()
        return Completed(0)

    def _delete(self, options, what=None, name=None):
        if what is None:
            return super()._delete(options)
        for item in [self.named(what, name)] if name else self._listed(options, what):
            self.objects.remove(item)
            self.written()
        return Completed(0)

    def _drain(self, options, name):
        """Like kubectl, it cordons first."""
        if not self.named("node", name)["spec"].get("unschedulable"):
            self.merge(name, {"spec": {"unschedulable": True}}, "kubectl")
        for pod in self.pods_on(name):
            if all(owner["kind"] != "DaemonSet" for owner in pod["metadata"].get("ownerReferences", [])):
                self.objects.remove(pod)
                self.evictions.append(pod["metadata"]["name"])
                self.written()
        return Completed(0, f"node/{name} drained")


def _manifests(options):
    return json.loads(Path(options["filename"]).read_text())["items"]


def _raise_version(item) -> None:
    item["metadata"]["resourceVersion"] = str(int(item["metadata"].get("resourceVersion", 0)) + 1)


def _merge(target, patch) -> None:
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


def _field(item, path) -> str:
    for key in path.split("."):
        item = (item or {}).get(key)
    return "true" if item is True else item or ""
