"""What a rollback and a migration do with the operator's own driver upgrade, on invented Nodes."""

import json
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import checkpoint as cluster_side
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import marks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.snapshot import DaemonSet, Operand
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.checkpoints import checkpoint
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._migration.record import span
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.node import MaintenanceSettings

from tests.support.audit import ServedFleet
from tests.support.transition import DEPLOY, ModelNode

STATE = "nvidia.com/gpu-driver-upgrade-state"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
ENABLED = "nvidia.com/gpu-driver-upgrade-enabled"


class OneNode:
    """Stands where Kubectl does. As in the API server, a patch owns what it changes, and an apply what it names."""

    def __init__(self, state, cordoned_by, labelled_by="gpu-operator", annotations=()):
        self.labels, self.annotations = {STATE: state}, {ENABLED: "true", **dict(annotations)}
        self.setters, self._labelled_by = {cordoned_by} - {None}, labelled_by

    def get(self, *__):
        fields = [{"manager": each, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}} for each in self.setters]
        fields += [{"manager": self._labelled_by, "fieldsV1": {"f:metadata": {"f:labels": {f"f:{STATE}": {}}}}}]
        metadata = {"name": "node-a", "resourceVersion": "1", "labels": self.labels, "annotations": self.annotations}
        node = {"metadata": {**metadata, "managedFields": fields}, "spec": {"unschedulable": bool(self.setters)}}
        return json.loads(json.dumps(node))

    def pods_on(self, _name):
        return []

    def attempt(self, *arguments):
        patch = json.loads(arguments[-1].removeprefix("--patch="))
        for part in ("labels", "annotations"):
            merged = {**getattr(self, part), **patch["metadata"].get(part, {})}
            setattr(self, part, {key: value for key, value in merged.items() if value is not None})
        if "unschedulable" in patch.get("spec", {}):
            self.setters = (self.setters or {"gpufleet"}) if patch["spec"]["unschedulable"] else set()
        return Completed(0)

    def send(self, objects, verb, *__):
        if verb == "apply":
            self.setters.add("gpufleet")
            self.annotations.update(objects[0]["metadata"]["annotations"])


@pytest.fixture
def walk(fleet, monkeypatch):
    """Pass the checkpoints of a run that was planned while the Node was as it is now."""
    monkeypatch.setattr(cluster_side, "_settle_pods", lambda *__: False)
    fleet.operator(driver=True, toolkit=True)
    fleet.join("a")
    model = ModelNode(fleet, "a")

    def walk(api, direction, steps):
        if direction == "rollback" and marks.RECORD not in model.node.annotations:
            model.run("migrate")
        node_plan = fleet.plan(direction).node_plans["a"]
        node_plan = replace(node_plan, record=replace(node_plan.record, cordoned=bool(api.setters)))
        for step in steps:
            cluster_side.pass_checkpoint(api, checkpoint(node_plan, step, MaintenanceSettings()), None, None)

    return walk


@pytest.mark.parametrize("state", ["upgrade-failed", "pod-restart-required"])
def test_a_rollback_lifts_the_operators_cordon_but_not_before_the_node_is_verified(walk, state):
    api = OneNode(state, "gpu-operator")

    def watched():
        for step in span("save", "done"):
            yield step
            assert bool(api.setters) is (step in span("save", "before_uncordon")), step

    walk(api, "rollback", watched())
    assert (STATE in api.labels, api.annotations) == (False, {ENABLED: "true"})


def test_a_rollback_that_an_older_release_left_at_verify_lifts_it_too(walk):
    api = OneNode("upgrade-failed", "gpu-operator")
    walk(api, "rollback", ["verify", "uncordon"])
    assert (api.setters, STATE in api.labels, json.loads(api.annotations[marks.RECORD])["cordoned"]) == (
        set(),
        False,
        False,
    )


