"""One node's rollout reads as much in a large cluster as in a small one."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import requests
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.checkpoint import Checkpoint, Drain, Event
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.cordon import IN, OUT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.lease import Answer, SlotRequest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import DrainRules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import observe_cluster

from tests.support.api_server import node, pod
from tests.support.stateful_server import StatefulServer

PLUGIN = "nvidia-device-plugin-daemonset"
DESIRED = SlotRequest("mine", ["own"], 600)


def objects_of(name, cordoned=False):
    plugin = pod(f"{PLUGIN}-{name}", name, "gpu-operator", {"app": PLUGIN}, ready=False)
    plugin["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
    warning = {
        "kind": "Event",
        "type": "Warning",
        "message": "It does not start.",
        "metadata": {"name": f"warning-{name}", "namespace": "gpu-operator"},
        "involvedObject": {"kind": "Pod", **{key: plugin["metadata"][key] for key in ("namespace", "name", "uid")}},
    }
    devices = {
        "kind": "ResourceSlice",
        "metadata": {"name": f"devices-{name}"},
        "spec": {"nodeName": name, "driver": "gpu.nvidia.com", "devices": []},
    }
    return [node(name, cordoned=cordoned), plugin, pod(f"work-{name}", name), warning, devices]


@pytest.fixture(params=["https://cluster.example:6443", "https://rancher.example/k8s/clusters/c-1"])
def server(request, monkeypatch):
    containers = [{"name": "plugin", "image": "nvcr.io/nvidia/k8s-device-plugin:v0.18.0"}]
    plugin = {
        "kind": "DaemonSet",
        "metadata": {"namespace": "gpu-operator", "name": PLUGIN},
        "spec": {"template": {"spec": {"containers": containers}}},
        "status": {"desiredNumberScheduled": 3},
    }
    made = StatefulServer(monkeypatch, plugin, *objects_of("own"), *objects_of("other"), *objects_of("off", True))
    made.address = request.param
    return made


def test_a_look_at_one_node_reads_no_other_nor_its_pods_devices_or_events(server):
    seen = observe_cluster(server.kubectl, only="own")
    assert {name for __, name in server.served if not name.endswith("own")} == {PLUGIN}
    assert {kind for kind, __ in server.served} == {"DaemonSet", "Node", "Pod", "Event", "ResourceSlice"}
    whole = observe_cluster(server.kubectl)
    assert (len(seen.operands), len(whole.operands)) == (1, 3)
    assert (seen.nodes, seen.operands) == (whole.nodes[:1], whole.operands_on("own"))


def test_a_slot_takes_a_look_at_the_cordoned_nodes_only(server):
    assert requests.take_slots(server.session, DESIRED) == Answer()
    requests.free_slots(server.session, DESIRED, False)
    assert server.served == {("Node", "off"), ("Lease", "gpufleet")}


def test_checkpoints_and_waits_read_only_their_own_node_and_its_pods(server):
    session, rules, event = server.session, DrainRules(), Event("Drain", "drain")
    requests.take_slots(session, DESIRED)
    server.served.clear()
    assert (requests.read_neighbour(session, "own"), requests.read_unfinished_pods(session, "own", rules)) == (None, [])
    requests.pass_checkpoint(session, Checkpoint("own", OUT, drain=Drain(rules, 60, may_skip=True)), DESIRED, event)
    assert server.named("pod", "work-own") is None
    requests.pass_checkpoint(session, Checkpoint("own", IN, without_operands=True, boot_id="boot-own"), DESIRED, event)
    assert not requests.leave_node(session, "own", event).cordoned
    assert (server.names_served("Node"), server.names_served("Pod")) == ({"own"}, {"work-own", f"{PLUGIN}-own"})
