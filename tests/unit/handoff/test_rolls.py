"""What a change of the release makes the operator do to nodes."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.helm import Release
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing

from tests.support.handoff import ADOPTED
from tests.support.running_operator import STATE, OperatedFleet

OLD, NEW = "580.126.20", "595.91.07"
PROXY = [{"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy.invalid"}]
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


def operated_fleet():
    fleet = OperatedFleet()
    fleet.operated("a")
    fleet.operated("b")
    fleet.add("own", labels=ADOPTED)
    fleet.install(driver_version=OLD)
    return fleet


@pytest.fixture
def fleet():
    return operated_fleet()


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
