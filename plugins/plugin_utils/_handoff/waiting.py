"""Bounded waits that say what they wait for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...module_utils._cluster.snapshot import Cluster, KubeNode
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.remedies import READ_OPERATOR
from ...module_utils._common.wait import polls
from .._clients.cluster import ClusterClient
from . import labels, partitions, serving
from .node_plan import NodeWork

_FAILURES_IN_A_ROW = 4
_SANDBOX_VALIDATOR = "nvidia-sandbox-validator"


class Waiter:
    def __init__(self, access: ClusterClient, say: Callable[[str], None], timeout: int) -> None:
        self._access, self._say, self._timeout = access, say, timeout
        # Seconds up to the look that found nothing left to wait for.
        self.waited = 0.0
        self.last_seen: Cluster | None = None

    def until_none(self, faults: Callable[[Cluster], Sequence[Finding]]) -> Sequence[Finding]:
        """The faults that are left at the deadline. `faults` may raise a Refusal for one that will not pass."""
        found: Sequence[Finding] = []
        said = ""
        for waited in polls(self._timeout):
            self.waited = waited
            if not (found := faults(self._look())):
                break
            more = f" ({len(found) - 1} more nodes)" if len(found) > 1 else ""
            if (news := f"{found[0].message}{more}") != said and self.waited < self._timeout:
                self._say(f"Waiting ({self.waited:.0f} of {self._timeout} s): {news}")
                said = news
        return found

    def _look(self) -> Cluster:
        self.last_seen = self._access.cluster().indexed()
        return self.last_seen

    def for_nodes(self, names: Sequence[str], fault: Callable[[Cluster, KubeNode], Finding | None]) -> None:
        awaited = set(names)

        def faults(cluster: Cluster) -> list[Finding]:
            return list(filter(None, (fault(cluster, node) for node in cluster.nodes if node.name in awaited)))

        if left := self.until_none(faults):
            raise Refusal(*left)

    def for_work(self, work: NodeWork) -> None:
        failures = 0

        def partitioned(cluster: Cluster, node: KubeNode) -> Finding | None:
            nonlocal failures
            # A manager that has just started may fail on the old label before it sees the new one.
            failures = failures + 1 if node.labels.get(partitions.STATE) == "failed" else 0
            if failures >= _FAILURES_IN_A_ROW:
                raise Refusal(serving.mig_failure(node.name))
            return serving.partition_fault(cluster, node, work.gpus, work.mig or {})

        if labels.WORKLOAD in work.change["labels"]:
            self.for_nodes([work.node], _workload_pending)
        if work.mig is not None:
            self.for_nodes([work.node], partitioned)
        elif not work.drain:
            self.for_nodes([work.node], lambda cluster, node: _without_ready(cluster, node, "container-toolkit"))


def unadopted(__: Cluster, node: KubeNode) -> Finding | None:
    if labels.is_adopted(node):
        return None
    return codes.NODE_NOT_ADOPTED.finding(
        f"Node {node.name} lacks NFD's PCI label or {labels.PRESENT}, so the operator stays off it.",
        "See that the operator and NFD's worker run, and run again.",
    )


def without_manager(cluster: Cluster, node: KubeNode) -> Finding | None:
    """Where we keep the manager off hand-made partitions, any of the operator's pods shows that it is at work."""
    if node.labels.get(f"{labels.DEPLOY}mig-manager") == "false" and cluster.operands_on(node.name):
        return None
    return _without_ready(cluster, node, partitions.MANAGER)


def without_validator(cluster: Cluster, node: KubeNode) -> Finding | None:
    """Nodes whose GPUs go to VMs have a validator of their own."""
    app = _SANDBOX_VALIDATOR if labels.is_for_vms(cluster, node) else serving.VALIDATOR
    if any(each.ready and each.app == app for each in cluster.operands_on(node.name)):
        return None
    return codes.VALIDATOR_NOT_READY.finding(
        f"Node {node.name} has no Ready {app} pod.{serving.operand_trouble(cluster, node)}",
        f"Read `kubectl get pods -A --field-selector spec.nodeName={node.name}` and those pods' logs.",
    )


def _workload_pending(cluster: Cluster, node: KubeNode) -> Finding | None:
    """The values get a driver and a toolkit for a node only once its cards have left vfio-pci."""
    if labels.is_for_vms(cluster, node) or (cluster.policy and cluster.policy.driver and cluster.policy.toolkit):
        return without_validator(cluster, node)
    if staying := [each.name for each in cluster.operands_on(node.name) if "vfio-manager" in each.app]:
        return codes.OPERAND_NOT_READY.finding(
            f"Pod {staying[0]} still keeps the GPUs of Node {node.name} for VMs.", READ_OPERATOR
        )
    return None


def _without_ready(cluster: Cluster, node: KubeNode, app: str) -> Finding | None:
    if any(each.ready and app in each.app for each in cluster.operands_on(node.name)):
        return None
    return codes.OPERAND_NOT_READY.finding(
        f"Node {node.name} has no Ready {app} pod.{serving.operand_trouble(cluster, node)}", "Fix that, and run again."
    )
