"""The CDI hook in a handoff of an invented mixed fleet."""

from dataclasses import replace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff import cdi_hook
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.plan import Request, plan_handoff
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.waiting import Waiter
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support.handoff import ADOPTED, FROM_OPERATOR
from tests.support.running_operator import OperatedFleet

OPTED_OUT = {**ADOPTED, cdi_hook.PLUGIN: "true", cdi_hook.TOOLKIT: "false"}


def daemon_sets(objects):
    return [each for each in objects if each["kind"] == "DaemonSet"]


def test_only_a_mixed_fleet_gets_the_daemon_set_also_as_a_file(fleet):
    fleet.add("bare", **FROM_OPERATOR)
    fleet.plan()
    assert daemon_sets(fleet.objects) == []
    fleet.add("own")
    fleet.plan()
    written = fleet.plan(delivery="files", output_dir="/out").files["objects.yaml"]
    assert daemon_sets(yaml.safe_load_all(written)) == daemon_sets(fleet.objects) != []


def test_a_migration_derives_the_same_daemon_set_from_the_cluster_policy():
    fleet = OperatedFleet()
    fleet.operated("migrated")
    fleet.add("own", labels=OPTED_OUT)
    fleet.install(registry="mirror.example", pull_secrets=["mirror"], values={"toolkit": {"installDir": "/opt/nv"}})
    assert daemon_sets(fleet.objects) == [cdi_hook.daemon_set(cdi_hook.running_hook(fleet.state))]


def test_a_read_only_usr_local_needs_another_directory(fleet):
    fleet.add("bare", **FROM_OPERATOR)
    fleet.add("flatcar", read_only_usr_local=True)
    with pytest.raises(Refusal, match=r"cdi_hook_unavailable.*flatcar.*toolkit.installDir"):
        fleet.plan()
    assert fleet.plan(values={"toolkit": {"installDir": "/opt/nvidia"}}).deliver


def delivery_of(fleet):
    return plan_handoff(Request(fleet.members, (), read_handoff_settings({})[0], str), fleet)[1]


def test_the_toolkit_is_not_turned_on_before_the_hook_is_there(fleet):
    fleet.has_release(policy=Policy(False, False, "single", False, cdi=True))
    fleet.add("bare", **FROM_OPERATOR)
    fleet.add("own", labels=OPTED_OUT)
    delivery = delivery_of(fleet)
    fleet.values, fleet.deliver = None, lambda _objects, release, _unwanted: release()
    with pytest.raises(Refusal, match=r"cdi_hook_unavailable.*node-own"):
        delivery.carry_out(fleet, Waiter(fleet, print, 0))
    assert fleet.values is None


def test_the_daemon_set_goes_with_the_toolkit(fleet):
    fleet.add("own", labels=OPTED_OUT)
    assert daemon_sets(delivery_of(fleet).unwanted) == []
    fleet.state = replace(fleet.state, daemon_sets=[DaemonSet(f"gpu-operator/{cdi_hook.NAME}", {}, [], 1)])
    assert daemon_sets(delivery_of(fleet).unwanted) == [cdi_hook.identity("gpu-operator")]
