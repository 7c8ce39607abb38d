"""Delivery as files, from the first commit to partitioned nodes."""

import subprocess
from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing

from tests.support.gitops import SyncedFleet
from tests.support.handoff import ADOPTED, FROM_OPERATOR
from tests.support.running_operator import DEPLOY

LAYOUT, MIG = {"1g.5gb": 3}, "nvidia.com/mig.config"
SHARED = Sharing("time_slicing", 4)
TAINTED = {"taints": ["dedicated=gpu:NoSchedule"]}
H100 = {**ADOPTED, "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb-SHARED"}
ARGO = {"gitops": "argocd", "argocd_repository": "git@git.example:infra.git", "gitops_path": "./sites/a/"}


@pytest.fixture
def fleet():
    return SyncedFleet()


def said(plan, code):
    return " ".join(finding.message for finding in plan.findings if finding.code == code)


def change(fleet, host, **facts):
    fleet.members[host] = replace(fleet.members[host], **facts)


def objects(plan, name):
    return {item["kind"]: item for item in yaml.safe_load_all(plan.files[name])}


def test_a_layout_is_pending_until_the_values_are_in_and_then_gets_a_drain(fleet):
    fleet.add("a", labels=ADOPTED, mig_layout=LAYOUT)
    fleet.add("b", labels=ADOPTED)
    waiting = fleet.files()
    assert (waiting.pending, waiting.node_work, waiting.changes, waiting.held_back) == (["a"], {}, {}, True)
    assert ("lacks the chart" in said(waiting, "values_pending"), "custom-3x1g.5gb" in waiting.lines[1]) == (True, True)
    fleet.sync(waiting)
    plan = fleet.files()
    assert (plan.files, plan.deliver, said(plan, "values_pending")) == (waiting.files, False, "")
    assert (plan.node_work["a"].drain, plan.node_work["a"].change["labels"]) == (True, {MIG: "custom-3x1g.5gb"})
    fleet.apply(plan, node_work=True)
    assert (fleet.files().lines, fleet.files().files) == ([], waiting.files)


@pytest.mark.parametrize(
    ("facts", "variables", "lacking"),
    [
        ({"mig_layout": {"1g.5gb": 2}}, {}, "MIG layout custom-2x1g.5gb"),
        ({"mig_layout": "all-1g.10gb", "device_ids": ["2330"]}, {}, "MIG layout all-1g.10gb"),
        ({"mig_layout": "all-balanced"}, {"mig_strategy": "mixed"}, "mig.strategy"),
        ({"sharing": Sharing("time_slicing", 8)}, {}, "sharing config time-slicing-8"),
        ({}, TAINTED, "daemonsets.tolerations"),
        ({**FROM_OPERATOR, "sharing": SHARED}, {}, "driver.enabled"),
        ({"sharing": SHARED}, {"chart_version": "26.3"}, "chart v26.3.3"),
    ],
)
def test_no_node_is_changed_for_what_the_cluster_does_not_have_yet(fleet, facts, variables, lacking):
    fleet.add("a", labels=ADOPTED, mig_layout=LAYOUT, sharing=SHARED)
    fleet.add("b", labels=ADOPTED)
    fleet.converge()
    change(fleet, "b", **facts)
    plan = fleet.files(**variables)
    assert lacking in said(plan, "values_pending")
    assert (plan.changes, plan.node_work, plan.closing, plan.held_back) == ({}, {}, [], True)


def test_values_that_no_node_work_relies_on_hold_nothing_up(fleet):
    fleet.add("a", labels=ADOPTED, sharing=SHARED)
    fleet.sync(fleet.files())
    assert list(fleet.files(values={"dcgm": {"enabled": True}}).changes) == ["node-a"]


@pytest.mark.parametrize("by_script", [{}, {"nvidia.com/device-plugin.config": SHARED.name}], ids=["handoff", "script"])
def test_a_node_leaves_a_sharing_config_whoever_labelled_it_and_also_if_the_cluster_has_lost_it(fleet, by_script):
    fleet.add("a", labels={**ADOPTED, **by_script}, sharing=SHARED)
    fleet.converge()
    change(fleet, "a", sharing=None)
    fleet.config_maps.clear()
    plan = fleet.files()
    assert (plan.changes["node-a"]["labels"], plan.retires_settings) == (
        {"nvidia.com/device-plugin.config": None},
        True,
    )


