"""Tell the operator which driver to run, and change nothing else of its values."""

from __future__ import annotations

from collections.abc import Iterable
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
from .._handoff.source import capabilities
from .._settings.handoff import StackSettings
from .preparation import ValuesOwner, values_owner

FILE = "upgrade-values.yaml"


@dataclass(frozen=True)
class VersionChange:
    cluster: Cluster
    owner: ValuesOwner
    desired: StackSettings

    @classmethod
    def of(
        cls, members: Iterable[Member], cluster: Cluster, desired: StackSettings, access: ClusterClient
    ) -> VersionChange:
        return cls(cluster, values_owner(members, cluster, desired, access), desired)

    @property
    def by_hand(self) -> bool:
        """Also where somebody else has written an NVIDIADriver."""
        objects = self.cluster.driver_objects
        return self.owner.by_hand or any(not (each.ours or "default" in each.settings) for each in objects)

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
        names = ", ".join(each.name for each in self.cluster.driver_objects if "default" not in each.settings)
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
