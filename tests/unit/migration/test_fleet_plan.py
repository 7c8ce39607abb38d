from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, DriverObject, Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.opt_out_labels import unproven
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.service import service_fault

from tests.support.handoff import ADOPTED, CONTAINERD, details
from tests.support.machine import V100
from tests.support.transition import BASELINE, DEPLOY, SERVED, SOURCE, ModelNode

DRIVER, TOOLKIT, OPERANDS = (f"{DEPLOY}{name}" for name in ("driver", "container-toolkit", "operands"))
OS = "feature.node.kubernetes.io/system-os_release."
IMAGE = "nvcr.io/nvidia/driver:595.91.07-ubuntu24.04"


@pytest.fixture
def served(fleet):
    fleet.operator()
    return fleet


def refusal(plan, host="a"):
    assert host not in plan.node_plans
    return " ".join(map(str, plan.refused[host]))


def unseen(fleet, host, labels=SERVED):
    node = fleet.join(host, labels=labels)
    del fleet.candidates[host]
    return node


def driver_pod(node, app="nvidia-driver-daemonset", ready=True):
    return Operand(node, f"gpu-operator/{app}-{node}", app, ready, "")


def test_one_canary_then_several_nodes_within_the_limit(served):
    for host in "abcdef":
        served.join(host, max_unavailable="2")
    assert served.rollout() == [["a"], ["b", "c"], ["d", "e"], ["f"]]


def test_nodes_that_a_dead_job_left_come_first_or_take_up_room(fleet):
    fleet.operator(driver=True, toolkit=True)
    for host in "abcd":
        fleet.join(host, max_unavailable="2")
    ModelNode(fleet, "c").run("migrate", ("swap", True))
    assert fleet.rollout() == [["c"], ["a"], ["b", "d"]]
    del fleet.candidates["c"]
    assert fleet.rollout() == [["a"], ["b"], ["d"]]


def test_missing_permissions_are_one_refusal_for_the_run(served):
    for host in "ab":
        served.join(host, allow_reboot=False, member={"allow_restart": False})
    with pytest.raises(
        Refusal, match=r"permission_missing.*Run: gpufleet_allow_reboot gpufleet_allow_restart"
    ) as refused:
        served.plan()
    assert (len(refused.value.findings), served.pulled) == (1, [])


def test_a_node_that_cannot_pull_its_image_is_refused_and_the_others_go_on(served):
    served.join("a", member={"os": ("debian", "13")})
    served.join("b")
    served.missing_images = {"nvcr.io/nvidia/driver:595.91.07-debian13"}
    plan = served.plan()
    assert "[driver_image_unavailable]" in refusal(plan)
    assert (served.waves(), plan.moving) == ([["b"]], ["b"])


def test_a_kernel_whose_headers_have_left_the_archive_is_refused(served):
    served.join("a", headers_offered=False)
    assert "[kernel_unserved]" in refusal(served.plan())
    assert served.rollout(image_has_headers=True) == [["a"]]


def test_secure_boot_needs_signed_modules_and_the_image_is_for_the_next_kernel(served):
    served.join("a", demands_signatures=True, next_kernel="6.8.0-50-generic")
    assert "[secure_boot_unsigned]" in refusal(served.plan())
    assert served.rollout(driver_precompiled=True, driver_version="580") == [["a"]]
    assert served.pulled == ["nvcr.io/nvidia/driver:580-6.8.0-50-generic-ubuntu24.04"]


def test_check_mode_starts_no_pod_and_says_so(served):
    served.join("a")
    lines = served.planner().plan_fleet(None).lines
    assert (served.pulled, lines[-1]) == ([], f"  Run {IMAGE}; check mode does not try to pull it")


@pytest.mark.parametrize(
    ("labels", "facts", "code"),
    [
        ({"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"}, {}, "operator_upgrading"),
        ({f"{DEPLOY}device-plugin": "paused-for-mig-change"}, {}, "operator_upgrading"),
        ({OPERANDS: "false"}, {}, "operand_switched_off"),
        ({"nvidia.com/gpu.present": "false"}, {}, "node_not_adopted"),
        ({}, {"member": {"device_ids": [V100]}}, "driver_wrong_flavour"),
        ({}, {"member": {"in_cluster": False}}, "node_not_in_cluster"),
        ({}, {"member": {"runtime": replace(CONTAINERD, version="2.3.0")}}, "drop_in_version_risk"),
        ({}, {"mig_at_risk": {"1g.5gb": 7}}, "reboot_unsafe"),
    ],
)
def test_what_stands_against_a_node_is_its_finding(served, labels, facts, code):
    served.join("a", labels={**SERVED, **labels}, **facts)
    assert f"[{code}]" in refusal(served.plan())


