"""What is refused."""

import contextlib
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.catalogue import CHARTS, numbers
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.keys import known_keys
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing

from tests.unit.charts.fleets import (
    DIGEST,
    DRIVER,
    LAYOUTS,
    MIXED,
    PRECOMPILED,
    TOOLKIT,
    codes,
    env,
    fleets,
    refusal,
    rendered,
)

TEMPLATE = TOOLKIT.config_path + ".tmpl"
SLICED = (Sharing("time_slicing", 2),)


def own_config(config):
    return {"devicePlugin.config": {"create": True, "name": "own", "data": {"own": config}}}


# By the code of the one finding that each gets.
TRAPS = {
    "values_component_doubled": [
        {"user": {"driver.enabled": True}},
        {"user": {"driver.enabled": None}},
        {"user": {"toolkit.enabled": True}},
        {"user": {"extraObjects": [{"kind": "NVIDIADriver"}]}},
        {"nfd": False, "user": {"nfd.enabled": True}},
        {"stack": "device_plugin", "gfd": False, "user": {"gfd.enabled": True}},
        {"driver": MIXED, "user": {"driver.nvidiaDriverCRD.deployDefaultCR": True}},
    ],
    "values_component_needed": [
        {"driver": DRIVER, "user": {"driver.enabled": False}},
        {"toolkit": TOOLKIT, "user": {"toolkit.enabled": False}},
        {"user": {"devicePlugin.enabled": False}},
        {"user": {"clusterPolicy.deployCR": False}},
        {"stack": "dra", "user": {"resources.gpus.enabled": False}},
    ],
    "values_validator_pinned": [
        {"version": "25.10", "user": {"validator.version": "v25.3.4"}},
        {"user": {"validator.image": "gpu-operator-validator"}},
        {"user": {"validator.repository": "nvcr.io/nvidia/cloud-native"}},
    ],
    "values_key_ignored": [
        {"mig_profiles": ("1g.5gb",), "user": own_config("flags: {migStrategy: mixed}")},
        {"user": own_config("sharing: {timeSlicing: {resources: [{replicas: 2, rename: slice}]}}")},
        {"driver": DRIVER, "user": {"driver.nvidiaDriverCRD.nodeSelector": {"pool": "a"}}},
        {"stack": "device_plugin", "user": {"namespace": "gpus"}},
    ],
    "values_conflict": [
        {"user": {"cdi.enabled": False}},
        {"user": {"cdi.nriPluginEnabled": True}},
        {"toolkit": TOOLKIT, "user": {"toolkit.env": env(NVIDIA_RUNTIME_SET_AS_DEFAULT="true")}},
        {"version": "25.3", "toolkit": TOOLKIT, "user": {"toolkit.env": env(CONTAINERD_SET_AS_DEFAULT="true")}},
        {"driver": DRIVER, "user": {"driver.upgradePolicy.autoUpgrade": False}},
        {"mig_strategy": "mixed", "user": {"mig.strategy": "single"}},
        {"mig_manager": False, "user": {"migManager.enabled": True}},
        {"mig_strategy": "mixed", "mig_layouts": LAYOUTS, "user": {"migManager.config.data": {"config.yaml": ""}}},
        {"sharing": SLICED, "user": {"devicePlugin.config.name": "own"}},
        {"sharing": SLICED, "user": {"devicePlugin.config.default": "time-slicing-2"}},
        {"sandbox": True, "user": {"sandboxWorkloads.defaultWorkload": "vm-passthrough"}},
        {"user": {"node-feature-discovery.worker.config.sources.pci.deviceLabelFields": ["vendor", "device"]}},
        {"stack": "device_plugin", "sharing": SLICED, "user": {"config.name": "own"}},
        {"stack": "dra", "namespace": "default"},
    ],
    "values_driver_version": [
        {"driver": replace(PRECOMPILED, version="570.124.06")},
        {"driver": DRIVER, "user": {"driver.usePrecompiled": True, "driver.version": "570.124.06"}},
        {"driver": PRECOMPILED, "user": {"gds.enabled": True}},
        {"driver": replace(DRIVER, version="580")},
        {"driver": replace(DRIVER, version="570.124.06"), "allocator": "dra"},
        {"driver": MIXED, "user": {"driver.version": DIGEST}},
    ],
    "chart_feature_missing": [
        {"version": "25.10", "driver": MIXED},
        {"version": "26.3", "allocator": "dra"},
        {"allocator": "dra", "sharing": SLICED},
        {"allocator": "dra", "sandbox": True},
        {"stack": "dra", "driver": DRIVER},
        {"stack": "device_plugin", "mig_strategy": "mixed", "mig_layouts": LAYOUTS},
    ],
    "sharing_unsupported": [
        {"sharing": (Sharing("mps", 2),), "mig_strategy": "single"},
        {"sharing": (Sharing("mps", 2),), "user": {"mig.strategy": "mixed"}},
        {"sharing": (Sharing("time_slicing", 1),)},
        {"sharing": (Sharing("turns", 2),)},
    ],
    "mig_layout_impossible": [{"mig_strategy": "single", "mig_layouts": LAYOUTS}],
    "values_invalid": [
        {"user": {"dcgm.enabled": "false"}},
        {"user": {"dcgm": False}},
        {"user": {"dcgm.env": {"A": "b"}}},
        {"user": {"dcgm.version": 4.1}},
        {"user": {"dcgm.repository": {"name": "mirror.example"}}},
        {"user": {"validator.imagePullSecrets": [{"name": "regcred"}]}},
        {"toolkit": TOOLKIT, "user": {"toolkit.installDir": ["/opt"]}},
        {"user": own_config({"version": "v1"})},
        {"mig_strategy": "all-balanced"},
        {"driver": replace(DRIVER, module_type="closed")},
        {"registry": "https://mirror.example"},
        {"digests": {"k8s-device-plugn": DIGEST}},
        {"digests": {"gpu-operator": "latest"}},
        {"driver": MIXED, "digests": {"driver": DIGEST}},
        {"driver": PRECOMPILED, "digests": {"driver": DIGEST}},
        {"stack": "device_plugin", "device_list_strategy": "cdi"},
    ],
}


