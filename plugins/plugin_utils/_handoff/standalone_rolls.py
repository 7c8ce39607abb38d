"""When the MPS daemon of the standalone device plugin is replaced (templates/daemonset-mps-control-daemon.yml)."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...module_utils._cluster import snapshot
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.value_tree import get
from .._charts.catalogue import numbers
from .decide import Decision
from .rolls import MPS, Changes, Roll, chart_change, has_left_mps

# Its template holds a checksum of all configs, so one for another node counts too.
_DAEMON = replace(
    MPS,
    reads=r"(?!(allowDefaultNamespace|cdi|compatWithCPUManager|device\w+Strategy|failOnInitError"
    r"|(gdrcopy|gds|mofed)Enabled|gfd|nfd|securityContext|updateStrategy)$)",
    owner="release",
)


def release_rolls(decision: Decision, cluster: Cluster, installed: str, changed_keys: Iterable[str]) -> list[Roll]:
    """For an upgrade of the device plugin's chart from version `installed`. The keys are the values' top ones."""
    if get(decision.rendered.values, "updateStrategy.type") == "OnDelete":
        return []
    changes = chart_change(numbers(installed), numbers(decision.wanted.chart_version))
    changes.update((key, key) for key in changed_keys if re.match(_DAEMON.reads, key))
    ours = [str(each) for each in cluster.components if each.namespace == decision.wanted.namespace]
    return mps_rolls(cluster, ours, changes)


def mps_rolls(cluster: Cluster, daemon_sets: Collection[str], changes: Changes) -> list[Roll]:
    """For a change to these DaemonSets, as namespace/name."""
    daemons = {str(each) for each in cluster.components if each.role == snapshot.MPS and str(each) in daemon_sets}
    running = {pod.node for pod in cluster.operands if pod.daemon_set in daemons}
    nodes = sorted(node.name for node in cluster.nodes if node.name in running and not has_left_mps(cluster, node))
    return [Roll(_DAEMON, nodes, changes)] if nodes and changes else []
