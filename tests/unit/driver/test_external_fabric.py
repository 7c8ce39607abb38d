"""GPUs whose NVSwitches belong to a hypervisor or to other trays."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import TIMED_OUT, Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import fabric
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state

from tests.support.machine import A100, RTX4090
from tests.support.planning import DRIVER, codes, plan, refusal, steps

JOINED, JOINING = "Completed, Success", "In Progress, N/A"


@pytest.mark.parametrize("state", [JOINING, "Not Started, N/A", "Completed, Timeout"])
def test_a_gpu_that_has_not_joined_fails_the_node_and_no_manager_is_installed(served, state):
    served.machine.gpus_report(JOINED, state)
    said = refusal(plan(served, DRIVER), "fabric_down")
    assert (f"{served.machine.addresses[1]} ({state})" in said, "runs outside" in said) == (True, True)
    result = ensure_state(served.machine, None, 30, check_mode=False)
    assert (result["health"], result["fabric_up"]) == ("fabric_down", False)


@pytest.mark.parametrize("state", [JOINED, "N/A, N/A", "[N/A], [N/A]", "Not Supported, N/A"])
def test_a_gpu_that_has_joined_or_has_no_fabric_needs_nothing(served, state, naps):
    served.machine.gpus_report(state, state)
    planned = plan(served, DRIVER)
    assert (planned.now, planned.findings, naps) == ([], [], [])


def test_the_remedy_for_a_machine_that_needs_no_nvlink_is_carried_out(served):
    served.machine.gpus_report(JOINING, JOINING)
    planned = plan(served, DRIVER, host_driver_module_options={"NVreg_NvLinkDisable": 1})
    assert (list(steps(planned)), codes(planned)) == (["files"], ["reboot_pending"])
    served.machine.write("/proc/driver/nvidia/params", "NvLinkDisable: 1\n")
    assert ensure_state(served.machine, None, 30, check_mode=False)["healthy"]


@pytest.mark.parametrize(("uptime", "health"), [("40.12 80.00", "healthy"), ("9000.00 80.00", "fabric_down")])
def test_just_after_a_boot_the_gpus_have_minutes_to_join(served, monkeypatch, uptime, health):
    served.machine.write("/proc/uptime", f"{uptime}\n")
    served.machine.gpus_report(JOINING, JOINING)
    states = iter([JOINING] * 60 + [JOINED])
    monkeypatch.setattr(fabric, "pause", lambda __: served.machine.gpus_report(JOINED, next(states)))
    assert ensure_state(served.machine, None, 30, check_mode=False)["health"] == health


@pytest.mark.parametrize("card", [A100, RTX4090])
def test_cards_that_never_register_are_not_asked(machine, card):
    machine.add_device(card)
    machine.working_driver()
    ensure_state(machine, None, 30, check_mode=False)
    assert sum(argv[0] == "nvidia-smi" for argv in machine.commands) == 1


def test_a_fabric_query_that_hangs_is_not_health(served):
    query = "nvidia-smi --query-gpu=pci.bus_id,fabric.state,fabric.status --format=csv,noheader"
    served.machine.answers[query] = Completed(TIMED_OUT, "", "nvidia-smi gave no answer", timed_out=True)
    assert "gave no answer" in refusal(plan(served, DRIVER), "fabric_down")
