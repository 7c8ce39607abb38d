"""The operator's own driver upgrade, as handoff follows it and as verify reports it."""

import re
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import pending_faults, prove
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.roll_watch import Progress, not_taken_up
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.running_driver import runs_other_version
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support.running_operator import DEPLOY, STATE, OperatedFleet

OLD, NEW = "580.126.20", "595.91.07"
IMAGE = f"nvcr.io/nvidia/driver:{NEW}-ubuntu24.04"
NO_IMAGE = {
    "ready": False,
    "trouble": "Container nvidia-driver-ctr is ImagePullBackOff.",
    "image": IMAGE,
    "generation": "2",
}


@pytest.fixture
def fleet():
    """A new driver has just been delivered."""
    fleet = OperatedFleet()
    for host in "ab":
        fleet.operated(host).allocatable["nvidia.com/gpu"] = 1
    fleet.install(driver_version=OLD)
    for host in "ab":
        fleet.start_pod(fleet.node(host), "nvidia-operator-validator")
    fleet.watch = fleet.plan(driver_version=NEW).watch
    fleet.configure()
    return fleet


def at(fleet, **states):
    fleet.change_template()
    for host, state in states.items():
        fleet.node(host).labels[STATE] = state


def finish(fleet, host):
    at(fleet, **{host: "upgrade-done"})
    fleet.change_pod(host, image=IMAGE, generation="2", ready=True)


def verified(fleet):
    stack, __, desired = read_handoff_settings({})
    return prove(fleet.members, fleet, stack, desired, run_pods=False)


def test_the_upgrade_is_followed_from_the_changed_template_to_the_last_node(fleet):
    assert not_taken_up(fleet.watch, fleet.state)
    at(fleet, a="upgrade-required", b="pod-deletion-required")
    assert not not_taken_up(fleet.watch, fleet.state)
    progress = Progress(fleet.watch)
    assert "node-b is at pod-deletion-required" in progress.unfinished(fleet.state)[0].message
    finish(fleet, "b")
    assert len(progress.unfinished(fleet.state)) == 1
    finish(fleet, "a")
    assert (progress.unfinished(fleet.state), verified(fleet)) == ([], {"a": None, "b": None})


@pytest.mark.parametrize(
    ("state", "pod", "words"), [("upgrade-failed", {}, "upgrade-failed"), ("pod-restart-required", NO_IMAGE, IMAGE)]
)
def test_a_dead_end_fails_the_handoff_once_it_has_lasted(fleet, state, pod, words):
    at(fleet, a=state, b="upgrade-required")
    fleet.change_pod("a", **pod)
    progress = Progress(fleet.watch, iter([0, 29, 30]).__next__)
    assert progress.unfinished(fleet.state)
    assert progress.unfinished(fleet.state)
    with pytest.raises(Refusal, match=words):
        progress.unfinished(fleet.state)


def test_the_stuck_pod_of_an_earlier_template_is_no_dead_end(fleet):
    at(fleet, a="pod-restart-required")
    fleet.change_pod("a", **{**NO_IMAGE, "generation": "1"})
    progress = Progress(fleet.watch, iter([0, 100]).__next__)
    assert progress.unfinished(fleet.state) == progress.unfinished(fleet.state) != []


def test_the_timeout_starts_anew_while_nodes_finish(fleet):
    at(fleet, a="validation-required", b="upgrade-required")
    finishing = ["a"]

    def until_none(faults):
        if finishing:
            finish(fleet, finishing.pop())
        timeouts.append(faults(fleet.state)[:])
        return timeouts[-1]

    timeouts = []
    with pytest.raises(Refusal, match="node-b is at upgrade-required"):
        Progress(fleet.watch).follow(until_none)
    assert len(timeouts) == 2


def test_waiting_for_jobs_is_no_failure(fleet):
    at(fleet, a="wait-for-jobs-required", b="upgrade-required")
    (finding,) = Progress(fleet.watch).follow(lambda faults: faults(fleet.state))
    assert "wait-for-jobs-required" in finding.message


@pytest.mark.parametrize(
    ("state", "pod", "code", "words"),
    [
        ("upgrade-failed", {}, "operator_upgrading", f"upgrade-failed .* still runs .*{OLD}.*gpuPodDeletion"),
        ("upgrade-failed", {"ready": False, "trouble": "Container x is Error."}, "operator_upgrading", "x is Error"),
        ("pod-restart-required", NO_IMAGE, "operand_image_unavailable", f"{IMAGE}.*operator_handoff_driver_version"),
    ],
)
def test_verify_names_a_dead_end_at_once_and_who_waits_behind_it(fleet, state, pod, code, words):
    at(fleet, a=state, b="upgrade-required")
    fleet.change_pod("a", **pod)
    faults = verified(fleet)
    assert (faults["a"].code, faults["a"].severity, pending_faults(fleet.members, fleet.state)) == (code, "error", [])
    assert re.search(words, str(faults["a"]))
    assert "waits behind Node node-a" in faults["b"].message


def test_verify_waits_for_an_upgrade_that_goes_on(fleet):
    at(fleet, a="pod-deletion-required", b="upgrade-required")
    assert len(pending_faults(fleet.members, fleet.state)) == 2


def test_verify_fails_a_driver_that_nothing_will_replace_unless_the_node_has_opted_out(fleet):
    at(fleet, b="upgrade-required")
    del fleet.node("a").labels[STATE]
    fleet.node("b").labels["nvidia.com/gpu-driver-upgrade.skip"] = "true"
    faults = verified(fleet)
    assert [(each.code, each.severity) for each in faults.values()] == [
        ("operator_driver_outdated", "error"),
        ("operator_driver_outdated", "warning"),
    ]
    assert "kubectl delete pod -n gpu-operator nvidia-driver-daemonset-node-a" in faults["a"].remedy
    assert pending_faults(fleet.members, fleet.state) == []


def test_the_label_that_stays_on_a_node_with_its_own_driver_is_no_fault(fleet):
    at(fleet, a="upgrade-failed")
    fleet.node("a").labels[f"{DEPLOY}driver"] = "false"
    fleet.members["a"] = replace(fleet.members["a"], driver="host")
    assert verified(fleet)["a"] is None


@pytest.mark.parametrize(
    ("image", "version", "differs"),
    [
        ("mirror:5000/nvidia/driver:580.126.20-ubuntu24.04", "580.126.20", False),
        ("nvcr.io/nvidia/driver:580.126.20-ubuntu24.04", "580.126.2", True),
        ("nvcr.io/nvidia/driver:580-6.8.0-45-generic-ubuntu24.04", "580", False),
        ("nvcr.io/nvidia/driver:580.126.20-ubuntu24.04@sha256:aa", "580.126.20", False),
        ("mirror:5000/nvidia/driver@sha256:aa", "580.126.20", False),
        ("nvcr.io/nvidia/driver@sha256:aa", "sha256:aa", False),
        ("nvcr.io/nvidia/driver@sha256:aa", "sha256:bb", True),
    ],
)
def test_a_pods_driver_is_read_from_its_image(image, version, differs):
    assert runs_other_version(Operand("", "", "", True, "", image), version) == differs
