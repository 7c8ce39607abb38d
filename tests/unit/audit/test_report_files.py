"""Reports as files: damaged, large, and written over earlier ones. All are invented."""

import copy
import errno
import json
import os
import random
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_csv import render_csv
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_files import (
    is_merged_from,
    overwritten,
    read_reports,
    write_refusal,
    write_report,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_json import refused_report
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_merge import merge_reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_metrics import render_metrics
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_page import render_page
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_table import terminal_lines
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings import limits
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.audit import read_audit_settings

from tests.support.audit import ServedFleet, checked

VERSION_1 = json.loads((Path(__file__).parent / "fixtures/report-v1.json").read_text())
VERSION_2 = json.loads((Path(__file__).parent / "fixtures/report-v2.json").read_text())
EVERY_NODE = read_audit_settings({}).selection()
ODD = [None, True, 0, 1.7, "", "other", "0001-01-01T00:00:00+09:00", [], [1], {}, {"a": 1}]


def report(*hosts):
    fleet = ServedFleet()
    for host in hosts:
        fleet.serve(host, {"driver": [Finding("gpu_lost", "error", "Invented.", "Run `nvidia-smi -q`.")]})
    return fleet.report()


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(value[key], (*path, key))


def outcome(stored):
    try:
        merged = merge_reports({"site/report.json": stored}, EVERY_NODE)
    except Refusal as refusal:
        return str(refusal)
    return (
        render_page(merged, "", "")
        and terminal_lines(merged)
        and render_csv(merged)
        and render_metrics(merged)
        and merged
    )


@pytest.mark.parametrize("original", [VERSION_1, VERSION_2, report("gpu1")], ids=["version 1", "version 2", "current"])
def test_any_one_edit_gives_a_valid_report_or_a_refusal_that_names_the_file(original):
    edits = [(path, value) for path in places(original) for value in [*ODD, ...]]
    for (*parents, last), value in random.Random(1).sample(edits, 150):
        holder = stored = copy.deepcopy(original)
        for key in parents:
            holder = holder[key]
        holder[last] = value
        if value is ...:
            del holder[last]
        if isinstance(result := outcome(stored), str):
            assert "[record_unreadable]" in result
            assert "site/report.json" in result
        else:
            checked(result)


def test_a_value_of_another_type_is_named_with_its_place():
    stored = report("gpu1")
    stored["nodes"]["gpu1"]["facts"]["runtime_version"] = 1.7
    assert "nodes.gpu1.facts.runtime_version is a number, and must be text or null" in outcome(stored)


@pytest.mark.parametrize("depth", [limits.DEPTH + 1, 100_000])
def test_deep_nesting_is_refused_also_under_a_key_of_a_later_release(tmp_path, depth):
    path = tmp_path / "report.json"
    path.write_text(json.dumps(report("gpu1")).replace('"facts"', f'"later": {"[" * depth}{"]" * depth}, "facts"'))
    with pytest.raises(Refusal, match=f"record_unreadable. {path} .*levels"):
        merge_reports(read_reports(str(path)), EVERY_NODE)


def test_files_that_are_too_large_together_are_refused_unread(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, (limits.REPORTS_MIB << 19) + 1)
    with pytest.raises(Refusal, match=f"input_too_large.*{limits.REPORTS_MIB} MiB"):
        read_reports(f"{tmp_path}/*")


def test_too_many_files_are_refused_unread(tmp_path):
    for number in range(limits.REPORTS + 1):
        (tmp_path / str(number)).touch()
    with pytest.raises(Refusal, match=r"input_too_large.* 1,001 reports"):
        read_reports(f"{tmp_path}/*")


def test_too_many_hosts_are_refused_before_they_are_checked():
    assert "[input_too_large] site/report.json has 50,001 hosts" in outcome(
        {**report(), "nodes": dict.fromkeys(map(str, range(limits.HOSTS + 1)))}
    )


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "report.json")
    with pytest.raises(Refusal, match=r"file_unreadable.*not a regular file"):
        read_reports(f"{tmp_path}/report.json")


