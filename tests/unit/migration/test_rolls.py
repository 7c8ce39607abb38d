"""What the values that a migration adds do to other nodes."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.policies import summarise_policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.cluster_policy import known_defaults, policy_spec


def operator(fleet, *pods, on, **driver):
    values = {"driver": {"enabled": on, "version": "580.126.20", **driver}, "toolkit": {"enabled": on}}
    spec = policy_spec("v26.7.0", known_defaults("v26.7.0", {}), values)
    fleet.has_release(policy=summarise_policy({"spec": spec}))
    fleet.state.operands.extend(Operand("node-b", f"gpu-operator/{app}-b", app, ready, "") for app, ready in pods)


def test_the_plan_says_that_the_device_plugin_restarts_on_the_other_nodes(fleet):
    operator(fleet, ("nvidia-device-plugin-daemonset", True), on=False)
    fleet.join("a", member={"driver_version": "580.95.05"})
    fleet.join("b", selected=False, member={"allow_restart": False})
    (line,) = (line for line in fleet.plan().lines if line.startswith("The operator"))
    assert "device-plugin pod on Node node-b, which offers no GPU" in line


def test_a_new_version_for_a_driver_that_is_still_starting_elsewhere_needs_that_nodes_permission(fleet):
    operator(fleet, ("nvidia-driver-daemonset", False), ("nvidia-container-toolkit-daemonset", True), on=True)
    fleet.join("a")
    migrated = {"driver": "operator", "toolkit": "operator", "allow_restart": False}
    fleet.join("b", selected=False, member=migrated).labels["nvidia.com/gpu-driver-upgrade-state"] = "upgrade-done"
    assert not any(line.startswith("The operator") for line in fleet.plan().lines)
    with pytest.raises(Refusal, match=r"permission_missing.*node-b.*from 580\.126\.20 to 595\.91\.07"):
        fleet.plan(driver_version="595.91.07")
    other = fleet.candidates["b"]
    fleet.candidates["b"] = replace(other, member=replace(other.member, allow_restart=True))
    assert "The operator sets the pace, not gpufleet_max_unavailable" in fleet.plan(driver_version="595.91.07").lines


@pytest.mark.parametrize("driver", [{"usePrecompiled": True, "version": "580"}, {"version": "sha256:" + "a" * 64}])
def test_the_version_of_the_hosts_driver_does_not_replace_the_releases(fleet, driver):
    operator(fleet, on=True, **driver)
    fleet.release_found = replace(fleet.release_found, ours=False)
    fleet.join("a")
    assert "version" not in fleet.preparation(adopt=True).enablement.values["driver"]


def test_confining_the_standalone_mps_daemon_needs_the_permission_of_its_nodes(fleet):
    home = "nvidia-device-plugin"
    for role in ("device_plugin", "mps"):
        fleet.runs(role, home, home)
    pod = Operand("node-b", f"{home}/mps-b", f"{home}-mps-control-daemon", True, "", daemon_set=f"{home}/mps")
    fleet.state.operands.append(pod)
    fleet.join("a")
    fleet.join("b", selected=False, member={"allow_restart": False})
    with pytest.raises(Refusal, match=r"permission_missing.*mps-control-daemon pod on Node node-b"):
        fleet.plan()
    other = fleet.candidates["b"]
    fleet.candidates["b"] = replace(other, member=replace(other.member, allow_restart=True))
    assert any("mps-control-daemon pod on Node node-b" in line for line in fleet.plan().lines)