@pytest.mark.parametrize(("code", "fleet"), [(code, fleet) for code, each in TRAPS.items() for fleet in each])
def test_traps_are_refused(code, fleet):
    assert codes(refusal(**fleet)) == [code]


@pytest.mark.parametrize(
    "fleet",
    [
        {"version": "25.10", "user": {"cdi.default": True}},
        {"user": {"driver.useOpenKernelModules": True}},
        {"user": {"devicePlugin.mps.root": "/mps"}},
        {"toolkit": TOOLKIT, "user": {"toolkit.env": env(RUNTIME_SOCKET=TOOLKIT.socket)}},
        {"toolkit": TOOLKIT, "user": {"toolkit.env": env(CONTAINERD_SET_AS_DEFAULT=True)}},
        {"toolkit": TOOLKIT, "user": {"toolkit.env": env(CONTAINERD_RUNTIME_CLASS="gpu")}},
        {"allocator": "dra", "user": {"mig.strategy": "mixed"}},
        {"stack": "device_plugin", "user": {"gfd.sleepInterval": "30s"}},
        {"stack": "device_plugin", "user": {"config.map.own": "flags: {nvidiaDriverRoot: /opt}"}},
    ],
)
def test_a_setting_that_is_ignored_to_no_harm_is_a_warning(fleet):
    assert [warning.code for warning in rendered(**fleet).warnings] == ["values_key_ignored"]


@pytest.mark.parametrize(
    "fleet",
    [
        {"user": {"driver.enabled": False, "validator.driver.env": env(A="b"), "operator.labels": {"a.b/c": "d"}}},
        {"version": "25.3", "user": {"validator.version": "v25.3.0", "cdi.default": True}},
        {"user": {"validator.repository": "own.example", "operator.repository": "own.example"}},
        {
            "toolkit": TOOLKIT,
            "user": {"toolkit.env": env(CONTAINERD_RUNTIME_CLASS="nvidia", CONTAINERD_SET_AS_DEFAULT=False)},
        },
        {
            "driver": DRIVER,
            "user": {
                "driver.upgradePolicy.autoUpgrade": False,
                "driver.manager.env": env(ENABLE_GPU_POD_EVICTION=False),
            },
        },
        {"allocator": "dra", "user": {"toolkit.enabled": False}},
        {"stack": "device_plugin", "user": {"nvidiaDevRoot": "/", "nfd.worker.config.core.sleepInterval": "30s"}},
    ],
)
def test_their_harmless_neighbours_are_not(fleet):
    assert rendered(**fleet).values


