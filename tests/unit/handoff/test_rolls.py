"""What a change of the release makes the operator do to nodes."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_holders import GpuHolder, summarise_holder
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.helm import Release
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.policies import summarise_policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import Outcome
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import VerifySettings

from tests.support.handoff import ADOPTED, FROM_OPERATOR
from tests.support.running_operator import STATE, OperatedFleet

OLD, NEW = "580.126.20", "595.91.07"
PROXY = [{"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy.invalid"}]
SCRATCH = GpuHolder("team/training", "node-a", "ReplicaSet", local_data=True)
BOTH = {"driver", "container-toolkit"}
VFIO, VGPU, MPS = "nvidia-vfio-manager", "nvidia-vgpu-manager-daemonset", "nvidia-device-plugin-mps-control-daemon"
CHANGES = [
    ({"driver_version": NEW}, {"driver"}),
    ({"driver_module_type": "open"}, {"driver"}),
    ({"driver_precompiled": True}, {"driver"}),
    ({"values": {"driver": {"env": PROXY}}}, {"driver"}),
    ({"values": {"driver": {"kernelModuleConfig": {"name": "options"}}}}, {"driver"}),
    ({"values": {"driver": {"manager": {"version": "v0.12.1"}}}}, {"driver"}),
    ({"values": {"driver": {"rdma": {"enabled": True}}}}, {"driver"}),
    ({"values": {"gdrcopy": {"enabled": True}}}, {"driver"}),
    ({"values": {"toolkit": {"version": "v1.20.1"}}}, {"container-toolkit"}),
    ({"values": {"toolkit": {"env": PROXY}}}, {"container-toolkit"}),
    ({"values": {"validator": {"driver": {"env": PROXY}}}}, {"container-toolkit"}),
    ({"chart_version": "26.7.1"}, BOTH),
    ({"registry": "mirror.example"}, BOTH),
    ({"pull_secrets": ["key"]}, BOTH),
    ({"tolerated_taints": ["team=a:NoSchedule"]}, BOTH),
    ({"values": {"daemonsets": {"annotations": {"team": "a"}}}}, BOTH),
    ({"values": {"daemonsets": {"priorityClassName": None}}}, BOTH),
    ({"values": {"driver": {"upgradePolicy": {"maxParallelUpgrades": 3}}}}, set()),
    ({"values": {"driver": {"imagePullPolicy": "IfNotPresent"}}}, set()),
    ({"values": {"daemonsets": {"rollingUpdate": {"maxUnavailable": "2"}}}}, set()),
    ({"values": {"gds": {"version": "2.0.0"}}}, set()),
    ({"values": {"dcgmExporter": {"env": PROXY}, "operator": {"env": PROXY}}}, set()),
    ({"mig_strategy": "mixed"}, set()),
]


@pytest.fixture
def fleet():
    fleet = OperatedFleet()
    fleet.operated("a")
    fleet.operated("b")
    fleet.add("own", labels=ADOPTED)
    fleet.install(driver_version=OLD)
    return fleet


def forbid(fleet, *hosts):
    for host in hosts or fleet.members:
        fleet.members[host] = replace(fleet.members[host], allow_restart=False)


def replaced(plan):
    return {part for part in BOTH if any(f"its {part} pod on Node node-a, node-b," in line for line in plan.lines)}


def text(plan):
    return "\n".join([*plan.lines, *map(str, plan.findings)])


def test_the_nri_plugin_replaces_the_toolkit_pods():
    fleet = OperatedFleet()
    fleet.operated("a")
    fleet.operated("b")
    fleet.install()
    assert replaced(fleet.plan(values={"cdi": {"nriPluginEnabled": True}})) == {"container-toolkit"}


@pytest.mark.parametrize(("variables", "parts"), CHANGES)
def test_a_change_that_replaces_driver_or_toolkit_pods_waits_for_permission(fleet, variables, parts):
    forbid(fleet)
    plan, delivery = fleet.planned(**variables)
    assert (replaced(plan), plan.deliver, delivery is None) == (parts, not parts, bool(parts))
    assert ("again -e gpufleet_allow_restart=true" in text(plan)) == bool(parts)
    assert "hunter2" not in text(plan)


@pytest.mark.parametrize(("variables", "parts"), CHANGES)
def test_taking_the_change_back_replaces_the_same_pods(fleet, variables, parts):
    fleet.install(**{"driver_version": "580" if "driver_precompiled" in variables else OLD, **variables})
    assert replaced(fleet.plan(driver_version=OLD, chart_version="26.7.0")) == parts


@pytest.mark.parametrize(("variables", "parts"), CHANGES)
def test_files_warn_of_the_same_changes(fleet, variables, parts):
    harmless = {"name": "HTTPS_PROXY", "value": "http://proxy.invalid"}
    variables = json.loads(json.dumps(variables).replace(json.dumps(PROXY[0]), json.dumps(harmless)))
    plan = fleet.plan(delivery="files", output_dir="out", **variables)
    assert {part for part in BOTH if f"its {part} pod on Node node-a, node-b," in text(plan)} == parts
    assert plan.files


def test_the_plan_names_the_change_and_who_sets_the_pace(fleet):
    plan = fleet.plan(driver_version=NEW)
    assert f"evicts its GPU pods and reloads the driver. Changed: driver.version from {OLD} to {NEW}" in plan.lines[1]
    assert plan.lines[2].startswith("The operator sets the pace, not gpufleet_max_unavailable: 1 at a time")
    assert (plan.deliver, plan.findings, plan.watch.nodes) == (True, [], {"driver": ["node-a", "node-b"]})


def test_a_taint_waits_with_the_toleration_that_it_needs(fleet):
    forbid(fleet, "b")
    plan = fleet.plan(taints=["gpu:NoSchedule"])
    assert (plan.held_back, plan.changes, plan.node_work, plan.watch.nodes) == (True, {}, {}, {})


def test_only_the_hosts_that_are_disrupted_must_permit_it_and_all_for_a_node_outside_the_run(fleet):
    forbid(fleet, "own")
    assert fleet.plan(driver_version=NEW).deliver
    del fleet.members["b"]
    assert fleet.plan(driver_version=NEW, allow_partial=True).held_back


def test_a_fleet_with_its_own_drivers_and_toolkits_needs_no_permission():
    fleet = OperatedFleet()
    fleet.add("own", labels=ADOPTED, allow_restart=False)
    fleet.install(chart_version="26.3")
    fleet.start_pod(fleet.node("own"), "nvidia-device-plugin-daemonset")
    plan = fleet.plan(chart_version="26.7")
    assert (plan.deliver, plan.watch.nodes) == (True, {})
    assert "its device-plugin pod on Node node-own" in plan.lines[1]


@pytest.mark.parametrize(
    ("app", "variables", "waits"),
    [
        *((app, {"tolerated_taints": ["team=a:NoSchedule"]}, True) for app in (VFIO, VGPU, MPS)),
        (VFIO, {"values": {"vfioManager": {"env": PROXY}}}, True),
        (VGPU, {"values": {"vgpuManager": {"version": "580.126.08"}}}, True),
        (VGPU, {"values": {"vfioManager": {"env": PROXY}}}, False),
        (MPS, {"mig_strategy": "mixed"}, True),
        (MPS, {"values": {"devicePlugin": {"config": {"name": "mine", "default": "any"}}}}, True),
        (MPS, {"values": {"devicePlugin": {"env": PROXY}}}, False),
    ],
)
def test_pods_whose_restart_ends_running_work_need_it_too(app, variables, waits):
    fleet = OperatedFleet()
    fleet.add("a", labels=ADOPTED, allow_restart=False)
    fleet.install()
    fleet.start_pod(fleet.node("a"), app)
    assert fleet.plan(**variables).held_back == waits


def test_the_last_sharing_config_goes_although_an_mps_daemon_is_still_ending():
    fleet = OperatedFleet()
    fleet.add("a", labels=ADOPTED, sharing=Sharing("mps", 2), allow_restart=False)
    fleet.install()
    fleet.apply(fleet.plan())
    fleet.start_pod(fleet.node("a"), MPS)
    assert fleet.plan(tolerated_taints=["team=a:NoSchedule"]).held_back
    fleet.members["a"] = replace(fleet.members["a"], sharing=None)
    fleet.apply(fleet.plan())
    assert fleet.plan().deliver


@pytest.fixture
def standalone():
    """The device plugin's own chart, with MPS on one node."""
    fleet, home = OperatedFleet(), "nvidia-device-plugin"
    fleet.add("a", sharing=Sharing("mps", 2), allow_restart=False)
    fleet.add("b", allow_restart=False)
    fleet.apply(fleet.plan(stack="device_plugin"), node_work=True)
    fleet.installed_version, fleet.release_found = fleet.version, Release("deployed", fleet.version, True, 1)
    for role in ("device_plugin", "mps"):
        fleet.runs(role, home, home)
    fleet.state.operands.append(Operand("node-a", f"{home}/mps-a", MPS, True, "", daemon_set=f"{home}/mps"))
    return fleet


