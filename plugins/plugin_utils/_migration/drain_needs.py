"""What drained nodes need from the rest of the cluster."""

from __future__ import annotations

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.drain_check import Needs
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes import node as codes
from ...module_utils._common.value_tree import get
from .._handoff.member import Placed
from .._handoff.source import chart_source
from .._handoff.tolerations import controller_tolerations
from .._settings.handoff import StackSettings, VerifySettings

# The chart's own, for the operator's pod.
_CONTROL_PLANE = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
_PLACEMENT: dict[str, type] = {"tolerations": list, "nodeSelector": dict, "affinity": dict}


def needs_of(
    fleet: list[Placed], cluster: Cluster, all_settings: tuple[StackSettings, VerifySettings], *, migrates: bool
) -> Needs:
    stack, verify = all_settings
    namespaces = {each.namespace for each in cluster.components if each.role != snapshot.NFD}
    if not migrates or cluster.policy:
        return Needs(sorted(namespaces), migrates, test_namespace=verify.verify_namespace)
    own = {key: get(stack.values, f"operator.{key}", kind()) for key, kind in _PLACEMENT.items()}
    if not all(map(isinstance, own.values(), _PLACEMENT.values())) or not all(
        isinstance(each, dict) for each in own["tolerations"]
    ):
        raise codes.SETTING_INVALID.refusal(
            "In operator_handoff_values, the operator's tolerations, nodeSelector or affinity has the wrong form.",
            "Write them as in a pod: a list of mappings, and two mappings.",
        )
    tolerations = [_CONTROL_PLANE, *controller_tolerations(fleet, cluster, stack), *own["tolerations"]]
    operator = {**own, "tolerations": tolerations}
    namespaces.add(chart_source(stack).namespace)
    return Needs(sorted(namespaces), migrates, operator, test_namespace=verify.verify_namespace)
