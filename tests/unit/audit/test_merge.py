import copy
import json
import random
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import System
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_files import (
    overwritten,
    read_reports,
    write_report,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_merge import merge_reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import AuditSettings

from tests.support.audit import ServedFleet, checked

# Invented, and as the first release of the format wrote it.
STORED = (Path(__file__).parent / "fixtures/report-v1.json").read_text()
LOST = {"driver": [Finding("gpu_lost", "error", "Invented.", "Look.")]}
NO_CLUSTER = Finding("cluster_unreachable", "error", "Invented.", "Look.")


def merge(pattern, count=None, into=None, query=None):
    reports = read_reports(str(pattern))
    output = overwritten(reports, [str(pattern)], into and str(into))
    merged = checked(merge_reports(reports, AuditSettings(query=query).selection(), count, output))
    if into:
        write_report(merged, into)
    return merged


def statuses(report):
    return {host: entry["status"] for host, entry in report["nodes"].items()}


def audited(site, hosts, hour=5, boot=1, **options):
    """Sites have the same host names, Node names and machine IDs. `hosts` have what their examination differs in."""
    fleet = ServedFleet()
    for host, found in hosts.items():
        if isinstance(found, Finding):
            fleet.examined[host] = found
            continue
        boot_id = f"{site}-{host}-{boot}"
        node = fleet.serve(host, found, system=System("ubuntu", "24.04", boot_id, f"machine-{host}", True))
        fleet.state.nodes[-1] = replace(node, boot_id=boot_id, uid=f"{site}-{host}")
    return {**fleet.report(**options), "created": f"2028-01-01T{hour:02}:00:00Z"}


def as_version_1(report):
    old = {key: copy.deepcopy(report[key]) for key in json.loads(STORED)}
    for entry in old["nodes"].values():
        entry["facts"] = {name: fact for name, fact in entry["facts"].items() if name not in ("boot_id", "node_uid")}
    return {**old, "schema_version": 1}


def store(directory, **reports):
    for name, report in reports.items():
        (directory / name).mkdir(exist_ok=True)
        (directory / name / "report.json").write_text(json.dumps(report))
    return directory / "*/report.json"


either_version = pytest.mark.parametrize("saved", [dict, as_version_1], ids=["current", "version 1"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_report_opens_whole_however_it_was_saved(tmp_path, encoding, version):
    def shaped_like(new, old):
        if isinstance(old, dict):
            return {key: shaped_like(new[key], value) for key, value in old.items()}
        return [shaped_like(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new

    stored = (Path(__file__).parent / f"fixtures/report-v{version}.json").read_text()
    (tmp_path / "[old].json").write_text(stored, encoding=encoding, newline="\r\n")
    old, merged = json.loads(stored), merge(tmp_path / "[old].json")
    assert shaped_like(merged, old) == old | {"schema_version": 3} | ({"merged": True} if version == 2 else {})
    assert {entry["layers"]["hardware"]["status"] for entry in merged["nodes"].values()} == {"unchecked"}
    assert {each["first_seen"] for entry in merged["nodes"].values() for each in entry["findings"]} == {old["created"]}


def test_a_node_that_version_1_passed_without_its_cluster_is_not_checked(tmp_path):
    old = as_version_1(audited("a", {"gpu1": {}, "gpu2": LOST}, with_cluster=False))
    assert statuses(merge(store(tmp_path, a=old))) == {"gpu1": "ok", "gpu2": "error"}
    old["findings"] = [{**asdict(NO_CLUSTER), "severity": "warning", "layer": None}]
    assert statuses(merge(store(tmp_path, a=old))) == {"gpu1": "not_checked", "gpu2": "error"}


@either_version
def test_two_sites_with_the_same_names_keep_all_their_nodes(tmp_path, saved):
    paris, tokyo = audited("paris", {"gpu1": LOST, "gpu2": {}}), audited("tokyo", {"gpu1": {}, "gpu2": {}}, hour=6)
    files = store(tmp_path, paris=saved(paris), tokyo=saved(tokyo))
    assert statuses(merge(files, 2)) == {
        "gpu1 (paris)": "error",
        "gpu1 (tokyo)": "ok",
        "gpu2 (paris)": "ok",
        "gpu2 (tokyo)": "ok",
    }
    assert list(merge(files, query="name == 'gpu1'")["nodes"]) == ["gpu1 (paris)", "gpu1 (tokyo)"]


@pytest.mark.parametrize(
    "earlier",
    [
        {"hosts": {"gpu1": LOST, "gpu2": {}}, "boot": 0},
        {"hosts": {"gpu1": Finding("host_unreachable", "error", "Invented.", ""), "gpu2": {}}},
        {"hosts": {"gpu1": {}, "gpu2": {}}, "unread": NO_CLUSTER},
    ],
    ids=["rebooted", "unreachable", "no cluster"],
)
def test_a_slice_that_ran_again_replaces_its_first_run_and_counts_once(tmp_path, earlier):
    first = {**audited("a", **earlier), "created": "2028-01-01T10:00:00+05:30"}
    files = store(tmp_path, again=audited("a", {"gpu1": {}, "gpu2": {}}), first=first)
    assert (statuses(merge(files)), merge(files)["findings"]) == ({"gpu1": "ok", "gpu2": "ok"}, [])
    with pytest.raises(Refusal, match=r"only 1 reports of different hosts.*first.* repeats .*again"):
        merge(files, 2)


def test_a_later_audit_that_checked_less_hides_no_fault(tmp_path):
    whole, less = audited("a", {"gpu1": LOST}), audited("a", {"gpu1": {}}, hour=6, with_cluster=False)
    assert statuses(merge(store(tmp_path, whole=whole, less=less))) == {"gpu1 (whole)": "error", "gpu1 (less)": "ok"}


def test_a_merge_is_not_newer_for_holding_a_newer_slice(tmp_path):
    merged = merge(store(tmp_path, a=audited("a", {"gpu1": {}}, hour=1), b=audited("a", {"gpu2": {}}, hour=3)))
    files = store(tmp_path, a=audited("a", {"gpu1": LOST}, hour=2), all=merged)
    assert statuses(merge(files))["gpu1 (a)"] == "error"


@either_version
@pytest.mark.parametrize("query", [None, "status == 'error'"])
def test_a_copy_is_no_second_slice(tmp_path, saved, query):
    one = saved(audited("a", {"gpu1": {}}, query=query))
    files = store(tmp_path, one=one, copied=one)
    assert list(merge(files)["nodes"]) == list(one["nodes"])
    with pytest.raises(Refusal, match="only 1 reports"):
        merge(files, 2)


def test_slices_in_which_a_query_keeps_nothing_still_count(tmp_path):
    slices = {host: audited("a", {host: {}}, query="status == 'error'") for host in ("gpu1", "gpu2")}
    assert len(merge(store(tmp_path, **slices), 2)["slices"]) == 2


@either_version
@pytest.mark.parametrize("into", ["all", "../elsewhere"])
def test_an_earlier_merge_does_not_stand_in_for_a_lost_slice(tmp_path, saved, into):
    (folder := tmp_path / "reports").mkdir()
    files = store(folder, a=saved(audited("a", {"gpu1": {}})), b=saved(audited("a", {"gpu2": {}})))
    store(folder, all=saved(merge(files, 2)))
    assert statuses(merge(files, 2, folder / into)) == {"gpu1": "ok", "gpu2": "ok"}
    (folder / "b/report.json").unlink()
    with pytest.raises(Refusal, match="only 1 reports"):
        merge(files, 2, folder / into)


@either_version
def test_a_merge_overwrites_no_slice_but_renders_a_named_report_in_place(tmp_path, saved):
    files = store(tmp_path, a=saved(audited("a", {"gpu1": LOST})), b=saved(audited("a", {"gpu2": {}})))
    with pytest.raises(Refusal, match=r"would overwrite .*a/report\.json"):
        merge(files, into=tmp_path / "a")
    assert statuses(merge(tmp_path / "a/report.json", into=tmp_path / "a")) == {"gpu1": "error"}


@pytest.mark.parametrize("seed", range(10))
def test_merges_of_merges_have_each_machine_once(seed):
    chance, everything = random.Random(seed), AuditSettings().selection()
    runs = [(chance.choice("xyz"), chance.sample("abcd", chance.randint(1, 3))) for __ in range(6)]
    reports = {f"r{hour}": audited(site, {h: {} for h in hosts}, hour) for hour, (site, hosts) in enumerate(runs)}
    some = {name: reports[name] for name in chance.sample(sorted(reports), 3)}
    merged = merge_reports({**reports, "inner": merge_reports(some, everything)}, everything)
    machines = sorted(entry["facts"]["node_uid"] for entry in checked(merged)["nodes"].values())
    assert machines == sorted({f"{site}-{host}" for site, hosts in runs for host in hosts})
    assert merge_reports({"again": merged}, everything) == merged


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "file_unreadable.*No such file"),
        (STORED[:200], "is not JSON"),
        ("[]", "is no report"),
        (STORED.replace('"remedy"', '"cure"'), "is no report.*lacks 'remedy'"),
        (STORED.replace('"driver_version"', '"version"'), "lacks 'driver_version'"),
        ('{"schema_version": 4}', "A newer release wrote"),
    ],
    ids=["missing", "cut", "other", "damaged", "no fact", "newer"],
)
def test_anything_else_is_refused_by_its_cause(tmp_path, text, cause):
    if text:
        (tmp_path / "report.json").write_text(text)
    with pytest.raises(Refusal, match=cause):
        merge(tmp_path / "report.json")


def test_a_lost_slice_is_noticed():
    with pytest.raises(Refusal, match="only 1 reports"):
        merge_reports({"one": json.loads(STORED)}, AuditSettings().selection(), 2)