def run_taint_lines(script, node):
    """With a kubectl that, like the real one, refuses a key and effect that the Node has unless told to overwrite."""
    lines = [line for line in script.splitlines() if "kubectl taint" in line]
    is_there = "true" if node.taints else "false"
    kubectl = f'kubectl() {{ if [ "$1 $2" = "taint node" ] && {is_there}; then return 1; fi; echo "$*"; }}'
    calls = subprocess.check_output(["sh", "-euc", "\n".join([kubectl, *lines])], text=True).splitlines()
    assert any(call.startswith("taint") and call.endswith(TAINTED["taints"][0]) for call in calls)
    node.taints[:] = [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]
    node.annotations.update(call.split()[-1].split("=", 1) for call in calls if call.startswith("annotate"))


@pytest.mark.parametrize("was_there", [False, True])
def test_a_dropped_taint_goes_before_its_toleration_if_the_script_had_set_it(fleet, was_there):
    node = fleet.add("a", labels=ADOPTED)
    node.taints.extend([{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}] if was_there else [])
    first = fleet.files(**TAINTED)
    for __ in range(2):
        run_taint_lines(first.files["nodes.sh"], node)
    fleet.sync(first)
    assert fleet.files(**TAINTED).lines == []
    fleet.apply(fleet.files())
    assert (bool(node.taints), node.annotations, fleet.files().lines) == (was_there, {}, [])


def test_the_standalone_plugins_config_is_read_under_the_charts_name(fleet):
    fleet.add("a", sharing=SHARED)
    fleet.runs("device_plugin", "nvidia-device-plugin", "nvidia-device-plugin", tolerations=[{"operator": "Exists"}])
    waiting = fleet.files(stack="device_plugin")
    fleet.config_maps["device_plugin-configs"] = yaml.safe_load(waiting.files["values.yaml"])["config"]["map"]
    assert (waiting.pending, list(fleet.files(stack="device_plugin").changes)) == (["a"], ["node-a"])


def test_an_account_that_may_only_read_gets_its_files_and_is_told_what_waits(fleet):
    fleet.add("a", labels=ADOPTED, mig_layout=LAYOUT)
    fleet.sync(fleet.files())
    fleet.may_write = False
    plan = fleet.files()
    assert ("values.yaml" in plan.files, plan.node_work, plan.pending_for) == (True, {}, "rights_missing")
    assert {finding.severity for finding in plan.findings} == {"warning"}


@pytest.mark.parametrize(
    "facts", [{}, {"sharing": SHARED}, {"mig_layout": {"1g.10gb": 2}}, {"mig_layout": "all-balanced"}], ids=str
)
@pytest.mark.parametrize("beside_operators_driver", [False, True])
def test_a_dead_node_leaves_every_file_as_it_was(fleet, facts, beside_operators_driver):
    if beside_operators_driver:
        fleet.operated("a", mig_layout=LAYOUT)
    else:
        fleet.add("a", labels=ADOPTED, mig_layout=LAYOUT)
    fleet.add("dead", labels=H100, device_ids=["2330"], **facts)
    before = fleet.converge(**TAINTED)
    del fleet.members["dead"]
    plan = fleet.files(["dead"], **TAINTED)
    assert (plan.files, "not read dead, Node node-dead" in said(plan, "hosts_left_out")) == (before.files, True)


def test_a_dead_node_does_not_stop_a_change_to_another(fleet):
    for host in ("a", "dead"):
        fleet.operated(host)
    fleet.converge()
    del fleet.members["dead"]
    change(fleet, "a", mig_layout=LAYOUT)
    assert "custom-3x1g.5gb" in fleet.files(["dead"]).files["values.yaml"]


