"""Text from a node or the cluster arrives as it was, by every route. The fixture fails if any of it is evaluated."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import KNOWN_GPUS

from tests.integration.text.cluster import TEXT

PERMITTED = {"gpufleet_allow_reboot": True, "gpufleet_allow_restart": True}
QUIET = {"host_driver_persistence": False, "container_toolkit_runtime": "none"}
# Ansible makes the results of these two itself, from the exception.
LOST = {"lost": "unreachable", "odd": "exception"}


def test_a_process_name_stays_text_in_a_migrations_refusal(play):
    run = play("migrate", ["busy", "odd"], "--check", faults=LOST, **PERMITTED)
    assert f"[driver_in_use] {TEXT} (pid 4242)" in run.output
    assert TEXT in run.results["gpufleet_migrate"]["nodes"]["busy"]["error"]


@pytest.mark.parametrize("play", ["oldest", "installed"], indirect=True)
def test_a_failed_step_stays_text_through_the_rescue_and_the_closing_report(play):
    run = play(
        "migrate", ["gpu"], faults={"cluster": "patch"}, operator_handoff_driver_version="550.163.01", **PERMITTED
    )
    assert f"denied the request: {TEXT}" in run.results["gpufleet_migrate"]["nodes"]["gpu"]["error"]


def test_site_keeps_text_in_loops_module_arguments_and_its_table(play):
    hosts = ["stale", "unheld", "nopython", "lost", "odd"]
    run = play("site", hosts, faults=LOST, **QUIET)
    assert [f"/etc/cdi/{TEXT}.yaml"] in [each["arguments"].get("specs") for each in run.arguments_of("private_driver")]
    assert "libcuda1" in run.arguments_of("private_packages")[0]["arguments"]["hold"]
    assert run.results["gpufleet_site"]["nodes"]["nopython"]["gpus"] == f"1 x {TEXT}"


@pytest.mark.parametrize(("kubectl_host", "route"), [("localhost", "kubectl"), ("bastion", "private_cluster")])
def test_a_refused_cordon_stays_text_through_every_rescue(play, kubectl_host, route):
    variables = {"gpufleet_kubectl_host": kubectl_host, **PERMITTED, **QUIET}
    run = play("site", ["rebooting"], faults={"cluster": "patch"}, **variables)
    assert f"denied the request: {TEXT}" in run.results["gpufleet_site"]["nodes"]["rebooting"]["error"]
    assert {call["module"] for call in run.calls if call.get("host") == kubectl_host} == {route}
    assert run.written(KNOWN_GPUS)[0]["machine_id"] == TEXT


def test_the_login_banner_of_a_lost_kubectl_host_stays_text(play):
    hosts = ["rebooting1", "rebooting2"]
    variables = {"gpufleet_kubectl_host": "bastion", **PERMITTED, **QUIET}
    run = play("site", hosts, "--check", faults={"bastion": "unreachable"}, **variables)
    assert f"Welcome to {TEXT}" in run.output


def test_the_releases_values_stay_text_in_the_diff_of_a_handoff(play):
    run = play("handoff", ["gpu"], "--check", "--diff", **PERMITTED)
    assert f'"note": "{TEXT}"' in run.output


def test_a_pods_trouble_stays_text_in_verify(play):
    run = play("verify", ["stuck", "lost", "odd"], faults=LOST)
    assert f"cannot mount {TEXT}" in run.results["gpufleet_verify"]["nodes"]["stuck"]["findings"][0]["message"]


def test_an_audit_stays_text_also_when_it_comes_back_as_a_variable(play, tmp_path):
    run = play("audit", ["stuck", "nopython", "lost", "odd"], faults=LOST, audit_report_dir="out")
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert all(TEXT in json.dumps(report["nodes"][host]) for host in ("stuck", "nopython", "lost"))
    merged = play("audit_merge", [], gpufleet_audit_1=run.results["gpufleet_audit"])
    assert f"cannot mount {TEXT}" in merged.output