@pytest.mark.parametrize(
    "typed",
    [["a/report.json", "b*/report.json"], "a/report.json, b/report.json", '["a/report.json", "*/report.json"]'],
)
def test_the_files_to_merge_may_be_a_list(tmp_path, monkeypatch, typed):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        write_report(report(name), name)
    patterns = read_audit_settings({"audit_merge_files": typed}).merge_files
    assert list(read_reports(*patterns)) == [f"{tmp_path}/{name}/report.json" for name in "ab"]


def test_a_listed_file_that_is_missing_or_would_be_overwritten_is_refused(tmp_path):
    paths = [f"{tmp_path}/{name}/report.json" for name in "ab"]
    write_report(report("a"), f"{tmp_path}/a")
    with pytest.raises(Refusal, match=f"{paths[1]} cannot be read"):
        read_reports(*paths)
    with pytest.raises(Refusal, match=f"would overwrite {paths[0]}"):
        overwritten(paths, paths, f"{tmp_path}/a")


def test_a_link_stays_and_a_mode_is_kept(tmp_path):
    served, directory = tmp_path / "index.html", tmp_path / "reports"
    write_report(report("old"), str(directory))
    (directory / "report.html").rename(served)
    (directory / "report.html").symlink_to(served)
    (directory / "report.json").chmod(0o600)

    write_report(report("newer"), str(directory))

    assert (directory / "report.html").is_symlink()
    assert "newer" in served.read_text()
    assert (directory / "report.json").stat().st_mode & 0o777 == 0o600


def test_a_disk_with_room_for_one_file_leaves_both_as_they_were(tmp_path, monkeypatch):
    write_report(report("old"), str(tmp_path))
    before, write = {each: each.read_bytes() for each in tmp_path.iterdir()}, Path.write_text

    def write_all_but_the_page(path, text, **options):
        if text.startswith("<!doctype"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, text, **options)

    monkeypatch.setattr(Path, "write_text", write_all_but_the_page)
    with pytest.raises(Refusal, match=r"report\.html cannot be written: No space"):
        write_report(report("newer"), str(tmp_path))
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_a_command_is_shown_as_code():
    assert "Run <code>nvidia-smi -q</code>." in render_page(report("gpu1"), "", "")


def test_drift_counts_the_many_and_names_the_few():
    fleet = ServedFleet()
    for number in range(12):
        fleet.serve(f"gpu{number}", driver_version="580.95.05" if number else "570.172.08")
    (drift,) = fleet.report()["findings"]
    assert drift["message"].endswith("driver: 580.95.05 on 11 nodes; 570.172.08 on gpu0.")


def refused(*hosts):
    return refused_report(
        hosts, [Finding("setting_invalid", "error", "Invented.", "")], EVERY_NODE, VERSION_1["created"]
    )


def test_refusals_replace_the_last_report_and_keep_it(tmp_path):
    write_report(report("old"), str(tmp_path))
    before = [(tmp_path / f"report.{kind}").read_text() for kind in ("json", "html")]
    for __ in range(2):
        write_refusal(refused("a"), str(tmp_path))
    assert checked(json.loads((tmp_path / "report.json").read_text()))["summary"]["error"] == 1
    assert [(tmp_path / f"report.previous.{kind}").read_text() for kind in ("json", "html")] == before


def test_a_merge_shows_a_slice_that_was_refused():
    merged = merge_reports({"a": report("a"), "b": refused("b")}, EVERY_NODE)
    assert merged["nodes"]["b"]["first_fault"] == merged["findings"][0]["code"] == "setting_invalid"


@pytest.mark.parametrize(
    ("pattern", "merged", "is_input"),
    [("*", False, True), ("*", True, False), ("all", True, True), ("other", False, False)],
)
def test_a_refused_merge_tells_its_last_result_from_its_input(tmp_path, pattern, merged, is_input):
    write_report({**report("a"), "merged": merged}, f"{tmp_path}/all")
    assert is_merged_from([f"{tmp_path}/{pattern}/report.json"], f"{tmp_path}/all") == is_input
