"""A report against last week's, and as a spreadsheet. All fleets are invented."""

import csv
import io
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.coverage import Inventory
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.declared import describe
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.labels import SHARING
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_csv import render_csv
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_files import (
    read_previous,
    write_refusal,
    write_report,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_history import with_changes
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_json import refused_report
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_merge import merge_reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_page import render_page
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_table import terminal_lines
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings

from tests.support.audit import ServedFleet, checked
from tests.support.gpu_reports import REMAP_FAILED, hardware, xid
from tests.support.handoff import details

EVERY_NODE = AuditSettings().selection()
DOWN = Finding("host_unreachable", "error", "Invented.", "Look.")
WELL, BAD = hardware({}, {}), hardware(REMAP_FAILED, {})


def week(day, previous=None, query=None, inventory=None, **hosts):
    fleet = ServedFleet()
    for host, found in hosts.items():
        if found is DOWN:
            fleet.examined[host] = found
        else:
            fleet.serve(host, hardware=found)
    return fleet.report(query, inventory=inventory, previous=previous, day=day)


def changes(report):
    return sorted(
        f"{host} {each['code']} {change} {each['first_seen'][8:10]}" for host, each, change in with_changes(report)
    )


def test_faults_are_new_fixed_or_standing_with_the_day_on_which_each_was_first_seen():
    second = week(8, week(1, a=BAD, b=BAD, c=WELL), a=BAD, b=BAD, c=WELL)
    third = week(15, second, a=BAD, b=WELL, c=BAD)
    assert terminal_lines(third)[-5:-1] == [
        "Since 2027-01-08: 1 new, 1 fixed, 1 standing.",
        "  new gpu_memory_failed: c",
        "  fixed gpu_memory_failed: b (first seen 2027-01-01)",
        "  standing gpu_memory_failed: a (first seen 2027-01-01)",
    ]
    page = render_page(third, "", "")
    assert [each in page for each in ("standing, first seen 2027-01-01", "fixed, first seen 2027-01-01")] == [True] * 2
    assert changes(week(22, third, b=BAD)) == ["b gpu_memory_failed new 22"]


def test_the_same_code_on_another_gpu_or_for_another_xid_is_new():
    first = week(1, a=hardware({}, {}, log=xid(48, "One.") + xid(119)))
    second = week(8, first, a=hardware({}, {}, log=xid(48, "Other.") + xid(119, index=1)))
    assert changes(second) == ["a gpu_xid fixed 01", "a gpu_xid new 08", "a gpu_xid standing 01"]


@pytest.mark.parametrize(
    "unseen",
    [{"a": DOWN}, {"a": None}, {"a": hardware(events=None)}, {"a": BAD, "query": "name == 'b'"}, {"b": WELL}],
    ids=["unreachable", "not read", "no log", "query", "limit"],
)
def test_a_fault_that_could_not_be_checked_is_not_fixed_and_keeps_its_date(unseen):
    second = week(8, week(1, a=BAD), inventory=Inventory(["a", "b"]), **unseen)
    assert "a gpu_memory_failed unconfirmed 01" in changes(second)
    assert "a gpu_memory_failed standing 01" in changes(week(15, second, a=BAD))


def test_drift_stands_while_the_versions_change():
    def drifting(version, **options):
        fleet = ServedFleet()
        fleet.serve("a")
        fleet.serve("b", driver_version=version)
        return fleet.report(**options)

    second = drifting("580.105.08", previous=drifting("570.172.08", day=1))
    assert changes(second) == ["None version_drift standing 01"]
    assert changes(drifting("580.95.05", previous=second)) == ["None version_drift fixed 01"]


def test_first_seen_is_the_start_of_the_last_unbroken_run_of_faulty_weeks():
    chance = random.Random(1)
    report, since = None, None
    for day in range(1, 29):
        state = chance.choice([WELL, BAD, BAD, DOWN])
        since = None if state is WELL else since or (day if state is BAD else None)
        report = week(day, report, a=state)
        open_days = [each[-2:] for each in changes(report) if "memory" in each and "fixed" not in each]
        assert open_days == ([f"{since:02}"] if since else [])


def test_a_query_can_keep_the_nodes_with_new_faults():
    assert list(week(8, week(1, a=BAD), "findings[?change == 'new']", a=BAD, b=BAD)["nodes"]) == ["b"]


def test_a_merge_compares_with_last_weeks_or_keeps_what_its_slices_found():
    first, both = week(1, a=BAD, b=BAD), Inventory(["a", "b"])
    wanted = ["a gpu_memory_failed standing 01", "b gpu_memory_failed fixed 01"]
    plain = {"1": week(8, a=BAD), "2": week(8, b=WELL)}
    compared = {"1": week(8, first, inventory=both, a=BAD), "2": week(8, first, inventory=both, b=WELL)}
    assert changes(checked(merge_reports(plain, EVERY_NODE, previous=first))) == wanted
    assert changes(checked(merge_reports(compared, EVERY_NODE))) == wanted


def test_a_report_of_an_earlier_release_serves_as_last_weeks():
    previous = read_previous(str(Path(__file__).parent / "fixtures/report-v2.json"), None, "paris")
    assert {"gpu2 gpu_lost fixed 09", "gpu3 host_unreachable standing 09"} < {
        *changes(week(16, previous, gpu1=WELL, gpu2=WELL, gpu3=DOWN))
    }


def test_a_schedule_compares_with_its_own_last_report_also_after_a_refused_run(tmp_path):
    own, first = str(tmp_path / "report.json"), week(1, a=BAD)
    assert read_previous(own, str(tmp_path), None) is None
    write_report(first, str(tmp_path))
    write_refusal(refused_report(["a"], [DOWN], EVERY_NODE, first["created"]), str(tmp_path))
    assert read_previous(own, str(tmp_path), None) == first
    with pytest.raises(Refusal, match="a run that was refused"):
        read_previous(own, None, None)


def test_a_report_that_is_missing_damaged_or_of_another_cluster_is_refused(tmp_path):
    path, report = tmp_path / "last.json", week(1, inventory=Inventory(["a"], cluster_name="tokyo"), a=BAD)
    with pytest.raises(Refusal, match=r"cannot be read.*audit_previous_report"):
        read_previous(str(path), str(tmp_path), None)
    path.write_text(json.dumps(report))
    with pytest.raises(Refusal, match="of cluster tokyo, and this run is of paris"):
        read_previous(str(path), None, "paris")
    report["nodes"]["a"]["findings"][0]["first_seen"] = "last week"
    path.write_text(json.dumps(report))
    with pytest.raises(Refusal, match="first_seen is no date and time"):
        read_previous(str(path), None, None)


def test_an_entry_has_its_cluster_pools_and_what_it_offers_and_the_page_counts_them():
    fleet = ServedFleet()
    node = fleet.serve("a", details=details(_3g_20gb=2))
    node.labels[SHARING] = "time-slicing-2"
    fleet.change(nodes=[replace(node, allocatable={"nvidia.com/gpu": 4})])
    fleet.examined["b"] = DOWN
    groups = {"all": ["a", "b"], "training": ["a", "b"], "spot": ["b"]}
    report = fleet.report(inventory=Inventory(["a", "b"], groups=groups, cluster_name="paris"))
    entry, page = report["nodes"]["a"], render_page(report, "", "")
    assert (report["cluster"], entry["groups"], entry["description"]) == (
        "paris",
        ["training"],
        describe(fleet.members["a"]),
    )
    assert [entry["facts"][name] for name in ("mig", "sharing", "allocatable")] == [
        {"3g.20gb": 2},
        "time-slicing-2",
        {"nvidia.com/gpu": 4},
    ]
    assert ("training</a> 2 nodes, 1 GPU, " in page, "580.95.05</a> 1 node, 1 GPU" in page) == (True, True)


def rows_of(report):
    return list(csv.DictReader(io.StringIO(render_csv(report), newline="")))


def test_the_csv_has_a_row_for_each_finding_and_each_node_without_one():
    rows = rows_of(week(8, week(1, b=BAD), a=BAD, b=WELL))
    assert [(row["host"], row["change"], row["code"], row["driver_version"]) for row in rows] == [
        ("a", "new", "gpu_memory_failed", "580.95.05"),
        ("b", "fixed", "gpu_memory_failed", "580.95.05"),
        ("b", "", "", "580.95.05"),
    ]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "' =1"),
        ("a;=1", "a;'=1"),
        ('a",\n=1 {{ 2 }}', 'a", =1 {{ 2 }}'),
        ("6.8.0-45", "6.8.0-45"),
    ],
)
def test_a_nodes_text_is_no_formula_and_stays_in_its_cell(text, cell):
    fleet = ServedFleet()
    fleet.serve("a", kernel=text)
    assert [row["kernel"] for row in rows_of(fleet.report())] == [cell]