@pytest.mark.parametrize(
    ("variables", "waits"),
    [
        ({"chart_version": "0.20.1"}, True),
        ({"tolerated_taints": ["team=a:NoSchedule"]}, True),
        ({"values": {"podAnnotations": {"proxy": "http://me:hunter2@proxy.invalid"}}}, True),
        ({"values": {"gdsEnabled": True}}, False),
        ({"device_list_strategy": "cdi-annotations"}, False),
        ({"registry": "mirror.example", "values": {"updateStrategy": {"type": "OnDelete"}}}, False),
    ],
)
def test_a_change_that_replaces_the_standalone_mps_daemon_waits_for_permission(standalone, variables, waits):
    plan = standalone.plan(stack="device_plugin", **variables)
    assert (plan.held_back, plan.deliver) == (waits, not waits)
    assert ("The release replaces its mps-control-daemon pod on Node node-a," in text(plan)) == waits
    assert "hunter2" not in text(plan)
    assert "operator" not in " ".join(plan.lines)


def test_another_nodes_sharing_config_replaces_the_standalone_mps_daemon(standalone):
    standalone.members["b"] = replace(standalone.members["b"], sharing=Sharing("time_slicing", 4))
    assert standalone.plan(stack="device_plugin").held_back
    standalone.members["a"] = replace(standalone.members["a"], allow_restart=True)
    assert standalone.plan(stack="device_plugin").deliver


