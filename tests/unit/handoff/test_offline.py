"""`render` against `handoff`, on invented fleets."""

import json
from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import KubeNode
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.variable_users import VariableUsers
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.declared import describe
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.offline import Listed, plan_render
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.reported import reported_hosts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.declared import read_declaration
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import read_settings
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.handoff import ADOPTED, CONTAINERD, FROM_OPERATOR, Fleet, details
from tests.support.running_operator import OperatedFleet

DECLARED = {"gpu": "A100 PCIe 40GB", "count": 1, "os": "ubuntu24.04", "runtime": "containerd"}
FILES = {"delivery": "files", "output_dir": "/out", "chart_version": "26.7"}
LAYOUT = {"1g.5gb": 2, "3g.20gb": 1}
RKE2 = replace(
    CONTAINERD,
    kind="rke2",
    socket="/run/k3s/containerd/containerd.sock",
    config_path="/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
    version="",
)
OPERATORS = {"gpufleet_driver_owner": "operator"}
# What a declaration differs in, the host's variables, and what is observed of such a host.
KINDS = {
    "plain": ({}, {}, {}),
    "l40s": ({"gpu": "26b9", "count": 4, "os": "rocky9.5"}, {}, {"device_ids": ["26b9"] * 4, "os": ("rocky", "9.5")}),
    "counted": ({}, {"operator_handoff_mig_layout": LAYOUT}, {"mig_layout": LAYOUT}),
    "balanced": (
        {"gpu": "2330", "count": 8},
        {"operator_handoff_mig_layout": "all-balanced"},
        {"device_ids": ["2330"] * 8, "mig_layout": "all-balanced"},
    ),
    "shared": ({}, {"operator_handoff_sharing": "time_slicing"}, {"sharing": Sharing("time_slicing", 2)}),
    "operated": ({"runtime": "rke2"}, OPERATORS, {**FROM_OPERATOR, "runtime": RKE2}),
    "operated-rocky": (
        {"runtime": "rke2", "os": "rocky9.5"},
        OPERATORS,
        {**FROM_OPERATOR, "runtime": RKE2, "os": ("rocky", "9.5")},
    ),
    "vms": ({}, {"operator_handoff_workload": "vm-passthrough"}, {"driver": "none", "workload": "vm-passthrough"}),
}
CHOICES = {
    "gitops": st.sampled_from(["flux", "argocd"]),
    "registry": st.just("mirror.example"),
    "taints": st.just(["dedicated=gpu:NoSchedule"]),
    "alerts": st.booleans(),
    "admission_policy": st.booleans(),
    "chart_version": st.just("26.3"),
}


def entries(fleet, allocator=None):
    """As far as `render` reads a report."""
    return {
        host: {
            "facts": {"node": f"node-{host}", "gpus": "1 x A100" if member.has_cards else "none"},
            "layers": {"driver": {"owner": None}, "allocator": {"owner": allocator}},
            "description": json.loads(json.dumps(describe(member))),
        }
        for host, member in fleet.members.items()
    }


def render(hosts, report=(), left_out=(), **shared):
    def listed(own):
        variables = {**{f"operator_handoff_{name}": value for name, value in {**FILES, **shared}.items()}, **own}
        declared = read_declaration(variables.get("gpufleet_declared"))
        return Listed(declared, read_settings(variables), *read_handoff_settings(variables))

    reported = reported_hosts({"nodes": dict(report)})
    return plan_render({host: listed(own) for host, own in hosts.items()}, reported, Fleet(), left_out)[0]


def declared(**changes):
    return {"gpufleet_declared": {**DECLARED, **changes}}


def values_of(plan):
    return yaml.safe_load(plan.files["values.yaml"])


def codes(plan):
    return [finding.code for finding in plan.findings]


def assert_same_bytes(kinds, variables):
    fleet = Fleet()
    fleet.state.nodes.append(KubeNode("control", "boot", "machine", True, {}, {}, [], {}, []))
    for kind in kinds:
        fleet.add(kind, **KINDS[kind][2])
    live = fleet.plan(**{**FILES, **variables})
    own = {kind: KINDS[kind][1] for kind in kinds}
    by_hand = {kind: {**own[kind], **declared(node=f"node-{kind}", **KINDS[kind][0])} for kind in kinds}
    for offline in (render(by_hand, **variables), render(own, entries(fleet), **variables)):
        assert (offline.files, offline.obsolete_files) == (live.files, live.obsolete_files)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(list(KINDS)), min_size=1, unique=True), st.fixed_dictionaries({}, optional=CHOICES))
def test_a_declared_a_reported_and_a_live_fleet_give_the_same_bytes(kinds, variables):
    assert_same_bytes(kinds, variables)


@pytest.mark.parametrize("variables", [{"stack": "device_plugin"}, {"stack": "dra"}, {"allocator": "dra"}], ids=str)
def test_the_other_allocators_give_the_same_bytes_too(variables):
    assert_same_bytes(["plain", "l40s"], {**variables, "chart_version": None})


def test_the_report_of_a_running_fleet_keeps_its_driver_and_its_partitions():
    fleet = OperatedFleet()
    fleet.operated("a", mig_layout=LAYOUT)
    fleet.install(driver_version="580.95.05")
    fleet.members["a"] = replace(fleet.members["a"], details=details(_1g_5gb=2, _3g_20gb=1))
    offline = render({"a": {"operator_handoff_mig_layout": LAYOUT}}, entries(fleet, "device_plugin"))
    assert values_of(offline)["driver"]["version"] == "580.95.05"
    assert offline.files["nodes.sh"] == fleet.plan(**FILES).files["nodes.sh"]


