"""Users' own values, judged as they will be installed. The fleets and values are invented."""

from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.setting_digests import setting_digests
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing

from tests.support.handoff import ADOPTED, CONTAINERD, FROM_OPERATOR, details
from tests.unit.charts.fleets import env, nested

BLACKWELL, V100 = "2901", "1db4"
CONFIG, WORKLOAD = "nvidia.com/device-plugin.config", "nvidia.com/gpu.workload.config"
SLICES = "{version: v1, sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 8}]}}}"
BY_MOUNTS = "{version: v1, flags: {plugin: {deviceListStrategy: volume-mounts}}}"
SHARED = Sharing("time_slicing", 2)
VMS = {"sandboxWorkloads": {"enabled": True, "defaultWorkload": "vm-passthrough"}}


def plugin_configs(default=None, **data):
    return {"devicePlugin.config": {"create": True, "name": "own", "default": default, "data": data}}


def mig_configs(*names):
    text = yaml.safe_dump({"version": "v1", "mig-configs": {name: [] for name in names}})
    return {"migManager.config": {"create": True, "name": "own", "data": {"config.yaml": text}}}


def found(fleet, values, **variables):
    return [each.code for each in fleet.plan(values=nested(values), **variables).findings]


def refused(fleet, values, **variables):
    with pytest.raises(Refusal) as caught:
        fleet.plan(values=nested(values), **variables)
    return str(caught.value)


def test_the_list_strategy_in_a_plugin_config_stays_in_force_also_on_a_sharing_node(fleet):
    fleet.add("a", strict_devices=True)
    fleet.add("b", sharing=SHARED)
    assert found(fleet, {"config.map.default": BY_MOUNTS}, stack="device_plugin") == []
    assert "deviceListStrategy" not in fleet.values
    assert yaml.safe_load(fleet.values["config"]["map"][SHARED.name])["flags"] == yaml.safe_load(BY_MOUNTS)["flags"]


def test_the_list_strategy_is_left_to_a_config_map_of_the_users(fleet):
    fleet.add("a", strict_devices=False)
    fleet.plan(stack="device_plugin", values={"config": {"name": "own"}})
    assert "deviceListStrategy" not in fleet.values


def test_a_variable_that_would_outrank_the_plugin_config_is_refused(fleet):
    fleet.add("a")
    text = refused(fleet, {"config.map.default": BY_MOUNTS}, stack="device_plugin", device_list_strategy="cdi-cri")
    assert "flags.plugin.deviceListStrategy" in text


@pytest.mark.parametrize(
    ("stack", "values", "default"),
    [
        ("device_plugin", {"config.map": {"default": SLICES, "other": "{}"}}, "default"),
        ("device_plugin", {"config": {"map": {"only": SLICES}, "default": ""}}, "only"),
        ("operator", plugin_configs("any", any=SLICES), "any"),
        ("operator", plugin_configs(default=None, any=SLICES), "unshared"),
    ],
)
def test_sharing_on_one_host_leaves_the_others_their_default_config(fleet, stack, values, default):
    fleet.add("a")
    fleet.add("b", sharing=SHARED)
    assert found(fleet, values, stack=stack) == []
    assert fleet.values.get("config", fleet.values["devicePlugin"].get("config"))["default"] == default


@pytest.mark.parametrize("values", [plugin_configs(**{"time-slicing-8": SLICES}), {"devicePlugin.config.name": "own"}])
def test_a_config_of_the_users_may_be_named_like_ours(fleet, values):
    fleet.add("a", labels={CONFIG: "time-slicing-8"})
    assert found(fleet, values) == []