def test_an_upgrade_elsewhere_stops_a_migration_but_not_a_rollback(fleet):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    ModelNode(fleet, "a").run("migrate")
    fleet.join("b")
    unseen(fleet, "c", {**SERVED, "nvidia.com/gpu-driver-upgrade-state": "upgrade-required"})
    assert "node-c is upgrade-required" in refusal(fleet.plan(), "b")
    assert fleet.rollout("rollback") == [["a"]]


def test_a_host_without_its_node_and_a_node_under_dra_are_refused(served):
    served.join("a").dra_devices.append("gpu")
    served.state.nodes.remove(served.join("b"))
    plan = served.plan()
    assert ("DRA" in refusal(plan), "[node_not_matched]" in refusal(plan, "b")) == (True, True)


def test_the_operators_partitions_are_expected_back(fleet):
    fleet.operator(driver=True, toolkit=True)
    managed = {"nvidia.com/mig.config": "all-1g.5gb", f"{DEPLOY}mig-manager": "true"}
    node = fleet.join(
        "a", labels={**SERVED, **managed}, mig_at_risk={"1g.5gb": 7}, member={"details": details(_1g_5gb=7)}
    )
    node.allocatable["nvidia.com/gpu"] = 7
    node_plan = fleet.plan().node_plans["a"]
    fleet.state.operands.extend([driver_pod("node-a"), driver_pod("node-a", "nvidia-operator-validator")])
    rebooted = replace(node, boot_id="later")
    assert service_fault(node_plan, fleet.state, replace(rebooted, allocatable={"nvidia.com/gpu": 8})) is None
    assert (
        service_fault(node_plan, fleet.state, replace(rebooted, allocatable={"nvidia.com/gpu": 1})).code
        == "gpu_count_mismatch"
    )
    assert service_fault(node_plan, fleet.state, node).code == "node_not_ready"
    del fleet.state.operands[0]
    assert "no Ready driver pod" in service_fault(node_plan, fleet.state, rebooted).message


def test_every_unmigrated_gpu_node_is_fenced_also_outside_the_run(served):
    served.join("a")
    unseen(served, "b")
    unseen(served, "new", {})
    unseen(served, "cpu", {}).allocatable.clear()
    both = {DRIVER: "false", TOOLKIT: "false"}
    assert served.preparation().opt_outs.labels == {"node-a": both, "node-b": both, "node-new": {OPERANDS: "false"}}


def test_an_unread_node_keeps_the_operands_that_it_already_runs(fleet):
    fleet.operator(driver=False, toolkit=True)
    fleet.state.operands.append(driver_pod("node-b", "nvidia-container-toolkit-daemonset"))
    fleet.join("a")
    unseen(fleet, "b")
    preparation = fleet.preparation()
    assert preparation.opt_outs.labels["node-b"] == {DRIVER: "false"}
    assert list(preparation.enablement.values) == ["driver"]


def test_a_release_installed_by_hand_keeps_its_own_driver_settings(fleet):
    fleet.operator(source=replace(SOURCE, repository="mirror.example/nv", version="580", precompiled=True))
    fleet.release_found = replace(fleet.release_found, ours=False)
    fleet.join("a", member={"driver_version": "580.95.05"})
    assert [warning.code for warning in fleet.plan(adopt=True).warnings] == ["values_diverged"]
    assert fleet.values["driver"] == {"enabled": True}
    assert fleet.pulled == ["mirror.example/nv/driver:580-6.8.0-45-generic-ubuntu24.04"]


def test_another_system_outside_the_run_calls_for_a_driver_object(served):
    served.join("a")
    unseen(served, "b", {**SERVED, f"{OS}ID": "ubuntu", f"{OS}VERSION_ID": "22.04"})
    assert [item["metadata"]["name"] for item in served.preparation().enablement.objects] == ["gpufleet-ubuntu24-04"]


def test_somebody_elses_driver_object_names_the_image(fleet):
    fleet.operator(driver=True, toolkit=True)
    theirs = DriverObject("default", False, ["node-a"], replace(SOURCE, version="580.82.07"))
    fleet.state = replace(fleet.state, policy=replace(fleet.state.policy, driver_objects=True), driver_objects=[theirs])
    fleet.join("a", member={"driver_version": "580.95.05"})
    fleet.join("b")
    assert "0 NVIDIADriver objects" in refusal(fleet.plan(), "b")
    assert fleet.pulled == ["nvcr.io/nvidia/driver:580.82.07-ubuntu24.04"]


def test_a_standalone_plugin_is_confined_and_its_nfd_is_used(fleet):
    for role in ("device_plugin", "gfd", "mps", "nfd"):
        fleet.runs(role, "plugin", "nvdp")
    names = [f"plugin/{name}" for name in ("device_plugin", "gfd", "mps")]
    fleet.join("a", labels=ADOPTED)
    preparation = fleet.preparation()
    assert preparation.opt_outs.labels == {"node-a": {OPERANDS: "false", marks.STANDALONE: "true"}}
    assert preparation.opt_outs.confine == names
    assert [fleet.values[part]["enabled"] for part in ("driver", "toolkit", "gfd", "nfd")] == [True, True, True, False]


