"""Findings of `handoff` and `verify`."""

from __future__ import annotations

from ..findings import Code

RIGHTS_MISSING = Code("rights_missing", "error", "The account lacks rights in the cluster; they are listed.")
HELM_FAILED = Code("helm_failed", "error", "helm is missing, or it failed; its error is quoted.")
RELEASE_STUCK = Code("release_stuck", "error", "The Helm release is failed or pending.")
RELEASE_NOT_OURS = Code("release_not_ours", "error", "A release of that name was installed by other means.")
FIELD_CONFLICT = Code("field_conflict", "error", "Helm 4 would fail on a field that was changed outside Helm.")
MANAGED_ELSEWHERE = Code("managed_elsewhere", "warning", "Flux, Argo CD, a provider or another release runs the stack.")
ALLOCATOR_CONFLICT = Code("allocator_conflict", "error", "A second allocator would run, or the one in use be replaced.")
ALLOCATOR_UNFIT = Code("allocator_unfit", "error", "The cluster or a node cannot run the chosen stack or allocator.")
NODE_UNPREPARED = Code("node_unprepared", "error", "A node lacks a driver or toolkit, and nothing would bring one.")
NODE_NOT_IN_CLUSTER = Code("node_not_in_cluster", "warning", "A GPU host has no kubelet, and is skipped.")
RUNTIME_PATHS_DIFFER = Code("runtime_paths_differ", "error", "Nodes disagree on the runtime's socket or config.")
TOOLKIT_OWNER_CONFLICT = Code("toolkit_owner_conflict", "error", "The operator's driver would meet a host toolkit.")
DROP_IN_VERSION_RISK = Code("drop_in_version_risk", "warning", "The operator's drop-in may be newer than the config.")
SETTINGS_DIFFER = Code("settings_differ", "error", "A fleet-wide variable has different values on different hosts.")
FLEET_INCOMPLETE = Code("fleet_incomplete", "error", "The change would reach GPU nodes that this run has not seen.")
NODES_UNSEEN = Code(
    "nodes_unseen", "warning", "Nodes outside this run may have a GPU, so the operator is kept off them."
)
MIG_UNMANAGED = Code("mig_unmanaged", "error", "Hand-made MIG partitions would be undone.")
MIG_FAILED = Code("mig_failed", "error", "The MIG manager failed, or its resources did not appear.")
TAINT_NOT_TOLERATED = Code("taint_not_tolerated", "warning", "A taint keeps the stack's pods off a GPU node.")
CDI_DISABLED = Code("cdi_disabled", "error", "The operator hands out GPUs through CDI, which the runtime has off.")
OPERAND_SWITCHED_OFF = Code("operand_switched_off", "warning", "A label keeps a needed driver or toolkit off a node.")
OPERAND_NOT_READY = Code(
    "operand_not_ready", "error", "The operator's toolkit or MIG manager did not come up on a node."
)
NODE_NOT_ADOPTED = Code("node_not_adopted", "error", "The operator did not label a node as a GPU node in time.")
POD_NOT_EVICTABLE = Code("pod_not_evictable", "error", "The operator's driver upgrade cannot evict a GPU pod.")
OPERATOR_DRIVER_OUTDATED = Code(
    "operator_driver_outdated", "error", "A node's driver pod is not the one that the operator is told to run."
)
CUDA_UNSUPPORTED = Code("cuda_unsupported", "error", "The driver is too old for the workloads' CUDA version.")
ALLOCATOR_MISSING = Code("allocator_missing", "error", "No device plugin or DRA driver serves the node.")
VALIDATOR_NOT_READY = Code("validator_not_ready", "error", "The operator's validator is not Ready on the node.")
GPU_COUNT_MISMATCH = Code("gpu_count_mismatch", "error", "The cluster offers other GPUs than the driver has.")
TEST_POD_FAILED = Code("test_pod_failed", "error", "The test pod did not run to a good end; its event is quoted.")
POD_DENIED = Code("pod_denied", "error", "A quota or an admission policy rejects one of our pods; its text is quoted.")
GPUS_BUSY = Code("gpus_busy", "error", "All GPUs are taken, or the node is otherwise full, so no test pod ran.")
RUNTIME_CLASS_MISMATCH = Code("runtime_class_mismatch", "error", "RuntimeClass `nvidia` names another handler.")
GPUS_NOT_ISOLATED = Code(
    "gpus_not_isolated", "warning", "A pod that asks for no GPU can take them all through `NVIDIA_VISIBLE_DEVICES`."
)
ISOLATION_UNCHECKED = Code("isolation_unchecked", "error", "The pod that asks for no GPU could not be run.")
DECLARATION_DIFFERS = Code("declaration_differs", "warning", "A host is not what its `gpufleet_declared` says.")
HOSTS_LEFT_OUT = Code("hosts_left_out", "warning", "The files are written although some hosts could not be read.")
VERSIONS_UNPINNED = Code(
    "versions_unpinned", "warning", "`render` has to choose a version. An error if its report shows a running stack."
)
PODS_AGAINST_POLICY = Code(
    "pods_against_policy", "warning", "The admission policy would reject the replacements of running pods."
)