@pytest.mark.parametrize(
    "fleet",
    [
        {"toolkit": replace(TOOLKIT, config_path=TEMPLATE)},
        {"toolkit": TOOLKIT, "user": {"toolkit.env": env(CONTAINERD_CONFIG=TEMPLATE)}},
        {"toolkit": TOOLKIT, "user": {"toolkit.env": env(RUNTIME_DROP_IN_CONFIG=TEMPLATE)}},
    ],
)
def test_the_toolkit_is_never_aimed_at_a_template(fleet):
    (finding,) = refusal(**fleet).findings
    assert (finding.code, "names a template" in finding.message) == ("values_toolkit_path", True)


def test_a_socket_other_than_the_kubelets_is_refused():
    error = refusal(toolkit=TOOLKIT, user={"toolkit.env": env(CONTAINERD_SOCKET="/run/containerd/containerd.sock")})
    assert codes(error) == ["values_toolkit_path"]
    assert TOOLKIT.socket in str(error)


def test_the_plugin_cannot_be_taken_off_the_nvidia_runtime():
    assert codes(refusal("device_plugin", user={"runtimeClassName": None})) == ["values_conflict"]


@pytest.mark.parametrize(
    "fleet",
    [
        {"user": {"gpuCluster.deployCR": True}},
        {"allocator": "dra", "user": {"clusterPolicy.deployCR": True}},
        {"allocator": "dra", "user": {"devicePlugin.enabled": True}},
        {"stack": "device_plugin", "allocator": "dra"},
    ],
)
def test_a_second_allocator_is_refused(fleet):
    assert codes(refusal(**fleet)) == ["values_component_doubled"]


def test_another_driver_root_is_refused():
    assert codes(refusal("dra", user={"nvidiaDriverRoot": "/run/nvidia/driver"})) == ["values_conflict"]


@pytest.mark.parametrize(
    ("version", "user", "remedy"),
    [
        ("26.7", {"driver.verison": "1"}, "Did you mean driver.version?"),
        ("26.7", {"tookit.enabled": False}, "Did you mean toolkit?"),
        ("26.7", {"node-feature-discovery.worker.toleration": []}, "node-feature-discovery.worker.tolerations?"),
        ("25.10", {"cdi.nriPluginEnabled": False}, "a version that has it: v26.3.0"),
        ("26.7", {"global": {}, "dcgm": {"enabled.really": True}}, "nested mappings"),
    ],
)
def test_an_unknown_key_gets_a_suggestion(version, user, remedy):
    (finding,) = refusal(version=version, user=user).findings
    assert finding.code == "values_key_unknown"
    assert remedy in finding.remedy


def test_every_trap_is_reported_at_once_and_no_password_with_it():
    secret = "http://me:hunter2@proxy.example"
    user = {
        "driver": {"version": secret, "kernelModuleType": secret, secret: 1},
        "toolkit.env": env(CONTAINERD_SOCKET=secret, RUNTIME_SOCKET="hunter2"),
        "validator.repository": secret,
        "password": "hunter2",
    }
    error = refusal(driver=DRIVER, toolkit=TOOLKIT, registry="me:hunter2@mirror.example", user=user)
    assert len(error.findings) == 7
    assert "hunter2" not in str(error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stack", "name"),
    [("operator", "private_mixed"), ("operator", "private_dra"), ("device_plugin", "mps"), ("dra", "private")],
)
def test_no_value_of_any_type_crashes(stack, name):
    version = CHARTS[stack].default_version
    fleet = fleets(stack, version)[name]
    keys = known_keys(stack, numbers(version))
    for key in sorted(keys | {key.rpartition(".")[0] or key for key in keys}):
        for value in (None, "text", 7, [None], {"a": [1]}):
            with contextlib.suppress(Refusal):
                rendered(stack, **{**fleet, "user": {**fleet.get("user", {}), key: value}})
