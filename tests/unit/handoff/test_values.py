from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing

from tests.support.handoff import ADOPTED, CONTAINERD, FROM_OPERATOR, details
from tests.support.machine import V100

RKE2 = replace(
    CONTAINERD, kind="rke2", socket="/run/k3s/containerd/containerd.sock", config_path="/srv/etc/config.toml"
)
ON_HOSTS, FROM_CHART = Policy(False, False, "single", False), Policy(True, True, "single", False)


def switches(fleet):
    return fleet.values["driver"]["enabled"], fleet.values["toolkit"]["enabled"]


def codes(plan):
    return [finding.code for finding in plan.findings]


@pytest.mark.parametrize(
    ("facts", "expected"), [({}, (False, False)), ({"toolkit": "none"}, (False, True)), (FROM_OPERATOR, (True, True))]
)
def test_the_operator_brings_only_what_the_hosts_lack(fleet, facts, expected):
    fleet.add("a", **facts)
    fleet.plan()
    assert (switches(fleet), fleet.version) == (expected, "v26.7.0")


@pytest.mark.parametrize(
    ("facts", "variables", "code"),
    [
        ({"driver": "none"}, {}, "node_unprepared"),
        ({"toolkit": "none"}, {"stack": "device_plugin"}, "node_unprepared"),
        ({"driver": "operator"}, {}, "toolkit_owner_conflict"),
        ({**FROM_OPERATOR, "device_ids": [V100]}, {}, "driver_wrong_flavour"),
        ({**FROM_OPERATOR, "device_ids": [V100]}, {"driver_version": "595.91.07"}, "driver_wrong_flavour"),
        ({"workload": "vm-passthrough"}, {}, "driver_owner_conflict"),
        ({"mig_layout": "all-balanced"}, {"stack": "device_plugin"}, "setting_invalid"),
        ({"mig_layout": "all-balanced"}, {"mig_strategy": "single"}, "setting_invalid"),
        ({"mig_layout": "all-1g.10gb", "device_ids": [V100]}, {}, "mig_card_unsupported"),
        ({}, {"stack": "dra", "allocator": "device_plugin"}, "setting_invalid"),
        ({}, {"alerts": True}, "setting_invalid"),
        ({}, {"taints": ["gpu:NoExecute"]}, "setting_invalid"),
        ({}, {"chart": "https://me:pw@charts.example"}, "setting_invalid"),
        ({}, {"delivery": "files"}, "setting_invalid"),
    ],
)
def test_what_cannot_work_is_refused(fleet, facts, variables, code):
    fleet.add("a", **facts)
    with pytest.raises(Refusal, match=rf"^\[{code}\]"):
        fleet.plan(**variables)


def test_a_toolkit_that_the_host_has_gets_no_second_writer_and_its_lost_handler_is_reported(fleet):
    fleet.add("kubespray", runtime=replace(CONTAINERD, has_handler=False))
    assert codes(fleet.plan()) == ["runtime_handler_missing"]
    assert switches(fleet) == (False, False)
    with pytest.raises(Refusal, match="toolkit"):
        fleet.plan(values={"toolkit": {"enabled": True}})


def test_the_toolkit_gets_the_live_paths_of_the_nodes_that_use_it(fleet):
    fleet.add("a", toolkit="none", runtime=RKE2)
    fleet.add("b")
    fleet.plan()
    environment = {each["name"]: each["value"] for each in fleet.values["toolkit"]["env"]}
    assert (environment["CONTAINERD_SOCKET"], environment["CONTAINERD_CONFIG"]) == (RKE2.socket, RKE2.config_path)
    fleet.add("c", toolkit="none")
    with pytest.raises(Refusal, match=r"runtime_paths_differ.*a has /run/k3s.*c has /run/containerd"):
        fleet.plan()


def test_an_old_config_under_containerd_2_3_keeps_the_toolkit_off(fleet):
    fleet.add("a", toolkit="none", runtime=replace(CONTAINERD, version="2.3.4"))
    plan = fleet.plan()
    assert (codes(plan), plan.node_work) == (["drop_in_version_risk"], {})
    assert plan.changes["node-a"]["labels"] == {"nvidia.com/gpu.deploy.operands": "false"}


def test_a_first_toolkit_is_kept_off_an_unread_node_until_a_run_reads_it(fleet):
    fleet.add("a", toolkit="none")
    unread = fleet.add("b", toolkit="none")
    member = fleet.members.pop("b")
    fleet.apply(fleet.plan())
    assert unread.labels == {"nvidia.com/gpu.deploy.operands": "false"}
    fleet.members["b"] = member
    assert fleet.plan().node_work["b"].change["labels"] == {"nvidia.com/gpu.deploy.operands": None}


