"""One member of etcd at a time, and only while the others are healthy."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import lease, quorum
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.lease import Answer, Slot, SlotRequest, obstacles

from tests.support.api_server import node, pod
from tests.support.stateful_server import StatefulServer

HEALTHY = dict.fromkeys("abc", "")
ROLE = "node-role.kubernetes.io/"


def answer(name, slots=(), out=(), etcd=None):
    return obstacles(dict(slots), out, SlotRequest("mine", [name], 60, max_unavailable=10), 100, etcd or HEALTHY)


@pytest.mark.parametrize("job", ["mine", "other"])
def test_a_member_waits_for_another_members_slot_whatever_the_limit(job):
    slots = {"b": Slot(job, 0, 200)}
    assert answer("a", slots) == Answer(slots)


def test_a_member_waits_neither_for_a_worker_nor_for_an_expired_slot():
    assert answer("a", {"worker": Slot("other", 0, 200), "b": Slot("other", 0, 50)}, ["worker"]) == Answer()


def test_a_member_stays_while_another_is_unhealthy_or_out_of_service():
    assert answer("a", etcd={**HEALTHY, "c": "is not Ready"}) == Answer(quorum="etcd's member c is not Ready")
    assert answer("a", out=["b"]) == Answer(quorum="etcd's member b is out of service")


def test_the_unhealthy_member_itself_may_be_worked_on():
    assert answer("c", etcd={**HEALTHY, "c": "is not Ready"}) == Answer()


def test_two_members_that_are_both_out_can_come_back_one_by_one():
    assert answer("a", out=["a", "b"]) == Answer()
    assert answer("b", {"a": Slot("mine", 0, 200)}, ["a", "b"]).in_the_way.keys() == {"a"}


def test_each_kind_of_member_is_found_with_its_trouble(monkeypatch):
    learner = node("learner", {f"{ROLE}etcd": "true"})
    learner["status"]["conditions"] = [*learner["status"]["conditions"], {"type": "EtcdIsVoter", "status": "False"}]
    server = StatefulServer(
        monkeypatch,
        learner,
        node("worker", ready=False),
        node("down", {f"{ROLE}master": ""}, ready=False),
        *(node(name, {f"{ROLE}control-plane": ""}) for name in ("well", "sick")),
        *(pod(f"etcd-{on}", on, "kube-system", {"component": "etcd"}, ready=on == "well") for on in ("well", "sick")),
    )
    assert quorum.members(server.kubectl) == {
        "well": "",
        "down": "is not Ready",
        "learner": "is no voting member",
        "sick": "has an etcd pod that is not Ready",
    }


def test_jobs_in_any_order_never_hold_two_members(monkeypatch):
    server = StatefulServer(monkeypatch, *(node(name, {f"{ROLE}control-plane": ""}) for name in "abc"))
    rng, held = random.Random(7), set()
    for __ in range(60):
        name = rng.choice("abc")
        desired = SlotRequest(f"job-{name}", [name], 600, max_unavailable=3, guards_quorum=True)
        if name in held:
            lease.release(server.kubectl, desired, failed=False)
            held.remove(name)
        else:
            is_granted = lease.acquire(server.kubectl, desired, check_mode=False) == Answer()
            assert is_granted == (not held)
            held |= {name} if is_granted else set()


def test_a_node_that_another_job_takes_out_between_two_reads_is_waited_for(monkeypatch):
    server = StatefulServer(monkeypatch, node("a"), node("b"))
    kubectl, cordoned = server.session.kubectl, lease._out_of_service

    def after_the_other_job(*__):
        monkeypatch.setattr(lease, "_out_of_service", cordoned)
        lease.acquire(kubectl, SlotRequest("other", ["b"], 60), check_mode=False)
        monkeypatch.setattr(lease, "_out_of_service", lambda *__: ["b"])
        return ["b"]

    monkeypatch.setattr(lease, "_out_of_service", after_the_other_job)
    assert list(lease.acquire(kubectl, SlotRequest("mine", ["a"], 60), check_mode=False).in_the_way) == ["b"]
