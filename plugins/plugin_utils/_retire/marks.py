"""The labels, taints and annotations that the collection has put on a Node."""

from __future__ import annotations

from ...module_utils._cluster import cordon, marks
from ...module_utils._cluster.snapshot import Cluster, KubeNode
from .._handoff import labels
from .._handoff.driver_hold import HOLD
from .._handoff.driver_upgrade import SKIP
from .._handoff.node_change import Change, our_labels, our_taints


def without_our_marks(cluster: Cluster, node: KubeNode) -> Change:
    """Those of the cordon go with the end of the node's rollout."""
    ours = [*our_labels(node), marks.STANDALONE, *([SKIP] if HOLD in node.annotations else [])]
    # The operator sets this one itself.
    ours += [labels.PRESENT] if cluster.policy is None else []
    annotations = (key for key in node.annotations if key.startswith("gpufleet.nvidia/"))
    taints = our_taints(node)
    return Change(
        labels=dict.fromkeys(key for key in ours if key in node.labels),
        annotations=dict.fromkeys(key for key in annotations if key not in (cordon.ANNOTATION, cordon.AUTOSCALERS)),
        remove_taints=[
            each for each in node.taints if labels.taint_text(each) in taints or each["key"] == marks.TAINT["key"]
        ],
    )
