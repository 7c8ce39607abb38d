import json
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.files import read_reports, write_report
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.merge import merge_reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._audit.settings import AuditSettings

from tests.support.audit import ServedFleet, checked

# Invented, and as the first release of the format wrote it.
STORED = (Path(__file__).parent / "fixtures/report-v1.json").read_text()


def merge(pattern):
    return checked(merge_reports(read_reports(str(pattern)), AuditSettings().selection()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_report_opens_whole_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "[old].json").write_text(STORED, encoding=encoding, newline="\r\n")
    assert merge(tmp_path / "[old].json") == json.loads(STORED)


def test_the_newest_word_on_a_node_counts(tmp_path):
    fleet = ServedFleet()
    fleet.serve("gpu1")
    write_report({**fleet.report(), "created": "2028-01-01T00:00:00Z"}, tmp_path / "a")
    write_report({**json.loads(STORED), "created": "2028-01-01T05:00:00+05:30"}, tmp_path / "b")
    statuses = {host: entry["status"] for host, entry in merge(tmp_path / "*/report.json")["nodes"].items()}
    assert statuses == {"gpu1": "ok", "gpu2": "ok", "lost": "error"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "file_unreadable.*No such file"),
        (STORED[:200], "is not JSON"),
        ("[]", "is no report"),
        (STORED.replace('"remedy"', '"cure"'), "is no report.*lacks 'remedy'"),
        (STORED.replace('"driver_version"', '"version"'), "lacks 'driver_version'"),
        ('{"schema_version": 2}', "A newer release wrote"),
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
