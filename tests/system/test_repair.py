"""repair, with the host's driver under the operator's stack. The tests follow one another."""

import json
import stat

import pytest

from tests.lab import gpu_faults, load_faults
from tests.lab.commands import wait_for
from tests.support.fleet import REBOOT, REGISTRY, RESTART, fingerprint, hook, is_cordoned, run, table
from tests.support.jobs import Job
from tests.support.migration import is_in_service, kube_node
from tests.support.patching import await_gpus

pytestmark = pytest.mark.slow
HEALTHY = "nothing to do: healthy"


@pytest.fixture(scope="module")
def fleet(lab):
    run(lab, "site", RESTART, "-egpufleet_max_unavailable=2")
    run(lab, "handoff", RESTART, REGISTRY)
    run(lab, "verify")
    return lab


@pytest.fixture
def repair(fleet, tmp_path):
    def repair(*arguments, rc=0):
        outcome = run(fleet, "repair", REGISTRY, f"-enode_repair_evidence_dir={tmp_path}/evidence", *arguments, rc=rc)
        return table(outcome.text), outcome.text

    return repair


def record(node):
    return json.loads(kube_node(node)["metadata"]["annotations"].get("gpufleet.nvidia/repair", "{}"))


def test_a_failed_application_and_a_hot_card_take_no_node_out_of_service(fleet, repair, tmp_path):
    gpu_faults.plant(fleet.node("gpu1"), "application")
    gpu_faults.plant(fleet.node("gpu2"), "hot")
    assert repair(REBOOT)[0] == {"gpu1": HEALTHY, "gpu2": HEALTHY}
    assert not (tmp_path / "evidence").exists()


def test_a_pending_remap_is_mended_by_a_reset_after_its_evidence_is_saved(fleet, repair, tmp_path):
    node = fleet.node("gpu1")
    gpu_faults.plant(node, "remap_pending")
    before = fingerprint(node)
    assert "Reset the GPU" in repair("--check")[1]
    assert not (tmp_path / "evidence").exists()
    assert "gpufleet_allow_restart" in repair(rc=2)[1]
    assert (fingerprint(node), is_in_service(node)) == (before, True)

    assert repair(REBOOT)[0] == {"gpu1": "repaired by a reset", "gpu2": HEALTHY}
    assert (fingerprint(node), is_in_service(node)) == (before, True)
    folder = max((tmp_path / "evidence").iterdir())
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.iterdir())}
    files = ("nvidia-smi.xml", "kernel.log", "nvidia-bug-report.log.gz", "summary.txt")
    assert modes == {folder.name: 0o700, **dict.fromkeys(files, 0o600)}
    assert ("Xid" in (folder / "kernel.log").read_text(), "Serial" in (folder / "summary.txt").read_text()) == (
        True,
        True,
    )
    assert repair(REBOOT)[0]["gpu1"] == HEALTHY


@pytest.mark.parametrize("fault", ["lost", "hung"])
def test_a_lost_gpu_and_a_hung_nvidia_smi_are_mended_by_a_reboot(fleet, repair, fault):
    node = fleet.node("gpu2")
    gpu_faults.plant(node, fault)
    outcomes = repair(REBOOT, "--limit=gpu2", "-ehost_driver_probe_timeout=5", "-enode_repair_bug_report_timeout=5")[0]
    assert (outcomes, is_in_service(node)) == ({"gpu2": "repaired by a reboot"}, True)


def test_a_withheld_gpu_is_offered_again_without_a_drain(fleet, repair):
    node = fleet.node("gpu1")
    offered = kube_node(node)["status"]["allocatable"]
    gpu_faults.plant(node, "contained")
    wait_for("the plugin's verdict", lambda: kube_node(node)["status"]["allocatable"] != offered)
    assert repair("--limit=gpu1")[0] == {"gpu1": "repaired by a restart of the plugin"}


