"""Whole playbooks against the invented fleet: what they could not check does not pass."""

import json

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import KNOWN_GPUS

from tests.integration.text.cluster import TEXT
from tests.support.audit import checked, codes


def test_an_audit_knows_the_hosts_outside_its_run_by_their_address(play):
    hosts = {"gpu": {}, "known": {"ansible_host": "node-{{ inventory_hostname }}"}, "odd": {"ansible_host": "{{ no }}"}}
    report = play("audit", hosts, gpufleet_hosts="gpu").results["gpufleet_audit"]
    assert [node["name"] for node in report["unlisted_nodes"]] == ["node-odd"]


def test_an_audit_without_its_cluster_fails(play):
    run = play("audit", ["gpu"], faults={"cluster": "version"}, container_toolkit_runtime="none")
    assert (run.status, run.results["gpufleet_audit"]["nodes"]["gpu"]["status"]) == (2, "not_checked")


def test_site_records_the_gpus_and_verify_misses_the_last_one(play):
    run = play("site", ["gpu"], host_driver_persistence=False, container_toolkit_runtime="none")
    (written,) = run.written(KNOWN_GPUS)
    assert written == {"version": 1, "machine_id": TEXT, "gpus": ["0000:17:00.0"]}
    run = play("verify", ["cardless"])
    (finding,) = run.results["gpufleet_verify"]["nodes"]["cardless"]["findings"]
    assert (run.status, finding["code"], TEXT in finding["message"]) == (2, "gpu_lost", True)


def test_a_refused_audit_leaves_no_earlier_report_to_be_taken_for_its_own(play, tmp_path):
    earlier, folder = '{"summary": {"error": 0}}', tmp_path / "out"
    folder.mkdir()
    (folder / "report.json").write_text(earlier)
    run = play("audit", ["gpu"], audit_report_dir="out", audit_fail_on="sometimes")
    report = checked(json.loads((folder / "report.json").read_text()))
    assert (run.status, report["summary"]["error"], codes(report)) == (2, 1, ["setting_invalid"])
    assert (folder / "report.previous.json").read_text() == earlier
