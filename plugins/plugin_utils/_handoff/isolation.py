"""Keep pods to their own GPUs: have the toolkits ignore NVIDIA_VISIBLE_DEVICES in unprivileged containers.

The allocator must stop using the variable first, and then the pods that it has served must go.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._cluster import marks, snapshot
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._runtimes.variable_users import VariableUsers
from .._reports.tables import abridge
from .._settings.handoff import StackSettings
from . import labels
from .driver_upgrade import is_current
from .layers import is_at_least
from .member import HOST, OPERATOR, Member, Placed, hosts_of

_VARIABLE, _MOUNTS = "envvar", "volume-mounts"


def open_finding(remedy: str, why: str = "") -> Finding:
    return codes.GPUS_NOT_ISOLATED.finding(
        f"A pod that asks for no GPU can take all of them through NVIDIA_VISIBLE_DEVICES. {why}".strip(), remedy
    )


def still_open() -> Finding:
    return open_finding("Run gpufleet.nvidia.handoff, which closes that or says what it waits for.")


def kept_open(reason: str) -> Finding:
    return open_finding("See docs/security.md for the settings that close it.", f"That is needed by {reason}.")


def list_strategy(fleet: Sequence[Placed], unread: Sequence[KubeNode], cluster: Cluster, desired: StackSettings) -> str:
    """For the standalone plugin. One that has left the variable stays as it is, whatever node joins."""
    plugins = (each for each in cluster.components if each.role == snapshot.DEVICE_PLUGIN and not each.is_operand)
    running = next((each.list_strategy for each in plugins), None)
    if running and _VARIABLE not in running:
        return running
    runtimes = [placed.member.runtime for placed in fleet if placed.member.runs_containers]
    if any(map(labels.is_gpu_node, unread)) or any(each.cdi_enabled is None for each in runtimes):
        return _VARIABLE
    if not all(each.cdi_enabled for each in runtimes):
        # Where `site` is yet to turn CDI on, the better strategy is worth the wait.
        may_mount = desired.delivery == "helm" or all(placed.member.accepts_mounts for placed in fleet)
        return _MOUNTS if may_mount and not all(each.supports_cdi for each in runtimes) else _VARIABLE
    is_new = all(is_at_least(each.version or "1.7.2", "1.7.2") for each in runtimes)
    return "cdi-cri" if is_new and is_at_least(cluster.version, "1.29") else "cdi-annotations"


def operators_obstacle(
    fleet: Sequence[Placed], unread: Sequence[KubeNode], cluster: Cluster, desired: StackSettings
) -> Finding | None:
    """Why the operator's toolkit stays open for now. One setting serves all of its nodes, and restarts its pods."""
    if cluster.policy and cluster.policy.strict_devices:
        return None
    served = [each for each in fleet if each.member.runs_containers and each.member.toolkit != HOST]
    running = [each for each in served if each.member.toolkit == OPERATOR]
    if old := [each for each in served if not each.member.runtime.supports_cdi]:
        return open_finding("Upgrade it to containerd 1.7.", f"The runtime of {hosts_of(old)} has no CDI.")
    if others := [node.name for node in unread if _has_operators_toolkit(node, cluster)]:
        return open_finding("Run on all GPU hosts at once.", f"This run has not read Node {abridge(others)}.")
    if users := [name for each in running for name in each.member.variable_users.names]:
        return open_finding("Run again once they have ended or been replaced.", f"It is in use by {abridge(users)}.")
    if plugin := next(filter(None, (old_plugin(cluster, each.node) for each in running)), None):
        return plugin
    if desired.delivery == "helm" and not all(each.member.allow_restart for each in running):
        return open_finding(
            "Run again with gpufleet_allow_restart=true.", "Closing that restarts the operator's toolkit pods."
        )
    return None


def _has_operators_toolkit(node: KubeNode, cluster: Cluster) -> bool:
    return any("container-toolkit" in pod.app for pod in cluster.operands_on(node.name))


def is_open(member: Member) -> bool:
    """Of a host's own toolkit, unless the user has chosen so."""
    return member.runs_containers and member.toolkit == HOST and not (member.strict_devices or member.keeps_open)


def users_of(placed: Placed, cluster: Cluster) -> VariableUsers:
    """But for the device plugin itself, which the release replaces."""
    users = placed.member.variable_users
    plugins = {pod.name for pod in cluster.operands_on(placed.node.name) if pod.needs_variable is not False}
    return replace(users, unallocated=[name for name in users.unallocated if name not in plugins])


def old_plugin(cluster: Cluster, node: KubeNode) -> Finding | None:
    """For a release whose values do without the variable. Beside the operator, the standalone plugin is not ours."""
    pods = [
        pod.name
        for pod in cluster.operands_on(node.name)
        if pod.needs_variable
        or (pod.needs_variable is None and (marks.STANDALONE in node.labels or not is_current(cluster, pod)))
    ]
    if not pods:
        return None
    return open_finding("Run again once that pod is replaced.", f"Device plugin pod {pods[0]} still depends on it.")
