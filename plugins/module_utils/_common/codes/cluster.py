"""Findings about taking a node out of service."""

from __future__ import annotations

from ..findings import Code

CLUSTER_UNREACHABLE = Code("cluster_unreachable", "error", "kubectl is missing, or the cluster refuses or is silent.")
NODE_NOT_MATCHED = Code("node_not_matched", "error", "No single Node has this host's boot ID or machine ID.")
POD_UNMANAGED = Code("pod_unmanaged", "error", "A pod with no controller stops the drain.")
POD_LOCAL_DATA = Code("pod_local_data", "error", "A drain would delete the data in a pod's emptyDir volume.")
POD_MUST_FINISH = Code(
    "pod_must_finish", "warning", "The node is skipped for a GPU job, or a pod that is marked not to be evicted."
)
DRAIN_BLOCKED = Code("drain_blocked", "error", "Pods were still there at the deadline; budgets are named.")
ESSENTIAL_POD_STRANDED = Code(
    "essential_pod_stranded", "error", "DNS, the operator, a webhook or Rancher's agent could run on no other node."
)
WEBHOOKS_UNCHECKED = Code("webhooks_unchecked", "warning", "The account may not list admission webhooks.")
POD_TOLERATES_CORDON = Code("pod_tolerates_cordon", "warning", "A GPU pod's replacement may land on the drained node.")
POD_RETURNED = Code("pod_returned", "error", "An evicted pod's replacement landed on the cordoned node.")
TOO_MANY_UNAVAILABLE = Code("too_many_unavailable", "error", "`gpufleet_max_unavailable` nodes are already out.")
LOCK_LOST = Code("lock_lost", "error", "Another job took over this job's lock on a node.")
NODE_NOT_READY = Code("node_not_ready", "error", "The Node or its DaemonSet pods were not Ready at the deadline.")
ETCD_QUORUM_AT_RISK = Code("etcd_quorum_at_risk", "error", "Another member of etcd is down, so this one stays up.")
NEIGHBOUR_AT_WORK = Code(
    "neighbour_at_work", "warning", "The node is skipped, because kured, NVSentinel or the operator is working on it."
)
ROLLOUT_HALTED = Code("rollout_halted", "error", "A node failed; the message says how it is left, and what to run.")
HOOK_UNFIT = Code("hook_unfit", "error", "A hook has a task that cannot run while nodes go at their own pace.")
ROLLOUT_UNFINISHED = Code(
    "rollout_unfinished", "warning", "Another playbook has not finished with the node, which is left to it."
)