@pytest.mark.parametrize(
    ("facts", "values", "words"),
    [
        ({}, VMS, f"{WORKLOAD}=container"),
        ({"labels": {WORKLOAD: "vm-vgpu"}, "workload": "container"}, {"sandboxWorkloads.enabled": True}, "Node node-a"),
        ({}, {"operator.runtimeClass": "nvidia-container-runtime"}, "operator.runtimeClass"),
        ({}, {"hostPaths.driverInstallDir": "/"}, "hostPaths.driverInstallDir"),
        ({}, {"hostPaths.rootFS": "/mnt/host"}, "hostPaths.rootFS"),
        (FROM_OPERATOR, {"hostPaths.driverInstallDir": "/usr/local"}, "hostPaths.driverInstallDir"),
        ({}, {"node-feature-discovery.worker.enable": False}, "NFD"),
        ({}, {"node-feature-discovery.worker.config.sources.pci.deviceClassWhitelist": ["02"]}, "NFD"),
        ({"mig_layout": "all-1g.5gb"}, {"devicePlugin.env": env(MIG_STRATEGY="none")}, "MIG_STRATEGY"),
        ({"mig_layout": "all-1g.5gb"}, {"gfd.enabled": False}, "gfd.enabled"),
        ({"sharing": Sharing("mps", 2)}, {"gfd.enabled": False}, "gfd.enabled"),
    ],
)
def test_values_that_take_the_gpus_from_pods_are_refused(fleet, facts, values, words):
    fleet.add("a", **facts)
    assert words in refused(fleet, values)


@pytest.mark.parametrize(
    ("facts", "values"),
    [
        ({"labels": {WORKLOAD: "container"}}, VMS),
        ({"runtime": replace(CONTAINERD, nvidia_handlers=["nvidia", "gpu"])}, {"operator.runtimeClass": "gpu"}),
        (FROM_OPERATOR, {"operator.runtimeClass": "gpu", "hostPaths.driverInstallDir": "/run/nvidia/driver/"}),
        ({}, {"hostPaths.driverInstallDir": "/opt/nvidia", "gfd.enabled": False}),
        ({**FROM_OPERATOR, "device_ids": [V100]}, {"driver.version": "580.95.05"}),
        ({"mig_layout": "all-1g.5gb"}, {"mig.strategy": "mixed", **mig_configs("all-disabled", "all-1g.5gb")}),
        ({"labels": {CONFIG: "t4"}}, plugin_configs(t4=SLICES)),
    ],
)
def test_values_that_fit_the_nodes_pass(fleet, facts, values):
    fleet.add("a", **facts)
    assert not [code for code in found(fleet, values) if code.startswith(("values", "driver"))]


def test_a_node_outside_the_run_keeps_its_gpus_too(fleet):
    fleet.add("a", labels={WORKLOAD: "container"})
    fleet.add("b", labels=ADOPTED)
    del fleet.members["b"]
    assert "Node node-b" in refused(fleet, VMS, allow_partial=True)


def test_the_nri_plugin_is_refused_beside_a_hosts_own_toolkit(fleet):
    fleet.add("a")
    fleet.add("b", **FROM_OPERATOR)
    assert "cdi.nriPluginEnabled" in refused(fleet, {"cdi.nriPluginEnabled": True})


def test_a_node_selector_may_not_take_the_plugin_off_a_serving_node(fleet):
    node = fleet.add("a", labels={"pool": "b"})
    values = {"nodeSelector": {"pool": "a", "nvidia.com/gpu.present": "true"}}
    assert found(fleet, values, stack="device_plugin") == ["values_conflict"]
    node.allocatable["nvidia.com/gpu"] = 1
    assert "nodeSelector" in refused(fleet, values, stack="device_plugin")
    node.labels["pool"] = "a"
    assert found(fleet, values, stack="device_plugin") == []


@pytest.mark.parametrize(
    ("card", "values", "variables"),
    [
        (BLACKWELL, {"driver.kernelModuleType": "proprietary"}, {"driver_module_type": "open"}),
        (V100, {"driver.version": "595.91.07"}, {"driver_version": "580.95.05"}),
    ],
)
def test_the_driver_in_the_values_is_the_one_that_must_fit_the_cards(fleet, card, values, variables):
    fleet.add("a", device_ids=[card], **FROM_OPERATOR)
    assert "[driver_wrong_flavour]" in refused(fleet, values, **variables)


def test_a_variable_that_the_values_override_is_named(fleet):
    fleet.add("a", **FROM_OPERATOR)
    plan = fleet.plan(driver_version="580.95.05", values={"driver": {"version": "580.82.07"}})
    assert "operator_handoff_driver_version" in str(next(e for e in plan.findings if e.code == "values_overridden"))


