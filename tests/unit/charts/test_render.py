"""What is derived from the nodes."""

from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.value_tree import environment, get
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import OperatorDriver, Sharing

from tests.unit.charts.fleets import (
    DIGEST,
    DRIVER,
    LAYOUTS,
    MIRROR,
    MIXED,
    PRECOMPILED,
    RESERVED,
    ROCKY,
    TOOLKIT,
    UBUNTU,
    env,
    rendered,
)

OS = "feature.node.kubernetes.io/system-os_release."


def pulled(ours, name):
    return [image for __, image in ours.images if f"/{name}:" in image or f"/{name}@" in image]


def test_what_the_hosts_have_is_switched_off():
    ours = rendered(nfd=False)
    assert [get(ours.values, f"{name}.enabled") for name in ("driver", "toolkit", "nfd")] == [False] * 3
    assert not any(pulled(ours, name) for name in ("driver", "container-toolkit", "node-feature-discovery"))


def test_the_toolkit_gets_the_live_paths():
    values = rendered(toolkit=replace(TOOLKIT, socket=f"unix://{TOOLKIT.socket}")).values
    assert values["toolkit"]["env"] == env(CONTAINERD_SOCKET=TOOLKIT.socket, CONTAINERD_CONFIG=TOOLKIT.config_path)


@pytest.mark.parametrize(
    ("version", "as_default", "runtime_class"), [("25.3", "false", "nvidia"), ("25.10", None, None)]
)
def test_cdi_is_on_and_runc_stays_the_default(version, as_default, runtime_class):
    ours = rendered(version=version, toolkit=TOOLKIT)
    assert ours.values["cdi"] == {"enabled": True}
    assert environment(ours.values, "toolkit.env").get("CONTAINERD_SET_AS_DEFAULT") == as_default
    assert ours.runtime_class == runtime_class


def test_a_precompiled_driver_defaults_to_the_charts_branch_and_has_an_image_per_kernel():
    ours = rendered(driver=replace(PRECOMPILED, version=None))
    assert pulled(ours, "driver") == ["nvcr.io/nvidia/driver:595-6.8.0-51-generic-ubuntu24.04"]


@pytest.mark.parametrize(
    ("version", "system", "tag"),
    [
        ("25.10", ROCKY, "rocky9.5"),
        ("26.3", ROCKY, "rocky9"),
        ("26.3", ("rhel", "9.6"), "rhel9.6"),
        ("26.7", ("rhel", "9.6"), "rhel9"),
    ],
)
def test_the_os_in_the_drivers_tag_depends_on_the_operator(version, system, tag):
    ours = rendered(version=version, driver=OperatorDriver("580.82.07", systems=(system,)))
    assert pulled(ours, "driver") == [f"nvcr.io/nvidia/driver:580.82.07-{tag}"]


def test_each_os_gets_an_nvidiadriver_with_the_users_settings():
    ours = rendered(driver=MIXED, tolerations=(RESERVED,), user={"driver.repoConfig.configMapName": "repos"})
    rocky, ubuntu = (each["spec"] for each in ours.objects)
    assert rocky["nodeSelector"] == {f"{OS}ID": "rocky", f"{OS}VERSION_ID.major": "9"}
    assert ubuntu["nodeSelector"] == {f"{OS}ID": "ubuntu", f"{OS}VERSION_ID": "24.04"}
    assert rocky["repoConfig"] == {"name": "repos"}
    assert rocky["tolerations"] == ours.values["daemonsets"]["tolerations"]
    assert ours.values["driver"]["nvidiaDriverCRD"] == {"enabled": True, "deployDefaultCR": False}


@pytest.mark.parametrize(
    ("driver", "count"),
    [
        (DRIVER, 0),
        (OperatorDriver(systems=(ROCKY, ("rocky", "9.6"))), 0),
        (OperatorDriver(systems=(UBUNTU,), other_systems=(("debian", "12"),)), 1),
        (replace(DRIVER, per_system=True), 1),
    ],
)
def test_objects_are_used_only_where_a_cluster_policy_could_pick_the_wrong_image(driver, count):
    assert len(rendered(driver=driver).objects) == count


def test_the_standalone_plugin_runs_under_the_runtime_class_that_comes_with_it():
    ours = rendered("device_plugin", nfd=False)
    (runtime_class,) = ours.objects
    assert ours.values["runtimeClassName"] == runtime_class["metadata"]["name"] == runtime_class["handler"] == "nvidia"
    assert (ours.values["gfd"], ours.values["nfd"]) == ({"enabled": True}, {"enabled": False})
    assert ours.runtime_class == "nvidia"
    assert rendered("device_plugin", device_list_strategy="cdi-cri").runtime_class is None


