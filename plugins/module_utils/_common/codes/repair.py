"""Findings of `repair`."""

from __future__ import annotations

from ..findings import Code

NODE_QUARANTINED = Code("node_quarantined", "error", "A fault stays or needs a person, so the Node is left cordoned.")
FAULT_WIDESPREAD = Code("fault_widespread", "error", "So many nodes show one fault that its cause is likely elsewhere.")
GPU_RESET_FAILED = Code("gpu_reset_failed", "warning", "nvidia-smi did not reset a GPU; its error is quoted.")
EVIDENCE_INCOMPLETE = Code("evidence_incomplete", "warning", "A part of the evidence could not be had.")
