"""A migration judges the values that the operator will really have. The fleets and values are invented."""

from copy import deepcopy
from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.policies import summarise_policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.setting_digests import setting_digests
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal

from tests.unit.charts.fleets import env, nested

HOST_DRIVERS = {
    "driver": {"enabled": False, "repository": "nvcr.io/nvidia", "image": "driver", "version": "595.91.07"},
    "toolkit": {"enabled": False},
}


def install(fleet, installed=(), *, ours=True, **facts):
    values = nested({**deepcopy(HOST_DRIVERS), **dict(installed)})
    fleet.has_release(policy=summarise_policy({"spec": values}))
    fleet.release_found = replace(fleet.release_found, ours=ours, settings=setting_digests(values))
    fleet.join("a", **facts)


def warnings(fleet, **variables):
    return {each.code: each.message for each in fleet.plan(**variables).warnings}


@pytest.mark.parametrize(
    ("installed", "corrected"),
    [
        ({"hostPaths.driverInstallDir": "/usr/local"}, {"hostPaths.driverInstallDir": "/run/nvidia/driver"}),
        (
            {"toolkit.env": env(NVIDIA_RUNTIME_SET_AS_DEFAULT="true")},
            {"toolkit.env": env(NVIDIA_RUNTIME_SET_AS_DEFAULT="false")},
        ),
        ({"driver.version": "580"}, {"driver.version": "580.95.05"}),
    ],
)
def test_an_installed_value_that_would_break_the_node_is_refused_until_it_is_corrected(fleet, installed, corrected):
    install(fleet, installed)
    with pytest.raises(Refusal, match="The operator's installed values"):
        fleet.plan()
    assert list(fleet.plan(values=nested(corrected)).node_plans) == ["a"]
    assert setting_digests(nested(corrected)).items() <= setting_digests(fleet.values).items()


def test_gpudirect_values_are_applied_with_the_driver(fleet):
    install(fleet, extra_modules=["nvidia_fs"])
    assert fleet.plan().refused["a"][0].code == "feature_lost"
    assert list(fleet.plan(values={"gds": {"enabled": True}}).node_plans) == ["a"]
    assert fleet.values["gds"] == {"enabled": True}


def test_an_old_card_is_judged_by_the_installed_driver_version(fleet):
    install(fleet, {"driver.version": "580.95.05"}, member={"device_ids": ["1db4"], "driver_version": "580.95.05"})
    assert list(fleet.plan().node_plans) == ["a"]


def test_values_that_are_not_applied_are_named_unless_the_release_has_them(fleet):
    has = {"operator.logging.level": "debug", "dcgmExporter.env": env(A="1")}
    install(fleet, has)
    assert warnings(fleet, values=nested(has)) == {}
    message = warnings(fleet, values=nested({**has, "dcgm.enabled": True}))["values_not_applied"]
    assert message.endswith(": dcgm.enabled.")


def test_a_driver_version_that_comes_too_late_is_named(fleet):
    install(fleet, {"driver.enabled": True, "toolkit.enabled": True})
    assert "driver.version" in warnings(fleet, delivery="files", driver_version="580.95.05")["values_not_applied"]


def test_an_installed_runtime_path_that_is_replaced_is_named(fleet):
    install(fleet, {"toolkit.env": env(CONTAINERD_SOCKET="/run/k3s/containerd/containerd.sock")})
    assert "CONTAINERD_SOCKET" in warnings(fleet)["values_overridden"]


def test_somebody_elses_release_gets_the_values_as_a_file_and_no_node_starts(fleet):
    install(fleet, ours=False)
    with pytest.raises(Refusal, match=r"operator_handoff_output_dir.*operator_handoff_adopt"):
        fleet.plan()
    preparation = fleet.preparation(output_dir="/out")
    assert (preparation.delivers, preparation.pending.code, fleet.values) == (False, "values_pending", None)
    assert yaml.safe_load(preparation.files["migration-values.yaml"])["driver"] == {"enabled": True}
    policy = replace(fleet.state.policy, driver=True, toolkit=True)
    fleet.state = replace(fleet.state, policy=policy)
    assert (fleet.preparation().pending, fleet.values) == (None, None)
