"""The cluster and helm, reached through the function that an action hands in."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import yaml

from ...module_utils._cluster.gpu_holders import GpuHolder
from ...module_utils._cluster.helm import Release
from ...module_utils._cluster.helm_charts import ChartOwners
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._cluster.trial_pods import Outcome
from ...module_utils._common.value_tree import plain
from .._handoff.source import ChartSource
from .._settings.node import FleetSettings
from .decode import decode
from .node import Result, ask


class ClusterAccess:
    """Whether its calls change anything depends on the check mode of `execute`."""

    def __init__(self, execute: Callable[[str, Result], Result], fleet: FleetSettings) -> None:
        self._execute = execute
        self._connection = {"kubeconfig": fleet.kubeconfig, "context": fleet.kube_context}
        self._ignored = list(fleet.ignored_daemonsets)
        # How long the test pods have taken.
        self.pod_seconds = 0.0

    def cluster(self) -> Cluster:
        return decode(Cluster, self.read()["cluster"])

    def read(self, *, gpu_pods: bool = False) -> Result:
        return self.ask("private_kube_read", ignored=self._ignored, gpu_pods=gpu_pods)

    def chart_owners(self, kinds: list[str]) -> ChartOwners:
        return decode(ChartOwners, self.ask("private_kube_read", chart_kinds=kinds)["chart_owners"])

    def gpu_holders(self, awaited: str) -> list[GpuHolder]:
        holders = self.ask("private_kube_read", gpu_holders={"awaited": awaited})["gpu_holders"]
        return [decode(GpuHolder, holder) for holder in holders]

    def require_rights(self, rights: list[dict[str, str]]) -> None:
        if rights:
            self.ask("private_kube_read", rights=rights)

    def release(self, source: ChartSource) -> tuple[Release | None, str | None]:
        """The installed release, and the version of a chart that is a path."""
        chart = source.arguments(None) if source.is_local else None
        reply = self.ask("private_helm_release", name=source.release, namespace=source.namespace, chart=chart)
        return decode(Release, reply["release"]), reply["chart_version"]

    def chart_defaults(self, source: ChartSource, version: str) -> dict[str, Any]:
        chart = source.arguments(version)
        reply = self.ask(
            "private_helm_release", name=source.release, namespace=source.namespace, chart=chart, defaults=True
        )
        return dict(yaml.safe_load(plain(reply["defaults"])) or {})

    def ensure_release(
        self,
        source: ChartSource,
        version: str,
        values: Any,
        timeout: int,
        capabilities: list[str],
        *,
        add: bool = False,
    ) -> Result:
        return self.ask(
            "private_helm_release",
            name=source.release,
            namespace=source.namespace,
            chart=source.arguments(version),
            version=version,
            values=json.dumps(values),
            timeout=timeout,
            capabilities=capabilities,
            add=add,
        )

    def deliver(self, objects: Sequence[Any], release: Callable[[], Result], unwanted: Sequence[Any] = ()) -> bool:
        """The chart's pods need the other objects, and NVIDIADriver objects need the chart's CRD."""
        late = [item for item in objects if item["kind"] == "NVIDIADriver"]
        changed = bool(self.ensure_objects([item for item in objects if item not in late], unwanted))
        changed = release()["changed"] or changed
        return bool(late and self.ensure_objects(late)) or changed

    def ensure_objects(self, wanted: Sequence[Any], unwanted: Sequence[Any] = ()) -> list[str]:
        if not (wanted or unwanted):
            return []
        return list(self.ask("private_kube_objects", wanted=json.dumps(wanted), unwanted=list(unwanted))["lines"])

    def run_pods(self, objects: Sequence[Any], selector: str, timeout: int) -> dict[str, Outcome]:
        return self._try_pods(objects, selector=selector, timeout=timeout)

    def dry_run_pods(self, objects: Sequence[Any]) -> dict[str, Outcome]:
        """Those that would be denied."""
        return self._try_pods(objects)

    def _try_pods(self, objects: Sequence[Any], **arguments: Any) -> dict[str, Outcome]:
        reply = self.ask("private_kube_trial", objects=list(objects), **arguments)
        self.pod_seconds += reply["waited"]
        return {name: Outcome(**outcome) for name, outcome in reply["outcomes"].items()}

    def ask(self, module: str, **arguments: Any) -> Result:
        return ask(self._execute, module, **arguments, **self._connection)
