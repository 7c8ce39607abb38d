"""kured's lock, in the formats of its pkg/daemonsetlock. The cluster is invented."""

import json
import time

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import kured
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.support.stateful_server import StatefulServer

NOW, CREATED = 1799467200, "2027-01-09T04:00:00.123456789Z"
REBOOTING = {"nodeID": "gpu2", "metadata": {"unschedulable": False}, "created": CREATED, "TTL": 0}


class Cluster(StatefulServer):
    def __init__(self, monkeypatch, lock=None, *arguments, name="kured", annotation=kured.LOCK):
        self.annotations = {annotation: lock if isinstance(lock, str) else json.dumps(lock)} if lock else {}
        container = {"image": "ghcr.io/kubereboot/kured:1.20.0", "command": ["/usr/bin/kured"], "args": arguments}
        daemon_set = {
            "kind": "DaemonSet",
            "metadata": {"name": name, "namespace": "kube-system", "annotations": self.annotations},
            "spec": {"template": {"spec": {"containers": [container]}}},
        }
        nodes = ({"kind": "Node", "metadata": {"name": each}} for each in ("gpu1", "gpu2"))
        super().__init__(monkeypatch, daemon_set, *nodes)
        self.annotations = self.named("daemonset", name)["metadata"]["annotations"]
        self.annotation, self.errors = annotation, []
        monkeypatch.setattr(time, "time", lambda: NOW)

    def _patch(self, options, __, name):
        if self.errors:
            return Completed(1, stderr=self.errors.pop())
        change = json.loads(options["patch"])["metadata"]
        assert change["resourceVersion"] == self.named("daemonset", name)["metadata"]["resourceVersion"]
        self.annotations.update(change["annotations"])
        return Completed(0)

    def hold(self, node="gpu1", seconds=600):
        kured.hold(self.kubectl, node, seconds, 0)
        return json.loads(self.annotations.get(self.annotation) or "null")


def test_the_lock_expires_by_itself_and_is_given_back(monkeypatch):
    cluster = Cluster(monkeypatch)
    lock = cluster.hold()
    assert (lock["nodeID"], lock["TTL"]) == ("gpufleet/gpu1", 600 * 10**9)
    assert cluster.hold(seconds=0) is None


def test_the_lock_stays_until_the_last_node_is_done(monkeypatch):
    cluster = Cluster(monkeypatch)
    cluster.hold("gpu1", 3000)
    lock = cluster.hold("gpu2", 60)
    assert (lock["nodeID"], lock["TTL"] > 2900 * 10**9) == ("gpufleet/gpu1,gpu2", True)
    assert cluster.hold("gpu1", 0)["nodeID"] == "gpufleet/gpu2"
    assert cluster.hold("gpu2", 0) is None


def test_a_reboot_that_kured_has_begun_is_waited_for_and_never_unlocked(monkeypatch):
    cluster = Cluster(monkeypatch, REBOOTING)
    with pytest.raises(Refusal, match="kured is still rebooting Node gpu2"):
        cluster.hold()
    assert cluster.hold(seconds=0) == REBOOTING


def test_an_expired_lock_is_taken(monkeypatch):
    expired = {**REBOOTING, "created": "2027-01-09T03:00:00Z", "TTL": 60 * 10**9}
    assert Cluster(monkeypatch, expired).hold()["nodeID"] == "gpufleet/gpu1"


@pytest.mark.parametrize("text", ['{"nodeID":"manual"}', "manual", '"manual"', '{"nodeID":"x","created":"","TTL":1}'])
def test_an_administrators_lock_and_one_that_kured_cannot_read_stop_it_too_and_stay(monkeypatch, text):
    cluster = Cluster(monkeypatch, text)
    for seconds in (600, 0):
        kured.hold(cluster.kubectl, "gpu1", seconds, 0)
        assert cluster.annotations == {kured.LOCK: text}


def test_with_concurrency_no_place_is_left_when_kured_ends_a_reboot(monkeypatch):
    cluster = Cluster(monkeypatch, {"maxOwners": 2, "locks": [REBOOTING]}, "--concurrency", "2")
    assert [each["nodeID"] for each in cluster.hold()["locks"]] == ["gpu2", "gpufleet/gpu1", "gpufleet/gpu1"]
    assert cluster.hold(seconds=0)["locks"] == [REBOOTING]


def test_with_concurrency_kureds_reboot_of_this_very_node_is_waited_for(monkeypatch):
    with pytest.raises(Refusal, match="kured is still rebooting Node gpu2"):
        Cluster(monkeypatch, {"maxOwners": 2, "locks": [REBOOTING]}, "--concurrency=2").hold("gpu2")


def test_kured_is_found_under_another_name_and_with_another_annotation(monkeypatch):
    options = ("--ds-name=reboots", "--lock-annotation=example.invalid/lock")
    cluster = Cluster(monkeypatch, None, *options, name="reboots", annotation="example.invalid/lock")
    assert (cluster.hold() or {}).get("nodeID") == "gpufleet/gpu1"


def test_another_daemonset_is_not_locked(monkeypatch):
    cluster = Cluster(monkeypatch, name="proxy")
    cluster.named("daemonset", "proxy")["spec"]["template"]["spec"]["containers"] = [{"image": "kured/proxy:1"}]
    assert cluster.hold() is None


@pytest.mark.parametrize(("error", "text"), [("(Conflict)", "keeps changing"), ("(Forbidden)", "cannot be taken")])
def test_a_lock_that_was_not_written_is_no_success(monkeypatch, error, text):
    cluster = Cluster(monkeypatch)
    cluster.errors = [f"Error from server {error}"]
    with pytest.raises(Refusal, match=text):
        cluster.hold()
