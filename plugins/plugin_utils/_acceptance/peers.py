"""Each Node keeps its last bandwidth that passed, so that a node which is verified alone has peers too."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from ...module_utils._cluster.relabel import NodePatch
from ...module_utils._cluster.snapshot import KubeNode
from ...module_utils._common.findings import Refusal, tally
from ...module_utils._common.records import read_record

ANNOTATION = "gpufleet.nvidia/bandwidth"
_VERSION = 1


@dataclass(frozen=True)
class Measurement:
    gpus: str
    # Another image has another NCCL, and so another speed.
    image: str
    bandwidth: float


def measurement(device_ids: Iterable[str], image: str, bandwidth: float) -> Measurement:
    return Measurement(tally(Counter(sorted(device_ids))), image, bandwidth)


def recorded(nodes: Iterable[KubeNode]) -> dict[str, Measurement]:
    """By Node. One whose record cannot be read is no peer, and stops nobody."""
    found = {node.name: _read(node) for node in nodes if ANNOTATION in node.annotations}
    return {name: each for name, each in found.items() if each}


def peers_of(node: str, known: Mapping[str, Measurement]) -> list[float]:
    own = known[node]
    return [
        each.bandwidth
        for name, each in known.items()
        if name != node and (each.gpus, each.image) == (own.gpus, own.image)
    ]


def recording(kept: Measurement | None) -> NodePatch:
    return NodePatch(annotations={ANNOTATION: json.dumps({"version": _VERSION, **asdict(kept)}) if kept else None})


def _read(node: KubeNode) -> Measurement | None:
    try:
        record = read_record(node.annotations[ANNOTATION], _VERSION, ("gpus", "image", "bandwidth"), ANNOTATION)
    except Refusal:
        return None
    is_number = isinstance(record["bandwidth"], float) and 0 < record["bandwidth"] < math.inf
    return Measurement(**record) if is_number else None
