"""Each signal's action. All readings are invented."""

import random
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.changes import known_faults, new_and_old
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.kernel_log import reset_marker
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.verdict import judge

from tests.support.gpu_reports import (
    REMAP_FAILED,
    REMAP_PENDING,
    WIDTH,
    address,
    hardware,
    nvlink_status,
    readings,
    smi_report,
    uuid,
    xid,
)

RETIRED = "retired_pages/{}_retirement/retired_count"
NO_START = "NVRM: GPU {}: RmInitAdapter failed! (0x1:0x2:3)\n"
SXID = "nvidia-nvswitch0: SXid (PCI:0000:17:00.0): {}\n"


def verdicts(found):
    return [(gpu.action, *(finding.code for finding in gpu.findings)) for gpu in found.gpus]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ({"gpu_recovery_action": "Reset"}, "reset gpu_recovery_needed"),
        ({"gpu_recovery_action": "Drain P2P"}, "reset gpu_recovery_needed"),
        ({"gpu_recovery_action": "Drain and Reset"}, "reset gpu_recovery_needed"),
        ({"gpu_recovery_action": "Reboot"}, "reboot gpu_recovery_needed"),
        ({"gpu_recovery_action": "Recover IMEX Domain"}, "inspect gpu_recovery_unknown"),
        ({"gpu_reset_status/reset_required": "Yes"}, "reset gpu_recovery_needed"),
        ({"gpu_reset_status/drain_and_reset_recommended": "Yes"}, "reset gpu_recovery_needed"),
        ({"temperature/gpu_temp": "[GPU requires reset]"}, "reset gpu_recovery_needed"),
        ({"fabric/state": "GPU is lost"}, "reboot gpu_lost"),
        (REMAP_PENDING, "reset gpu_repair_pending"),
        (REMAP_FAILED, "replace gpu_memory_failed"),
        ({**REMAP_FAILED, **REMAP_PENDING}, "replace gpu_memory_failed gpu_repair_pending"),
        ({"ecc_errors/aggregate/sram_threshold_exceeded": "Yes"}, "replace gpu_memory_failed"),
        ({"ecc_errors/unrepairable_memory": "Yes"}, "replace gpu_memory_failed"),
        ({"retired_pages/pending_blacklist": "Yes"}, "reboot gpu_repair_pending"),
        ({"retired_pages/pending_retirement": "Yes"}, "reboot gpu_repair_pending"),
        (
            {RETIRED.format("double_bit"): "20", RETIRED.format("multiple_single_bit"): "40"},
            "replace gpu_memory_failed",
        ),
        ({RETIRED.format("double_bit"): "20", RETIRED.format("multiple_single_bit"): "39"}, "none"),
        ({"ecc_errors/tpc_repair_pending": "Yes"}, "none gpu_repair_pending"),
        ({"ecc_errors/channel_repair_pending": "Yes", "gpu_recovery_action": "N/A"}, "reset gpu_repair_pending"),
        ({"ecc_errors/volatile/sram_uncorrectable": "2"}, "none gpu_ecc_errors"),
        ({"ecc_errors/volatile/double_bit/total": "2"}, "none gpu_ecc_errors"),
        ({"ecc_errors/aggregate/dram_uncorrectable": "9", "remapped_rows/remapped_row_unc": "3"}, "none"),
        ({"mig_devices/mig_device/ecc_errors/volatile/dram_uncorrectable": "1"}, "none"),
        ({"ecc_mode/pending_ecc": "Disabled"}, "none gpu_ecc_mode_pending"),
        ({"clocks_event_reasons/clocks_event_reason_hw_power_brake_slowdown": "Active"}, "inspect gpu_slowdown"),
        ({"clocks_throttle_reasons/clocks_throttle_reason_hw_thermal_slowdown": "Active"}, "inspect gpu_slowdown"),
        (
            {"clocks_event_reasons/clocks_event_reason_hw_slowdown": "Active", **REMAP_PENDING},
            "reset gpu_repair_pending gpu_slowdown",
        ),
        ({"clocks_event_reasons/clocks_event_reason_sw_power_cap": "Active"}, "none"),
        ({"fabric/state": "Completed", "fabric/status": "Timeout"}, "inspect fabric_down"),
        ({"fabric/state": "In Progress", "fabric/status": "N/A"}, "none fabric_down"),
        ({"fabric/state": "Not Supported"}, "none"),
        ({"fabric/state": "Completed", "fabric/status": "Unknown Error"}, "inspect fabric_down"),
        ({"fabric/state": "Completed", "fabric/status": "N/A"}, "none"),
        ({"fabric/health/route_unhealthy": "True"}, "inspect fabric_unhealthy"),
        ({"fabric/health/summary": "Limited Capacity"}, "inspect fabric_unhealthy"),
        ({"fabric/health/bandwidth": "Degraded"}, "inspect fabric_unhealthy"),
        ({"remapped_rows/remapped_row_failure": "Unknown Error"}, "none hardware_unread"),
        ({"retired_pages": "Insufficient Permissions"}, "none hardware_unread"),
        ({"inforom_version/ecc_object": "Unknown Error"}, "inspect inforom_corrupted"),
        ({WIDTH: "8x"}, "inspect pcie_link_narrow"),
        ({WIDTH: "8x", "performance_state": "P8"}, "none"),
        ({WIDTH: "8x", "pci/pci_device_id": "1EB810DE"}, "none"),
        ({"vbios_version": "96.00.00.00.00"}, "none gpu_unlike_peers"),
        ({"gpu_power_readings/current_power_limit": "300.00 W"}, "none gpu_unlike_peers"),
    ],
)
def test_a_signal_in_the_xml_gives_its_gpu_an_action_and_no_other(values, verdict):
    assert verdicts(hardware({}, values, {})) == [("none",), tuple(verdict.split()), ("none",)]