@pytest.mark.parametrize(
    ("facts", "values", "stack"),
    [
        ({}, plugin_configs(), "operator"),
        ({}, plugin_configs("slices", other=SLICES), "operator"),
        ({}, {"devicePlugin.config.default": "slices"}, "operator"),
        ({}, {"devicePlugin.config.data.slices": SLICES}, "operator"),
        ({}, {"config.default": "slices"}, "device_plugin"),
        ({}, {"config.map": {"one": SLICES, "two": SLICES}}, "device_plugin"),
        ({}, {"migManager.config": {"create": True, "name": "own"}}, "operator"),
        ({"mig_layout": "all-1g.5gb"}, mig_configs("all-disabled"), "operator"),
        (
            {"labels": {"nvidia.com/mig.config": "ours"}, "details": details(_1g_5gb=7)},
            mig_configs("all-disabled"),
            "operator",
        ),
    ],
)
def test_a_config_that_will_not_exist_is_refused(fleet, facts, values, stack):
    fleet.add("a", **facts)
    assert "[values_config_missing]" in refused(fleet, values, stack=stack)


def test_sharing_does_not_strand_a_node_that_is_labelled_for_another_config(fleet):
    fleet.add("a", labels={**ADOPTED, CONFIG: "t4"})
    assert found(fleet, {}) == []
    fleet.add("b", sharing=SHARED)
    assert "Node node-a" in refused(fleet, {})


@pytest.mark.parametrize(
    "values",
    [
        {"operator.defaultRuntime": "containerd"},
        {"cdi.default": True},
        plugin_configs("any", any="{version: v1, flags: {migStrategy: none}}"),
        {"driver.rdma.enabled": True},
        {"gds.enabled": True},
        {"gdrcopy.enabled": True},
        {"dcgmExporter.env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]},
    ],
)
def test_a_setting_that_does_nothing_is_a_warning(fleet, values):
    fleet.add("a")
    assert found(fleet, values) == ["values_key_ignored"]


@pytest.mark.parametrize(
    ("stack", "version", "file", "facts"),
    [
        *(
            ("operator", version, f"gpu-operator-{version}", facts)
            for version in ("v25.3.4", "v26.7.0")
            for facts in ({}, FROM_OPERATOR, {"sharing": SHARED, "mig_layout": {"1g.5gb": 2, "3g.20gb": 1}})
        ),
        ("device_plugin", "0.20.0", "device-plugin-v0.20.0", {"sharing": SHARED}),
        ("dra", "0.4.1", "dra-driver-v0.4.1", {}),
    ],
)
def test_the_charts_own_values_file_passes_and_gets_what_the_nodes_need(upstream, fleet, stack, version, file, facts):
    fleet.add("a", **facts)
    fleet.plan(stack=stack, chart_version=version)
    needed = setting_digests(fleet.values)
    plan = fleet.plan(
        stack=stack, chart_version=version, values=yaml.safe_load((upstream / f"{file}-values.yaml").read_text())
    )
    assert needed.items() <= setting_digests(fleet.values).items()
    assert facts == FROM_OPERATOR or "values_overridden" in [each.code for each in plan.findings]


@pytest.mark.parametrize(
    ("paths", "warnings"),
    [(["daemonsets", "node-feature-discovery.worker"], []), (["daemonsets"], ["taint_not_tolerated"])],
)
def test_a_taint_that_the_values_tolerate_is_no_warning(fleet, paths, warnings):
    fleet.add("a").taints.append({"key": "pool", "value": "gpu", "effect": "NoSchedule"})
    assert found(fleet, {f"{path}.tolerations": [{"operator": "Exists"}] for path in paths}) == warnings


def test_adopting_a_release_names_the_settings_that_it_loses(fleet):
    fleet.add("a")
    fleet.has_release()
    theirs = {"dcgmExporter.enabled": False, "operator.env": env(PIN="s3cret"), "driver.enabled": False}
    fleet.release_found = replace(fleet.release_found, ours=False, settings=setting_digests(nested(theirs)))
    (warning,) = [each for each in fleet.plan(adopt=True).findings if each.code == "values_overridden"]
    assert "dcgmExporter.enabled, operator.env[PIN]." in warning.message
    assert "values_overridden" not in found(fleet, theirs, adopt=True)
