"""Nodes with their own toolkit, while the operator's is turned on for others. The fleets are invented."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.hook_setup import HookSetup
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Finding, Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff import cdi_hook
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.waiting import Waiter
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.host_toolkits import prove_one, stalled_plugin
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.service import service_fault

from tests.support.transition import DEPLOY, SERVED, SOURCE, ModelNode

HOOK = "/usr/local/nvidia/toolkit/nvidia-cdi-hook"
OPTED_OUT = {**SERVED, f"{DEPLOY}driver": "false", f"{DEPLOY}container-toolkit": "false"}
VALIDATOR = replace(SOURCE, image="gpu-operator", version="v26.7.0", pull_secrets=["mirror"])
PLUGIN = "nvidia-device-plugin-daemonset"
FAILED, BUSY = Finding("test_pod_failed", "error", "It failed.", ""), Finding("gpus_busy", "error", "Full.", "")


def pod(fleet, host, app=cdi_hook.NAME, ready=True, trouble="", hook=HOOK):
    fleet.state.operands.append(
        Operand(f"node-{host}", f"gpu-operator/{app}-{host}", app, ready, trouble, cdi_hook=hook)
    )


def applied(fleet):
    """The pod of the DaemonSet that the last plan asked about."""
    (daemon_set,) = [each for each in fleet.objects if each["kind"] == "DaemonSet"]
    return daemon_set["spec"]["template"]["spec"]


def wait(fleet):
    hook = cdi_hook.running_hook(fleet.state, fleet.state.policy.setup)
    cdi_hook.await_hook(hook, fleet.state, Waiter(fleet, print, 0))


def test_a_migration_brings_the_hook_with_the_validators_image_and_tries_a_node_that_stays(fleet):
    fleet.operator(validator=VALIDATOR)
    for host in "ab":
        fleet.join(host)
    del fleet.candidates["b"]
    plan = fleet.plan(values={"toolkit": {"installDir": "/opt/nvidia/"}})
    spec = applied(fleet)
    assert (spec["volumes"][0]["hostPath"]["path"], spec["imagePullSecrets"]) == ("/opt/nvidia", [{"name": "mirror"}])
    assert spec["initContainers"][0]["image"] == "nvcr.io/nvidia/gpu-operator:v26.7.0"
    assert (plan.needs_hook, plan.witnesses) == (True, ["node-b", "node-a"])


@pytest.mark.parametrize("kill_at", [None, ("verify", False)])
def test_a_rollback_brings_the_hook_and_waits_for_it_on_its_node(fleet, kill_at):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    model = ModelNode(fleet, "a")
    model.run("migrate")
    if kill_at:
        model.run("rollback", kill_at)
    plan = fleet.plan("rollback")
    assert (plan.needs_hook, plan.witnesses) == (True, [])
    fleet.state.daemon_sets.append(DaemonSet(f"gpu-operator/{cdi_hook.NAME}", {}, [], 1))
    pod(fleet, "a", "nvidia-operator-validator")
    back = replace(model.node, labels=OPTED_OUT, boot_id="later")
    assert service_fault(plan.node_plans["a"], fleet.state, back).code == "cdi_hook_unavailable"
    pod(fleet, "a")
    assert service_fault(plan.node_plans["a"], fleet.state, back) is None


def test_a_run_with_nothing_to_migrate_still_repairs_the_other_nodes(fleet):
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    ModelNode(fleet, "a").run("migrate")
    assert not fleet.plan().needs_hook
    fleet.join("b", labels=OPTED_OUT, selected=False)
    assert fleet.plan().needs_hook


def test_nothing_is_added_without_cdi_or_with_a_hook_of_the_users_own(fleet):
    fleet.operator(hook=HookSetup(overrides={"NVIDIA_CDI_HOOK_PATH": "/opt/bin/nvidia-cdi-hook"}))
    fleet.join("a")
    assert not fleet.plan().needs_hook
    fleet.state = replace(
        fleet.state,
        policy=replace(fleet.state.policy, cdi=False, setup=replace(fleet.state.policy.setup, hook=HookSetup())),
    )
    assert not fleet.plan().needs_hook


def test_a_hook_that_the_migration_would_purge_is_refused(fleet):
    env = [{"name": "NVIDIA_CDI_HOOK_PATH", "value": "/usr/bin/nvidia-ctk"}]
    fleet.operator(hook=HookSetup().updated({"devicePlugin": {"env": env}}))
    fleet.join("a")
    with pytest.raises(Refusal, match=r"cdi_hook_unavailable.*purges"):
        fleet.plan()


def test_a_read_only_usr_local_needs_another_directory(fleet):
    fleet.operator()
    fleet.join("a")
    fleet.join("b", selected=False, member={"read_only_usr_local": True})
    with pytest.raises(Refusal, match=r"b has a read-only /usr/local.*toolkit.installDir"):
        fleet.plan()
    assert fleet.rollout(values={"toolkit": {"installDir": "/opt/nvidia"}}) == [["a"]]


def test_the_values_wait_for_every_ready_node_with_its_own_toolkit(fleet):
    fleet.operator()
    fleet.join("operated")
    fleet.join("a", labels=OPTED_OUT)
    down = fleet.join("down", labels=OPTED_OUT)
    fleet.state.nodes[-1] = replace(down, ready=False)
    pod(fleet, "a", hook="/elsewhere/toolkit/nvidia-cdi-hook")
    with pytest.raises(Refusal, match="node-a") as refused:
        wait(fleet)
    assert len(refused.value.findings) == 1
    pod(fleet, "a")
    wait(fleet)


def test_a_directory_that_cannot_be_written_ends_the_wait_with_its_remedy(fleet):
    fleet.operator()
    fleet.join("a", labels=OPTED_OUT)
    pod(fleet, "a", ready=False, trouble="Event: FailedMount: mkdir /usr/local/nvidia: read-only file system.")
    with pytest.raises(Refusal, match=r"toolkit\.installDir"):
        wait(fleet)


@pytest.fixture
def trial(fleet):
    fleet.operator(driver=True, toolkit=True)
    fleet.state.daemon_sets.append(DaemonSet(f"gpu-operator/{PLUGIN}", {f"{DEPLOY}device-plugin": "true"}, [], 2))
    tried = []

    def trial(hosts, *faults):
        answers = iter(faults)

        def run_pod(__, node):
            tried.append(node.name)
            return next(answers)

        names = [f"node-{host}" for host in hosts]
        return [each.code for each in prove_one(names, Waiter(fleet, print, 0), run_pod, lambda __: None)], tried

    for host in "ab":
        fleet.join(host, labels=OPTED_OUT)
    return trial


def test_a_plugin_that_has_not_restarted_proves_nothing(fleet, trial):
    pod(fleet, "a", PLUGIN, hook=None)
    with pytest.raises(Refusal, match="restarted device plugin"):
        trial("ab")
    pod(fleet, "b", PLUGIN)
    assert trial("ab", None) == ([], ["node-b"])


def test_a_rolling_update_that_is_stuck_elsewhere_does_not_stop_the_run(fleet, trial):
    waiter, names = Waiter(fleet, print, 0), ["node-b", "node-a"]
    pod(fleet, "a", PLUGIN, hook=None)
    pod(fleet, "b", PLUGIN, hook=None)
    assert stalled_plugin(names, waiter).node == "node-b"
    pod(fleet, "a", PLUGIN)
    assert stalled_plugin(names, waiter) is None


def test_a_node_of_the_standalone_plugin_is_tried_as_it_is(fleet, trial):
    fleet.node("a").labels[marks.STANDALONE] = "true"
    assert trial("a", None) == ([], ["node-a"])


@pytest.mark.parametrize(
    ("hosts", "faults", "warnings"),
    [
        ("a", [FAILED, None], []),
        ("ab", [BUSY, None], []),
        ("ab", [FAILED, None], ["test_pod_failed"]),
        ("ab", [BUSY] * 3, ["gpus_busy"]),
        ("", [], []),
    ],
)
def test_one_node_that_starts_a_pod_is_enough_and_a_full_fleet_only_warns(fleet, trial, hosts, faults, warnings):
    for host in "ab":
        pod(fleet, host, PLUGIN)
    assert trial(hosts, *faults)[0] == warnings


def test_no_node_is_drained_if_none_starts_a_pod(fleet, trial):
    for host in "ab":
        pod(fleet, host, PLUGIN)
    with pytest.raises(Refusal, match=r"No node is drained\. Node node-b"):
        trial("ab", BUSY, FAILED, BUSY)
