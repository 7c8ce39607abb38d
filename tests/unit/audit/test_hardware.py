"""The hardware layer, and like nodes against each other. All readings are invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import place
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import first_fault
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._health.hardware import needs_repair
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_page import render_page
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_table import terminal_lines

from tests.support.audit import ServedFleet, codes
from tests.support.gpu_reports import REMAP_FAILED, WIDTH, hardware, xid

FAST = "400 Gb/sec (4X NDR)"


@pytest.fixture
def fleet():
    return ServedFleet()


def like(values=(), **readings):
    usual = {"nvlinks": (18, 18), "rdma_ports": {"a/1": FAST, "b/1": FAST, "c/1": "DOWN"}}
    return hardware(dict(values), dict(values), **{**usual, **readings})


def test_a_bad_card_is_the_first_fault_and_the_layers_above_are_still_checked(fleet):
    fleet.serve("a", hardware=hardware(REMAP_FAILED))
    fleet.serve("b", hardware=None)
    report = fleet.report()
    assert [" ".join(line.split()) for line in terminal_lines(report)[:3]] == [
        "NODE HARDWARE DRIVER RUNTIME ALLOCATOR SCHEDULING FIRST FAULT",
        "a FAULT bare_metal packages host device_plugin kubelet gpu_memory_failed",
        "b not read packages host device_plugin kubelet -",
    ]
    assert "replace 0000:17:00.0" in render_page(report, "", "")
    assert list(fleet.report("facts.hardware.action == 'replace'")["nodes"]) == ["a"]


@pytest.mark.parametrize(("found", "code"), [(hardware(log=xid(48)), "gpu_xid"), (hardware(log=xid(13)), None)])
def test_an_old_fault_keeps_no_node_out_of_service_but_may_need_repair(fleet, found, code):
    fleet.serve("a", hardware=found)
    (placed,) = place(fleet.members, fleet.state)[0]
    assert (first_fault(placed, fleet.state), getattr(needs_repair(placed.member), "code", None)) == (None, code)


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        (like({"vbios_version": "1.2"}), "VBIOS: 96.00.01.00.01 on a, b; 1.2 on c."),
        (like({"ecc_mode/current_ecc": "Disabled", "ecc_mode/pending_ecc": "Disabled"}), "ECC mode: Enabled on a, b"),
        (like({"gpu_power_readings/current_power_limit": "500.00 W"}), "500.00 W on c."),
        (like({WIDTH: "8x"}), "PCIe link width: 16x on a, b; 8x on c."),
        (like(nvlinks=(17, 17)), "NVLinks: 18 on a, b; 17 on c."),
        (like(rdma_ports={"a/1": FAST, "b/1": "DOWN"}), f"ports: 2 x {FAST} on a, b; 1 x {FAST} on c."),
        (like(rdma_ports={"a/1": FAST, "b/1": "100 Gb/sec"}), "1 x 100 Gb/sec"),
    ],
)
def test_a_node_that_is_unlike_its_like_is_named(fleet, odd, said):
    for host, found in zip("abc", (like(), like(), odd), strict=True):
        fleet.serve(host, hardware=found)
    (finding,) = fleet.report()["findings"]
    assert (finding["code"], said in finding["message"]) == ("hardware_drift", True), finding


@pytest.mark.parametrize(
    "other",
    [
        like({WIDTH: "8x", "performance_state": "P8"}),
        like({"vbios_version": "N/A"}),
        like({"vbios_version": "1.2", "pci/pci_sub_system_id": "000010DE"}),
        like(rdma_ports={"x/1": FAST, "y/1": FAST}),
        like(report=None),
    ],
    ids=["idle", "unknown", "another board", "other names", "not read"],
)
def test_what_cannot_be_compared_is_no_drift(fleet, other):
    fleet.serve("a", hardware=like())
    fleet.serve("b", hardware=other)
    assert codes(fleet.report()) == []