@pytest.mark.parametrize("text", ["N/A", "", "[Not Supported]", "Requested functionality has been deprecated"])
def test_a_missing_value_is_unknown_and_no_fault(text):
    paths = ("gpu_recovery_action", *REMAP_PENDING, WIDTH, "ecc_mode/pending_ecc", "vbios_version")
    found = hardware({}, dict.fromkeys(paths, text))
    assert (found.all_faults, found.gpus[1].unknown) == ([], ["recovery_action", "memory_repair"])


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        *((xid(number), "none") for number in (13, 31, 43, 45, 63, 92, 94, 137, 171)),
        *((xid(number), "reset gpu_xid") for number in (48, 62, 64, 74, 95, 109, 119, 140, 159)),
        (xid(79), "reboot gpu_lost"),
        (xid(151), "reboot gpu_xid"),
        (xid(54) + xid(48), "inspect gpu_xid gpu_xid"),
        (xid(999), "none gpu_xid_unknown"),
        (xid(145, "RLW_RXPIPE Fatal XC0") + xid(145, "RLW_RXPIPE Nonfatal XC0"), "reset gpu_xid"),
        (xid(145, "RLW_RXPIPE Nonfatal XC0").replace("=job", "=fatal"), "none"),
        (xid(154, "GPU recovery action changed from 0x0 (None) to 0x2 (Reboot)"), "reboot gpu_recovery_needed"),
        (xid(154, "changed from 0x0 (None) to 0x1 (Reset)") + xid(154, "changed from 0x1 (Reset) to 0x0"), "none"),
        (xid(154, "changed from 0x0 (None) to 0x9 (Later)"), "inspect gpu_recovery_unknown"),
        ("NVRM: Xid (0000:17:00): 48, Invented.", "reset gpu_xid"),
        ("NVRM: Xid (PCI:0000:17:00 GPU-I:05): 95, Invented.", "reset gpu_xid"),
        ("NVRM: Xid (PCI:0008:17:00): 95, Of another domain.", "none"),
        ("NVRM: GPU 0000:17:00.0: GPU has fallen off the bus.", "reboot gpu_lost"),
        ("NVRM: The NVIDIA GPU 0000:17:00.0\nNVRM: (PCI ID: 1) has\nNVRM: fallen off the bus and", "reboot gpu_lost"),
        (xid(48) + "-- Boot 0123abcd --\n", "none"),
        (xid(48) + "[    0.000000] Linux version 6.8.0\n", "none"),
        (f"{xid(48)}{reset_marker(uuid(0))}\n", "none"),
        (f"{xid(48)}{reset_marker(uuid(0))}\n{xid(48)}", "reset gpu_xid"),
        (f"{xid(48)}{reset_marker(uuid(1))}\n", "reset gpu_xid"),
    ],
)
def test_the_log_gives_a_gpu_the_catalogues_action(log, verdict):
    assert verdicts(hardware({}, {}, log=log)) == [tuple(verdict.split()), ("none",)]


def test_a_flood_of_lines_is_one_finding_and_a_reset_clears_only_what_came_before():
    chance = random.Random(1)
    for __ in range(50):
        lines = [chance.choice([xid(48), xid(119), xid(13), f"{reset_marker(uuid(0))}\n"]) for __ in range(30)]
        since = "".join(lines).rpartition("executed")[2]
        wanted = {f"xid {number}" for number in (48, 119) if xid(number) in since}
        assert sorted(each.cause for each in hardware(log="".join(lines)).all_faults) == sorted(wanted)


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        (["20034, Fatal, Link 1", "20034, Severity 1 Engine", "20034, Data {0x1}", "20034, Fatal, Link 2"], 1),
        (["23001, Non-fatal, Link 1", "23001, Severity 1 Engine"], 1),
        (["12028, Non-fatal, Link 1", "12028, Severity 0 Engine"], 0),
    ],
)
def test_a_fatal_sxid_is_the_nodes_fault_and_no_gpus(lines, count):
    found = hardware(log="".join(map(SXID.format, lines)))
    assert ([each.code for each in found.findings], verdicts(found)) == (["nvswitch_sxid"] * count, [("none",)])
    assert found.action == ("reboot" if count else "none")


