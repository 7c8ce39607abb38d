"""The messages are nvidia-smi's, as public reports quote them. The addresses are invented."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.state import ensure_state
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.planning import planned, whole_role
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support.drivers import candidate
from tests.support.planning import DRIVER, codes, plan, refusal

QUERY = "nvidia-smi --query-gpu=pci.bus_id,driver_version,name --format=csv,noheader"
WARNING = "WARNING: infoROM is corrupted at gpu 0000:27:00.0\n"


@pytest.mark.parametrize(
    ("rc", "ending", "named"),
    [
        (255, "GPU1: Unknown Error", "1"),
        (15, "GPU1: GPU is lost.  Reboot the system to recover this GPU", "1"),
        (255, "GPU1: 0000:27:00.0: Unknown Error", "0000:27:00.0"),
        (255, "GPU0000:27:00.0: Unknown Error", "0000:27:00.0"),
    ],
)
def test_a_gpu_without_a_handle_is_lost_though_no_row_is_printed(served, rc, ending, named):
    served.machine.smi_fails(rc, f"Unable to determine the device handle for {ending}\n")
    assert f"GPU {named} fell off" in refusal(plan(served, DRIVER), "gpu_lost")
    served.machine.write("/sys/bus/pci/devices/0000:27:00.0/config", b"\xff" * 64)
    assert "GPU 0000:27:00.0 fell off" in refusal(plan(served, DRIVER), "gpu_lost")


@pytest.fixture
def corrupted(served):
    served.machine.answers[QUERY] = served.machine.answers["nvidia-smi"]
    run = served.machine.run
    served.machine.run = lambda argv, **how: Completed(14, WARNING) if argv == ["nvidia-smi"] else run(argv, **how)
    return served


def test_a_corrupted_inforom_stops_a_migration_and_not_an_upgrade(corrupted):
    [blocker] = candidate(corrupted, "migrate").blockers
    assert (blocker.code, blocker.severity) == ("inforom_corrupted", "error")
    assert "0000:27:00.0" in blocker.message
    upgrade = candidate(corrupted, "upgrade")
    assert (upgrade.blockers, [each.code for each in upgrade.warnings]) == ([], ["inforom_corrupted"])


@pytest.mark.parametrize("role", ["host_driver", "sysext_guard"])
def test_the_audit_warns_of_a_corrupted_inforom(corrupted, role):
    builder = PlanBuilder(observe_node(corrupted.machine, 30, details=True), read_settings({}), corrupted)
    [finding] = planned(builder, whole_role(role)).findings
    assert (finding.code, finding.severity) == ("inforom_corrupted", "warning")


def test_a_query_that_exits_with_14_is_a_working_driver_and_a_warning(served):
    rows = served.machine.answers["nvidia-smi"]
    served.machine.answers["nvidia-smi"] = replace(rows, rc=14, stdout=rows.stdout + WARNING)
    assert ensure_state(served.machine, None, 30, check_mode=False)["healthy"]
    assert codes(plan(served, DRIVER)) == ["inforom_corrupted"]
