import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.neighbours import neighbour_at_work

from tests.support.api_server import node
from tests.support.stateful_server import StatefulServer

DRIVER, STATE = "nvidia.com/gpu.deploy.driver", "nvidia.com/gpu-driver-upgrade-state"


@pytest.fixture
def at_work(monkeypatch):
    def ask(labels=(), annotations=(), lock=None):
        here = node("gpu1", labels)
        here["metadata"]["annotations"] = dict(annotations)
        locked = {"weave.works/kured-node-lock": json.dumps(lock)} if lock else {}
        kured = {"kind": "DaemonSet", "metadata": {"name": "kured", "annotations": locked}}
        return neighbour_at_work(StatefulServer(monkeypatch, here, kured).kubectl, "gpu1")

    return ask


def test_nobody_is_at_work_on_a_plain_node(at_work):
    assert at_work() is None


def test_nvsentinel_is_named_with_its_state(at_work):
    assert at_work({"dgxc.nvidia.com/nvsentinel-state": "draining"}) == "NVSentinel is working on Node gpu1 (draining)"


@pytest.mark.parametrize("state", ["upgrade-required", "drain-required", "uncordon-required"])
def test_the_operators_upgrade_is_waited_for(at_work, state):
    assert at_work({DRIVER: "true", STATE: state}) == f"the GPU Operator is upgrading Node gpu1 ({state})"


@pytest.mark.parametrize(
    "labels",
    [
        {DRIVER: "true", STATE: "upgrade-done"},
        {DRIVER: "true", STATE: "upgrade-failed"},
        {DRIVER: "false", STATE: "drain-required"},
        {DRIVER: "true", STATE: "drain-required", "nvidia.com/gpu-driver-upgrade.skip": "true"},
    ],
)
def test_an_upgrade_that_the_operator_will_not_go_on_with_is_not_waited_for(at_work, labels):
    assert at_work(labels) is None


@pytest.mark.parametrize(
    "signs",
    [
        {"annotations": {"weave.works/kured-reboot-in-progress": "2027-01-09T05:00:00Z"}},
        {"lock": {"nodeID": "gpu1"}},
        {"lock": {"maxOwners": 2, "locks": [{"nodeID": "gpu2"}, {"nodeID": "gpu1"}]}},
    ],
)
def test_kured_shows_in_the_nodes_annotation_or_in_its_lock(at_work, signs):
    assert at_work(**signs) == "kured is rebooting Node gpu1"


def test_kureds_lock_on_another_node_is_not_waited_for(at_work):
    assert at_work(lock={"nodeID": "gpu10"}) is None
