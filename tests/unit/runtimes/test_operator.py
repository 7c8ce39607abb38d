"""The charts' values for each runtime, and the handler's way through a migration."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.member import describe_member
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.drop_in import restore_drop_in
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.builder import PlanBuilder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.runtimes.k0s import k0s_drop_in
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings

from tests.support import runtimes
from tests.support.handoff import Fleet
from tests.support.runtimes import CRIO_FILE, K0S_FILE, MICROK8S_TEMPLATE, NVIDIA, kubespray_config
from tests.support.transition import BASELINE, LiveFleet
from tests.unit.migration.test_host import blockers, examined

K0S = {"CONTAINERD_SOCKET": "/run/k0s/containerd.sock", "CONTAINERD_CONFIG": "/etc/k0s/containerd.d/nvidia.toml"}
MICROK8S = {
    "CONTAINERD_SOCKET": "/var/snap/microk8s/common/run/containerd.sock",
    "CONTAINERD_CONFIG": MICROK8S_TEMPLATE,
}
NODES = {
    "k0s 1.34": runtimes.run_k0s,
    "k0s 1.36": lambda machine: runtimes.run_k0s(machine, 3, cdi=True),
    "microk8s": runtimes.run_microk8s,
    "cri-o": runtimes.run_crio,
    "kubespray": lambda machine: runtimes.run_kubespray(machine, kubespray_config({})),
}


def builder_of(machine):
    return PlanBuilder(observe_node(machine, 30), read_settings({}), None)


def facts_of(machine):
    return describe_member(builder_of(machine), *read_handoff_settings({})[:2]).runtime


def fleet_of(machine, node, toolkit="none"):
    NODES[node](machine)
    fleet = Fleet()
    fleet.add("a", toolkit=toolkit, runtime=facts_of(machine))
    return fleet


@pytest.mark.parametrize(
    ("node", "chart", "expected"),
    [
        ("k0s 1.34", "v26.7.0", K0S | {"RUNTIME_CONFIG_SOURCE": "file=/run/k0s/containerd-cri.toml"}),
        ("k0s 1.34", "v25.3.4", K0S | {"CONTAINERD_SET_AS_DEFAULT": "false"}),
        ("k0s 1.36", "v26.7.0", K0S | {"RUNTIME_CONFIG_SOURCE": "file=/etc/k0s/containerd.toml"}),
        (
            "microk8s",
            "v26.7.0",
            MICROK8S | {"RUNTIME_CONFIG_SOURCE": "file=/var/snap/microk8s/current/args/containerd.toml"},
        ),
        ("microk8s", "v25.3.4", MICROK8S | {"CONTAINERD_SET_AS_DEFAULT": "false"}),
        ("cri-o", "v26.7.0", {}),
        ("cri-o", "v25.3.4", {"NVIDIA_RUNTIME_SET_AS_DEFAULT": "false"}),
    ],
)
def test_the_operators_toolkit_is_aimed_at_each_runtimes_own_files(machine, node, chart, expected):
    fleet = fleet_of(machine, node)
    fleet.plan(chart_version=chart)
    variables = fleet.values["toolkit"]["env"]
    assert {each["name"]: each["value"] for each in variables if "ACCEPT" not in each["name"]} == expected


def test_an_old_toolkit_is_kept_from_a_k0s_that_it_would_stop(machine):
    with pytest.raises(Refusal, match=r"^\[chart_feature_missing\].*version 2 file"):
        fleet_of(machine, "k0s 1.36").plan(chart_version="v25.3.4")


def test_cri_o_gets_no_toolkit_from_an_operator_that_sees_containerd(machine):
    fleet = fleet_of(machine, "cri-o")
    fleet.add("b")
    with pytest.raises(Refusal, match=r"^\[runtime_paths_differ\] a runs CRI-O"):
        fleet.plan()


def test_the_charts_learn_where_k0s_has_its_kubelet(machine):
    fleet = fleet_of(machine, "k0s 1.36", toolkit="host")
    fleet.plan()
    assert fleet.values["hostPaths"] == {"kubeletRootDir": "/var/lib/k0s/kubelet"}
    fleet.plan(stack="dra")
    assert fleet.values["kubeletPlugin"]["kubeletRegistrarDirectoryPath"] == "/var/lib/k0s/kubelet/plugins_registry"
    fleet.add("b")
    with pytest.raises(Refusal, match="a has /var/lib/k0s/kubelet; b has /var/lib/kubelet"):
        fleet.plan(stack="dra")
    fleet.plan()
    assert "hostPaths" not in fleet.values


def test_the_operators_import_must_come_from_kubespray(machine):
    (finding,) = fleet_of(machine, "kubespray").plan().findings
    extra = "imports = ['/etc/containerd/conf.d/*.toml']"
    assert (finding.code, extra in finding.remedy) == ("runtime_config_overwritten", True)
    runtimes.run_kubespray(machine, kubespray_config({"containerd_extra_args": extra}))
    fleet = Fleet()
    fleet.add("a", toolkit="none", runtime=facts_of(machine))
    assert fleet.plan().findings == []


@pytest.mark.parametrize(("node", "expected"), [("cri-o", []), ("kubespray", ["runtime_config_overwritten"])])
def test_a_migration_under_a_toolkit_that_has_no_socket_set(machine, node, expected):
    NODES[node](machine)
    fleet = LiveFleet()
    fleet.operator(toolkit=True)
    fleet.join("a", member={"runtime": facts_of(machine)})
    assert [finding.code for finding in fleet.plan().refused.get("a", [])] == expected


@pytest.mark.parametrize(
    ("node", "toolkit", "source", "is_refused"),
    [
        ("k0s 1.34", "v1.20.0", "file=/run/k0s/containerd-cri.toml", False),
        ("k0s 1.34", "v1.20.0", None, True),
        ("k0s 1.34", "v1.17.8-ubuntu20.04", None, False),
        ("k0s 1.36", "v1.20.0", "file=/run/k0s/containerd-cri.toml", True),
        ("k0s 1.36", "v1.17.8-ubuntu20.04", None, True),
        ("microk8s", "v1.20.0", None, True),
    ],
)
def test_a_running_toolkit_must_start_from_this_nodes_settings(machine, node, toolkit, source, is_refused):
    NODES[node](machine)
    fleet, facts = LiveFleet(), facts_of(machine)
    fleet.operator(toolkit=True)
    policy = fleet.state.policy
    setup = policy.setup.updated({"toolkit": {"version": toolkit}})
    policy = replace(policy, setup=setup, toolkit_socket=facts.socket, toolkit_source=source)
    fleet.state = replace(fleet.state, policy=policy)
    fleet.join("a", member={"runtime": facts}, toolkit_cves=["CVE-2026-24260"])
    assert [finding.code for finding in fleet.plan().refused.get("a", [])] == ["runtime_paths_differ"] * is_refused


def test_a_migration_remembers_microk8ss_template(converged):
    runtimes.run_microk8s(converged.machine)
    assert examined(converged).baseline.runtime["template_of"] == "microk8s"


def test_a_default_runtime_that_is_ours_to_remove_stops_no_migration(converged):
    runtimes.run_k0s(converged.machine, 2, NVIDIA, default="nvidia")
    converged.machine.write(K0S_FILE, k0s_drop_in(2, as_default=True).text)
    assert (blockers(converged), examined(converged).baseline.handler_is_default) == ([], True)


@pytest.mark.parametrize(
    "text",
    ['[crio.runtime]\ndefault_runtime = "nvidia"\n', f'[crio.runtime.runtimes.nvidia]\nruntime_path = "{NVIDIA}"\n'],
)
def test_somebody_elses_file_that_needs_the_hosts_toolkit_does(converged, text):
    runtimes.run_crio(converged.machine)
    converged.machine.write("/etc/crio/crio.conf.d/99-nvidia.toml", text)
    assert blockers(converged) == ["runtime_handler_foreign"]


def test_no_node_is_rebooted_into_a_k0s_that_would_not_start(converged):
    runtimes.run_k0s(converged.machine)
    runtimes.install_k0s(converged.machine, "1.36.3")
    converged.machine.write(K0S_FILE, k0s_drop_in(2).text)
    assert blockers(converged) == ["reboot_unsafe"]


def restored(machine, is_default):
    files = {}
    restore_drop_in(replace(BASELINE, handler_is_default=is_default), lambda: builder_of(machine), files.__setitem__)
    return files


def test_a_rollback_writes_the_drop_in_for_the_k0s_of_its_day(machine):
    runtimes.run_k0s(machine, 3)
    machine.write(K0S["CONTAINERD_CONFIG"], 'version = 3\nimports = ["/etc/containerd/conf.d/*.toml"]\n')
    assert restored(machine, True) == {K0S["CONTAINERD_CONFIG"]: None, K0S_FILE: k0s_drop_in(3, as_default=True).text}
    assert restored(machine, None) == {}


def test_a_rollback_removes_the_drop_in_of_a_toolkit_pod_that_was_killed(machine):
    runtimes.run_crio(machine)
    theirs = "/etc/crio/crio.conf.d/99-nvidia.conf"
    machine.write(theirs, '[crio.runtime.runtimes.nvidia]\nruntime_path = "/usr/local/nvidia/toolkit/x"\n')
    files = restored(machine, False)
    assert (files[theirs], NVIDIA in files[CRIO_FILE]) == (None, True)


def test_a_migration_minds_the_variables_that_kubespray_keeps(converged):
    entry = {"name": "nvidia", "type": "io.containerd.runc.v2", "options": {"BinaryName": NVIDIA}}
    variables = {"containerd_additional_runtimes": [entry]}
    runtimes.run_kubespray(converged.machine, kubespray_config(variables), NVIDIA)
    assert "runtime_variables_stale" in [finding.code for finding in examined(converged).warnings]
    runtimes.run_kubespray(converged.machine, kubespray_config(variables | {"containerd_default_runtime": "nvidia"}))
    assert blockers(converged) == ["runtime_handler_foreign"]