def test_nvsentinel_and_a_fault_on_many_nodes_keep_it_from_acting(fleet, repair):
    for node in fleet.gpu_nodes:
        gpu_faults.plant(node, "gsp_timeout")
    assert "[fault_widespread]" in repair(REBOOT, "-enode_repair_max_alike=1", rc=2)[1]
    fleet.kubectl("label", "node", "worker-2", "dgxc.nvidia.com/nvsentinel-state=draining")
    assert "NVSentinel is working on Node worker-2" in " ".join(repair(REBOOT, "--limit=gpu2")[1].split())
    assert [record(node).get("tried", []) for node in fleet.gpu_nodes] == [[], []]
    fleet.kubectl("label", "node", "worker-2", "dgxc.nvidia.com/nvsentinel-state-")


def test_a_run_that_is_killed_in_a_reset_is_finished_by_the_next(fleet, repair, tmp_path):
    with Job(fleet, "repair", REBOOT, "--limit=gpu1", f"-enode_repair_evidence_dir={tmp_path}") as job:
        job.wait_for_step("gpu1", "reset")
    outcomes = repair(REBOOT, "-egpufleet_break_lock=true")[0]
    assert (outcomes["gpu2"], all(map(is_in_service, fleet.gpu_nodes))) == ("repaired by a reset", True)
    assert run(fleet, "verify").text.count("a pod used a GPU") == 2


def test_a_fault_that_comes_during_a_maintenance_keeps_the_node_out_until_it_is_repaired(fleet, repair, tmp_path):
    node = fleet.node("gpu1")
    breaks = hook(tmp_path, "before_drain", {"ansible.builtin.command": "/usr/lib/lab/boot fault remap_failed 0"})
    assert "This fault is new" in run(fleet, "reboot", REBOOT, "--limit=gpu1", breaks, rc=2).text
    assert "This fault is new" in run(fleet, "reboot", REBOOT, "--limit=gpu1", rc=2).text
    assert is_cordoned(fleet, node)


def test_a_failed_remap_ends_in_a_quarantine_that_holds_up_no_other_node(fleet, repair, tmp_path):
    node, boot = fleet.node("gpu1"), fleet.node("gpu1").boot_id()
    for __ in range(2):
        assert repair(REBOOT, rc=2)[0] == {"gpu1": "QUARANTINED", "gpu2": HEALTHY}
    assert (is_cordoned(fleet, node), node.boot_id()) == (True, boot)
    assert "must be replaced" in record(node)["quarantined"]
    run(fleet, "audit", f"-eaudit_report_dir={tmp_path}", rc=2)
    assert "in quarantine, because a card must be replaced" in (tmp_path / "report.json").read_text()
    assert "[gpu_" in run(fleet, "verify", "--limit=gpu1", rc=2).text
    assert table(run(fleet, "reboot", REBOOT, "--limit=gpu1,gpu2").text)["gpu2"] == "drained, rebooted"
    assert (is_cordoned(fleet, node), is_in_service(fleet.node("gpu2"))) == (True, True)


def test_a_node_with_new_cards_is_released_once_it_passes_the_level(fleet, repair):
    node, level = fleet.node("gpu1"), "-enode_repair_level=diagnostics"
    gpu_faults.replace_cards(node)
    await_gpus(node)
    load_faults.spoil_memory(node)
    assert (repair(level, rc=2)[0]["gpu1"], is_cordoned(fleet, node)) == ("QUARANTINED", True)
    load_faults.clear(node)
    assert (repair(level)[0]["gpu1"], is_in_service(node)) == ("released", True)


def test_a_fault_that_a_reboot_does_not_end_is_not_rebooted_for_again(fleet, repair):
    node = fleet.node("gpu1")
    node.hang_nvidia_smi()
    quick = ("--limit=gpu1", "-ehost_driver_probe_timeout=3", "-enode_repair_bug_report_timeout=0")
    boots = [node.boot_id()]
    for __ in range(2):
        assert repair(REBOOT, *quick, rc=2)[0] == {"gpu1": "QUARANTINED"}
        boots.append(node.boot_id())
    assert (boots[0] != boots[1], boots[1] == boots[2], record(node)["tried"]) == (True, True, ["reboot"])
