"""The GPU memory of GH200 and its successors, on invented machines."""

import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.coherent import (
    CoherentMemory,
    observe_coherent_memory,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.pci import observe_pci
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.module_options import observe_module_options
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.host import examine
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.probed_host import ProbedHost
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.grace import ONLINING_FILES
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.machine import H100
from tests.support.planning import DRIVER, codes, plan, refusal, steps
from tests.support.shell import Bash

GH200, GB200, GB300 = "2342", "2941", "31c2"
ONLINING = "/sys/devices/system/memory/auto_online_blocks"
OPTION = "NVreg_CoherentGPUMemoryMode"
KEEP_NUMA = {"host_driver_module_options": {OPTION: "numa"}}


def converge(archive, **variables):
    """Write the planned files, and return the plan."""
    planned = plan(archive, DRIVER, **variables)
    for file in steps(planned).get("files", {}).get("write", []):
        archive.machine.write(file["path"], file["content"])
    return planned


def options(archive):
    return archive.machine.value(paths.MODULE_OPTIONS).splitlines()[1:]


def pending(planned):
    return "".join(finding.message for finding in planned.findings if finding.code == "reboot_pending")


def run_with(archive, version, mode=""):
    archive.machine.working_driver(version)
    reported = f'CoherentGPUMemoryMode: "{mode}"\n' if version >= "580" else ""
    archive.machine.write("/proc/driver/nvidia/params", f"ResmanDebugLevel: 4294967295\n{reported}")


@pytest.fixture
def grace(served):
    """Working, as a release that knew nothing of Grace left it."""
    for address in served.machine.addresses:
        served.machine.write(f"/sys/bus/pci/devices/{address}/device", f"0x{GH200}")
    served.machine.write(ONLINING, "online_movable\n")
    run_with(served, "580.82.07")
    return served


@pytest.mark.parametrize(("card", "coherent"), [(GH200, True), (GB200, True), (GB300, True), (H100, False)])
def test_a_new_node_gets_the_option_before_its_driver_and_needs_no_reboot(ubuntu, card, coherent):
    ubuntu.machine.add_device(card)
    planned = converge(ubuntu)
    assert (options(ubuntu), codes(planned)) == ([f"options nvidia {OPTION}=driver"] * coherent, [])
    assert list(steps(planned))[:2] == ["files", "install"]
    assert ubuntu.machine.exists(paths.MOVABLE_MEMORY_UNIT) is coherent


@pytest.mark.parametrize("variables", [{"host_driver_branch": 570}, {"gpufleet_driver_owner": "operator"}])
def test_memory_comes_online_as_movable_before_the_first_load_and_at_each_boot(ubuntu, variables):
    ubuntu.machine.add_device(GH200)
    ubuntu.machine.write(ONLINING, "offline\n")
    planned = steps(converge(ubuntu, **variables))
    assert (list(planned)[1], planned["onlining"]) == ("onlining", {"path": ONLINING, "value": "online_movable"})
    assert (options(ubuntu), f"online_movable >{ONLINING}" in ubuntu.machine.read(paths.MOVABLE_MEMORY_UNIT)) == (
        [],
        True,
    )


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / paths.MOVABLE_MEMORY_UNIT.rpartition("/")[2]
    unit.write_text(ONLINING_FILES[paths.MOVABLE_MEMORY_UNIT])
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=False)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False)


def test_a_working_node_is_told_on_each_run_why_it_should_reboot_and_how_to_avoid_that(grace):
    for said in (pending(converge(grace)), pending(converge(grace))):
        assert (f"{OPTION} changes to driver" in said, "Kubernetes" in said, "numa" in said) == (True, True, True)
    assert (pending(converge(grace, **KEEP_NUMA)), options(grace)) == ("", [f"options nvidia {OPTION}=numa"])
    assert pending(converge(grace, **KEEP_NUMA)) == ""


