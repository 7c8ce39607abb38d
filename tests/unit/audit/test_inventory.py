"""A fleet against its inventory: what is asked for, who is missing, and what could not be checked."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.coverage import Inventory
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_json import failures
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_merge import merge_reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_table import terminal_lines
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings

from tests.support.audit import ServedFleet, codes
from tests.support.handoff import details

GPU, MIG, SHARING = "nvidia.com/gpu", "nvidia.com/mig.config", "nvidia.com/device-plugin.config"
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
NO_CLUSTER = Finding("cluster_unreachable", "error", "The kubeconfig is missing.", "Look.")


@pytest.fixture
def fleet():
    return ServedFleet()


def verdict(fleet, **options):
    entry = fleet.report(**options)["nodes"]["a"]
    return entry["status"], *codes(entry)


def record(node, **ours):
    stored = {"version": 1, "labels": [], "excluded": [], "taints": [], **ours}
    node.annotations["gpufleet.nvidia/handoff"] = json.dumps(stored)


def test_a_member_whose_cluster_was_not_read_is_not_checked_and_fails(fleet):
    fleet.serve("a")
    fleet.serve("broken", {"driver": [Finding("gpu_lost", "error", "Invented.", "")]})
    fleet.serve("docker", in_cluster=False)
    fleet.serve("cpu", has_cards=False, device_ids=[])
    report = fleet.report(unread=NO_CLUSTER)
    assert [entry["status"] for entry in report["nodes"].values()] == ["not_checked", "error", "ok", "passed_over"]
    assert {host: why.split()[0] for host, why in failures(report, "error", "a").items()} == {
        "a": "[cluster_unreachable]",
        "broken": "[gpu_lost]",
    }
    lines = terminal_lines(report)
    assert (lines[-1].startswith("1 broken, 1 not checked, "), str(lines).count("kubeconfig is missing")) == (True, 1)
    assert "a" in failures(fleet.report("first_fault == 'gpu_count_mismatch'", unread=NO_CLUSTER), "error", "cpu")
    assert verdict(fleet, with_cluster=False) == ("ok",)


@pytest.mark.parametrize(
    ("asked", "instances", "label", "expected"),
    [
        ("all-1g.5gb", {}, None, ("error", "mig_layout_differs")),
        ("all-1g.5gb", {"_3g_20gb": 2}, "all-1g.5gb", ("error", "mig_layout_differs")),
        ({"1g.5gb": 3}, {"_1g_5gb": 7}, "all-1g.5gb", ("error", "mig_layout_differs")),
        ("all-disabled", {"_1g_5gb": 7}, "all-1g.5gb", ("error", "mig_layout_differs")),
        ("all-1g.5gb", {"_1g_5gb": 7}, "all-disabled", ("warning", "mig_layout_differs")),
        ("all-9g.5gb", {}, None, ("error", "mig_layout_impossible")),
        ("all-1g.5gb", {"_1g_5gb": 7}, "all-1g.5gb", ("ok",)),
        ({"1g.5gb": 3}, {"_1g_5gb": 3}, "custom-3x1g.5gb", ("ok",)),
        ("all-disabled", {}, None, ("ok",)),
        ("keep", {"_1g_5gb": 7}, None, ("ok",)),
        (None, {"_1g_5gb": 7}, "all-1g.5gb", ("ok",)),
    ],
)
def test_the_gpus_have_the_mig_layout_that_is_asked_for(fleet, asked, instances, label, expected):
    node = fleet.serve("a", mig_layout=asked, details=details(**instances))
    node.allocatable[GPU] = sum(instances.values()) or 1
    node.labels.update({MIG: label} if label else {})
    assert verdict(fleet) == expected
    assert verdict(fleet, with_cluster=False) == (expected if expected[0] == "error" else ("ok",))


@pytest.mark.parametrize(
    ("state", "expected"), [("failed", ("error", "mig_failed")), ("pending", ("warning", "mig_layout_differs"))]
)
def test_the_mig_managers_state_explains_a_layout_that_differs(fleet, state, expected):
    fleet.serve("a", mig_layout="all-1g.5gb").labels[f"{MIG}.state"] = state
    assert verdict(fleet) == expected


def test_a_layout_that_could_not_be_read_does_not_pass(fleet):
    fleet.serve("a", mig_layout="all-1g.5gb", details=None)
    assert verdict(fleet) == ("error", "mig_layout_differs")


@pytest.mark.parametrize(
    ("asked", "label", "ours", "expected"),
    [
        (4, None, False, ("error", "sharing_differs")),
        (4, "time-slicing-2", True, ("error", "sharing_differs")),
        (4, "mps-4", True, ("error", "sharing_differs")),
        (None, "time-slicing-4", True, ("warning", "sharing_differs")),
        (None, "time-slicing-4", False, ("ok",)),
        (4, "time-slicing-4", True, ("ok",)),
    ],
)
def test_the_gpus_are_shared_as_asked(fleet, asked, label, ours, expected):
    node = fleet.serve("a", sharing=asked and Sharing("time_slicing", asked))
    if label:
        node.labels[SHARING], node.allocatable[GPU] = label, int(label[-1])
    record(node, labels=[SHARING] * ours)
    assert verdict(fleet) == expected
    assert fleet.report()["nodes"]["a"]["layers"]["scheduling"]["status"] == "ok"


@pytest.mark.parametrize(
    ("asked", "present", "ours", "expected"),
    [
        ([TAINT], [], False, ("error", "taints_differ")),
        ([TAINT], [{**TAINT, "effect": "PreferNoSchedule"}], False, ("error", "taints_differ")),
        ([], [TAINT], True, ("warning", "taints_differ")),
        ([], [TAINT], False, ("ok",)),
        ([TAINT], [TAINT], True, ("ok",)),
    ],
)
def test_the_node_is_tainted_as_asked(fleet, asked, present, ours, expected):
    node = fleet.serve("a", {"taints": asked})
    node.taints.extend(present)
    record(node, taints=[f"{GPU}=present:NoSchedule"] * ours)
    assert verdict(fleet) == expected


def test_a_damaged_record_is_one_nodes_fault(fleet):
    fleet.serve("a").annotations["gpufleet.nvidia/handoff"] = "{"
    assert verdict(fleet) == ("error", "record_unreadable")


def outside_the_run(fleet, host, **state):
    fleet.state.nodes[-1] = node = replace(fleet.serve(host), **state)
    del fleet.examined[host]
    return node


def unlisted(report):
    return [node["name"] for node in report["unlisted_nodes"]]


def test_a_gpu_node_that_the_inventory_lacks_is_listed(fleet):
    fleet.serve("a")
    fleet.serve("for-vms", workload="vm-passthrough")
    outside_the_run(fleet, "cpu", labels={}, allocatable={})
    outside_the_run(fleet, "clone", machine_id="machine-a")
    outside_the_run(fleet, "stray", allocatable={})
    report = fleet.report()
    assert (codes(report), unlisted(report)) == (["node_not_in_inventory"], ["node-clone", "node-stray"])
    assert "node-stray (offers no GPU), node-clone." in str(terminal_lines(report))


@pytest.mark.parametrize(
    ("host", "address", "limited", "lacking"),
    [
        ("Node-B.example.org", "192.0.2.9", False, ["node-stray"]),
        ("b", "192.0.2.2", False, ["node-stray"]),
        ("b", "192.0.2.2", True, ["node-stray"]),
        ("b", "192.0.2.9", False, ["node-b", "node-stray"]),
        ("b", "192.0.2.9", True, []),
    ],
)
def test_a_host_that_was_not_read_is_known_by_its_name_or_address(fleet, host, address, limited, lacking):
    fleet.serve("a")
    outside_the_run(fleet, "b", addresses=["192.0.2.2"])
    outside_the_run(fleet, "stray")
    assert unlisted(fleet.report(inventory=Inventory(["a", host], {host: address}.get, limited))) == lacking


def test_a_merge_lists_only_the_nodes_that_no_slice_has(fleet):
    for host in ("a", "b", "stray"):
        fleet.serve(host)
    examined, slices = fleet.examined, {}
    for host in "ab":
        fleet.examined = {host: examined[host]}
        slices[host] = fleet.report("status == 'error'")
    merged = merge_reports(slices, AuditSettings().selection(), 2)
    assert (codes(merged), unlisted(merged)) == (["node_not_in_inventory"], ["node-stray"])
