"""Findings about the GPUs' hardware."""

from __future__ import annotations

from ..findings import Code

GPU_RECOVERY_NEEDED = Code("gpu_recovery_needed", "error", "The driver asks for a GPU's reset, or for a reboot.")
GPU_RECOVERY_UNKNOWN = Code("gpu_recovery_unknown", "warning", "The driver asks for a recovery of an unknown kind.")
GPU_MEMORY_FAILED = Code("gpu_memory_failed", "error", "A GPU's memory is past repair, so the card must be replaced.")
GPU_REPAIR_PENDING = Code("gpu_repair_pending", "error", "A spare part of a GPU waits for a reset or a reboot.")
GPU_ECC_ERRORS = Code("gpu_ecc_errors", "warning", "A GPU has had uncorrectable errors since the driver loaded.")
GPU_ECC_MODE_PENDING = Code("gpu_ecc_mode_pending", "warning", "A change of a GPU's ECC mode waits for a reboot.")
GPU_SLOWDOWN = Code("gpu_slowdown", "warning", "Heat or the power supply holds a GPU's clocks at half or less.")
GPU_POWER_CABLES = Code("gpu_power_cables", "error", "A GPU's power cables are not properly attached.")
GPU_XID = Code("gpu_xid", "error", "The kernel log has an Xid that calls for more than restarting the application.")
GPU_XID_UNKNOWN = Code("gpu_xid_unknown", "warning", "The kernel log has an Xid for which no action is known.")
NVSWITCH_SXID = Code("nvswitch_sxid", "error", "The kernel log has a fatal error of an NVSwitch.")
FABRIC_UNHEALTHY = Code("fabric_unhealthy", "error", "A GPU reports its NVLink fabric as unhealthy.")
NVLINK_DOWN = Code("nvlink_down", "error", "A GPU has fewer active NVLinks than it should.")
PCIE_LINK_NARROW = Code("pcie_link_narrow", "warning", "A GPU has fewer PCIe lanes than its like on the node.")
GPU_UNLIKE_PEERS = Code("gpu_unlike_peers", "warning", "A GPU's firmware or settings differ from its like on the node.")
HARDWARE_UNREAD = Code("hardware_unread", "warning", "A reading of the hardware failed, so faults may be unseen.")
HARDWARE_FILE_INVALID = Code(
    "hardware_file_invalid", "error", "A saved file is not the output of `nvidia-smi -q -x`, or not a kernel log."
)
