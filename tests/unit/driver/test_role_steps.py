"""Steps of role host_driver that its modules carry out by themselves."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import PERSISTENCE_LINK
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.cdi_specs import generate_specs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.persistence_unit import enable_daemon
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state

from tests.support.machine import A100


@pytest.mark.parametrize(("reload", "verbs"), [(False, ["start"]), (True, ["daemon-reload", "restart"])])
def test_the_daemon_is_enabled_without_a_reload_unless_the_plan_has_one(machine, reload, verbs):
    machine.answers["systemctl"] = Completed(0)
    machine.link(PERSISTENCE_LINK, "/gone")
    for check_mode in (True, False):
        module = SimpleNamespace(check_mode=check_mode)
        enable_daemon(module, machine, drop_in=None, link=PERSISTENCE_LINK, unit="/unit", reload=reload)
    assert (machine.readlink(PERSISTENCE_LINK), [argv[1] for argv in machine.commands]) == ("/unit", ["show", *verbs])


def test_check_mode_can_leave_a_driver_unjudged_that_is_yet_to_be_installed(machine):
    machine.add_device(A100)
    assert ensure_state(machine, "loaded", 30, check_mode=True)["failed"]
    assert ensure_state(machine, "loaded", 30, check_mode=False, verify_in_check_mode=False)["failed"]
    result = ensure_state(machine, "loaded", 30, check_mode=True, verify_in_check_mode=False)
    assert (result["changed"], "failed" in result) == (True, False)


def test_a_spec_without_devices_fails_unless_that_is_expected(machine):
    machine.write("/dev/nvidia-uvm")
    machine.answers["nvidia-ctk"] = Completed(1, stderr="invalid device, empty device edits")
    assert not generate_specs(machine, ["/spec"], may_be_empty=True)
    with pytest.raises(Refusal, match="command_failed"):
        generate_specs(machine, ["/spec"])
