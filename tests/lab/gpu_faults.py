"""Switches for the GPUs' hardware faults. sim/gpu_health.py lists them, and says what clears each."""

from .node import Node
from .sim.gpu_health import FAULTS


def plant(node: Node, fault: str, index: int = 0) -> None:
    if fault not in FAULTS:
        raise ValueError(f"{fault} is not one of {', '.join(FAULTS)}")
    node.run(f"/usr/lib/lab/boot fault {fault} {index:d}")


def replace_cards(node: Node) -> None:
    """As a technician would: the node comes back without any fault."""
    node.run("/usr/lib/lab/boot replace-cards")
    node.reboot()
