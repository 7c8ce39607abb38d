"""The decisions alone, on invented objects. tests/system runs the same code against a real API server."""

import json
from contextlib import nullcontext

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import losses, pods
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.cordon import ANNOTATION, our_purpose
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain import drain, wait_until_ready
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.kubectl import Kubectl
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.matching import match_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.nodes import summarise_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.support.machine import SERVER_QUESTION
from tests.support.rollout_plan import checked, downtime, refusals

RULES = losses.DrainRules(force=False, delete_emptydir_data=True)


def node(name, boot_id, ready="True"):
    status = {"nodeInfo": {"bootID": boot_id, "machineID": "m"}, "conditions": [{"type": "Ready", "status": ready}]}
    return {"metadata": {"name": name}, "status": status}


def matched(nodes, boot_id):
    return match_node([summarise_node(each, []) for each in nodes], boot_id, "m").name


def pod(name, owner="ReplicaSet", phase="Running", volumes=(), **metadata):
    owners = [{"kind": owner, "name": "o", "controller": True}] if owner else []
    return {
        "metadata": {"namespace": "ml", "name": name, "uid": name, "ownerReferences": owners, **metadata},
        "spec": {"nodeName": "n1", "volumes": list(volumes), "containers": []},
        "status": {"phase": phase},
    }


def cluster(machine, nodes=(), present=()):
    machine.answers[SERVER_QUESTION] = Completed(0, "https://cluster.example:6443")
    for kind, items in (("nodes", nodes), ("pods", present)):
        machine.answers[f"kubectl get --raw /api/v1/{kind}"] = Completed(0, json.dumps({"items": list(items)}))
    for command, items in (
        ("pods --all-namespaces --field-selector=spec.nodeName=n1", present),
        ("poddisruptionbudgets --all-namespaces", []),
    ):
        machine.answers[f"kubectl get {command} --chunk-size=0 --output=json"] = Completed(
            0, json.dumps({"items": list(items)})
        )
    machine.answers["kubectl"] = Completed(0, "node/n1 drained")
    return Kubectl(machine, None, None)


def test_clones_are_told_apart_by_boot_id():
    assert matched([node("n1", "b1"), node("n2", "b2")], "b2") == "n2"


def test_the_machine_id_matches_only_a_node_that_no_other_machine_is_running():
    assert matched([node("n1", "old", ready="Unknown")], "new") == "n1"
    with pytest.raises(Refusal, match="node_not_matched"):
        matched([node("n1", "other")], "new")


def test_the_plan_says_whose_data_goes_in_three_calls_for_any_fleet(machine):
    present = [
        pod("train", volumes=[{"emptyDir": {"medium": "Memory"}}]),
        pod("plugin", owner="DaemonSet"),
        pod("done", owner=None, phase="Succeeded"),
        pod("etcd", owner="Node", annotations={"kubernetes.io/config.mirror": "x"}),
    ]
    hosts = {f"h{number}": downtime(f"b{number}", rules=RULES) for number in range(50)}
    cluster(machine, [node(f"n{number}", f"b{number}") for number in range(1, 50)], present)
    found = checked(machine, **hosts)
    assert found.lines["h1"] == ["Drain Node n1", "  Evict pod ml/train; its emptyDir data is deleted"]
    assert refusals(found, "h0") == ["node_not_matched"]
    assert [command[1] for command in machine.commands] == ["config", "get", "get", "get"]


def test_kubectls_success_is_not_believed_while_a_pod_remains(machine):
    kubectl = cluster(machine, present=[pod("slow", deletionTimestamp="now")])
    with pytest.raises(Refusal, match=r"drain_blocked.*ml/slow is still terminating"):
        drain(kubectl, "n1", RULES, 0.05)
    assert ["kubectl", "drain"] in [argv[:2] for argv in machine.commands]


@pytest.mark.parametrize(("label", "awaited"), [("true", True), ("paused-for-mig-change", True), ("false", False)])
def test_a_daemon_set_is_awaited_only_while_it_selects_the_node(machine, label, awaited):
    labelled = node("n1", "b1")
    labelled["metadata"]["labels"] = {"capable": label}
    daemon_set = {"spec": {"template": {"spec": {"nodeSelector": {"capable": "true"}}}}}
    for command, answer in (("node n1", labelled), ("daemonset mps --namespace=ml --ignore-not-found", daemon_set)):
        machine.answers[f"kubectl get {command} --output=json"] = Completed(0, json.dumps(answer))
    with pytest.raises(Refusal, match="ml/mps has no Ready pod") if awaited else nullcontext():
        wait_until_ready(cluster(machine), "n1", "b1", ["ml/mps"], 0)


def test_a_deleted_daemon_set_is_not_awaited(machine):
    machine.answers["kubectl get node n1 --output=json"] = Completed(0, json.dumps(node("n1", "b1")))
    lookup = "kubectl get daemonset gone --namespace=ml --ignore-not-found --output=json"
    machine.answers[lookup] = Completed(0)
    wait_until_ready(cluster(machine), "n1", "b1", ["ml/gone"], 0)
    assert machine.commands[-1] == lookup.split()


@pytest.mark.parametrize(
    ("selector", "covered"),
    [
        ({}, True),
        (None, False),
        ({"matchLabels": {"app": "b"}}, False),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": ["a"]}]}, True),
        ({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, False),
    ],
)
def test_which_budget_covers_a_pod(selector, covered):
    budget = {"metadata": {"namespace": "ml"}, "spec": {"selector": selector}}
    assert pods.covers(budget, pod("p", labels={"app": "a"})) is covered


@pytest.mark.parametrize(("layout", "found"), [("all-disabled", ["reboot_unsafe"]), ("all-3g.20gb", [])])
def test_only_the_operators_own_layout_comes_back_after_a_reboot(machine, layout, found):
    labelled = node("n1", "b1")
    labelled["metadata"]["labels"] = {"nvidia.com/mig.config": layout, "nvidia.com/gpu.deploy.mig-manager": "true"}
    cluster(machine, [labelled])
    assert refusals(checked(machine, h=downtime("b1", mig_at_risk={"3g.20gb": 2})), "h") == found


def test_a_missing_kubectl_is_one_clear_finding(machine):
    (finding,) = checked(machine, h=downtime("b1")).refused["h"]
    assert "kubectl is not installed" in finding.message


def cordoned(record, manager="gpufleet"):
    fields = [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
    metadata = {"name": "n1", "annotations": {ANNOTATION: record}, "managedFields": fields}
    return {"metadata": metadata, "spec": {"unschedulable": True}}


def test_a_version_1_cordon_record_is_ours_unless_someone_cordoned_since():
    record = '{"version": 1, "purpose": "maintenance"}'
    assert (our_purpose(cordoned(record)), our_purpose(cordoned(record, "kubectl"))) == ("maintenance", None)


@pytest.mark.parametrize(("record", "cause"), [('{"version": 2}', "format version 2"), ("[", "damaged")])
def test_a_newer_or_damaged_record_is_refused(record, cause):
    with pytest.raises(Refusal, match=f"record_unreadable.*{cause}"):
        our_purpose(cordoned(record))
