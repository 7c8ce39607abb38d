"""The handler is decided as on other nodes, and carried out by the shell."""

import tomllib

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import CriStatus
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.runtimes.k0s import k0s_drop_in

from tests.support.planning import RUNC, codes, refusal
from tests.support.runtimes import K0S_FILE, NVIDIA, install_k0s, run_k0s

RESTART = {"gpufleet_allow_restart": True}
OBSERVED = {"loaded": None, "configured": None, **RESTART}
THEIRS = "/etc/k0s/containerd.d/a-site.toml"


def test_a_stopped_k0s_136_gets_its_drop_in_rewritten_without_permission(working):
    machine = working.machine
    machine.remove("/proc/9/comm")
    install_k0s(machine, "1.36.3")
    machine.write("/etc/k0s/containerd.toml", "# k0s_managed=true\nversion = 2\n")
    machine.write(K0S_FILE, k0s_drop_in(2).text)
    (step,) = working.plan(configured=None, loaded=None).now
    assert step.details["restart"] is None
    working.carry_out(step)
    assert tomllib.loads(machine.read(K0S_FILE))["version"] == 3
    assert working.plan(**OBSERVED).now == []


def test_an_old_k0s_that_would_not_start_again_is_named(working):
    run_k0s(working.machine, 2, NVIDIA, cdi=True)
    working.machine.write(K0S_FILE, k0s_drop_in(2).text)
    planned = working.plan(**OBSERVED)
    assert (planned.now, planned.later, codes(planned)) == ([], [], [])
    install_k0s(working.machine, "1.36.3")
    assert "Stop k0s" in refusal(working.plan(**OBSERVED), "runtime_drop_in_rejected")


def test_a_k0s_that_curl_cannot_ask_is_not_taken_for_stopped(working):
    run_k0s(working.machine)
    planned = working.plan(configured=None, loaded=CriStatus(None, False, "curl cannot ask it", None))
    assert (planned.now, planned.later, codes(planned)) == ([], [], ["runtime_unconfirmed"])


def test_verify_only_mode_writes_no_drop_in(working):
    run_k0s(working.machine)
    planned = working.plan(container_toolkit_runtime="verify", **OBSERVED)
    assert "there is no nvidia handler" in refusal(planned, "runtime_handler_drift")


def test_verify_only_mode_restarts_nothing(working):
    assert codes(working.plan(container_toolkit_runtime="verify")) == []
    planned = working.plan(container_toolkit_runtime="verify", loaded=RUNC, **RESTART)
    assert "Restart containerd" in refusal(planned, "runtime_handler_drift")


def test_another_drop_ins_handler_is_not_overridden(working):
    run_k0s(working.machine)
    working.machine.write(THEIRS, k0s_drop_in(2, binary="/opt/site/runtime").text)
    assert THEIRS in refusal(working.plan(**OBSERVED), "runtime_handler_foreign")


def test_another_drop_ins_packaged_handler_is_only_loaded(working):
    run_k0s(working.machine)
    working.machine.write(THEIRS, k0s_drop_in(2).text)
    (step,) = working.plan(**OBSERVED).later
    assert [each["words"][2:] for each in step.details["operations"]] == [["restart", "k0sworker.service"]]


def test_a_failed_restart_brings_the_earlier_drop_in_back(working):
    run_k0s(working.machine)
    before = k0s_drop_in(2, binary="/opt/old/runtime").text
    working.machine.write(K0S_FILE, before)
    (step,) = working.plan(**OBSERVED).later
    assert [each["words"] for each in step.details["restart"]["undo"]] == [["write", K0S_FILE, before]]


def test_the_handler_becomes_the_default_under_k0s(working):
    run_k0s(working.machine)
    working.carry_out(*working.plan(container_toolkit_set_as_default=True, **OBSERVED).later)
    assert 'default_runtime_name = "nvidia"' in working.machine.read(K0S_FILE)


@pytest.mark.parametrize(("desired", "found"), [(True, ["setting_invalid"]), (False, [])])
def test_a_default_that_cannot_be_applied_is_named(working, desired, found):
    planned = working.plan(container_toolkit_set_as_default=desired, **RESTART)
    assert (planned.later, codes(planned)) == ([], found)
