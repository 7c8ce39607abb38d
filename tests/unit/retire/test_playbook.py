"""Playbook retire, with its real task files, on invented hosts."""

from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE, STATE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._retire.removal import Traces

from tests.support.model_host import DRIVER_PACKAGES
from tests.support.rollout import STANDALONE, World

RETIRED = "retired, left cordoned"


class RetiringWorld(World):
    """The driver of each host is ours."""

    ours = DRIVER_PACKAGES

    def retire(self, **variables):
        return self.run("retire", ["a"], **{"ansible_limit": "a", **variables})

    def operate(self, host, operation, arguments):
        if operation != "read_traces":
            return super().operate(host, operation, arguments)
        has_state = any(path.startswith(STATE) for path in host.files)
        return {"traces": asdict(Traces(has_state, packages=list(self.ours) if host.packages else []))}

    def shell(self, host, verb, path, text=""):
        host.files = {name: each for name, each in host.files.items() if not name.startswith(f"{path}/")}
        super().shell(host, verb, path, text)

    def _module(self, call, host):
        if call.action != "private_packages":
            return super()._module(call, host)
        self._require(host, call.args["operation"], is_locked=True, is_drained=True)
        host.packages = None
        self._changed()
        return {"changed": True}


@pytest.fixture
def world(monkeypatch, tmp_path):
    world = RetiringWorld(monkeypatch, tmp_path)
    world.add("a", STANDALONE)
    world.annotations("a").update({"gpufleet.nvidia/invented": "", "example.com/theirs": ""})
    return world


def is_retired(world):
    host = world.hosts["a"]
    is_bare = (host.packages, host.loaded) == (None, None) and not any(STATE in path for path in host.files)
    is_unmarked = list(world.annotations("a")) == ["example.com/theirs"] and marks.STANDALONE not in world.labels("a")
    return is_bare and is_unmarked and world.is_cordoned("a")


def test_it_leaves_the_node_cordoned_without_our_marks_and_a_second_run_does_nothing(world):
    assert (world.retire().texts["a"], is_retired(world)) == (RETIRED, True)
    assert (world.retire().texts["a"], world.hosts["a"].reboots) == ("nothing to do: nothing of ours is there", 1)


@pytest.mark.parametrize(
    ("variables", "code"),
    [({"ansible_limit": None}, "hosts_not_chosen"), ({"gpufleet_allow_reboot": False}, "permission_missing")],
)
def test_it_needs_a_choice_of_hosts_and_the_permission(world, variables, code):
    job = world.retire(**variables)
    assert (code in str([job.errors, job.outcomes]), world.absences, world.hosts["a"].packages) == (True, [], "old")


@pytest.mark.parametrize("killed", ["reboot", "retire"])
def test_outside_the_query_it_only_finishes_what_it_has_begun_itself(world, killed):
    moments = list(world.kills(killed, ansible_limit="a"))
    world.go_back_to(moments[len(moments) // 2])
    assert IN_MAINTENANCE in world.hosts["a"].files
    text = world.retire(node_migration_query="name == 'b'").texts["a"]
    assert (text, world.hosts["a"].packages) == (
        (RETIRED, None) if killed == "retire" else ("nothing to do: not selected", "old")
    )


def test_it_is_finished_after_any_kill(world):
    for moment in world.kills("retire", ansible_limit="a"):
        world.go_back_to(moment)
        assert (world.retire().errors, is_retired(world)) == ([], True)


def test_a_failed_drain_puts_the_node_back_as_it_was(world):
    world.fail_at("drain")
    assert (world.retire().texts["a"], world.is_cordoned("a")) == ("FAILED, restored", False)
    assert (world.hosts["a"].packages, "gpufleet.nvidia/invented" in world.annotations("a")) == ("old", True)


def test_a_removal_that_needs_no_reboot_gets_none_after_any_kill(world):
    world.ours = ()
    world.hosts["a"].files[f"{STATE}/invented"] = ""
    noted = 0
    for moment in world.kills("retire", ansible_limit="a"):
        world.go_back_to(moment)
        noted += IN_MAINTENANCE in world.hosts["a"].files
        assert (world.retire().errors, world.hosts["a"].reboots, world.is_cordoned("a")) == ([], 0, True)
        assert IN_MAINTENANCE not in world.hosts["a"].files
    assert noted