def test_only_the_nodes_of_a_changed_nvidia_driver_object_are_named():
    fleet = OperatedFleet()
    fleet.operated("a")
    fleet.operated("b", ("ubuntu", "22.04"))
    fleet.install()
    plan, delivery = fleet.planned(digests={"driver-ubuntu22.04": "sha256:" + "a" * 64})
    assert plan.watch.nodes == {"driver": ["node-b"]}
    assert delivery.images["node-b"].reference == "nvcr.io/nvidia/driver@sha256:" + "a" * 64
    assert replaced(fleet.plan(tolerated_taints=["team=a:NoSchedule"])) == BOTH


def test_without_automatic_upgrades_the_pods_stay_until_those_are_turned_on(fleet):
    manager = {"env": [{"name": "ENABLE_GPU_POD_EVICTION", "value": "false"}]}
    manual = {"driver": {"upgradePolicy": {"autoUpgrade": False}, "manager": manager}}
    forbid(fleet)
    plan = fleet.plan(driver_version=NEW, values=manual)
    assert (plan.deliver, [each.code for each in plan.findings]) == (True, ["operator_driver_outdated"])
    fleet.configure()
    fleet.change_template()
    for host in "ab":
        del fleet.node(host).labels[STATE]
    assert fleet.plan(values={"driver": {"manager": manager}}).held_back


def test_under_on_delete_the_toolkit_stays_until_rolling_updates_return(fleet):
    toolkit = {"toolkit": {"version": "v1.20.1"}}
    forbid(fleet)
    plan = fleet.plan(values={**toolkit, "daemonsets": {"updateStrategy": "OnDelete"}})
    assert (plan.deliver, plan.watch.nodes) == (True, {})
    fleet.configure()
    fleet.change_template("container-toolkit")
    assert fleet.plan(values=toolkit).held_back