def test_an_xid_of_a_gpu_that_the_xml_lacks_is_the_nodes():
    found = hardware(log=xid(79, index=3))
    assert (verdicts(found), found.action, address(3) in found.findings[0].message) == ([("none",)], "reboot", True)


@pytest.mark.parametrize(
    ("links", "has_switches", "severities"),
    [
        ((18, 18), True, []),
        ((18, 17), False, ["error"]),
        ((18, 0), True, ["error"]),
        ((12, 12, 0), False, ["warning"]),
        ((0, 0), False, []),
        ((0, 0), True, ["warning", "warning"]),
    ],
)
def test_nvlinks_are_judged_by_the_peers_and_the_switches(links, has_switches, severities):
    found = hardware(*[{}] * len(links), nvlinks=links, has_switches=has_switches)
    assert [(each.finding.code, each.finding.severity) for each in found.all_faults] == [
        ("nvlink_down", each) for each in severities
    ]


@pytest.mark.parametrize("state", ["<sleep>", "Unknown Error"])
def test_a_link_that_is_neither_up_nor_down_is_not_counted_as_down(state):
    links = Completed(0, nvlink_status(18, 18).replace("26.562 GB/s", state, 3))
    found = judge(replace(readings({}, {}, has_switches=True), nvlinks=links))
    assert (found.all_faults, [gpu.traits.get("nvlinks") for gpu in found.gpus]) == ([], [None, "18"])


@pytest.mark.parametrize(
    ("others", "wanted"),
    [
        ({"addresses": [address(0), address(1)], "log": NO_START.format(address(1))}, [("reboot", "error")]),
        ({"log": NO_START.format(address(1))}, [("reboot", "error")]),
        # The driver may not be made for this card, or may not be whole. No reboot helps then.
        ({"addresses": [address(0), address(1)]}, [("inspect", "warning")]),
        ({"report": None, "log": NO_START.format(address(1))}, [("inspect", "warning")]),
        # It has started since, or has gone to a virtual machine.
        ({"log": NO_START.format(address(0))}, []),
        ({"addresses": [address(0)], "log": NO_START.format(address(1))}, []),
    ],
)
def test_a_gpu_that_the_driver_does_not_list_is_found(others, wanted):
    faults = hardware(**others).all_faults
    assert [(each.action, each.finding.severity) for each in faults] == wanted
    assert all(each.finding.code == "gpu_lost" and address(1) in each.finding.message for each in faults)


def test_a_gpu_in_mig_mode_needs_no_nvlinks():
    assert hardware({}, {"mig_mode/current_mig": "Enabled"}, nvlinks=(12, 0), has_switches=True).all_faults == []


@pytest.mark.parametrize(
    ("answer", "code", "action"),
    [
        (Completed(124, stderr="no answer", timed_out=True), "driver_unresponsive", "reboot"),
        (Completed(8, smi_report({})), "gpu_power_cables", "inspect"),
        (Completed(14, smi_report({})), "inforom_corrupted", "inspect"),
        (Completed(15, smi_report({})), "gpu_lost", "reboot"),
        (Completed(255, "Unable to determine the device handle for GPU0000:17:00.0: Unknown"), "gpu_lost", "reboot"),
        (Completed(18, "Driver/library version mismatch"), "hardware_unread", "none"),
    ],
)
def test_how_nvidia_smi_ends_counts_too(answer, code, action):
    found = hardware(report=answer, addresses=[address(0)])
    assert ([each.finding.code for each in found.all_faults], found.action) == ([code], action)


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        (hardware(REMAP_FAILED), hardware(REMAP_FAILED), []),
        (hardware(log=xid(119)), hardware(), []),
        (hardware(log=xid(119, "One.")), hardware(log=xid(119, "Another.")), []),
        (hardware(log=xid(119)), hardware(log=xid(48)), ["gpu_xid"]),
        (hardware(REMAP_FAILED, {}), hardware(REMAP_FAILED, REMAP_FAILED), ["gpu_memory_failed"]),
        (hardware(REMAP_FAILED), hardware({**REMAP_FAILED, "uuid": uuid(9)}), ["gpu_memory_failed"]),
        (hardware(), hardware({"ecc_mode/pending_ecc": "Disabled"}), []),
        (hardware(), hardware(log=SXID.format("20034, Fatal")), ["nvswitch_sxid"]),
        (None, hardware(REMAP_PENDING), []),
        (hardware(REMAP_PENDING), None, []),
    ],
)
def test_only_an_error_that_the_gpu_did_not_have_is_new(before, after, new):
    assert [finding.code for finding in new_and_old(known_faults(before), after)[0]] == new
