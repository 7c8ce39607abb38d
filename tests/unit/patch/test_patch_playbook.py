"""Playbook patch, with its real task files, on invented hosts."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import IN_MAINTENANCE, PATCH
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.fitting import waits
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._patch.plan import Patch

from tests.support.api_server import ended, webhook
from tests.support.handoff import ADOPTED
from tests.support.machine import KERNEL
from tests.support.model_host import VERSIONS
from tests.support.rollout_patch import PLAIN_UPDATE, PatchWorld

NEW_KERNEL = "6.12.99+deb13-amd64"
NOTHING, WITH_KERNEL = Patch(KERNEL), Patch(NEW_KERNEL, reboot_reasons=["the kernel changes"])
WAITS, WOULD_REBOOT = "nothing to do: an update waits", "REFUSED: permission_missing"


@pytest.fixture
def world(monkeypatch, tmp_path):
    return PatchWorld(monkeypatch, tmp_path)


def is_back(world):
    return not (world.is_cordoned("a") or world.hosts["a"].files.keys() & {PATCH, IN_MAINTENANCE})


@pytest.mark.parametrize(("warnings", "text"), [([], "nothing to do: up to date"), ([waits("It", "invented")], WAITS)])
def test_a_node_is_up_to_date_only_if_no_update_waits(world, warnings, text):
    world.add("a")
    world.patches = [replace(NOTHING, warnings=warnings)]
    assert (world.run("patch").texts["a"], world.absences) == (text, [])


def test_a_node_with_the_only_place_for_a_webhook_that_the_test_pod_needs_is_refused(world):
    world.add("a")
    world.labels("a")["holds"] = "gate"
    *others, gate = webhook()
    gate["spec"]["nodeSelector"] = {"holds": "gate"}
    world.api.objects += [*others, gate]
    assert (world.run("patch").texts["a"], world.absences) == ("REFUSED: essential_pod_stranded", [])


def test_a_node_that_fails_is_rolled_back_and_no_other_starts(world):
    world.add("a")
    world.add("b")
    world.fail_at("check_boot")
    assert world.run("patch").texts == {"a": "FAILED, rolled back", "b": "not started: an earlier node failed"}
    assert is_back(world)


def test_a_way_back_is_finished_after_any_kill(world):
    world.add("a")
    world.fail_at("check_boot")
    for moment in world.kills("patch"):
        world.go_back_to(moment)
        was_restoring = '"restoring"' in world.hosts["a"].files.get(PATCH, "")
        job = world.run("patch")
        assert (is_back(world), job.texts["a"] == "FAILED, rolled back") == (True, was_restoring)


def test_a_new_fault_keeps_the_node_out_until_repair_has_mended_it(world):
    host = world.add("a")
    world.before("install", lambda: setattr(host, "fault", "pending"))
    assert ("gpufleet.nvidia.repair" in world.run("patch").outcomes["a"].error, is_back(world)) == (True, False)
    assert (world.repair().texts["a"], world.is_cordoned("a")) == ("repaired by a reset; now run patch", True)
    assert (world.run("patch").texts["a"], is_back(world)) == ("FAILED, rolled back", True)
    assert world.run("patch").texts["a"] == "patched"


@pytest.fixture
def operated(world):
    """Without the permission to reboot, a run ends where a node would get its new kernel."""
    world.driver = {"repository": "example", "image": "driver", "version": VERSIONS["operator"]}
    world.api.named("clusterpolicy", "cluster-policy")["spec"] = {"driver": world.driver}
    world.patches = [WITH_KERNEL, NOTHING]
    for name in "ab":
        world.add(name, ADOPTED, packages=None, loaded=None, toolkit=None)
    return lambda **variables: world.run("patch", gpufleet_allow_reboot=False, **variables)


def lack_image(world, node):
    def start(pod):
        container = pod["spec"]["containers"][0]
        if pod["spec"].get("nodeName") != node or "example/driver" not in container["image"]:
            return {
                "phase": "Succeeded",
                "containerStatuses": [ended(each["name"]) for each in pod["spec"]["containers"]],
            }
        state = {"waiting": {"reason": "ErrImagePull", "message": "manifest unknown: not found"}}
        return {"phase": "Pending", "containerStatuses": [{"name": container["name"], "ready": False, "state": state}]}

    world.driver["usePrecompiled"], world.api.start = True, start


def test_a_kernel_waits_on_the_node_that_cannot_pull_its_precompiled_driver(world, operated):
    lack_image(world, "a")
    job = operated()
    assert (job.texts, world.absences) == ({"a": WAITS, "b": WOULD_REBOOT}, [])
    assert job.has_said(f"Kernel {NEW_KERNEL} waits: Node a cannot pull all of example/driver:595.91.07-6.12.99")


def test_a_kernel_waits_for_its_headers_unless_the_image_brings_them(world, operated):
    assert operated().texts["a"] == WOULD_REBOOT
    world.has_headers = False
    job = operated()
    assert (job.texts["a"], job.has_said("needs its headers")) == (WAITS, True)
    assert operated(node_migration_image_has_headers=True).texts["a"] == WOULD_REBOOT


def test_a_kernel_waits_if_the_driver_pod_cannot_get_the_headers_that_the_host_can(world, operated):
    def start(pod):
        statuses = [ended(each["name"], 100 * (each["name"] == "apt")) for each in pod["spec"]["containers"]]
        return {"phase": "Succeeded", "containerStatuses": statuses}

    world.api.start = start
    job = operated()
    assert (job.texts["a"], job.has_said(f"cannot get the headers of kernel {NEW_KERNEL}")) == (WAITS, True)


def test_the_other_updates_are_installed_while_the_kernel_waits(world, operated):
    world.patches, world.has_headers = [WITH_KERNEL, PLAIN_UPDATE], False
    job = operated()
    assert (job.texts, world.hosts["a"].reboots) == (dict.fromkeys("ab", "patched"), 0)
    assert [each.code for each in job.outcomes["a"].findings] == ["update_waits"]


def test_the_warnings_of_an_empty_rest_are_kept(world, operated):
    world.patches, world.has_headers = [WITH_KERNEL, replace(NOTHING, warnings=[waits("A toolkit", "invented")])], False
    assert operated().has_said("A toolkit waits")


def test_a_node_without_a_driver_pod_stops_no_other(world, operated):
    world.api.named("pod", "nvidia-driver-daemonset-a")["spec"]["nodeName"] = "without-gpus"
    assert operated().texts == {"a": WAITS, "b": WOULD_REBOOT}
