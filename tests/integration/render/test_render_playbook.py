"""Playbook render through ansible-runner, on hosts that cannot be reached and with no cluster."""

import json
import re

import pytest
import yaml

from tests.support.audit import ServedFleet, codes
from tests.support.offline import DECLARED, environment
from tests.support.runner import launch

TOOLKIT = "toolkit: {repository: nvcr.io/nvidia/k8s, image: container-toolkit, version: v1.99.0}"


def test_each_host_is_read_with_its_own_variables_and_a_second_run_changes_nothing(tmp_path):
    fleet = ServedFleet()
    fleet.serve("audited")
    (tmp_path / "report.json").write_text(json.dumps(fleet.report()))
    hosts = {
        "cpu": {"gpufleet_declared": {"gpu": "none"}},
        "mig": {"gpufleet_declared": "{{ card }}", "card": DECLARED, "operator_handoff_mig_layout": {"1g.10gb": 2}},
        "audited": {"operator_handoff_sharing": "time_slicing", "operator_handoff_sharing_replica": 4},
    }
    env = environment(tmp_path, hosts, operator_handoff_audit_report=str(tmp_path / "report.json"))
    first, second = (launch("render", env, operator_handoff_mig_strategy="mixed") for __ in range(2))

    values = yaml.safe_load((tmp_path / "out/values.yaml").read_text())
    assert "custom-2x1g.10gb" in values["migManager"]["config"]["data"]["config.yaml"]
    assert "node-audited nvidia.com/device-plugin.config=time-slicing-2" in (tmp_path / "out/nodes.sh").read_text()
    assert [job.nodes["mig"]["outcome"] for job in (first, second)] == ["files written", "nothing to do"]
    assert all(line in first.text for line in first.results["not_checked"])
    assert "operator_handoff_sharing_replica is no variable" in first.text


@pytest.mark.parametrize(
    ("mistake", "limit", "said"),
    [
        ({"gpufleet_declared": {**DECLARED, "gpu": "H100"}}, None, "b, c: gpufleet_declared.gpu is 'H100'"),
        ({"operator_handoff_audit_report": "absent.json"}, None, "Name one report.json"),
        ({}, "a", "the hosts outside --limit"),
    ],
)
def test_a_refusal_writes_nothing_fails_the_run_and_is_published(tmp_path, mistake, limit, said):
    job = launch("render", environment(tmp_path, {"a": {}, "b": mistake, "c": mistake}), "failed", limit)
    assert said in job.nodes["a"]["error"]
    assert (len(codes(job.nodes["a"])), len(job.artifacts), (tmp_path / "out").exists()) == (1, 1, False)


def test_a_users_own_kustomization_is_not_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/kustomization.yaml").write_text("resources: [mine.yaml]\n")
    env = environment(tmp_path, {"a": {}}, operator_handoff_gitops="flux", operator_handoff_gitops_path="gpu")
    assert "kustomization.yaml is your own" in launch("render", env, "failed").nodes["a"]["error"]
    assert [each.read_text() for each in (tmp_path / "out").iterdir()] == ["resources: [mine.yaml]\n"]


def test_a_reports_gpu_nodes_must_all_be_described_by_whichever_host(tmp_path):
    """One was audited as a host that this run leaves out, and one was found outside the inventory."""
    fleet = ServedFleet()
    for host in ("a", "b"):
        fleet.serve(host)
    report = {**fleet.report(), "unlisted_nodes": [{"name": "new", "uid": "1", "offers_gpus": True}]}
    (tmp_path / "report.json").write_text(json.dumps(report))
    given = {"operator_handoff_audit_report": str(tmp_path / "report.json")}
    env = environment(tmp_path, {"a": {}, "b": {}, "new": {}}, **given)
    assert (
        "nothing describes Node node-b." in launch("render", env, "failed", gpufleet_hosts="a,new").nodes["a"]["error"]
    )
    assert launch("render", env).nodes["a"]["outcome"] == "files written"


def test_a_merge_takes_the_clusters_name_and_refuses_another_clusters_week(tmp_path):
    fleet = ServedFleet()
    fleet.serve("a")
    for name, cluster in (("unnamed", None), ("east", "east"), ("west", "west")):
        (tmp_path / f"{name}.json").write_text(json.dumps({**fleet.report(), "cluster": cluster}))
    env = environment(tmp_path, {"a": {}})
    report = launch("audit_merge", env, audit_merge_files=f"{tmp_path}/unnamed.json", audit_cluster_name="east").results
    assert (report["cluster"], report["nodes"]["a"]["cluster"]) == ("east", "east")
    weeks = {"audit_merge_files": f"{tmp_path}/east.json", "audit_previous_report": f"{tmp_path}/west.json"}
    assert "is a report of cluster west" in launch("audit_merge", env, "failed", **weeks).text


@pytest.mark.parametrize(
    ("version", "values", "cause"),
    [
        ("v26.7.99", TOOLKIT, "name no tag"),
        ("v26.7.98", TOOLKIT, "is v26.7.98"),
        ("v26.7.99", "sign: =", "cannot be read"),
    ],
)
def test_the_tags_of_an_untested_chart_come_from_helm_and_are_never_guessed(tmp_path, version, values, cause):
    """The versions and this helm are invented."""
    chart = {"operator_handoff_chart": str(tmp_path), "operator_handoff_chart_version": "26.7.99"}
    env = environment(tmp_path, {"a": {}}, gpufleet_driver_owner="operator", **chart)
    (tmp_path / "helm").write_text(f"#!/bin/sh\n[ $2 = chart ] && echo 'version: {version}' || echo '{values}'")
    (tmp_path / "helm").chmod(0o755)
    findings = launch("render", {**env, "PATH": f"{tmp_path}:{env['PATH']}"}).nodes["a"]["findings"]
    (warning,) = [each["message"] for each in findings if each["code"] == "images_left_out"]
    listed, has_toolkit = (tmp_path / "out/images.txt").read_text(), cause == "name no tag"
    assert (cause in warning, "devicePlugin" in warning, "k8s-device-plugin" in listed) == (True, True, False)
    assert re.findall(r"container-toolkit:\S+", listed) == ["container-toolkit:v1.99.0"] * has_toolkit