def pulled(fleet, missing="no such image", **variables):
    seen = []

    def run_pods(objects, selector, timeout):
        seen.extend((pod["spec"]["nodeName"], each["image"]) for pod in objects for each in pod["spec"]["containers"])
        return {pod["metadata"]["name"]: Outcome("failed", "", missing not in str(pod)) for pod in objects}

    fleet.run_pods = run_pods
    fleet.planned(**variables)[1].refuse_unpullable(fleet, VerifySettings())
    return seen


def test_a_driver_that_cannot_be_pulled_is_refused_first(fleet):
    with pytest.raises(Refusal, match=r"driver_image_unavailable.*nvidia/driver:580\.126\.21-ubuntu24\.04"):
        pulled(fleet, "580.126.21", driver_version="580.126.21")


def test_nodes_outside_the_run_pull_too_and_an_unchanged_release_pulls_nothing(fleet):
    assert pulled(fleet) == []
    del fleet.members["b"]
    seen = pulled(fleet, registry="mirror.example", allow_partial=True)
    assert {node for node, __ in seen} == {"node-a", "node-b"}
    assert [image.removeprefix("mirror.example/nvidia/") for node, image in seen if node == "node-b"] == [
        f"driver:{OLD}-ubuntu24.04",
        "cloud-native/k8s-driver-manager:v0.12.0",
        "k8s/container-toolkit:v1.20.0",
        "gpu-operator:v26.7.0",
    ]


def test_a_new_node_pulls_its_first_driver_too():
    fleet = OperatedFleet()
    fleet.add("a", ("debian", "13"), **FROM_OPERATOR)
    with pytest.raises(Refusal, match=r"driver_image_unavailable.*-debian13"):
        pulled(fleet, "debian13")


def test_a_first_install_with_pull_secrets_tries_the_images_once_their_namespace_is_there():
    fleet, tried = OperatedFleet(), []
    fleet.add("a", **FROM_OPERATOR)

    def run_pods(pods, _selector, _timeout):
        tried.extend(pod["metadata"]["namespace"] for pod in pods)
        return {pod["metadata"]["name"]: Outcome("failed", "", pulled=False) for pod in pods}

    fleet.run_pods = run_pods
    plan, delivery = fleet.planned(pull_secrets=["key"])
    delivery.refuse_unpullable(fleet, VerifySettings())
    assert (tried, plan.changes["node-a"]["labels"]["nvidia.com/gpu.deploy.operands"]) == ([], "false")
    with pytest.raises(Refusal, match="driver_image_unavailable"):
        delivery.refuse_unpullable(fleet, VerifySettings(), is_delivered=True)
    fleet.planned()[1].refuse_unpullable(fleet, VerifySettings(), is_delivered=True)
    assert tried == ["gpu-operator"]


def deletion(**policy):
    return {"driver": {"upgradePolicy": policy}}


@pytest.mark.parametrize(
    ("holder", "values", "code"),
    [
        (SCRATCH, {}, "pod_local_data"),
        (SCRATCH, deletion(gpuPodDeletion={"force": True}), "pod_local_data"),
        (SCRATCH, deletion(gpuPodDeletion={"deleteEmptyDir": True}), None),
        (SCRATCH, deletion(drain={"enable": True, "deleteEmptyDir": True}), None),
        (SCRATCH, deletion(drain={"deleteEmptyDir": True}), "pod_local_data"),
        (replace(SCRATCH, local_data=False), {}, None),
        (replace(SCRATCH, local_data=False, controller=""), {}, "pod_unmanaged"),
        (replace(SCRATCH, local_data=False, controller=""), deletion(gpuPodDeletion={"force": True}), None),
        (replace(SCRATCH, local_data=False, controller="DaemonSet"), {}, "pod_not_evictable"),
        (replace(SCRATCH, node="node-own"), {}, None),
        (replace(SCRATCH, by_claim=True), {}, None),
    ],
)
def test_a_gpu_pod_on_which_the_upgrade_would_fail_is_named_first(fleet, holder, values, code):
    fleet.holders = [holder]
    if code is None:
        assert fleet.plan(driver_version=NEW, values=values).deliver
    else:
        with pytest.raises(Refusal, match=rf"^\[{code}\] GPU pod team/training on Node node-a"):
            fleet.plan(driver_version=NEW, values=values)


