"""Findings of `migrate`, `rollback` and `upgrade`."""

from ..findings import Code

PERMISSION_MISSING = Code(
    "permission_missing", "error", "The run would drain or reboot nodes, or restart runtimes, and may not."
)
MIGRATION_UNSUPPORTED = Code(
    "migration_unsupported", "error", "This driver, or this use of the GPUs, rules out the migration or upgrade."
)
MIGRATION_UNFINISHED = Code("migration_unfinished", "error", "Another playbook must first finish with the node.")
MIGRATION_HALTED = Code("migration_halted", "error", "A node failed; the message says how it is left, and what to run.")
DRIVER_IMAGE_UNAVAILABLE = Code(
    "driver_image_unavailable", "error", "The node cannot pull an image of the driver or toolkit."
)
TEST_IMAGE_UNAVAILABLE = Code("test_image_unavailable", "error", "The node cannot pull the test pod's image.")
KERNEL_UNSERVED = Code("kernel_unserved", "error", "The archive has no headers for the driver pod to build with.")
SECURE_BOOT_UNSIGNED = Code(
    "secure_boot_unsigned", "error", "The kernel would reject the driver pod's unsigned modules."
)
DRIVER_WAITS = Code("driver_waits", "warning", "Only the toolkit is upgraded, since the new driver needs a new kernel.")
WAY_BACK_MISSING = Code("way_back_missing", "error", "The present driver could not be brought back, or cannot be now.")
OPERATOR_UPGRADING = Code("operator_upgrading", "error", "The operator is upgrading drivers or changing partitions.")
BUDGET_UNMEETABLE = Code("budget_unmeetable", "error", "A disruption budget would never let a pod leave.")
BUDGET_BLOCKING = Code("budget_blocking", "warning", "A new budget, or a controller's, allows no eviction at present.")
DRIVER_PACKAGES_UNREACHABLE = Code(
    "driver_packages_unreachable",
    "error",
    "A pod with the driver's image and settings cannot get the kernel's headers.",
)
DRIVER_PACKAGES_UNPROVEN = Code(
    "driver_packages_unproven", "warning", "The host uses a mirror or a proxy, and the driver pod would use neither."
)
FENCE_BREACHED = Code("fence_breached", "error", "The operator's driver or toolkit pod is on an unmigrated node.")
VALUES_PENDING = Code("values_pending", "warning", "The values are written, and wait to be applied through GitOps.")
VALUES_DIVERGED = Code("values_diverged", "warning", "A release's owner must add the migration's values to their own.")
FEATURE_LOST = Code(
    "feature_lost", "error", "A migration or a new driver would lose a feature, such as GPUDirect or sharing."
)
RDMA_UNSERVED = Code("rdma_unserved", "error", "The driver pod would not find the network driver that RDMA needs.")
DRIVER_BRANCH_CHANGES = Code(
    "driver_branch_changes", "error", "The operator's driver is of another branch than the host's, and was not named."
)
OPERANDS_STUCK = Code("operands_stuck", "error", "The GPU stack's pods did not leave the node.")
OLD_DRIVER_REMAINS = Code("old_driver_remains", "error", "After the change the node does not have the wanted driver.")
RUNTIME_CONFIG_KEPT = Code(
    "runtime_config_kept",
    "warning",
    "containerd's config was edited since the migration, so it only gains the handler.",
)
HOST_UNREACHABLE = Code("host_unreachable", "error", "Ansible cannot connect to the host.")
JMESPATH_MISSING = Code("jmespath_missing", "error", "A query needs jmespath on the controller.")
ROLLBACK_AMBIGUOUS = Code("rollback_ambiguous", "error", "One rollback would undo different upgrades or migrations.")
