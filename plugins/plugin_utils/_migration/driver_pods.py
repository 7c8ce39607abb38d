"""The operator's driver pods, as an upgrade checks and replaces them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...module_utils._cluster.checkpoint import Checkpoint
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes.handoff import OPERAND_NOT_READY
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.remedies import READ_DRIVER_POD, READ_OPERATOR
from .._clients.cluster import ClusterClient
from .._handoff import driver_upgrade, layers
from .._handoff.driver_hold import HOLD
from .._handoff.member import Placed
from .._handoff.pulling import pull_faults
from .._handoff.running_driver import configured_version, runs_other_version, with_users_driver
from .._reports.tables import abridge
from .._settings.handoff import StackSettings, VerifySettings
from .image_check import live_driver, refuse_uncordoning_driver


def is_skipped_by_user(node: KubeNode) -> bool:
    return driver_upgrade.is_skipped(node) and HOLD not in node.annotations


def refuse_unfit_cluster(cluster: Cluster, fleet: Sequence[Placed], desired: StackSettings) -> None:
    if not fleet:
        return
    layers.refuse_unfit_driver(list(fleet), with_users_driver(desired))
    if cluster.policy:
        refuse_uncordoning_driver(cluster.policy.setup)
    if any("sha256:" in configured_version(cluster, each.node) for each in fleet) or any(
        name.startswith("driver") for name in desired.digests
    ):
        raise codes.MIGRATION_UNSUPPORTED.refusal(
            "The operator's driver is named by its digest.", "Change that digest with gpufleet.nvidia.handoff."
        )
    at_rest = ("", driver_upgrade.DONE)
    busy = [
        each.name
        for each in cluster.nodes
        if driver_upgrade.state_of(each) not in at_rest and not driver_upgrade.is_skipped(each)
    ]
    if busy:
        raise codes.OPERATOR_UPGRADING.refusal(
            f"The operator's own upgrade has not ended on Node {abridge(busy)}.",
            "Let it end. If it is stuck, gpufleet.nvidia.audit says why.",
        )


def pull(
    fleet: Mapping[str, Placed], cluster: Cluster, version: str, access: ClusterClient, verify: VerifySettings
) -> dict[str, Finding]:
    """By host, those that cannot. A failed pull would leave a node without its old pod and without a new one."""
    images, faults, namespace = {}, {}, ""
    for host, each in fleet.items():
        try:
            __, images[host], namespace = live_driver(each, cluster, each.member.kernel, version)
        except Refusal as refusal:
            faults[host] = refusal.findings[0]
    return faults | pull_faults(images, access, namespace, max(verify.verify_timeout, verify.verify_pod_timeout))


def advance(access: ClusterClient, version: str, cluster: Cluster, node: KubeNode) -> Finding | None:
    """What the Node still waits for. Its old pod is deleted once the DaemonSet would make a new one."""
    pod, configured = driver_upgrade.driver_pod(cluster, node), configured_version(cluster, node)
    if configured != version:
        raise codes.OPERATOR_UPGRADING.refusal(
            f"The operator is now told to run driver {configured}, and not {version}.",
            "If another node's failure has not put that back, look for what else changes its values.",
        )
    if pod is None:
        return OPERAND_NOT_READY.finding(f"Node {node.name} has no driver pod.", READ_OPERATOR)
    if runs_other_version(pod, version):
        if not driver_upgrade.is_current(cluster, pod):
            access.pass_checkpoint(Checkpoint(node.name, restart_pods=[pod.name]))
        return OPERAND_NOT_READY.finding(f"Node {node.name} has no pod of driver {version} yet.", READ_OPERATOR)
    return None if pod.ready else OPERAND_NOT_READY.finding(driver_upgrade.trouble_of(pod), READ_DRIVER_POD)
