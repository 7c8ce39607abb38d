"""Playbook upgrade on invented nodes with the operator's driver, with its real task files."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.driver_upgrade import SKIP

from tests.support.model_host import VERSIONS

OLD, NEW = VERSIONS["operator"], "595.99.01"
MAIN, OTHER = ({"nodeSelector": {"pool": pool}} for pool in ("main", "other"))


@pytest.fixture(params=["policy", "our object", "default object"])
def fleet(world, request):
    if request.param == "our object":
        world.add_object("gpufleet-debian13", **MAIN)
    elif request.param == "default object":
        world.add_object("default", {}, default=True)
    return world


def is_at_rest(world):
    is_out = any(world.is_cordoned(name) or IN_MAINTENANCE in host.files for name, host in world.hosts.items())
    return not (is_out or world.held) and [world.configured(name) for name in world.hosts] == world.versions


def test_one_node_after_the_other_gets_the_version_and_no_object_is_added(fleet):
    objects = [each["metadata"]["name"] for each in fleet.api.of_kind("nvidiadrivers")]
    assert fleet.upgrade(NEW).texts == {"a": "upgraded", "b": "upgraded"}
    assert (fleet.versions, is_at_rest(fleet), fleet.most_out) == ([NEW, NEW], True, 1)
    assert [each["metadata"]["name"] for each in fleet.api.of_kind("nvidiadrivers")] == objects
    assert set(fleet.upgrade(NEW).texts.values()) == {"nothing to do: up to date"}


def test_a_canary_that_fails_takes_the_version_out_of_every_object_again(fleet):
    fleet.hosts["a"].fails_with = [NEW]
    assert fleet.upgrade(NEW).texts == {"a": "FAILED, rolled back", "b": "not started: an earlier node failed"}
    assert (fleet.versions, fleet.policy["version"], is_at_rest(fleet)) == ([OLD, OLD], OLD, True)


def test_a_version_that_no_node_has_taken_does_not_stay(fleet):
    fleet.fail_at("drain")
    assert fleet.upgrade(NEW).texts["a"] == "FAILED, restored"
    assert (fleet.versions, is_at_rest(fleet)) == ([OLD, OLD], True)


def test_a_node_outside_the_run_is_held_until_a_later_one(world):
    assert world.upgrade(NEW, ["a"]).has_said("Node b keeps the label")
    assert (world.versions, world.held) == ([NEW, OLD], ["b"])
    world.upgrade(NEW)
    assert (world.versions, is_at_rest(world)) == ([NEW, NEW], True)


def test_a_node_that_its_user_has_labelled_keeps_its_driver_and_its_label(world):
    world.node("b")["metadata"]["labels"][SKIP] = "true"
    world.upgrade(NEW)
    assert (world.versions, world.held) == ([NEW, OLD], ["b"])


def test_it_is_finished_after_any_kill(world):
    world.add_object("gpufleet-debian13", **MAIN)
    for moment in world.kills("upgrade", hosts=["a"], **world.to(NEW)):
        world.go_back_to(moment)
        assert (world.upgrade(NEW, ["a"]).errors, world.versions) == ([], [NEW, OLD])
        assert (world.held, world.is_cordoned("a")) == (["b"], False)


def test_under_gitops_the_operator_stays_off_the_nodes_while_the_values_are_on_their_way(world):
    world.by_hand = True
    assert world.upgrade(NEW).has_said("[values_pending]")
    assert (NEW in (world.output / "upgrade-values.yaml").read_text(), world.held) == (True, ["a", "b"])
    # A run that gets nowhere changes nothing of that.
    world.upgrade(NEW, gpufleet_allow_reboot=False, gpufleet_allow_restart=False)
    world.apply_values(NEW)
    world.upgrade(NEW)
    assert (world.versions, is_at_rest(world)) == ([NEW, NEW], True)


def test_under_gitops_the_values_are_published_also_when_a_node_has_failed(world):
    def published(job):
        return json.loads(job.artifacts["gpufleet_files_json"])["files"]["upgrade-values.yaml"]

    world.by_hand, world.hosts["b"].fails_with = True, [NEW]
    assert NEW in published(world.upgrade(NEW))
    world.apply_values(NEW)
    assert OLD in published(world.upgrade(NEW))
    world.apply_values(OLD)
    assert "gpufleet_files_json" not in world.upgrade(OLD).artifacts


def test_under_gitops_a_run_with_the_old_version_calls_the_upgrade_off(world):
    world.by_hand = True
    world.upgrade(NEW)
    world.upgrade(OLD)
    assert (world.absences, is_at_rest(world)) == ([], True)


def test_under_gitops_the_operator_also_stays_off_while_the_old_version_is_on_its_way_back(world):
    world.by_hand, world.hosts["b"].fails_with = True, [NEW]
    world.upgrade(NEW)
    world.apply_values(NEW)
    assert "[values_pending]" in world.upgrade(NEW).outcomes["b"].error
    world.apply_values(OLD)
    world.upgrade(OLD)
    assert (world.versions, is_at_rest(world)) == ([OLD, OLD], True)


def test_an_object_that_somebody_else_has_written_is_theirs_to_change(world):
    world.add_object("theirs", {}, **MAIN)
    assert world.upgrade(NEW).has_said("set spec.version of NVIDIADriver theirs")
    assert (world.configured("a"), world.absences) == (OLD, [])


@pytest.mark.parametrize("is_in_use", [True, False])
def test_their_object_for_other_nodes_or_for_none_holds_nothing_up(world, is_in_use):
    world.add_object("gpufleet-debian13", **MAIN)
    world.add_object("theirs", {}, **(OTHER if is_in_use else MAIN))
    world.policy["useNvidiaDriverCRD"] = is_in_use
    world.join("c", "other")
    world.upgrade(NEW, ["a", "b"])
    assert (world.versions, world.held) == ([NEW, NEW, OLD], [] if is_in_use else ["c"])


def test_an_object_that_does_not_follow_the_values_is_named_and_all_is_put_back(world):
    world.add_object("by-hand", {}, default=True)
    assert "NVIDIADriver by-hand" in str(world.upgrade(NEW).outcomes["a"].error)
    assert (world.policy["version"], world.absences, is_at_rest(world)) == (OLD, [], True)


def test_a_node_without_a_driver_pod_holds_up_no_other(world):
    facts = world.hosts["b"].facts()
    world.hosts["b"].facts = lambda: facts
    world.node("b")["metadata"]["labels"]["nvidia.com/gpu.deploy.driver"] = "false"
    world.api.objects.remove(world.api.named("pod", "nvidia-driver-daemonset-b"))
    job = world.upgrade(NEW)
    assert (job.texts["a"], job.codes("b")) == ("upgraded", ["operand_not_ready"])
