"""Faults that show only under load, to the stand-ins in files/workloads. They outlast a reboot."""

from .node import Node
from .sim.views import NVML

# A container sees only the second, which the simulated kernel fills from the first.
_PLACES = ("/var/lib/lab/faults", NVML)


def spoil_memory(node: Node, index: int = 0) -> None:
    """That GPU fails DCGM's memory test."""
    _switch(node, "bad-memory", index)


def turn_ecc_off(node: Node) -> None:
    """DCGM skips its memory test."""
    _switch(node, "ecc-off")


def set_bandwidth(node: Node, gb_per_second: int) -> None:
    """It is 200 otherwise."""
    _switch(node, "bandwidth", gb_per_second)


def spoil_sums(node: Node) -> None:
    """An all-reduce gives wrong values."""
    _switch(node, "wrong-sums")


def clear(node: Node) -> None:
    node.run("; ".join(f"rm -f {place}/load-*" for place in _PLACES))


def _switch(node: Node, fault: str, value: int = 1) -> None:
    node.run("; ".join(f"echo {value:d} >{place}/load-{fault}" for place in _PLACES))