def test_the_operators_upgrade_ends_a_job_only_when_allowed(fleet):
    fleet.holders = [replace(SCRATCH, local_data=False, must_finish=True)]
    with pytest.raises(Refusal, match=r"pod_must_finish.*team/training on Node node-a"):
        fleet.plan(driver_version=NEW)
    fleet.members.update({host: replace(member, evict_jobs=True) for host, member in fleet.members.items()})
    assert fleet.plan(driver_version=NEW).deliver


def test_without_permission_that_pod_is_named_beside_it(fleet):
    fleet.holders = [SCRATCH]
    forbid(fleet)
    assert [each.code for each in fleet.plan(driver_version=NEW).findings] == ["restart_pending", "pod_local_data"]


def test_from_26_7_a_toleration_evicts_no_pod(fleet):
    fleet.holders = [SCRATCH]
    assert "evicts no pod" in text(fleet.plan(tolerated_taints=["team=a:NoSchedule"]))
    fleet.holders = []
    fleet.install(chart_version="26.3")
    fleet.holders = [SCRATCH]
    with pytest.raises(Refusal, match="pod_local_data"):
        fleet.plan(tolerated_taints=["team=a:NoSchedule"])


@pytest.mark.parametrize(("seconds", "awaited"), [(0, "app=job"), (60, "")])
def test_pods_that_the_operator_lets_finish_are_left_out(fleet, seconds, awaited):
    waiting = {"podSelector": "app=job", "timeoutSeconds": seconds}
    fleet.plan(driver_version=NEW, values=deletion(waitForCompletion=waiting))
    assert fleet.awaited == awaited


@pytest.mark.parametrize(
    ("limits", "holds"),
    [
        ({"nvidia.com/gpu.shared": "1"}, True),
        ({"nvidia.com/mig-1g.5gb": "1"}, True),
        ({"nvidia.com/hostdev": "1"}, False),
    ],
)
def test_the_operator_evicts_only_pods_with_gpus(limits, holds):
    spec = {"nodeName": "node-a", "containers": [{"resources": {"limits": limits}}], "volumes": [{"emptyDir": {}}]}
    pod = {"metadata": {"namespace": "team", "name": "training"}, "spec": spec}
    assert summarise_holder(pod) == (replace(SCRATCH, controller="") if holds else None)


def test_the_snapshot_of_a_cluster_policy_holds_no_password():
    assert "hunter2" not in str(summarise_policy({"spec": {"driver": {"env": PROXY, "args": ["hunter2"]}}}))


@pytest.fixture
def failed(fleet):
    """The upgrade has failed at a pod on the first node, and the second waits."""
    fleet.plan(driver_version=NEW)
    fleet.configure()
    fleet.change_template()
    fleet.node("a").labels[STATE], fleet.node("b").labels[STATE] = "upgrade-failed", "upgrade-required"
    fleet.holders = [SCRATCH]
    return fleet


def test_going_back_to_the_running_driver_is_not_refused_for_the_pod_that_stopped_the_upgrade(failed):
    plan = failed.plan(driver_version=OLD)
    assert (plan.deliver, plan.watch.retries, plan.watch.nodes) == (True, {}, {"driver": ["node-a", "node-b"]})


def test_a_failed_upgrade_is_started_again_once_it_can_succeed(failed):
    with pytest.raises(Refusal, match="team/training"):
        failed.plan(driver_version=NEW)
    failed.holders = []
    plan = failed.plan(driver_version=NEW)
    assert (plan.deliver, plan.watch.generations) == (False, {})
    assert plan.watch.retries == {"node-a": {"labels": {STATE: "upgrade-required"}}}
    assert plan.watch.nodes == {"driver": ["node-a", "node-b"]}


def test_without_permission_a_failed_upgrade_is_only_reported(failed):
    forbid(failed)
    plan = failed.plan(driver_version=NEW)
    assert (plan.lines, [(each.code, each.severity) for each in plan.findings]) == (
        [],
        [("operator_upgrading", "warning")],
    )


def test_a_node_whose_new_driver_crashes_gets_the_next_one(failed):
    failed.holders = []
    failed.change_pod("a", ready=False, generation="2", image=f"nvcr.io/nvidia/driver:{NEW}-ubuntu24.04")
    assert list(failed.plan(driver_version=OLD).watch.retries) == ["node-a"]