@pytest.mark.parametrize(
    "api",
    [
        pytest.param(OneNode("upgrade-failed", "kubectl", annotations={WAS_CORDONED: "true"}), id="before-the-upgrade"),
        pytest.param(OneNode("upgrade-failed", "kubectl"), id="after-lifting-the-operators"),
        pytest.param(OneNode("upgrade-done", "kubectl", labelled_by="kubectl-label"), id="with-a-label-set-by-hand"),
    ],
)
def test_a_rollback_keeps_an_administrators_cordon(walk, api):
    walk(api, "rollback", span("save", "done"))
    assert (api.setters, STATE in api.labels, api.annotations) == ({"kubectl"}, False, {ENABLED: "true"})


def test_a_migration_forgets_a_stale_upgrade_before_the_driver_pod_comes(walk):
    api = OneNode("upgrade-failed", None)
    walk(api, "migrate", span("save", "prove"))
    assert (api.setters, STATE in api.labels) == ({"gpufleet"}, False)


def test_the_upgrade_is_left_alone_while_the_node_can_still_be_restored(walk):
    api = OneNode("upgrade-failed", "gpu-operator")
    walk(api, "rollback", span("save", "release"))
    assert (api.setters, api.labels[STATE]) == ({"gpu-operator"}, "upgrade-failed")


@pytest.fixture
def upgrading(fleet):
    """Two migrated nodes, of which the first has the driver pod of a new template."""
    fleet.operator(driver=True, toolkit=True)
    for host in "ab":
        fleet.join(host)
        ModelNode(fleet, host).run("migrate")
    app = "nvidia-driver-daemonset"
    fleet.state.daemon_sets.append(DaemonSet(f"x/{app}", {}, [], 2, "2"))

    def upgrading(state, container):
        fleet.node("a").labels[STATE], fleet.node("b").labels[STATE] = state, "upgrade-required"
        trouble = f"Container nvidia-driver-ctr is {container}."
        fleet.state.operands.append(Operand("node-a", "x/pod", app, False, trouble, "driver:1", f"x/{app}", "2"))
        return fleet.plan("rollback")

    return upgrading


@pytest.mark.parametrize(
    ("state", "container"), [("pod-restart-required", "ImagePullBackOff"), ("upgrade-failed", "CrashLoopBackOff")]
)
def test_a_rollback_is_allowed_from_an_upgrade_that_cannot_end_and_names_the_next_node(
    fleet, upgrading, state, container
):
    fleet.node("a").labels[f"{DEPLOY}device-plugin"] = "paused-for-driver-upgrade"
    plan = upgrading(state, container)
    assert (plan.refused, [each.message for each in plan.warnings if "node-b" in each.message] != []) == ({}, True)


def test_the_plan_of_a_rollback_says_that_it_ends_the_operators_upgrade(upgrading):
    lines = [line for line in upgrading("upgrade-failed", "CrashLoopBackOff").lines if "lift the cordon" in line]
    assert [line.partition("(")[2].partition(")")[0] for line in lines] == ["upgrade-failed", "upgrade-required"]


def test_a_rollback_waits_for_an_upgrade_that_is_under_way(upgrading):
    refused = upgrading("pod-restart-required", "running").refused
    assert {host: findings[0].code for host, findings in refused.items()} == dict.fromkeys("ab", "operator_upgrading")


def test_that_refusal_names_the_driver_pods_trouble_and_how_to_undo_the_change(upgrading):
    (finding,) = upgrading("pod-restart-required", "CreateContainerConfigError").refused["a"]
    assert "Pod x/pod is not Ready. Container nvidia-driver-ctr is CreateContainerConfigError." in finding.message
    assert "gpufleet.nvidia.handoff" in finding.remedy


def test_audit_only_warns_of_the_label_that_an_older_rollback_left():
    fleet = ServedFleet()
    node = fleet.serve("a")
    node.labels.update({STATE: "upgrade-failed", f"{DEPLOY}driver": "false"})
    fleet.change(nodes=[replace(node, cordoned=True)])
    found = {each["code"]: each for each in fleet.report()["nodes"]["a"]["findings"]}
    assert {code: each["severity"] for code, each in found.items()} == dict.fromkeys(
        ("upgrade_state_stale", "node_cordoned"), "warning"
    )
    assert f"kubectl label node node-a {STATE}-" in found["upgrade_state_stale"]["remedy"]