@pytest.mark.parametrize(
    "dead",
    [{"os": ("rocky", "9.5")}, {"labels": H100}, {"mig_layout": "all-1g.5gb"}],
    ids=["its own system", "its own card", "a layout on an unknown card"],
)
def test_a_dead_node_that_the_files_depend_on_stops_them(fleet, dead):
    fleet.operated("a", mig_layout=LAYOUT)
    fleet.operated("dead", **dead)
    fleet.converge()
    del fleet.members["dead"]
    with pytest.raises(Refusal, match="fleet_incomplete"):
        fleet.files(["dead"])


def test_a_first_install_and_a_run_with_a_limit_still_need_every_node(fleet):
    fleet.add("a", labels=ADOPTED)
    with pytest.raises(Refusal, match="fleet_incomplete"):
        fleet.files(["dead"])
    fleet.add("b", labels={**ADOPTED, f"{DEPLOY}driver": "false"})
    fleet.converge()
    del fleet.members["b"]
    with pytest.raises(Refusal, match="fleet_incomplete"):
        fleet.files()


@pytest.mark.parametrize("destination", [{"name": "gpu-east"}, {"server": "https://10.0.0.1:6443"}], ids=str)
def test_argo_cd_gets_its_place_from_variables_and_brings_the_objects(fleet, destination):
    fleet.add("a")
    place = {"argocd_project": "gpus", "argocd_namespace": "cd", "argocd_destination": next(iter(destination.values()))}
    plan = fleet.files(**ARGO, **place, alerts=True)
    application = objects(plan, "application.yaml")["Application"]
    spec = application["spec"]
    assert (application["metadata"]["namespace"], spec["project"]) == ("cd", "gpus")
    assert spec["destination"] == {**destination, "namespace": "gpu-operator"}
    assert (spec["sources"][1]["path"], spec["sources"][1]["directory"]) == ("sites/a", {"include": "objects.yaml"})
    assert ("PrometheusRule" in objects(plan, "objects.yaml"), said(plan, "objects_left_out")) == (True, "")


def test_flux_applies_each_object_once_and_the_drivers_after_their_crd(fleet):
    fleet.operated("a")
    fleet.operated("b", ("rocky", "9.5"))
    plan = fleet.files(gitops="flux", gitops_path="sites/a", flux_secret="login", flux_source="cd/infra", alerts=True)
    listed = yaml.safe_load(plan.files["kustomization.yaml"])["resources"]
    kinds = [item["kind"] for name in listed for item in yaml.safe_load_all(plan.files[name])]
    assert kinds == ["Namespace", "HelmRepository", "HelmRelease", "Kustomization", "PrometheusRule", "ConfigMap"]
    release = objects(plan, "helmrelease.yaml")
    late = release["Kustomization"]["spec"]
    assert release["HelmRepository"]["spec"]["secretRef"] == {"name": "login"}
    assert (late["path"], late["prune"], late["sourceRef"]["name"]) == ("./sites/a/drivers", False, "infra")
    assert plan.files["drivers/nvidiadrivers.yaml"].count("kind: NVIDIADriver") == 2


@pytest.mark.parametrize("gitops", ["flux", "argocd"])
def test_without_a_path_the_layout_is_that_of_earlier_releases(fleet, gitops):
    fleet.add("a")
    plan = fleet.files(gitops=gitops, alerts=True)
    names = {"values.yaml", "objects.yaml", "images.txt", "nodes.sh", "helmrelease.yaml", "application.yaml"}
    assert {*plan.files, *plan.obsolete_files} == names
    assert list(objects(plan, "objects.yaml")) == ["Namespace", "PrometheusRule", "ConfigMap"]
    assert "PrometheusRule gpufleet-nvidia" in said(plan, "objects_left_out")


@pytest.mark.parametrize(
    "mistake",
    [
        {"gitops_path": "../other"},
        {"gitops_path": "/etc"},
        {"gitops_path": None},
        {"argocd_repository": "https://me:hunter2@git.example/infra"},
        {"argocd_repository": "ssh://me:hunter2@git.example/infra"},
    ],
    ids=str,
)
def test_a_place_that_cannot_work_or_has_a_password_is_refused(fleet, mistake):
    fleet.add("a")
    with pytest.raises(Refusal, match="setting_invalid") as refused:
        fleet.files(**{**ARGO, **mistake})
    assert "hunter2" not in str(refused.value)
