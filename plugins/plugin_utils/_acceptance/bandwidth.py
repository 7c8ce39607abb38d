"""Read what all_reduce_perf of NVIDIA/nccl-tests prints, and judge the bandwidth."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import median

from ...module_utils._common.codes import acceptance as codes
from ...module_utils._common.findings import Finding

# Of the peers' median. Healthy nodes of one model differ by a few percent.
LOWEST_SHARE = 0.85
# NCCL's own lines would otherwise land in the middle of the result's row. Open MPI is to start no daemon.
ENVIRONMENT = {"NCCL_DEBUG": "WARN", "NCCL_DEBUG_FILE": "/dev/stderr", "OMPI_MCA_ess_singleton_isolated": "1"}
# NVIDIA's PyTorch image has the second, and CoreWeave's nccl-tests image the third.
_FIRST_PRESENT = """
for program in all_reduce_perf all_reduce_perf_mpi /opt/nccl-tests/build/all_reduce_perf; do
    command -v $program >/dev/null && exec $program "$@"
done
echo 'The image has no all_reduce_perf.'; exit 127
"""
# Size, count, type, operation, root, time, algbw, busbw.
_ROW = re.compile(r"(?m)^ *(\d+) +\d+ +\w+ +\w+ +-1 +\S+ +\S+ +(\d+\.\d+) ")
_WRONG = re.compile(r"(?m)^# Out of bounds values *: *(\d+) (?:OK|FAILED)")
_INSPECT = "Keep the node out of service, and look at its links with `nvidia-smi nvlink --status` and `lspci -vv`."


def command(gpus: int) -> list[str]:
    """One size, large enough to fill the links."""
    return ["sh", "-c", _FIRST_PRESENT, "all_reduce_perf", "-b", "1G", "-e", "1G", "-g", str(gpus)]


def read_bandwidth(log: str) -> float | None:
    """In GB/s, at the largest size. None unless the run came as far as checking its values."""
    rows = [(int(size), float(bus)) for size, bus in _ROW.findall(log)]
    return max(rows)[1] if rows and _WRONG.search(log) else None


def wrong_values(log: str) -> Finding | None:
    if not ((wrong := _WRONG.search(log)) and int(wrong[1])):
        return None
    return codes.ALL_REDUCE_WRONG.finding(
        "An all-reduce over the node's GPUs gave wrong values, so jobs on it can be wrong without an error.", _INSPECT
    )


def judge(bandwidth: float, floor: int, peers: Sequence[float]) -> Finding | None:
    measured = f"The all-reduce reached a bus bandwidth of {bandwidth:.1f} GB/s"
    if bandwidth < floor:
        return codes.BANDWIDTH_LOW.finding(
            f"{measured}, and operator_handoff_verify_min_bandwidth is {floor}.", _INSPECT
        )
    if peers and bandwidth < LOWEST_SHARE * (usual := median(peers)):
        others = "its one peer" if len(peers) == 1 else f"the median of its {len(peers)} peers"
        return codes.BANDWIDTH_LOW.finding(
            f"{measured}, which is {bandwidth / usual:.0%} of {others} with the same GPUs ({usual:.1f} GB/s).",
            f"{_INSPECT} If all of these nodes have become slower, verify them in one run.",
        )
    if not (peers or floor):
        return codes.BANDWIDTH_UNJUDGED.finding(
            f"{measured}, with right values. No other node with the same GPUs has been measured.",
            "Verify such a node too, or set operator_handoff_verify_min_bandwidth.",
        )
    return None
