"""Tell the operator which driver to run, and change nothing else of its values."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ...module_utils._cluster.helm import ReleaseChange
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes.migration import VALUES_PENDING
from ...module_utils._common.findings import Finding
from .._charts import gitops
from .._clients.cluster import ClusterClient
from .._handoff.member import Member
from .._handoff.objects import needed_rights
from .._handoff.running_driver import driver_object
from .._handoff.source import capabilities
from .._settings.handoff import StackSettings
from .preparation import ValuesOwner, values_owner

FILE = "upgrade-values.yaml"


@dataclass(frozen=True)
class VersionChange:
    cluster: Cluster
    owner: ValuesOwner
    desired: StackSettings
    # The NVIDIADriver objects of the run's Nodes that somebody else has written.
    theirs: list[str]

    @classmethod
    def of(
        cls,
        members: Iterable[Member],
        nodes: Collection[str],
        cluster: Cluster,
        desired: StackSettings,
        access: ClusterClient,
    ) -> VersionChange:
        serving = filter(None, (driver_object(cluster, node) for node in cluster.nodes if node.name in nodes))
        # Before 26.7, only its name tells the chart's own.
        theirs = {each.name for each in serving if not (each.ours or "default" in (each.name, *each.settings))}
        return cls(cluster, values_owner(members, cluster, desired, access), desired, sorted(theirs))

    @property
    def by_hand(self) -> bool:
        return self.owner.by_hand or bool(self.theirs)

    def check(self, access: ClusterClient, version: str) -> None:
        """`access` must be in check mode."""
        if self.by_hand and not self.desired.output_dir:
            raise node_codes.SETTING_INVALID.refusal(
                f"The operator's values are applied by {self.owner.name}, so they must be written to a directory.",
                "Set operator_handoff_output_dir.",
            )
        if not self.by_hand:
            self._release(access, version)
            objects = [
                {"kind": "NVIDIADriver", "apiVersion": "nvidia.com/v1alpha1", "metadata": {"name": name}}
                for name in self._ours
            ]
            namespace = self.owner.source.namespace
            access.require_rights(needed_rights(namespace, release=True, objects=objects, nodes=True, drains=True))

    def deliver(self, access: ClusterClient, version: str) -> None:
        self._release(access, version)
        access.set_driver_version(self._ours, version)

    def files(self, version: str) -> dict[str, str]:
        return {FILE: gitops.values_file({"driver": {"version": version}})}

    def pending(self, version: str) -> Finding:
        names = ", ".join([*self._ours, *self.theirs])
        objects = f", set spec.version of NVIDIADriver {names}" if names else ""
        return VALUES_PENDING.finding(
            f"{self.desired.output_dir} has {FILE} with driver {version}, for {self.owner.name} to apply. "
            "The operator's own upgrade is kept off the nodes.",
            f"Merge it into the operator's values{objects}, wait until that is live, and run gpufleet.nvidia.upgrade "
            f"with operator_handoff_driver_version={version}.",
        )

    @property
    def _ours(self) -> list[str]:
        return [each.name for each in self.cluster.driver_objects if each.ours]

    def _release(self, access: ClusterClient, version: str) -> ReleaseChange:
        owner, known = self.owner, capabilities(self.cluster.version, self.cluster.api_versions)
        values = {"driver": {"version": version}}
        return access.ensure_release(
            owner.source, owner.running_version(self.desired), values, self.desired.timeout, known, add=True
        )