def test_the_audit_asks_for_no_reboot_before_the_option_is_written(grace):
    def remedies():
        builder = PlanBuilder(observe_node(grace.machine, 30), read_settings({}), grace)
        return [
            each.remedy for each in examine(builder, describe_member(builder, *read_handoff_settings({})[:2])).driver
        ]

    assert remedies() == ["Run gpufleet.nvidia.site with gpufleet_allow_reboot=true, which first writes the settings."]
    converge(grace)
    assert [each.split()[1] for each in remedies()] == ["gpufleet.nvidia.reboot"]


def test_one_reboot_ends_it_even_if_the_option_has_no_effect(grace):
    converge(grace)
    grace.machine.remove(paths.MEMORY_CHANGED)
    planned = plan(grace, DRIVER)
    assert (planned.now, planned.findings, grace.asked) == ([], [], 0)


@pytest.mark.parametrize(("version", "mode"), [("570.195.03", ""), ("580.82.07", "driver"), ("615.71.09", "")])
def test_no_reboot_is_asked_for_that_would_change_nothing(grace, version, mode):
    run_with(grace, version, mode)
    assert (codes(converge(grace)), bool(options(grace))) == ([], version >= "580")
    assert plan(grace, DRIVER).now == []


def test_other_options_still_need_their_reboot(grace):
    run_with(grace, "580.82.07", "driver")
    assert "the module options changed" in pending(converge(grace, host_driver_module_options={"NVreg_A": 1}))


def test_the_option_stays_when_the_chosen_driver_turns_out_older(grace):
    converge(grace)
    run_with(grace, "570.195.03")
    planned = plan(grace, DRIVER)
    assert (planned.now, planned.findings) == ([], [])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/etc/modprobe.d/hpc.conf", f'options nvidia NVreg_A=1 \\\n  {OPTION}="numa"\n'),
        ("/proc/cmdline", f"ro nvidia.{OPTION}=numa quiet\n"),
    ],
)
def test_a_mode_that_is_set_elsewhere_is_left_alone(grace, path, text):
    grace.machine.write(path, text)
    assert (codes(converge(grace)), options(grace)) == ([], [])


@pytest.mark.parametrize("listed", [0, 1])
def test_gpus_that_did_not_start_get_one_reboot_and_then_the_setting_is_named(grace, listed):
    run_with(grace, "570.195.03")
    grace.machine.write(ONLINING, "online\n")
    if listed:
        grace.machine.smi_lists("570.195.03", grace.machine.addresses[:1])
    else:
        grace.machine.smi_fails(6, "No devices were found\n")
    assert ["online_movable" in pending(converge(grace)) for __ in range(2)] == [True, True]
    grace.machine.remove(paths.MEMORY_CHANGED)
    assert "memhp_default_state=online_movable" in refusal(plan(grace, DRIVER), "driver_failed")
    grace.machine.write(ONLINING, "online_movable\n")
    assert "movable" not in refusal(plan(grace, DRIVER), "gpu_lost" if listed else "driver_failed")


def test_a_migration_must_keep_only_options_that_the_operators_image_does_not_set(grace):
    converge(grace)
    assert observe_module_options(grace.machine) == {}
    converge(grace, **KEEP_NUMA)
    assert observe_module_options(grace.machine) == {"nvidia": ["NVreg_CoherentGPUMemoryMode=numa"]}


def test_the_shell_probe_sees_the_same(grace, tmp_path):
    grace.machine.write("/etc/modprobe.d/hpc.conf", f"options nvidia {OPTION}=driver\n")
    direct = observe_node(grace.machine, 30)
    pci, loaded = direct.pci, direct.driver.loaded
    probed = ProbedHost(Bash(), str(tmp_path)).settle(
        lambda host: (observe_pci(host).gpus[0].coherent, observe_coherent_memory(host, pci, loaded))
    )
    assert probed == (True, CoherentMemory("online_movable", "numa", "driver"))
