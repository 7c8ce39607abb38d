"""Without persistence mode, each call of nvidia-smi starts every GPU anew."""

import shutil

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import TIMED_OUT, Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import fabric
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node

from tests.support.machine import H100
from tests.support.planning import DRIVER, TOOLKIT, codes, plan, refusal, steps

UBUNTUS_DAEMON = "/usr/bin/nvidia-persistenced --user nvidia-persistenced --no-persistence-mode"


@pytest.fixture
def eight(served):
    for __ in range(6):
        served.machine.add_device(H100)
    served.machine.smi_lists("580.82.07")
    served.machine.add_unit("nvidia-persistenced", UBUNTUS_DAEMON)
    return served


def take(machine, seconds):
    """Makes each call of nvidia-smi this slow, and returns the list of the times that they were allowed."""
    run, allowed = machine.run, []

    def slowly(argv, timeout=60, env=None):
        if argv[0] == "nvidia-smi":
            allowed.append(timeout)
            if timeout < seconds:
                return Completed(TIMED_OUT, "", f"nvidia-smi gave no answer within {timeout:g} s", timed_out=True)
        return run(argv, timeout, env)

    machine.run = slowly
    return allowed


def hold_open(machine, gpus):
    machine.write("/run/nvidia-persistenced/nvidia-persistenced.pid", "70\n")
    for descriptor, name in enumerate(["ctl", "ctl", *range(gpus)]):
        machine.link(f"/proc/70/fd/{descriptor}", f"/dev/nvidia{name}")


def test_eight_gpus_that_take_35_seconds_are_healthy_and_get_persistence_mode(eight):
    hold_open(eight.machine, 0)
    take(eight.machine, 35)
    planned = plan(eight, DRIVER)
    assert (list(steps(planned)), codes(planned)) == (["persistence"], [])


def test_every_call_is_given_the_time(eight):
    eight.machine.add_switch()
    allowed = take(eight.machine, 35)
    observe_node(eight.machine, 30, details=True)
    assert (len(allowed), set(allowed)) == (6, {240})


def test_with_the_mode_on_a_hang_is_refused_in_time_and_the_finding_names_the_variable(eight):
    hold_open(eight.machine, 8)
    allowed = take(eight.machine, 10**6)
    assert "host_driver_probe_timeout" in refusal(plan(eight, DRIVER), "driver_unresponsive")
    assert allowed == [30]


@pytest.mark.parametrize("daemon", [{"command": UBUNTUS_DAEMON}, {"active": "inactive"}])
def test_a_silent_driver_gets_persistence_mode_and_nothing_else_before_it_is_judged(eight, daemon):
    eight.machine.add_unit("nvidia-persistenced", **daemon)
    take(eight.machine, 10**6)
    planned = plan(eight, DRIVER + TOOLKIT)
    assert (list(steps(planned)), planned.later, codes(planned)) == (["persistence"], [], ["driver_unresponsive"])
    refusal(plan(eight, DRIVER, host_driver_persistence=False), "driver_unresponsive")
    eight.machine.add_unit("nvidia-persistenced")
    refusal(plan(eight, DRIVER), "driver_unresponsive")


@pytest.mark.parametrize("wanted", [True, False])
def test_the_mode_is_on_before_the_first_check_of_a_driver_that_was_just_loaded(eight, wanted):
    machine = eight.machine
    machine.remove("/proc/driver/nvidia/version")
    shutil.rmtree(machine.path("/sys/module"))
    machine.answers["modprobe"] = machine.answers["systemctl"] = Completed(0)
    load = steps(plan(eight, DRIVER, host_driver_persistence=wanted))["load"]
    run = machine.run

    def loading(argv, timeout=60, env=None):
        if argv[0] == "modprobe":
            machine.load_module("580.82.07")
        return run(argv, timeout, env)

    machine.run = loading
    machine.commands.clear()
    assert ensure_state(machine, "loaded", **load, check_mode=False)["healthy"]
    first = next(argv for argv in machine.commands if argv[0] == "nvidia-smi")
    assert (first == ["nvidia-smi", "-pm", "1"]) == wanted


def test_slow_looks_do_not_stretch_the_wait_for_the_fabric(hgx, monkeypatch, naps):
    hgx.machine.gpus_report("In Progress, N/A", "In Progress, N/A")
    monkeypatch.setattr(fabric.time, "monotonic", lambda: 37 * len(naps))
    assert (ensure_state(hgx.machine, None, 30, check_mode=False)["health"], len(naps)) == ("fabric_down", 1)
