"""What is checked before the operator replaces its driver pods, and after it has failed to."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_holders import GpuHolder, summarise_holder
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.policies import summarise_policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import Outcome
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import VerifySettings

from tests.support.handoff import FROM_OPERATOR
from tests.support.running_operator import STATE, OperatedFleet

from .test_rolls import NEW, OLD, PROXY, forbid, operated_fleet, text

SCRATCH = GpuHolder("team/training", "node-a", "ReplicaSet", local_data=True)


@pytest.fixture
def fleet():
    return operated_fleet()


def pulled(fleet, missing="no such image", **variables):
    seen = []

    def run_pods(objects, selector, timeout):
        seen.extend((pod["spec"]["nodeName"], each["image"]) for pod in objects for each in pod["spec"]["containers"])
        return {pod["metadata"]["name"]: Outcome("failed", "", missing not in str(pod)) for pod in objects}

    fleet.run_pods = run_pods
    fleet.planned(**variables)[1].refuse_unpullable(fleet, VerifySettings())
    return seen


def test_a_driver_that_cannot_be_pulled_is_refused_first(fleet):
    with pytest.raises(Refusal, match=r"driver_image_unavailable.*nvidia/driver:580\.126\.21-ubuntu24\.04"):
        pulled(fleet, "580.126.21", driver_version="580.126.21")


def test_nodes_outside_the_run_pull_too_and_an_unchanged_release_pulls_nothing(fleet):
    assert pulled(fleet) == []
    del fleet.members["b"]
    seen = pulled(fleet, registry="mirror.example", allow_partial=True)
    assert {node for node, __ in seen} == {"node-a", "node-b"}
    assert [image.removeprefix("mirror.example/nvidia/") for node, image in seen if node == "node-b"] == [
        f"driver:{OLD}-ubuntu24.04",
        "cloud-native/k8s-driver-manager:v0.12.0",
        "k8s/container-toolkit:v1.20.0",
        "gpu-operator:v26.7.0",
    ]


def test_a_new_node_pulls_its_first_driver_too():
    fleet = OperatedFleet()
    fleet.add("a", ("debian", "13"), **FROM_OPERATOR)
    with pytest.raises(Refusal, match=r"driver_image_unavailable.*-debian13"):
        pulled(fleet, "debian13")


def test_a_first_install_with_pull_secrets_tries_the_images_once_their_namespace_is_there():
    fleet, tried = OperatedFleet(), []
    fleet.add("a", **FROM_OPERATOR)

    def run_pods(pods, _selector, _timeout):
        tried.extend(pod["metadata"]["namespace"] for pod in pods)
        return {pod["metadata"]["name"]: Outcome("failed", "", pulled=False) for pod in pods}

    fleet.run_pods = run_pods
    plan, delivery = fleet.planned(pull_secrets=["key"])
    delivery.refuse_unpullable(fleet, VerifySettings())
    assert (tried, plan.changes["node-a"]["labels"]["nvidia.com/gpu.deploy.operands"]) == ([], "false")
    with pytest.raises(Refusal, match="driver_image_unavailable"):
        delivery.refuse_unpullable(fleet, VerifySettings(), is_delivered=True)
    fleet.planned()[1].refuse_unpullable(fleet, VerifySettings(), is_delivered=True)
    assert tried == ["gpu-operator"]


def deletion(**policy):
    return {"driver": {"upgradePolicy": policy}}


@pytest.mark.parametrize(
    ("holder", "values", "code"),
    [
        (SCRATCH, {}, "pod_local_data"),
        (SCRATCH, deletion(gpuPodDeletion={"force": True}), "pod_local_data"),
        (SCRATCH, deletion(gpuPodDeletion={"deleteEmptyDir": True}), None),
        (SCRATCH, deletion(drain={"enable": True, "deleteEmptyDir": True}), None),
        (SCRATCH, deletion(drain={"deleteEmptyDir": True}), "pod_local_data"),
        (replace(SCRATCH, local_data=False), {}, None),
        (replace(SCRATCH, local_data=False, controller=""), {}, "pod_unmanaged"),
        (replace(SCRATCH, local_data=False, controller=""), deletion(gpuPodDeletion={"force": True}), None),
        (replace(SCRATCH, local_data=False, controller="DaemonSet"), {}, "pod_not_evictable"),
        (replace(SCRATCH, node="node-own"), {}, None),
        (replace(SCRATCH, by_claim=True), {}, None),
    ],
)
def test_a_gpu_pod_on_which_the_upgrade_would_fail_is_named_first(fleet, holder, values, code):
    fleet.holders = [holder]
    if code is None:
        assert fleet.plan(driver_version=NEW, values=values).deliver
    else:
        with pytest.raises(Refusal, match=rf"^\[{code}\] GPU pod team/training on Node node-a"):
            fleet.plan(driver_version=NEW, values=values)


def test_the_operators_upgrade_ends_a_job_only_when_allowed(fleet):
    fleet.holders = [replace(SCRATCH, local_data=False, must_finish=True)]
    with pytest.raises(Refusal, match=r"pod_must_finish.*team/training on Node node-a"):
        fleet.plan(driver_version=NEW)
    fleet.members.update({host: replace(member, evict_jobs=True) for host, member in fleet.members.items()})
    assert fleet.plan(driver_version=NEW).deliver


def test_without_permission_that_pod_is_named_beside_it(fleet):
    fleet.holders = [SCRATCH]
    forbid(fleet)
    assert [each.code for each in fleet.plan(driver_version=NEW).findings] == ["restart_pending", "pod_local_data"]


def test_from_26_7_a_toleration_evicts_no_pod(fleet):
    fleet.holders = [SCRATCH]
    assert "evicts no pod" in text(fleet.plan(tolerated_taints=["team=a:NoSchedule"]))
    fleet.holders = []
    fleet.install(chart_version="26.3")
    fleet.holders = [SCRATCH]
    with pytest.raises(Refusal, match="pod_local_data"):
        fleet.plan(tolerated_taints=["team=a:NoSchedule"])


@pytest.mark.parametrize(("seconds", "awaited"), [(0, "app=job"), (60, "")])
def test_pods_that_the_operator_lets_finish_are_left_out(fleet, seconds, awaited):
    waiting = {"podSelector": "app=job", "timeoutSeconds": seconds}
    fleet.plan(driver_version=NEW, values=deletion(waitForCompletion=waiting))
    assert fleet.awaited == awaited


@pytest.mark.parametrize(
    ("limits", "holds"),
    [
        ({"nvidia.com/gpu.shared": "1"}, True),
        ({"nvidia.com/mig-1g.5gb": "1"}, True),
        ({"nvidia.com/hostdev": "1"}, False),
    ],
)
def test_the_operator_evicts_only_pods_with_gpus(limits, holds):
    spec = {"nodeName": "node-a", "containers": [{"resources": {"limits": limits}}], "volumes": [{"emptyDir": {}}]}
    pod = {"metadata": {"namespace": "team", "name": "training"}, "spec": spec}
    assert summarise_holder(pod) == (replace(SCRATCH, controller="") if holds else None)


def test_the_snapshot_of_a_cluster_policy_holds_no_password():
    assert "hunter2" not in str(summarise_policy({"spec": {"driver": {"env": PROXY, "args": ["hunter2"]}}}))


@pytest.fixture
def failed(fleet):
    """The upgrade has failed at a pod on the first node, and the second waits."""
    fleet.plan(driver_version=NEW)
    fleet.configure()
    fleet.change_template()
    fleet.node("a").labels[STATE], fleet.node("b").labels[STATE] = "upgrade-failed", "upgrade-required"
    fleet.holders = [SCRATCH]
    return fleet


def test_going_back_to_the_running_driver_is_not_refused_for_the_pod_that_stopped_the_upgrade(failed):
    plan = failed.plan(driver_version=OLD)
    assert (plan.deliver, plan.watch.retries, plan.watch.nodes) == (True, {}, {"driver": ["node-a", "node-b"]})


def test_a_failed_upgrade_is_started_again_once_it_can_succeed(failed):
    with pytest.raises(Refusal, match="team/training"):
        failed.plan(driver_version=NEW)
    failed.holders = []
    plan = failed.plan(driver_version=NEW)
    assert (plan.deliver, plan.watch.generations) == (False, {})
    assert plan.watch.retries == {"node-a": {"labels": {STATE: "upgrade-required"}}}
    assert plan.watch.nodes == {"driver": ["node-a", "node-b"]}


def test_without_permission_a_failed_upgrade_is_only_reported(failed):
    forbid(failed)
    plan = failed.plan(driver_version=NEW)
    assert (plan.lines, [(each.code, each.severity) for each in plan.findings]) == (
        [],
        [("operator_upgrading", "warning")],
    )


def test_a_node_whose_new_driver_crashes_gets_the_next_one(failed):
    failed.holders = []
    failed.change_pod("a", ready=False, generation="2", image=f"nvcr.io/nvidia/driver:{NEW}-ubuntu24.04")
    assert list(failed.plan(driver_version=OLD).watch.retries) == ["node-a"]
