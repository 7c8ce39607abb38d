"""Findings that only `audit` gives."""

from __future__ import annotations

from ..findings import Code

HOST_UNREAD = Code("host_unread", "error", "Ansible reaches the host, but cannot read it; the error is quoted.")
DRIVERS_DOUBLED = Code("drivers_doubled", "error", "The operator's driver runs on a host that has one of its own.")
OPERATOR_PIN_IGNORED = Code("operator_pin_ignored", "warning", "The operator's driver version has no effect on a node.")
UPGRADE_STATE_STALE = Code("upgrade_state_stale", "warning", "A node without a driver pod is marked as in an upgrade.")
OWNER_LEFTOVERS = Code("owner_leftovers", "error", "The node uses a driver or toolkit of an operator that is gone.")
RUNTIME_DOWN = Code("runtime_down", "error", "The kubelet's container runtime does not answer.")
TOOLKIT_ABSENT = Code("toolkit_absent", "error", "The node has no container toolkit.")
TOOLKIT_OUT_OF_STEP = Code("toolkit_out_of_step", "error", "The toolkit's packages have different versions.")
CONTAINERS_EXPOSED = Code("containers_exposed", "warning", "A daemon-reload would cut containers off their GPUs.")
MIG_INSTANCES_MISSING = Code("mig_instances_missing", "error", "A GPU is in MIG mode and has no instance.")
CDI_SPEC_STALE = Code("cdi_spec_stale", "error", "A CDI spec names files that are gone.")
NFD_DOUBLED = Code("nfd_doubled", "warning", "Two Node Feature Discovery workers label the same node.")
OPERAND_IMAGE_UNAVAILABLE = Code("operand_image_unavailable", "error", "A pod of the GPU stack cannot pull its image.")
NODE_CORDONED = Code("node_cordoned", "warning", "The Node takes no new pods.")
POD_WITHOUT_RUNTIME_CLASS = Code(
    "pod_without_runtime_class", "warning", "A pod asks for a GPU that only RuntimeClass `nvidia` would give it."
)
POD_WITHOUT_CLAIM = Code("pod_without_claim", "warning", "A pod waits for `nvidia.com/gpu`, which DRA does not offer.")
POD_SHM_SMALL = Code("pod_shm_small", "warning", "A pod with several GPUs has the default `/dev/shm` of 64 MiB.")
VERSION_DRIFT = Code("version_drift", "warning", "Nodes with the same system and cards run different versions.")
HARDWARE_DRIFT = Code("hardware_drift", "warning", "Nodes with the same cards differ in firmware, settings or links.")
NODE_NOT_IN_INVENTORY = Code("node_not_in_inventory", "warning", "The cluster has a GPU Node that the inventory lacks.")
MIG_LAYOUT_DIFFERS = Code("mig_layout_differs", "error", "The GPUs are not partitioned as the inventory asks.")
SHARING_DIFFERS = Code("sharing_differs", "error", "The GPUs are not shared as the inventory asks.")
TAINTS_DIFFER = Code("taints_differ", "error", "The Node is not tainted as the inventory asks.")

# Each report derives these from its nodes, and no node has them.
OF_THE_FLEET = (VERSION_DRIFT, HARDWARE_DRIFT, NODE_NOT_IN_INVENTORY)
