"""What the cluster uses stays in the values, whether or not the run names it or has read its node."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.mig import layout_named, resolve_layout
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._charts.wanted import Sharing

from tests.support.handoff import ADOPTED
from tests.support.machine import V100
from tests.support.running_operator import OperatedFleet

DIGEST = "sha256:" + "a" * 64
WORKLOAD = "nvidia.com/gpu.workload.config"


@pytest.fixture
def fleet():
    return OperatedFleet()


def change(fleet, host, **facts):
    fleet.members[host] = replace(fleet.members[host], **facts)


@pytest.mark.parametrize("other_os", [("ubuntu", "24.04"), ("ubuntu", "22.04")])
def test_with_no_version_named_the_running_driver_stays(fleet, other_os):
    fleet.operated("a")
    fleet.operated("b", other_os)
    fleet.install(driver_version="580.126.20")
    assert fleet.plan().lines == []
    assert {item["spec"]["version"] for item in fleet.objects if "spec" in item} <= {"580.126.20"}


def test_the_running_driver_stays_across_a_chart_upgrade(fleet):
    fleet.operated("a")
    fleet.install(chart_version="26.3")
    assert fleet.plan().lines == []
    fleet.plan(chart_version="26.7")
    assert fleet.values["driver"]["version"] == "580.126.20"


def test_an_old_card_needs_no_version_while_a_fitting_driver_runs(fleet):
    fleet.operated("a", device_ids=[V100])
    fleet.install(driver_version="580.126.20")
    assert fleet.plan().lines == []


@pytest.mark.parametrize(
    ("before", "after", "version"),
    [
        ({"driver_precompiled": True, "driver_version": "580"}, {"driver_precompiled": True}, "580"),
        ({"driver_version": "580.126.20"}, {"driver_precompiled": True}, "580"),
        ({"driver_precompiled": True, "driver_version": "580"}, {}, "580.95.05"),
        ({"digests": {"driver-ubuntu24.04": DIGEST}}, {}, "580.95.05"),
        (
            {"digests": {"driver-ubuntu24.04": DIGEST}},
            {"digests": {"driver-ubuntu24.04": DIGEST[:-1] + "b"}},
            DIGEST[:-1] + "b",
        ),
        ({"driver_version": "580.126.20"}, {"values": {"driver": {"version": "595.91.07"}}}, "595.91.07"),
    ],
)
def test_the_kept_version_takes_the_form_that_the_new_image_needs(fleet, before, after, version):
    fleet.operated("a")
    fleet.install(**before)
    fleet.plan(**after)
    assert fleet.values["driver"]["version"] == version


def test_of_two_running_versions_none_is_picked_unasked(fleet):
    fleet.operated("a")
    fleet.operated("b", ("ubuntu", "22.04"))
    fleet.install()
    first = fleet.state.driver_objects[0]
    fleet.state.driver_objects[0] = replace(first, source=replace(first.source, version="580.126.20"))
    with pytest.raises(Refusal, match=r"drivers 580\.126\.20, 595\.91\.07"):
        fleet.plan()


@pytest.fixture
def with_vms(fleet):
    fleet.add("a", labels=ADOPTED)
    fleet.add("vm", labels=ADOPTED, workload="vm-passthrough", driver="none", toolkit="none", device_ids=[])
    fleet.install()
    assert fleet.node("vm").labels[WORKLOAD] == "vm-passthrough"
    return fleet


def test_a_vm_node_outside_the_run_keeps_sandbox_workloads_on(with_vms):
    del with_vms.members["vm"]
    assert with_vms.plan(allow_partial=True).lines == []


def test_a_vm_node_whose_variable_is_gone_stays_as_it_is(with_vms):
    change(with_vms, "vm", workload=None)
    assert with_vms.plan().lines == []


def test_sandbox_workloads_go_only_after_the_last_vm_node_was_drained(with_vms):
    change(with_vms, "vm", workload="container")
    plan = with_vms.plan()
    assert (plan.deliver, plan.node_work["vm"].drain, plan.retires_settings) == (False, True, True)
    with_vms.apply(plan, node_work=True)
    assert with_vms.plan().deliver
    assert "sandboxWorkloads" not in with_vms.values


def test_a_label_that_has_no_effect_yet_does_not_turn_sandbox_workloads_on(fleet):
    fleet.add("a", labels={**ADOPTED, WORKLOAD: "vm-passthrough"})
    fleet.install()
    assert fleet.plan().lines == []


@pytest.mark.parametrize("layout", [{"1g.5gb": 3}, {"1g.5gb+me": 1, "3g.20gb": 1}, "all-1g.5gb"])
@pytest.mark.parametrize(("chart", "strategy"), [("26.7", "mixed"), ("25.10", "mixed"), ("26.7", None)])
def test_a_partitioned_node_outside_the_run_keeps_its_config(fleet, layout, chart, strategy):
    fleet.add("a", labels=ADOPTED, sharing=Sharing("time_slicing", 2))
    product = {"nvidia.com/gpu.product": "NVIDIA-A100-PCIE-40GB"}
    fleet.add("mig", labels={**ADOPTED, **product}, mig_layout=layout)
    fleet.install(chart_version=chart, mig_strategy=strategy)
    del fleet.members["mig"]
    assert not fleet.plan(allow_partial=True, mig_strategy=strategy).deliver


def test_a_layout_that_its_label_does_not_spell_out_needs_its_host_in_the_run(fleet):
    fleet.add("a", labels=ADOPTED)
    fleet.add("mig", labels={**ADOPTED, "nvidia.com/mig.config": "custom-0123456789abcdef"})
    del fleet.members["mig"]
    with pytest.raises(Refusal, match=r"mig_unmanaged.*Node node-mig"):
        fleet.plan(allow_partial=True)


@pytest.mark.parametrize("profile", ["1g.24gb", "1g.24gb+me", "1g.24gb+me.all", "1g.24gb-me", "1g.24gb+gfx"])
def test_a_layout_is_read_back_from_its_label(profile):
    layout = resolve_layout("2bb5", None, {profile: 1, "2g.48gb": 1})
    assert layout_named(layout.name) == layout
