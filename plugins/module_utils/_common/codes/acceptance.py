"""Findings of the levels of `verify` that come after its test pod."""

from ..findings import Code

DIAGNOSTICS_FAILED = Code("diagnostics_failed", "error", "DCGM's diagnostics found a fault in a GPU; it is quoted.")
DIAGNOSTICS_REMARK = Code(
    "diagnostics_remark", "warning", "The GPUs passed DCGM's diagnostics, which object to a setting of the node."
)
ALL_REDUCE_WRONG = Code("all_reduce_wrong", "error", "An NCCL all-reduce over a node's GPUs gave wrong values.")
BANDWIDTH_LOW = Code("bandwidth_low", "error", "A node's GPUs exchange data more slowly than its peers' or the floor.")
BANDWIDTH_UNJUDGED = Code("bandwidth_unjudged", "warning", "A bandwidth has no peer and no floor to be compared with.")
BANDWIDTH_UNRECORDED = Code("bandwidth_unrecorded", "warning", "A bandwidth could not be kept on its Node.")
LEVEL_UNCHECKED = Code(
    "level_unchecked", "error", "The diagnostics or the bandwidth test could not run, did not end, or skipped a GPU."
)
