"""Show before the cordon that the test pod, which decides over the uncordon, could be started."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._cluster.trial_pods import Outcome
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes.handoff import GPUS_BUSY
from ...module_utils._common.findings import Finding
from .._clients.cluster import ClusterClient
from .._handoff.pulling import Image, failed_pulls
from .._handoff.trial import Subject, denial, pod_faults, tested_resource, verify_image
from .._settings.handoff import StackSettings, VerifySettings


def blockers(
    nodes: Mapping[str, KubeNode],
    cluster: Cluster,
    accesses: tuple[ClusterClient, ClusterClient | None],
    all_settings: tuple[StackSettings, VerifySettings],
    *,
    is_rollback: bool,
) -> dict[str, Finding]:
    """By host. Without the second access, which starts pods, the image is not pulled."""
    (looking, pulling), (stack, desired) = accesses, all_settings
    subjects = {host: Subject(node) for host, node in nodes.items()}
    found = pod_faults(subjects, cluster, looking, stack, desired, dry_run=True)
    if pulling is None:
        return found
    reference, timeout = verify_image(stack, desired)[1], max(desired.verify_timeout, desired.verify_pod_timeout)
    images = {
        host: Image(node.name, reference, [], list(stack.pull_secrets))
        for host, node in nodes.items()
        if host not in found and node.ready
    }
    # A rollback may be what repairs the node's runtime, so it waits less and minds only a clear answer.
    failed = failed_pulls(
        images, pulling, desired.verify_namespace, desired.verify_pod_timeout if is_rollback else timeout
    )
    for host, outcome in failed.items():
        if outcome.is_unpullable or not (is_rollback or outcome.result == "busy"):
            found[host] = _fault(images[host], outcome, desired.verify_namespace)
    return found


def without_room(node: KubeNode, kept_gpus: Mapping[str, Mapping[str, int]]) -> list[Finding]:
    """`kept_gpus` are those that the drain does not free, as in a DrainCheck."""
    resource = tested_resource(node)
    holders, offered = kept_gpus.get(resource, {}), node.allocatable.get(resource, 0)
    if not 0 < offered <= sum(holders.values()):
        return []
    return [
        GPUS_BUSY.finding(
            f"Every {resource} of Node {node.name} is taken by {', '.join(holders)}, which a drain does not evict. "
            "The Node would stay cordoned without its test pod.",
            "Keep that pod off the Node for the run, such as with a nodeSelector in its DaemonSet.",
        )
    ]


def _fault(image: Image, outcome: Outcome, namespace: str) -> Finding:
    if outcome.result == "denied":
        return denial(outcome, "the pod that pulls the test image", namespace, "set operator_handoff_verify_namespace")
    return codes.TEST_IMAGE_UNAVAILABLE.finding(
        f"Node {image.node} cannot pull {image.reference}, and would stay cordoned without its test. {outcome.detail}",
        f"Copy the image to your registry, or set operator_handoff_verify_image. Pull secrets must be in {namespace}.",
    )