def test_a_runtime_class_with_another_handler_is_refused(fleet):
    fleet.add("a", runtime=replace(CONTAINERD, nvidia_handlers=["nvidia", "nvidia-cdi"]))
    fleet.state = replace(fleet.state, nvidia_class_handler="nvidia-cdi")
    assert fleet.plan().deliver
    fleet.state = replace(fleet.state, nvidia_class_handler="nvidia-container-runtime")
    with pytest.raises(Refusal, match="runtime_class_mismatch"):
        fleet.plan()


def test_a_listed_taint_with_another_effect_is_still_not_tolerated(fleet):
    fleet.add("a").taints.append({"key": "team", "value": "a", "effect": "NoExecute"})
    assert codes(fleet.plan(tolerated_taints=["team=a:NoSchedule"])) == ["taint_not_tolerated"]
    assert codes(fleet.plan(tolerated_taints=["team=a:NoExecute"])) == []


def test_a_node_that_the_standalone_plugin_still_serves_needs_no_cdi_hook(fleet):
    fleet.add("a", **FROM_OPERATOR)
    fleet.add("b", labels={"gpufleet.nvidia/standalone-plugin": "true", "nvidia.com/gpu.deploy.operands": "false"})
    fleet.plan()
    assert [item["kind"] for item in fleet.objects] == ["Namespace"]


def test_differing_systems_get_driver_objects(fleet):
    fleet.add("a", **FROM_OPERATOR)
    fleet.add("b", os=("debian", "13"))
    fleet.plan()
    assert [item["kind"] for item in fleet.objects] == ["Namespace", "NVIDIADriver", "DaemonSet"]
    assert fleet.objects[0]["metadata"]["labels"] == {"pod-security.kubernetes.io/enforce": "privileged"}


@pytest.mark.parametrize(("namespace", "enabled"), [("gpu-operator", True), ("nfd", False)])
def test_only_somebody_elses_nfd_turns_ours_off(fleet, namespace, enabled):
    fleet.add("a", labels=ADOPTED)
    fleet.has_release(policy=ON_HOSTS)
    fleet.runs("nfd", namespace)
    fleet.runs("gfd", release=None, owner="ClusterPolicy")
    fleet.plan()
    assert (fleet.values["nfd"]["enabled"], fleet.values["gfd"]["enabled"]) == (enabled, True)


@pytest.mark.parametrize(
    ("facts", "kubernetes", "dra"),
    [
        ({}, "v1.34.2+k3s1", True),
        ({}, "v1.34.1", False),
        ({"driver_version": "570.1"}, "v1.35.0", False),
        ({"runtime": replace(CONTAINERD, cdi_enabled=False)}, "v1.35.0", False),
        ({"sharing": Sharing("mps", 2)}, "v1.35.0", False),
    ],
)
def test_auto_takes_dra_only_where_it_fits(fleet, facts, kubernetes, dra):
    fleet.add("a", **facts)
    fleet.state = replace(fleet.state, version=kubernetes)
    fleet.plan(allocator="auto")
    assert fleet.values.get("gpuCluster", {}).get("deployCR", False) is dra
    fleet.plan()
    assert not fleet.values.get("gpuCluster", {}).get("deployCR")


def test_an_allocator_in_use_is_neither_replaced_nor_joined(fleet):
    fleet.add("a", labels=ADOPTED)
    fleet.has_release(policy=ON_HOSTS)
    fleet.plan(allocator="auto")
    assert not fleet.values.get("gpuCluster", {}).get("deployCR")
    for variables in ({"allocator": "dra"}, {"stack": "dra"}):
        fleet.release_found = None
        with pytest.raises(Refusal, match="allocator_conflict"):
            fleet.plan(**variables)


@pytest.mark.parametrize(
    ("component", "manager"),
    [
        ({"labels": {"helm.toolkit.fluxcd.io/name": "x"}}, "Flux"),
        ({"namespace": "kube-system", "release": None}, "provider"),
        ({"release": "gpu-operator-1712"}, "Helm release gpu-operator-1712"),
    ],
)
def test_somebody_elses_operator_is_not_touched(fleet, component, manager):
    fleet.add("a")
    fleet.runs("operator", **component)
    plan = fleet.plan(taints=["gpu:NoSchedule"])
    assert (plan.lines, plan.changes, plan.deliver, manager in plan.findings[0].message) == ([], {}, False, True)


