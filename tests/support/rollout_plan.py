"""The checks before a rollout, and the order that comes of them."""

import time
from dataclasses import replace
from unittest.mock import Mock

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import lease
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import DrainRules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.requests import Session
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.cluster import ClusterClient
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.downtime import Downtime
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout import queue as states
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.ending import _count
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.lineup import Checked, check_downtimes
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.preflight import Lineup, queue_up
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.progress import NodeProgress

from .api_server import node
from .stateful_server import StatefulServer, cordoned_by

_DRAIN = Downtime([], True, None, True, "", "", False, {}, False, {}, DrainRules(), "1")


def downtime(boot_id: str, **facts) -> Downtime:
    return replace(_DRAIN, boot_id=boot_id, **facts)


def checked(host, **downtimes: Downtime) -> Checked:
    """`host` answers for kubectl."""
    session = Session(host, None, None, True)
    return check_downtimes(ClusterClient(lambda request, arguments: request(session, *arguments)), downtimes)


def refusals(found: Checked, host: str) -> list[str]:
    return [finding.code for finding in found.refused.get(host, [])]


def queued(lineup: Lineup) -> states.Queue:
    return queue_up(Mock(**{"settings.gpufleet.max_failures": 0}), "invented", lineup)


def waves(lineup: Lineup) -> list[list[str]]:
    """The hosts that the window and the Lease let out together, if all take equally long and end well."""
    queue, found = queued(lineup), []
    server = StatefulServer(Mock(), *map(_as_object, lineup.nodes))

    def desired(entry):
        return lease.SlotRequest("job", [entry.node], 600, queue.limit, uncordoned=queue.uncordoned)

    while waiting := queue.having(states.PENDING, states.WAITING, states.HELD):
        for entry in waiting:
            verdict = states.admit(queue, entry, 0)
            starts = (
                verdict == states.START
                and lease.acquire(server.kubectl, desired(entry), check_mode=False) == lease.Answer()
            )
            entry.state = states.RUNNING if starts else states.HELD if verdict == states.HOLD else states.WAITING
        running = queue.having(states.RUNNING)
        assert running, f"after {found}, no node starts"
        found.append([entry.host for entry in running])
        for entry in running:
            server.objects.remove(server.named("node", entry.node))
            lease.release(server.kubectl, desired(entry), failed=False)
            _count(queue, entry.host, NodeProgress(started=time.time(), at_end=True), None)
    return found


def _as_object(seen) -> dict:
    made = node(seen.name, seen.labels, cordoned=seen.cordoned)
    made["metadata"].update(annotations=seen.annotations, managedFields=cordoned_by("gpufleet"))
    return made