def test_a_report_keeps_the_allocator_and_what_containers_rely_on(fleet):
    fleet.add("a", toolkit="operator", variable_users=VariableUsers(["ml/old"]))
    assert values_of(render({"a": {}}, entries(fleet, "dra")))["gpuCluster"]["deployCR"]
    assert "UNPRIVILEGED" not in render({"a": {}}, entries(fleet, "device_plugin")).files["values.yaml"]


def test_an_unpinned_version_is_a_warning_for_a_new_site_and_refused_for_a_running_one(fleet):
    assert codes(render({"a": declared()})) == []
    assert codes(render({"a": declared()}, chart_version=None)) == ["versions_unpinned"]
    fleet.add("a", labels=ADOPTED)
    with pytest.raises(Refusal, match=r"versions_unpinned.*Set operator_handoff_chart_version"):
        render({"a": {}}, entries(fleet, "device_plugin"), chart_version=None)


def test_a_report_outranks_a_declaration_and_says_so(fleet):
    fleet.add("a", **FROM_OPERATOR)
    plan = render({"a": declared(runtime="rke2")}, entries(fleet))
    assert ("declaration_differs" in codes(plan), "rancher" in plan.files["values.yaml"]) == (True, False)


def test_an_older_report_serves_for_hosts_without_gpus_and_for_the_nodes_names(fleet):
    fleet.add("a")
    fleet.add("cpu", has_cards=False, device_ids=[])
    older = {host: {**entry, "description": None} for host, entry in entries(fleet).items()}
    with pytest.raises(Refusal, match=r"nothing describes a \(its report is of an earlier release\)\."):
        render({"a": {}, "cpu": {}}, older)
    assert "node node-a " in render({"a": declared(), "cpu": {}}, older, taints=["a:NoSchedule"]).files["nodes.sh"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ({"description": {"os_id": "ubuntu"}}, "description lacks 'os_version'"),
        ({"facts": {"node": "a\nreboot", "gpus": ""}}, "no name of a Node"),
    ],
)
def test_a_damaged_entry_is_named(fleet, damage, said):
    fleet.add("a")
    with pytest.raises(Refusal, match=f"entry of a .*{said}"):
        render({"a": {}}, {"a": {**entries(fleet)["a"], **damage}})


def test_a_host_that_nothing_describes_stops_the_run_unless_that_is_allowed():
    hosts = {"a": declared(), "cpu": {"gpufleet_declared": {"gpu": "none"}}, "forgotten": {}}
    with pytest.raises(Refusal, match=r"fleet_incomplete.*nothing describes Node stray, forgotten\."):
        render(hosts, left_out=["Node stray"])
    assert codes(render(hosts, allow_partial=True)) == ["hosts_left_out"]


@pytest.mark.parametrize(
    ("hosts", "shared", "said"),
    [
        ({"a": {**declared(), **OPERATORS}}, {"driver_precompiled": True}, "Add `kernel`"),
        ({"a": {**declared(runtime="k0s"), **OPERATORS}}, {}, "Add `containerd`"),
        ({"a": {**declared(), "operator_handoff_mig_layout": "keep"}}, {}, "partitions to keep"),
        ({"a": {**declared(gpu="L40S"), "operator_handoff_mig_layout": "all-balanced"}}, {}, "mig_card_unsupported"),
        ({"gpu_1": declared(), "gpu_2": declared()}, {}, "gpu_1, gpu_2: Its inventory name"),
        ({"a": declared(), "b": declared(node="a")}, {}, "Several hosts are Node a"),
        ({"a": declared(), "b": {**declared(), "operator_handoff_alerts": True}}, {}, "settings_differ"),
        ({"a": declared()}, {"output_dir": None}, "Set operator_handoff_output_dir"),
        ({"a": {"gpufleet_declared": {"gpu": "none"}}}, {}, "No host is described as having a GPU"),
    ],
)
def test_what_cannot_be_rendered_rightly_is_refused(hosts, shared, said):
    with pytest.raises(Refusal, match=said):
        render(hosts, **shared)


@pytest.mark.parametrize(
    ("facts", "own", "said"),
    [
        ({}, OPERATORS, "driver_owner_conflict"),
        ({"device_ids": []}, {}, "bound to vfio"),
        ({"details": details(_3g_20gb=2)}, {}, "mig_unmanaged"),
    ],
)
def test_a_reported_host_that_the_files_would_break_is_refused(fleet, facts, own, said):
    fleet.add("a", **facts)
    with pytest.raises(Refusal, match=said):
        render({"a": own}, entries(fleet))


@pytest.mark.parametrize(
    ("containerd", "source"), [("1.7", "containerd-cri.toml"), ("2.1", "/etc/k0s/containerd.toml")]
)
def test_the_toolkit_of_k0s_follows_the_declared_containerd(containerd, source):
    plan = render({"a": {**declared(runtime="k0s", containerd=containerd), **OPERATORS}})
    assert source in plan.files["values.yaml"]


def test_values_without_nfd_mean_that_somebody_else_runs_it():
    assert values_of(render({"a": declared()}, values={"nfd": {"enabled": False}}))["nfd"] == {"enabled": False}
