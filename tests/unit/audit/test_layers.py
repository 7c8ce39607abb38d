"""The first fault of a node in a cluster, and nothing that follows from it."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.driver_source import DriverSetup, DriverSource
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_pods import GpuPod, summarise_pod
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.details import Details, GpuDetails
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_json import failures, with_finding
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reports.audit_table import terminal_lines

from tests.support.audit import ServedFleet, codes, with_faults
from tests.support.handoff import CONTAINERD

TAINT = {"key": "team", "effect": "NoSchedule"}
DEPLOY = "nvidia.com/gpu.deploy."


def error(code, message="Invented."):
    return Finding(code, "error", message, "Fix it.")


@pytest.fixture
def fleet():
    return ServedFleet()


def only(fleet, **options):
    (entry,) = fleet.report(**options)["nodes"].values()
    return entry


def statuses(entry):
    return [layer["status"] for layer in entry["layers"].values()]


def operator_provides_all(fleet):
    fleet.change(policy=replace(fleet.state.policy, driver=True, toolkit=True))
    found = {"driver": [error("driver_absent")], "handler": error("runtime_handler_missing"), "driver_owner": "none"}
    node = fleet.serve(
        "a",
        found,
        driver="none",
        toolkit="none",
        driver_files_on_host=False,
        runtime=replace(CONTAINERD, has_handler=False),
    )
    node.allocatable.clear()
    node.labels.update({f"{DEPLOY}driver": "true", f"{DEPLOY}container-toolkit": "true"})
    return node


def test_a_healthy_node_has_an_owner_for_each_layer(fleet):
    fleet.serve("a")
    entry = only(fleet)
    assert (entry["status"], entry["findings"], statuses(entry)) == ("ok", [], ["ok"] * 5)
    assert [layer["owner"] for layer in entry["layers"].values()] == [
        "bare_metal",
        "packages",
        "host",
        "device_plugin",
        "kubelet",
    ]
    assert statuses(only(fleet, with_cluster=False)) == ["ok", "ok", "ok", "unchecked", "unchecked"]


def test_what_follows_from_a_broken_driver_is_no_further_fault(fleet):
    node = fleet.serve("a", {"driver": [error("gpu_lost")], "stale_specs": [error("cdi_spec_stale")]})
    node.allocatable.clear()
    assert (codes(only(fleet)), statuses(only(fleet))) == (["gpu_lost"], ["error", *["blocked"] * 4])


def test_a_broken_file_is_a_fault_of_its_own(fleet):
    down = {"runtime": [error("cri_disabled")], "runtime_up": False, "handler": error("other")}
    fleet.serve("a", {"driver": [error("gpu_lost")], **down})
    assert codes(only(fleet)) == ["gpu_lost", "cri_disabled"]


@pytest.mark.parametrize(("runtime", "code"), [([], "node_not_ready"), ([error("runtime_down")], "runtime_down")])
def test_a_node_is_not_ready_for_one_reason(fleet, runtime, code):
    fleet.change(
        nodes=[replace(fleet.serve("a", {"runtime": runtime, "runtime_up": not runtime}), ready=False, allocatable={})]
    )
    assert codes(only(fleet)) == [code]


@pytest.mark.parametrize(
    "latent",
    [
        {"runtime": [error("containerd_config_invalid")]},
        {"runtime": [error("cri_disabled")]},
        {"handler": error("runtime_handler_missing")},
        {"driver": [error("next_boot_without_driver")]},
    ],
)
def test_a_fault_that_is_only_in_the_files_hides_no_live_one(fleet, latent):
    node = fleet.serve("a", latent)
    assert (only(fleet)["status"], statuses(only(fleet))[3:]) == ("error", ["ok", "ok"])
    node.allocatable.clear()
    assert codes(only(fleet))[1:] == ["allocator_missing"]
    fleet.change(nodes=[replace(node, ready=False)])
    assert (codes(only(fleet))[1:], statuses(only(fleet))[3]) == (["node_not_ready"], "blocked")


@pytest.mark.parametrize("other", ["toolkit_out_of_step", "containerd_config_invalid"])
def test_a_missing_handler_is_named_beside_what_does_not_explain_it(fleet, other):
    found = {"runtime": [error(other)], "handler": error("runtime_handler_missing")}
    fleet.serve("a", found, runtime=replace(CONTAINERD, has_handler=False)).allocatable.clear()
    assert codes(only(fleet)) == ["runtime_handler_missing", other]


def test_an_image_that_cannot_be_pulled_follows_from_no_other_fault(fleet):
    node = fleet.serve("a", {"driver": [error("gpu_lost")]})
    fleet.state.operands.append(Operand(node.name, "a/b", "nvidia-device-plugin", False, "ImagePullBackOff"))
    assert codes(only(fleet)) == ["gpu_lost", "operand_image_unavailable"]


@pytest.mark.parametrize(("runtime", "code"), [([], "node_not_ready"), ([error("cri_disabled")], "cri_disabled")])
def test_the_operators_driver_is_absent_because_no_pod_runs(fleet, runtime, code):
    fleet.change(nodes=[replace(operator_provides_all(fleet), ready=False)])
    member, __ = with_faults(fleet.members["a"], {"runtime": runtime, "runtime_up": not runtime})
    fleet.examined["a"] = replace(fleet.examined["a"], member=member)
    assert (codes(only(fleet)), statuses(only(fleet))[1]) == ([code], "blocked")


def test_a_warning_does_not_hide_that_the_driver_is_too_old(fleet):
    due = {"driver": [Finding("driver_reboot_needed", "warning", "Invented.", "Reboot.")]}
    fleet.serve("a", due, cuda_version="14.0", details=Details("13.0", [GpuDetails(40960, False, False, {})], False))
    assert codes(only(fleet)) == ["cuda_unsupported", "driver_reboot_needed"]


def test_a_migration_explains_everything_else(fleet):
    node = fleet.serve("a", {"driver": [error("driver_absent")], "handler": error("runtime_handler_missing")})
    fleet.change(nodes=[replace(node, cordoned=True, annotations={"gpufleet.nvidia/migration": '{"step": "swap"}'})])
    assert (codes(only(fleet)), "swap" in only(fleet)["findings"][0]["message"]) == (["migration_unfinished"], True)


def test_a_label_that_keeps_the_only_driver_away(fleet):
    operator_provides_all(fleet).labels[f"{DEPLOY}driver"] = "pre-installed"
    assert (codes(only(fleet)), only(fleet)["status"]) == (["operand_switched_off"], "error")


@pytest.mark.parametrize(
    ("trouble", "code"), [("ImagePullBackOff", "operand_image_unavailable"), ("CrashLoopBackOff", "driver_absent")]
)
def test_the_driver_pod_says_why_there_is_no_driver(fleet, trouble, code):
    node = operator_provides_all(fleet)
    fleet.state.operands.append(Operand(node.name, "gpu-operator/x", "nvidia-driver-daemonset", False, trouble))
    assert (codes(only(fleet)), trouble in only(fleet)["findings"][0]["message"]) == ([code], True)


@pytest.mark.parametrize(("allocatable", "severity"), [(1, "warning"), (0, "error")])
def test_a_taint_is_the_cause_and_not_the_missing_gpus(fleet, allocatable, severity):
    node = fleet.serve("a")
    node.taints.append(TAINT)
    node.allocatable["nvidia.com/gpu"] = allocatable
    assert (codes(only(fleet)), only(fleet)["status"]) == (["taint_not_tolerated"], severity)


@pytest.mark.parametrize("key", ["nvidia.com/gpu", "node.kubernetes.io/disk-pressure"])
def test_a_tolerated_taint_is_no_fault(fleet, key):
    fleet.serve("a").taints.append({**TAINT, "key": key})
    assert codes(only(fleet)) == []


@pytest.mark.parametrize(
    ("toleration", "effect", "barred"),
    [
        ({"key": "team", "value": "a"}, "NoSchedule", False),
        ({"key": "team", "value": "b"}, "NoSchedule", True),
        ({"key": "team"}, "NoSchedule", True),
        ({"key": "team", "operator": "Exists", "effect": "NoSchedule"}, "NoExecute", True),
        ({"operator": "Exists"}, "NoExecute", False),
        ({"key": "other"}, "PreferNoSchedule", False),
    ],
)
def test_a_toleration_counts_as_the_scheduler_counts_it(fleet, toleration, effect, barred):
    fleet.serve("a").taints.append({"key": "team", "value": "a", "effect": effect})
    fleet.state.daemon_sets[0].tolerations.append(toleration)
    assert codes(only(fleet)) == ["taint_not_tolerated"] * barred


def test_two_allocators(fleet):
    fleet.serve("a").dra_devices.append("gpu")
    assert codes(only(fleet)) == ["allocator_conflict"]


@pytest.mark.parametrize(("selector", "found"), [({"kubernetes.io/os": "linux"}, ["nfd_doubled"]), ({"pool": "b"}, [])])
def test_two_nfds_count_where_both_run(fleet, selector, found):
    fleet.serve("a")
    for namespace, selects in (("one", {}), ("two", selector)):
        fleet.runs("nfd", namespace)
        fleet.state.daemon_sets.append(DaemonSet(f"{namespace}/nfd", selects, [], 1))
    assert codes(only(fleet)) == found


@pytest.mark.parametrize(
    ("pin", "enabled", "label", "ignored"),
    [
        ("570.172.08", False, "true", True),
        ("570.172.08", True, "pre-installed", True),
        ("570.172.08", True, "false", False),
        ("595.91.07", False, "true", False),
        ("580.95.05", False, "true", False),
        ("580", False, "true", False),
    ],
)
def test_a_pin_is_a_version_that_neither_the_chart_nor_the_host_has(fleet, pin, enabled, label, ignored):
    fleet.serve("a").labels[f"{DEPLOY}driver"] = label
    fleet.change(policy=replace(fleet.state.policy, driver=enabled, setup=DriverSetup(DriverSource(version=pin))))
    assert codes(only(fleet)) == (["operator_pin_ignored"] if ignored else [])


@pytest.mark.parametrize(
    ("cdi", "default", "runtime_class", "found"),
    [(False, False, "", True), (True, False, "", False), (False, True, "", False), (False, False, "nvidia", False)],
)
def test_a_pod_needs_the_runtime_class_only_without_cdi(fleet, cdi, default, runtime_class, found):
    fleet.serve("a", {"nvidia_is_default": default})
    fleet.change(policy=replace(fleet.state.policy, cdi=cdi))
    fleet.pods.append(GpuPod("team/job", "", runtime_class, 1, False))
    assert codes(only(fleet)) == (["pod_without_runtime_class"] if found else [])


def test_a_pod_that_waits_for_a_resource_under_dra(fleet):
    node = fleet.serve("a")
    node.allocatable.clear()
    node.dra_devices.append("gpu")
    fleet.pods.append(GpuPod("team/job", "", "", 1, False))
    assert codes(only(fleet)) == ["pod_without_claim"]
    fleet.serve("b")
    assert fleet.report()["summary"]["ok"] == 2


@pytest.mark.parametrize(
    ("gpus", "mount", "host_ipc", "small"),
    [
        ("2", "/data", False, True),
        ("1", "/data", False, False),
        ("2", "/dev/shm/", False, False),
        ("2", "/a", True, False),
    ],
)
def test_shared_memory_matters_with_several_gpus(fleet, gpus, mount, host_ipc, small):
    container = {"resources": {"limits": {"nvidia.com/gpu": gpus}}, "volumeMounts": [{"mountPath": mount}]}
    spec = {"nodeName": fleet.serve("a").name, "hostIPC": host_ipc, "containers": [container]}
    fleet.pods.append(summarise_pod({"metadata": {"namespace": "team", "name": "job"}, "spec": spec}))
    assert codes(only(fleet)) == (["pod_shm_small"] if small else [])


def test_versions_drift_only_among_like_nodes(fleet):
    fleet.serve("a")
    fleet.serve("b", os=("debian", "13"), driver_version="550.163.01")
    assert fleet.report()["findings"] == []
    fleet.serve("c", driver_version="570.172.08")
    (drift,) = fleet.report()["findings"]
    assert (drift["code"], "580.95.05 on a; 570.172.08 on c" in drift["message"]) == ("version_drift", True)


def test_the_threshold_picks_the_hosts_that_fail(fleet):
    fleet.serve("healthy")
    fleet.serve("tainted").taints.append(TAINT)
    fleet.serve("cpu", has_cards=False, device_ids=[])
    fleet.examined["lost"] = error("host_unreachable")
    failing = {level: list(failures(fleet.report(), level, "healthy")) for level in ("error", "warning", "never")}
    assert failing == {"error": ["lost"], "warning": ["tainted", "lost"], "never": []}
    assert fleet.report()["summary"] == {"error": 1, "not_checked": 0, "warning": 1, "ok": 1, "passed_over": 1}


def test_a_query_filters_the_nodes(fleet):
    fleet.serve("a")
    fleet.serve("b", {"driver": [error("gpu_lost")]})
    assert list(fleet.report("first_fault == 'gpu_lost'")["nodes"]) == ["b"]
    assert list(fleet.report("name == 'a'")["nodes"]) == ["a"]
    with pytest.raises(Refusal, match="audit_query cannot be evaluated"):
        fleet.report("facts[?")


def test_a_query_that_keeps_no_node_does_not_read_like_a_healthy_fleet(fleet):
    fleet.serve("a", {"driver": [error("gpu_lost")]})
    assert terminal_lines(fleet.report("status == 'warning'")) == ["audit_query keeps no node."]


def test_a_large_fleet_shows_only_its_faults_and_each_remedy_once(fleet):
    for index in range(100):
        fleet.serve(f"n{index}", {"driver": [error("gpu_lost", "See http://me:hunter2@proxy.")]} if index < 2 else {})
    lines = terminal_lines(fleet.report())
    assert [line.split()[0] for line in lines] == ["NODE", "n0", "n1", "n0:", "2"]
    assert "hunter2" not in str(fleet.report())


def test_a_fault_that_many_share_does_not_fill_the_terminal(fleet):
    for index in range(100):
        fleet.serve(f"n{index}", {"driver": [error("gpu_lost" if index == 99 else "driver_absent")]})
    lines = terminal_lines(fleet.report())
    assert [line.split()[0] for line in lines[1:-3]] == [f"n{index}" for index in (*range(10), 99)]
    assert lines[-3].endswith("and 88 more.")


def test_a_query_keeps_what_it_cannot_judge_and_hides_no_fleet_finding(fleet):
    fleet.serve("new")
    fleet.serve("bare", {"driver": [error("driver_absent")]}, driver_version=None)
    fleet.serve("cpu", has_cards=False, device_ids=[], driver_version=None)
    fleet.examined["lost"] = error("host_unreachable")
    assert list(fleet.report("starts_with(facts.driver_version, '550')")["nodes"]) == ["bare", "lost"]
    del fleet.examined["lost"]
    assert list(failures(with_finding(fleet.report("`false`"), error("cluster_unreachable")), "error", "new")) == [
        "new"
    ]


def standalone(fleet):
    fleet.change(components=[], policy=None, runtime_classes={})
    fleet.runs("device_plugin")


@pytest.mark.parametrize(
    ("default", "loaded", "found"), [(True, True, True), (False, False, True), (True, False, False)]
)
def test_without_a_runtime_class_the_default_runtime_must_be_nvidias(fleet, default, loaded, found):
    standalone(fleet)
    examined = {"handler": error("runtime_handler_missing"), "nvidia_is_default": default}
    fleet.serve("a", examined, runtime=replace(CONTAINERD, has_handler=loaded))
    assert codes(only(fleet)) == codes(only(fleet, with_cluster=False)) == ["runtime_handler_missing"] * found


def test_cri_o_under_the_operators_hook_needs_no_handler(fleet):
    fleet.change(policy=replace(fleet.state.policy, toolkit=True, cdi=False))
    runtime = replace(CONTAINERD, kind="cri-o", has_handler=False)
    node = fleet.serve("a", {"handler": error("runtime_handler_missing")}, toolkit="operator", runtime=runtime)
    fleet.pods.append(GpuPod("team/job", node.name, "", 1, False))
    assert (only(fleet)["status"], only(fleet, with_cluster=False)["status"]) == ("ok", "warning")


@pytest.mark.parametrize(("labels", "found"), [({}, []), ({"nvidia.com/gpu.replicas": "1"}, ["gpu_count_mismatch"])])
def test_sharing_that_no_label_tells_of(fleet, labels, found):
    standalone(fleet)
    node = fleet.serve("a")
    node.allocatable["nvidia.com/gpu"] = 4
    node.labels.update(labels)
    assert codes(only(fleet)) == found


def test_a_reboot_lost_the_instances(fleet):
    fleet.serve("a", details=Details("13.0", [GpuDetails(40960, True, True, {})], False)).allocatable.clear()
    assert codes(only(fleet)) == ["mig_instances_missing"]


@pytest.mark.parametrize(
    ("label", "value", "status"),
    [
        ("nvidia.com/gpu-driver-upgrade-state", "upgrade-failed", "error"),
        ("nvidia.com/gpu-driver-upgrade-state", "wait-for-jobs-required", "warning"),
        ("nvidia.com/gpu-driver-upgrade-state", "upgrade-done", "ok"),
        (f"{DEPLOY}device-plugin", "paused-for-driver-upgrade", "error"),
    ],
)
def test_an_operator_upgrade_that_has_not_ended(fleet, label, value, status):
    fleet.serve("a").labels[label] = value
    assert (only(fleet)["status"], codes(only(fleet))) == (status, ["operator_upgrading"] * (status != "ok"))


def test_the_operators_own_cordon_is_not_to_be_lifted(fleet):
    node = fleet.serve("a")
    node.labels["nvidia.com/gpu-driver-upgrade-state"] = "drain-required"
    fleet.change(nodes=[replace(node, cordoned=True)])
    assert codes(only(fleet)) == ["operator_upgrading"]


def test_a_pod_that_serves_no_gpu_hides_no_fault(fleet):
    node = fleet.serve("a")
    fleet.state.operands.append(Operand(node.name, "a/old", "nvidia-device-plugin", True, "Event: ErrImagePull"))
    assert codes(only(fleet)) == []
    fleet.state.operands.append(Operand(node.name, "a/new", "nvidia-dcgm-exporter", False, "ImagePullBackOff"))
    node.allocatable.clear()
    assert codes(only(fleet)) == ["allocator_missing", "operand_image_unavailable"]


def test_other_vendors_pods_and_nfds_other_parts_are_not_counted(fleet):
    fleet.serve("a").taints.append({**TAINT, "key": "nvidia.com/gpu"})
    fleet.runs("nfd")
    fleet.state.components.append(replace(fleet.state.components[-1], name="nfd-topology-updater"))
    every = [{"operator": "Exists"}]
    for name, tolerated in (("nfd", every), ("nfd-topology-updater", every), ("amdgpu-device-plugin", [])):
        fleet.state.daemon_sets.append(DaemonSet(f"gpu-operator/{name}", {}, tolerated, 0))
    assert codes(only(fleet)) == []