def test_under_gitops_the_values_are_written_until_they_are_live(served):
    served.state.components[0].labels["helm.toolkit.fluxcd.io/name"] = "gpu"
    served.join("a")
    with pytest.raises(Refusal, match="operator_handoff_output_dir"):
        served.plan()
    preparation = served.preparation(output_dir="/out")
    assert (list(preparation.files), preparation.pending.code, served.values) == (
        ["migration-values.yaml"],
        "values_pending",
        None,
    )
    served.state = replace(served.state, policy=replace(served.state.policy, driver=True, toolkit=True))
    assert served.preparation().pending is None


def test_the_fence_is_proven_only_once_both_daemon_sets_have_settled_elsewhere(served):
    served.join("a")
    opt_outs = served.preparation().opt_outs
    assert len(unproven(opt_outs, ["node-a"], [], served.state)) == 2
    served.state.daemon_sets.extend(
        [DaemonSet("x/driver", {DRIVER: "true"}, [], 0), DaemonSet("x/ctk", {TOOLKIT: "true"}, [], 1)]
    )
    assert ["container-toolkit" in fault.message for fault in unproven(opt_outs, ["node-a"], [], served.state)] == [
        True
    ]
    served.state.operands.append(driver_pod("node-a", "nvidia-container-toolkit-daemonset", ready=False))
    with pytest.raises(Refusal, match="fence_breached"):
        unproven(opt_outs, ["node-a"], [], served.state)


def test_our_taint_goes_early_where_the_operands_do_not_tolerate_it(served):
    served.join("a")
    served.state.daemon_sets.append(DaemonSet("x/plugin", {f"{DEPLOY}device-plugin": "true"}, [marks.TAINT], 1))
    assert served.plan().node_plans["a"].keeps_taint
    served.state.daemon_sets[0].tolerations.clear()
    assert not served.plan().node_plans["a"].keeps_taint


def test_handoff_waits_for_an_unfinished_migration(fleet):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    ModelNode(fleet, "a").run("migrate", ("swap", True))
    with pytest.raises(Refusal, match="migration_unfinished"):
        super(type(fleet), fleet).plan()


def test_a_node_that_is_drained_for_repair_leaves_less_room(served):
    for host in "abc":
        served.join(host, max_unavailable="2")
    served.state.nodes.append(
        replace(
            served.node("a"),
            name="parked",
            boot_id="",
            cordoned=True,
            annotations={"gpufleet.nvidia/cordon": '{"version": 1, "purpose": "requested"}'},
        )
    )
    assert served.rollout() == [["a"], ["b"], ["c"]]


def test_a_pre_installed_label_is_reset_on_the_way_out_and_comes_back(fleet):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    node = ModelNode(fleet, "a")
    node.node.labels[DRIVER] = "pre-installed"
    node.run("migrate")
    assert node.node.labels[DRIVER] == "true"
    node.run("rollback")
    assert node.node.labels[DRIVER] == "pre-installed"


def test_the_other_images_must_be_there_too(fleet):
    fleet.operator(manager=replace(SOURCE, image="k8s-driver-manager", version="v1"))
    fleet.missing_images = {"nvcr.io/nvidia/k8s-driver-manager:v1"}
    fleet.join("a")
    assert "[driver_image_unavailable]" in refusal(fleet.plan())


def test_a_driver_pod_that_would_uncordon_its_node_is_refused(fleet):
    fleet.operator(uncordons=True)
    fleet.join("a")
    assert "ENABLE_GPU_POD_EVICTION" in refusal(fleet.plan())


def test_gpudirect_and_a_default_runtime_are_not_lost_in_silence(fleet):
    fleet.operator(version="v25.3.4")
    fleet.join("a", extra_modules=["nvidia_peermem"])
    fleet.join("b", baseline=replace(BASELINE, handler_is_default=True))
    assert "driver.rdma.enabled" in refusal(fleet.plan())
    plan = fleet.plan(values={"driver": {"rdma": {"enabled": True}}})
    assert (fleet.waves(), "25.10" in refusal(plan, "b")) == ([["a"]], True)


def test_the_standalone_plugins_sharing_must_be_carried_over(fleet):
    fleet.runs("device_plugin", "plugin", "nvdp")
    fleet.join("a", labels=ADOPTED).allocatable["nvidia.com/gpu"] = 4
    assert "[feature_lost]" in refusal(fleet.plan())
    assert fleet.rollout(values={"devicePlugin": {"config": {"name": "mine", "default": "any"}}}) == [["a"]]