@pytest.mark.parametrize("root", ["/", "/run/nvidia/driver"])
def test_the_dra_driver_gets_the_owners_driver_root(root):
    values = rendered("dra", driver_root=root).values
    assert (values["nvidiaDriverRoot"], values["gpuResourcesEnabledOverride"]) == (root, True)


def test_the_operator_with_dra_deploys_no_device_plugin():
    ours = rendered(allocator="dra", driver=DRIVER, toolkit=TOOLKIT)
    assert (ours.values["gpuCluster"], ours.values["clusterPolicy"]) == ({"deployCR": True}, {"deployCR": False})
    assert [each["kind"] for each in ours.objects] == ["NVIDIADriver"]
    assert pulled(ours, "dra-driver-nvidia-gpu")
    assert not pulled(ours, "k8s-device-plugin")


def test_custom_layouts_keep_the_built_in_names():
    config = rendered(mig_strategy="mixed", mig_layouts=LAYOUTS).values["migManager"]["config"]
    names = yaml.safe_load(config["data"]["config.yaml"])["mig-configs"]
    assert {*LAYOUTS, "all-disabled", "all-balanced", "all-1g.10gb"} <= set(names)


@pytest.mark.parametrize(("version", "own"), [("25.10", True), ("26.3", None)])
def test_charts_with_a_fixed_list_of_layouts_get_ours(version, own):
    values = rendered(version=version, mig_strategy="single", mig_profiles=("1g.34gb",)).values
    assert get(values, "migManager.config.create") is own


@pytest.mark.parametrize(
    ("stack", "path", "key"), [("operator", "devicePlugin.config", "data"), ("device_plugin", "config", "map")]
)
def test_sharing_covers_mig_resources_and_is_off_by_default(stack, path, key):
    ours = rendered(stack, sharing=(Sharing("time_slicing", 4),), mig_strategy="mixed", mig_profiles=("1g.10gb+me",))
    config = get(ours.values, path)
    assert yaml.safe_load(config[key][config["default"]]) == {"version": "v1"}
    assert yaml.safe_load(config[key]["time-slicing-4"])["sharing"]["timeSlicing"]["resources"] == [
        {"name": "nvidia.com/gpu", "replicas": 4},
        {"name": "nvidia.com/mig-1g.10gb.me", "replicas": 4},
    ]


def test_sandbox_workloads_bring_their_images():
    assert pulled(rendered(sandbox=True), "kubevirt-gpu-device-plugin")
    assert not pulled(rendered(), "kubevirt-gpu-device-plugin")


def test_tolerations_add_to_the_charts():
    theirs = {"key": "spot", "operator": "Exists"}
    user = {"daemonsets.tolerations": [theirs, RESERVED], "operator.tolerations": [theirs]}
    values = rendered(tolerations=(RESERVED,), user=user).values
    assert [each["key"] for each in values["daemonsets"]["tolerations"]] == ["nvidia.com/gpu", "dedicated", "spot"]
    assert [each["key"] for each in values["operator"]["tolerations"]] == [
        "node-role.kubernetes.io/control-plane",
        "spot",
    ]
    assert RESERVED in values["node-feature-discovery"]["worker"]["tolerations"]


def test_env_merges_by_name_and_other_lists_and_nulls_are_the_users():
    user = {
        "toolkit.env": env(CONTAINERD_SOCKET=TOOLKIT.socket, DEBUG=True),
        "toolkit.imagePullSecrets": ["own"],
        "operator.affinity": None,
    }
    values = rendered(toolkit=TOOLKIT, pull_secrets=("mirror",), user=user).values
    assert values["toolkit"]["env"][1:] == env(CONTAINERD_CONFIG=TOOLKIT.config_path, DEBUG="true")
    assert values["toolkit"]["imagePullSecrets"] == ["own"]
    assert values["operator"]["affinity"] is None


def test_a_pin_survives_the_users_tag_and_names_what_to_mirror():
    ours = rendered(
        "device_plugin",
        nfd=False,
        registry=MIRROR,
        digests={"k8s-device-plugin": DIGEST},
        user={"image.tag": "v0.19.3"},
    )
    image = f"nvidia/k8s-device-plugin:v0.19.3@{DIGEST}"
    assert ours.images == [(f"nvcr.io/{image}", f"{MIRROR}/{image}")]


def test_one_systems_driver_can_be_pinned():
    ours = rendered(driver=MIXED, digests={"driver-rocky9": DIGEST})
    assert [each["spec"]["version"] for each in ours.objects] == [DIGEST, "595.91.07"]


def test_an_image_of_the_users_own_is_listed_as_it_is():
    user = {"vgpuManager": {"enabled": True, "repository": "own.example", "version": "580.82.02"}}
    image = "own.example/vgpu-manager:580.82.02-ubuntu24.04"
    assert (image, image) in rendered(driver=DRIVER, sandbox=True, registry=MIRROR, user=user).images
