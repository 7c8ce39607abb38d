"""The one place that runs kubectl."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from .._common.codes import cluster as codes
from .._common.host import NOT_FOUND, Completed, Host
from .._common.redact import redact
from .._common.temporary import needing_room
from .credentials import connection
from .listing import items_in

Object = dict[str, Any]

_TIMEOUT = 120
# A kuberc file changes commands' defaults. With the suggested one, `delete` asks, deletes nothing and exits with 0.
_ENVIRONMENT = {"KUBERC": "off"}


class Kubectl:
    def __init__(self, host: Host, kubeconfig: str | None, context: str | None) -> None:
        self._host = host
        kubeconfig, context = connection(kubeconfig, context)
        self._argv = ["kubectl"]
        self._argv += [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
        self._argv += [f"--context={context}"] if context else []

    def attempt(self, *arguments: str, timeout: float = _TIMEOUT) -> Completed:
        return self._host.run([*self._argv, *arguments], timeout=timeout, env=_ENVIRONMENT)

    def run(self, *arguments: str) -> str:
        completed = self.attempt(*arguments)
        _require_success(completed, arguments)
        return completed.stdout

    def send(self, objects: Sequence[Object], *arguments: str) -> str:
        completed = self.offer(objects, *arguments)
        _require_success(completed, arguments)
        return completed.stdout

    def offer(self, objects: Sequence[Object], *arguments: str) -> Completed:
        """Attempt a command on these manifests, which stay off the command line."""
        return self.offer_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}), *arguments)

    def offer_text(self, manifests: str, *arguments: str) -> Completed:
        with needing_room("manifests"), tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(manifests)
            file.flush()
            return self.attempt(*arguments, f"--filename={file.name}")

    def get(self, *arguments: str) -> Object:
        return dict(json.loads(self.run("get", *arguments, "--output=json")))

    def find(self, *arguments: str) -> Object | None:
        text = self.run("get", *arguments, "--ignore-not-found", "--output=json")
        return dict(json.loads(text)) if text.strip() else None

    def items(self, *arguments: str) -> list[Object]:
        """In one request for each kind; by default kubectl makes one for every 500 objects."""
        return list(self.get(*arguments, "--chunk-size=0")["items"])

    def each(self, kind: str, namespace: str | None = None, fields: str | None = None) -> Iterator[Object]:
        """All of a core kind in one request, with only one in memory. `kubectl get` needs many times their JSON."""
        if self.server_has_path:
            scope = f"--namespace={namespace}" if namespace else "--all-namespaces"
            yield from self.items(kind, scope, f"--field-selector={fields or ''}", "--show-managed-fields")
            return
        path = f"/api/v1/namespaces/{namespace}/{kind}" if namespace else f"/api/v1/{kind}"
        query = f"?{urlencode({'fieldSelector': fields})}" if fields else ""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as answer:
            completed = self._host.run_into(answer, [*self._argv, "get", "--raw", path + query], _TIMEOUT, _ENVIRONMENT)
            _require_success(completed, ("get", kind))
            answer.seek(0)
            try:
                yield from items_in(answer)
            except ValueError as error:
                _require_success(Completed(1, stderr=str(error)), ("get", kind))

    @cached_property
    def server_has_path(self) -> bool:
        """Before 1.34 `--raw` drops it, and behind Rancher would ask another cluster."""
        server = self.attempt("config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}").stdout
        return "/" in server.rpartition("://")[2].rstrip("/")

    def pods_on(self, node: str) -> list[Object]:
        return self.items("pods", "--all-namespaces", f"--field-selector=spec.nodeName={node}")


def _require_success(completed: Completed, arguments: Sequence[str]) -> None:
    if completed.rc == NOT_FOUND:
        raise codes.CLUSTER_UNREACHABLE.refusal(
            "kubectl is not installed on the host that reaches the cluster.",
            "Install it there, or name a host that has it in gpufleet_kubectl_host.",
        )
    if not completed.ok:
        raise codes.CLUSTER_UNREACHABLE.refusal(
            f"`kubectl {' '.join(arguments[:2])}` failed: {last_line(completed)}",
            "Check gpufleet_kubectl_host, gpufleet_kubeconfig, gpufleet_kube_context and the account's rights.",
        )


def last_line(completed: Completed) -> str:
    return redact(completed.output.rpartition("\n")[2])
