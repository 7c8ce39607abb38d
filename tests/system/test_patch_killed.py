"""A patch that is killed at any step is finished by the next run."""

import pytest

from tests.support.fleet import REBOOT, RESTART, run
from tests.support.jobs import Job
from tests.support.migration import software
from tests.support.patching import await_gpus, patch, versions

pytestmark = pytest.mark.slow
AGAIN = ("--limit=gpu1", "-egpufleet_break_lock=true")
FORWARD = ("save", "cordon", "drain", "install", "prove_kernel", "reboot", "booted", "check_boot", "verify")


@pytest.fixture(scope="module")
def node(lab):
    node = lab.node("gpu1")
    run(lab, "site", RESTART, "--limit=gpu1")
    run(
        lab,
        "handoff",
        "--limit=gpu1",
        "-eoperator_handoff_allow_partial=true",
        "-eoperator_handoff_stack=device_plugin",
    )
    await_gpus(node)
    lab.archive.publish_newer_driver()
    return node


def kill_at(lab, node, *steps):
    """Each run goes on where the last was killed, and so passes every step before its own."""
    for step in steps:
        with Job(lab, "patch", REBOOT, *AGAIN) as job:
            job.wait_for_step("gpu1", step)
        node.wait_until_ready()


def test_the_way_back_survives_a_kill_at_each_of_its_steps(lab, node):
    release, before, old = lab.archive.publish_newer_kernel(), software(node), versions(node)
    node.reject_module(release)
    kill_at(lab, node, "go_back", "restore", "make_default")
    patch(lab, node, *AGAIN, ends="FAILED, rolled back")
    assert (software(node), versions(node)) == (before, old)
    node.reject_module(None)


def test_the_way_forward_survives_a_kill_at_each_of_its_steps(lab, node):
    release = lab.archive.publish_newer_kernel()
    kill_at(lab, node, *FORWARD, "make_default", "uncordon", "settle")
    run(lab, "patch", REBOOT, *AGAIN)
    assert patch(lab, node, ends="nothing to do: up to date").changed == 0
    node.reboot()
    assert versions(node) == (release, "550.164.01")
