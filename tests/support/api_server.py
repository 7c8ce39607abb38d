"""An invented cluster behind kubectl, in its formats. Time passes only while the product sleeps."""

import copy
import json
import re
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.kubectl import Kubectl
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host

GPU = "nvidia.com/gpu"
READY = [{"type": "Ready", "status": "True"}]


def node(name, labels=(), taints=(), cordoned=False, ready=True, **allocatable):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": dict(labels)},
        "spec": {"taints": list(taints), "unschedulable": cordoned},
        "status": {
            "nodeInfo": {"bootID": f"boot-{name}"},
            "conditions": READY if ready else [],
            "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110", GPU: "1", **allocatable},
        },
    }


def pod(name, on, namespace="ml", labels=(), wants=(), ready=True, **spec):
    """Of the ReplicaSet that its name has before the last dash."""
    owner = {"kind": "ReplicaSet", "name": name.rpartition("-")[0], "controller": True}
    container = {"name": "main", "resources": {"requests": dict(wants), "limits": dict(wants)}}
    metadata = {"namespace": namespace, "name": name, "uid": name, "labels": dict(labels), "ownerReferences": [owner]}
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": on, "containers": [container], **spec},
        "status": {"phase": "Running", "conditions": READY if ready else []},
    }


def ended(name, code=0):
    return {"name": name, "ready": False, "imageID": "x", "state": {"terminated": {"exitCode": code}}}


class ApiServer(Host):
    def __init__(self, monkeypatch, *objects) -> None:
        super().__init__()
        self.objects = list(objects)
        self.address = "https://cluster.example:6443"
        self.forbidden: set[str] = set()
        self.created: list[dict] = []
        self.commands: list[list[str]] = []
        self.now = 0.0
        self.kubectl = Kubectl(self, None, None)
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "sleep", self._sleep)

    def admit(self, item) -> str | None:
        """May change the object. Returns kubectl's line for a denial, with {} where it names the file."""

    def start(self, item) -> dict:
        """The status that a new pod comes to."""
        return {"phase": "Succeeded", "containerStatuses": [ended(each["name"]) for each in item["spec"]["containers"]]}

    def evicted(self, item) -> None:
        """What its controller does."""

    def tick(self) -> None:
        """What happens as time passes."""

    def of_kind(self, plural):
        kinds = {re.sub("ies$", "y", name.partition(".")[0]).removesuffix("s") for name in plural.split(",")}
        return [each for each in self.objects if each["kind"].lower() in kinds]

    def run_into(self, stdout, argv, timeout, env=None) -> Completed:
        completed = self.run(argv)
        stdout.write(completed.stdout)
        return completed

    def run(self, argv, timeout=60, env=None) -> Completed:
        self.commands.append(list(argv))
        options = dict(each[2:].partition("=")[::2] for each in argv if each.startswith("--"))
        verb, *words = (each for each in argv[1:] if not each.startswith("--"))
        return getattr(self, f"_{verb}")(options, *words)

    def _sleep(self, seconds) -> None:
        self.now += seconds
        self.tick()

    def _config(self, options, *__):
        return Completed(0, self.address)

    def _logs(self, options, name):
        return Completed(0, f"said by {options['container']}\n")

    def _get(self, options, what):
        address = urlsplit(what)
        plural = address.path.rpartition("/")[2]
        if plural.split(",")[0] in self.forbidden:
            return Completed(1, stderr=f'Error from server (Forbidden): {plural} is forbidden: User "u" cannot list')
        fields = options.get("field-selector") or parse_qs(address.query).get("fieldSelector", [""])[0]
        terms = [term.split("=") for term in fields.split(",") if term]
        key, __, value = options.get("selector", "").partition("=")
        items = [
            each
            for each in self.of_kind(plural)
            if all((_field(each, path.rstrip("!")) == wanted) != path.endswith("!") for path, wanted in terms)
            and (not key or each["metadata"]["labels"].get(key) == value)
        ]
        return Completed(0, json.dumps({"items": items}))

    def _create(self, options):
        printed, errors = [], ["Warning: an invented remark of an admission policy"]
        for item in _manifests(options):
            for container in item["spec"].get("containers", []):
                resources = container.setdefault("resources", {})
                resources["limits"] = {name: str(amount) for name, amount in resources.get("limits", {}).items()}
                resources["requests"] = {**resources["limits"], **resources.get("requests", {})}
            if error := self.admit(item):
                errors.append(error.replace("{}", f'error when creating "{options["filename"]}"'))
                continue
            printed.append(json.dumps(item, indent=4))
            if options["dry-run"] != "server":
                self.created.append(copy.deepcopy(item))
                self.objects.append({**item, "status": self.start(item) if item["kind"] == "Pod" else {}})
        return Completed(len(errors) > 1, "\n".join(printed), "\n".join(errors))

    def _delete(self, options):
        doomed = [item["metadata"]["name"] for item in _manifests(options)]
        self.objects = [each for each in self.objects if each["metadata"]["name"] not in doomed]
        return Completed(0)

    def _drain(self, options, name):
        for item in [each for each in self.of_kind("pods") if each["spec"]["nodeName"] == name]:
            self.objects.remove(item)
            self.evicted(item)
        self._sleep(1)
        return Completed(0, f"node/{name} drained")


def _manifests(options):
    return json.loads(Path(options["filename"]).read_text())["items"]


def _field(item, path):
    part, __, name = path.partition(".")
    value = item.get(part, {}).get(name) or "" if name else item.get(part)
    return "true" if value is True else value


def webhook(**changes):
    hook = {
        "name": "check.example",
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"namespace": "policy", "name": "gate"}},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}],
    }
    return [
        {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "gate"}, "webhooks": [{**hook, **changes}]},
        {"kind": "Namespace", "metadata": {"name": "default", "labels": {"checked": "yes"}}},
        {"kind": "Service", "metadata": {"namespace": "policy", "name": "gate"}, "spec": {"selector": {"is": "gate"}}},
        pod("gate-1", "a", "policy", {"is": "gate"}),
    ]
