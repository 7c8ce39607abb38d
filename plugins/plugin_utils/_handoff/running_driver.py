"""The driver that the operator runs, and the one that it is told to run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._cluster.snapshot import Cluster, DriverObject, KubeNode, Operand
from ...module_utils._common.codes import node as codes
from ...module_utils._common.value_tree import get
from ...module_utils._node.kernel import natural_order
from .._settings.handoff import StackSettings
from .member import OPERATOR, Placed


def driver_object(cluster: Cluster, node: KubeNode) -> DriverObject | None:
    """The chart's default object selects every Node, but yields to any other."""
    selecting = [each for each in _objects_in_use(cluster) if node.name in each.node_set]
    return min(selecting, key=lambda each: "default" in each.settings, default=None)


def configured_version(cluster: Cluster, node: KubeNode) -> str:
    """Empty where the operator is told to run no driver on the Node."""
    if selecting := driver_object(cluster, node):
        return selecting.source.version
    policy = cluster.policy
    return policy.setup.driver.version if policy and policy.driver and not policy.driver_objects else ""


def runs_other_version(pod: Operand, version: str) -> bool:
    """A webhook may have rewritten the registry, or put a digest for the tag, so only like is compared with like."""
    name, __, digest = pod.image.partition("@")
    if "sha256:" in version:
        return bool(digest) and not version.endswith(digest)
    tag = name.rpartition("/")[2].partition(":")[2]
    return bool(tag and version) and not f"{tag}-".startswith(f"{version}-")


def with_users_driver(desired: StackSettings) -> StackSettings:
    """The user's values are merged last, and so outrank the variables."""
    version, module_type = (get(desired.values, f"driver.{key}") for key in ("version", "kernelModuleType"))
    return replace(
        desired,
        driver_version=str(version) if version else desired.driver_version,
        driver_module_type=module_type
        if module_type in ("auto", "open", "proprietary")
        else desired.driver_module_type,
    )


def versions_to_keep(fleet: Sequence[Placed], cluster: Cluster, desired: StackSettings) -> list[str]:
    """Oldest first, and none if a version is named. The release's own count, so that an upgrade is not reversed."""
    if desired.driver_version or get(desired.values, "driver.version"):
        return []
    objects, policy = _objects_in_use(cluster), cluster.policy
    ours = [each for each in objects if each.ours] or objects
    versions = {each.source.version for each in ours}
    if policy and policy.driver and not policy.driver_objects:
        versions = {policy.setup.driver.version}
    precompiled = get(desired.values, "driver.usePrecompiled", desired.driver_precompiled)
    digests = {version for version in versions if "sha256:" in version}
    usable = {version for version in versions - digests if "." in version or (version and precompiled)}
    # A digest or a precompiled driver's branch names no full version, but the loaded module does.
    if any(versions) and not usable and not (digests and any(name.startswith("driver") for name in desired.digests)):
        loaded = {each.member.driver_version for each in fleet if each.member.driver == OPERATOR}
        usable = set(filter(None, loaded)) or versions
    return sorted(usable, key=natural_order)


def refuse_several_versions(versions: Sequence[str]) -> None:
    if len(versions) > 1:
        raise codes.SETTING_INVALID.refusal(
            f"The operator runs drivers {', '.join(versions)}, and its values can keep only one.",
            "Name the one to run in operator_handoff_driver_version.",
        )


def _objects_in_use(cluster: Cluster) -> list[DriverObject]:
    policy = cluster.policy
    return cluster.driver_objects if policy is None or policy.driver_objects else []
