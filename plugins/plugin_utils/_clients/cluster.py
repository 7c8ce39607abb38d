"""The cluster and helm, as typed calls."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

import yaml

from ...module_utils._cluster import lease, requests
from ...module_utils._cluster.checkpoint import Checkpoint, Event, Passed
from ...module_utils._cluster.drain_check import DrainCheck, Needs
from ...module_utils._cluster.gpu_access import Offender
from ...module_utils._cluster.gpu_holders import GpuHolder
from ...module_utils._cluster.gpu_pods import GpuPod
from ...module_utils._cluster.helm import Release, ReleaseChange, WantedRelease
from ...module_utils._cluster.helm_charts import ChartOwners
from ...module_utils._cluster.kubectl import Object
from ...module_utils._cluster.losses import DrainRules
from ...module_utils._cluster.package_probe import Answer
from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._cluster.snapshot import Cluster, Discovery, KubeNode
from ...module_utils._cluster.trial_pods import Outcome
from ...module_utils._common.codes.handoff import HELM_FAILED
from ...module_utils._common.value_tree import plain

if TYPE_CHECKING:
    from .._handoff.source import ChartSource

P = ParamSpec("P")
R = TypeVar("R")
# Carries out one of `requests` with these arguments, and returns its reply.
Send = Callable[[Callable[..., Any], tuple[Any, ...]], Any]


class ClusterClient:
    """Whether its calls change anything depends on the check mode of `send`."""

    def __init__(self, send: Send, ignored: Sequence[str] = (), only: str | None = None) -> None:
        self._send, self._ignored, self._only = send, list(ignored), only
        self._known: Discovery | None = None
        # How long the test pods have taken.
        self.pod_seconds = 0.0

    def around(self, node: str) -> ClusterClient:
        """One whose `cluster` holds no other Node, and so costs the same in a cluster of any size."""
        return ClusterClient(self._send, self._ignored, node)

    def cluster(self) -> Cluster:
        found = self._call(requests.read_cluster, self._ignored, self._only, self._known)
        # A fleet's steps may bring new kinds of objects. One node's do not.
        self._known = Discovery(found.version, found.resources, found.api_versions) if self._only else None
        return found

    def nodes(self) -> list[KubeNode]:
        return self._call(requests.read_nodes)

    def gpu_pods(self) -> list[GpuPod]:
        return self._call(requests.read_gpu_pods)

    def offenders(self, exempt: list[str]) -> list[Offender]:
        return self._call(requests.read_offenders, exempt)

    def chart_owners(self, kinds: list[str]) -> ChartOwners:
        return self._call(requests.read_chart_owners, kinds)

    def gpu_holders(self, awaited: str) -> list[GpuHolder]:
        return self._call(requests.read_gpu_holders, awaited)

    def config_map(self, namespace: str, name: str) -> dict[str, str]:
        """Empty if there is none."""
        return self._call(requests.read_config_map, namespace, name)

    def neighbour_at_work(self, node: str) -> str | None:
        return self._call(requests.read_neighbour, node)

    def unfinished_pods(self, node: str, rules: DrainRules) -> list[str]:
        return self._call(requests.read_unfinished_pods, node, rules)

    def drain_checks(self, rules_by_node: Mapping[str, DrainRules], needs: Needs) -> dict[str, DrainCheck]:
        return self._call(requests.check_drains, dict(rules_by_node), needs) if rules_by_node else {}

    def require_rights(self, rights: list[dict[str, str]]) -> None:
        if rights:
            self._call(requests.require_rights, rights)

    def release(self, source: ChartSource) -> tuple[Release | None, str | None]:
        """The installed release, and the version of a chart that is a path."""
        release = self._call(requests.read_release, source.release, source.namespace)
        return release, self.chart_version(source) if source.is_local else None

    def chart_version(self, source: ChartSource) -> str:
        return self._call(requests.read_chart_version, source.release, source.namespace, source.arguments(None))

    def chart_defaults(self, source: ChartSource, version: str) -> dict[str, Any]:
        text = self._call(requests.read_chart_defaults, source.release, source.namespace, source.arguments(version))
        try:
            return dict(yaml.safe_load(plain(text)) or {})
        except yaml.YAMLError as error:
            raise HELM_FAILED.refusal(
                f"The values of chart {version} cannot be read: {getattr(error, 'problem', error)}.",
                "Check operator_handoff_chart.",
            ) from None

    def ensure_release(
        self,
        source: ChartSource,
        version: str,
        values: Mapping[str, Any],
        timeout: int,
        capabilities: list[str],
        *,
        add: bool = False,
    ) -> ReleaseChange:
        wanted = WantedRelease(source.arguments(version), version, json.dumps(values), timeout, capabilities, add)
        return self._call(requests.ensure_release, source.release, source.namespace, wanted)

    def deliver(
        self, objects: Sequence[Object], release: Callable[[], ReleaseChange], unwanted: Sequence[Object] = ()
    ) -> bool:
        """The chart's pods need the other objects, and NVIDIADriver objects need the chart's CRD."""
        late = [item for item in objects if item["kind"] == "NVIDIADriver"]
        changed = bool(self.ensure_objects([item for item in objects if item not in late], unwanted))
        changed = release().changed or changed
        return bool(late and self.ensure_objects(late)) or changed

    def ensure_objects(self, wanted: Sequence[Object], unwanted: Sequence[Object] = ()) -> list[str]:
        return self._call(requests.ensure_objects, plain(wanted), plain(unwanted)) if wanted or unwanted else []

    def set_driver_version(self, objects: list[str], version: str) -> None:
        """In these NVIDIADriver objects."""
        self._call(requests.set_driver_version, objects, version)

    def patch_nodes(self, patches: Mapping[str, NodePatch], confine: Sequence[str] = ()) -> bool:
        if patches or confine:
            self._call(requests.patch_nodes, dict(patches), list(confine))
        return bool(patches or confine)

    def run_pods(self, objects: Sequence[Object], selector: str, timeout: int) -> dict[str, Outcome]:
        started = time.monotonic()
        outcomes = self._call(requests.try_pods, plain(objects), selector, timeout)
        self.pod_seconds += time.monotonic() - started
        return outcomes

    def dry_run_pods(self, objects: Sequence[Object]) -> dict[str, Outcome]:
        """Those that would be denied."""
        return self._call(requests.try_pods, plain(objects), None, 0)

    def probe_packages(self, questions: Mapping[str, Object], selector: str, timeout: int) -> dict[str, Answer]:
        return self._call(requests.probe_packages, plain(questions), selector, timeout)

    def take_slots(self, desired: lease.SlotRequest) -> lease.Answer:
        return self._call(requests.take_slots, desired)

    def free_slots(self, desired: lease.SlotRequest, *, failed: bool = False) -> None:
        self._call(requests.free_slots, desired, failed)

    def pass_checkpoint(
        self, wanted: Checkpoint, slot: lease.SlotRequest | None = None, event: Event | None = None
    ) -> Passed:
        return self._call(requests.pass_checkpoint, wanted, slot, event)

    def leave(self, node: str, event: Event | None) -> KubeNode:
        """Returns the Node as it is left."""
        return self._call(requests.leave_node, node, event)

    def _call(self, request: Callable[Concatenate[requests.Session, P], R], *args: P.args, **__: P.kwargs) -> R:
        return cast("R", self._send(request, args))