def test_an_installed_chart_moves_only_on_request_and_one_line_at_a_time(fleet):
    fleet.add("a")
    fleet.has_release("v25.10.0", policy=ON_HOSTS)
    fleet.plan()
    assert fleet.version == "v25.10.0"
    fleet.plan(chart_version="26.3")
    assert fleet.version == "v26.3.3"
    with pytest.raises(Refusal, match=r"26\.3"):
        fleet.plan(chart_version="26.7")


@pytest.mark.parametrize(
    ("status", "last_good", "way_out"),
    [("failed", 3, "rollback gpu-operator 3"), ("pending-install", None, "uninstall")],
)
def test_a_stuck_release_has_its_way_out(fleet, status, last_good, way_out):
    fleet.add("a")
    fleet.has_release(status=status, last_good=last_good)
    with pytest.raises(Refusal, match=f"release_stuck.*helm {way_out}"):
        fleet.plan()


def test_a_limited_run_never_turns_off_the_driver_of_the_nodes_outside(fleet):
    fleet.add("a", labels=ADOPTED)
    fleet.add("outside", labels=ADOPTED)
    del fleet.members["outside"]
    fleet.has_release(policy=FROM_CHART)
    with pytest.raises(Refusal, match=r"fleet_incomplete.*switch.*node-outside"):
        fleet.plan(allow_partial=True)
    fleet.state = replace(fleet.state, policy=ON_HOSTS)
    with pytest.raises(Refusal, match="allow_partial"):
        fleet.plan()
    assert fleet.plan(allow_partial=True).deliver


def test_an_unread_host_stops_a_change(fleet):
    fleet.add("a")
    with pytest.raises(Refusal, match=r"fleet_incomplete.*dead"):
        fleet.plan(failed=["dead"])


def test_hosts_must_agree_on_cluster_wide_variables(fleet):
    fleet.add("a", stack_settings={"registry": "1"})
    fleet.add("b", stack_settings={"registry": "2"})
    with pytest.raises(Refusal, match="operator_handoff_registry is not the same on a and on b"):
        fleet.plan()


def test_whole_cards_beside_partitioned_ones_need_the_mixed_strategy(fleet):
    both = replace(details(), gpus=details().gpus + details(_1g_5gb=7).gpus)
    fleet.add("a", details=both, mig_layout="keep")
    fleet.plan()
    assert fleet.values["mig"]["strategy"] == "mixed"


def test_the_chart_is_rendered_for_this_cluster(fleet):
    fleet.add("a")
    fleet.state.api_versions.append("resource.k8s.io/v1")
    fleet.plan(allocator="dra")
    assert {"--kube-version=v1.34.3", "--api-versions=resource.k8s.io/v1/DeviceClass"} < set(fleet.capabilities)


def test_files_keep_the_version_that_flux_runs(fleet):
    fleet.add("a")
    fleet.runs("operator", labels={"helm.sh/chart": "gpu-operator-v25.10.1_ab12cd", "helm.toolkit.fluxcd.io/name": "x"})
    assert "v25.10.1\n" in fleet.plan(delivery="files", output_dir="/out", gitops="flux").files["helmrelease.yaml"]


@pytest.mark.parametrize("label", [{}, {"nvidia.com/mig.config": "all-disabled"}])
def test_hand_made_partitions_are_not_undone_silently(fleet, label):
    fleet.add("a", labels=label, details=details(_3g_20gb=2))
    with pytest.raises(Refusal, match="mig_unmanaged"):
        fleet.plan()


def test_a_runtime_class_that_k3s_brought_is_kept(fleet):
    fleet.add("a")
    plan = fleet.plan(stack="device_plugin")
    assert plan.changes["node-a"]["labels"] == {"nvidia.com/gpu.present": "true"}
    assert "RuntimeClass" in [item["kind"] for item in fleet.objects]
    fleet.state.runtime_classes["nvidia"] = ""
    fleet.plan(stack="device_plugin")
    assert "RuntimeClass" not in [item["kind"] for item in fleet.objects]


def test_files_hold_no_secret_and_fence_a_mixed_fleet_before_they_wait(fleet):
    fleet.add("a")
    fleet.add("b", **FROM_OPERATOR)
    desired = {"delivery": "files", "output_dir": "/out", "gitops": "argocd"}
    plan = fleet.plan(**desired)
    assert (plan.held_back, plan.changes, plan.obsolete_files) == (True, {}, ["helmrelease.yaml"])
    script = plan.files["nodes.sh"]
    assert (
        script.index("operands=false")
        < script.index("kubectl wait")
        < script.index("fenced- nvidia.com/gpu.deploy.driver=false")
    )
    proxy = {"driver": {"env": [{"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy.example"}]}}
    with pytest.raises(Refusal) as refused:
        fleet.plan(**desired, values=proxy)
    assert "hunter2" not in str(refused.value)
