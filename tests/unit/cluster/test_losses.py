"""What a drain does not destroy, on invented pods."""

import json
import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import losses
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.checkpoint import (
    Checkpoint,
    Drain,
    pass_checkpoint,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.drain import drain
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.losses import DrainRules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.outlines import outlines_by_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.support.rollout_plan import checked, downtime

from .test_cluster import cluster, node

SAFE, KARPENTER = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
DISK, MEMORY = {"name": "work", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}


def pod(name="p", owner="ReplicaSet", gpu=False, annotations=(), on="n1", phase="Running", **spec):
    owners = [{"kind": owner, "name": "o", "controller": True}] if owner else []
    containers = [{"resources": {"limits": {"nvidia.com/gpu": "1"} if gpu else {}}}]
    metadata = {"namespace": "ml", "name": name, "uid": name, "ownerReferences": owners}
    return {
        "metadata": {**metadata, "annotations": dict(annotations)},
        "spec": {"nodeName": on, "containers": containers, **spec},
        "status": {"phase": phase},
    }


def verdict(present, **rules):
    try:
        losses.refuse_losses("n1", present, DrainRules(**rules))
    except Refusal as refusal:
        return [finding.code for finding in refusal.findings]
    return []


@pytest.mark.parametrize(
    "kept",
    [
        pod(owner="Job", gpu=True, restartPolicy="Never"),
        pod(owner="PyTorchJob", gpu=True, restartPolicy="Always"),
        pod(owner="Workflow", gpu=True, restartPolicy="Never"),
        pod(owner="Job", restartPolicy="OnFailure", resourceClaims=[{"name": "gpu"}]),
        pod(annotations={SAFE: "false"}),
        pod(annotations={KARPENTER: "true"}),
        pod(owner=None, annotations={KARPENTER: "4h"}),
    ],
)
def test_work_that_must_finish_is_evicted_only_when_allowed(kept):
    assert verdict([kept], force=True, delete_emptydir_data=True) == ["pod_must_finish"]
    assert verdict([kept], force=True, evict_jobs=True) == []


@pytest.mark.parametrize(
    "evicted",
    [
        pod(gpu=True),
        pod(owner="Job", restartPolicy="Never"),
        pod(owner="Job", gpu=True, restartPolicy="Never", phase="Succeeded", volumes=[DISK]),
        pod(owner="DaemonSet", annotations={SAFE: "false"}, volumes=[DISK]),
        pod(annotations={KARPENTER: "false"}),
        pod(volumes=[MEMORY, {"name": "pages", "emptyDir": {"medium": "HugePages-2Mi"}}]),
        pod(volumes=[DISK], annotations={SAFE: "true"}),
        pod(volumes=[DISK, MEMORY], annotations={f"{SAFE}-local-volumes": "tmp, work"}),
    ],
)
def test_pods_with_nothing_to_lose_do_not_stop_a_drain(evicted):
    assert verdict([evicted]) == []


def test_data_on_disk_and_a_bare_pod_each_need_their_own_permission():
    present = [pod(owner=None, volumes=[DISK, {**DISK, "name": "tmp"}], annotations={f"{SAFE}-local-volumes": "tmp"})]
    assert verdict(present, evict_jobs=True) == ["pod_unmanaged", "pod_local_data"]
    assert verdict(present, force=True) == ["pod_local_data"]
    assert verdict(present, delete_emptydir_data=True) == ["pod_unmanaged"]


def test_an_outline_is_judged_as_its_pod():
    chance = random.Random(12)
    marks = [(SAFE, "true"), (SAFE, "false"), (KARPENTER, "true"), (f"{SAFE}-local-volumes", "work")]
    for __ in range(300):
        whole = pod(
            owner=chance.choice([None, "Job", "ReplicaSet", "DaemonSet", "TaskRun"]),
            gpu=chance.random() < 0.5,
            annotations=chance.sample(marks, chance.randrange(2)),
            restartPolicy=chance.choice(["Always", "Never"]),
            volumes=chance.sample([DISK, MEMORY, {"name": "c", "configMap": {}}], chance.randrange(3)),
        )
        assert verdict(outlines_by_node([whole])["n1"]) == verdict([whole])


def checked_hosts(machine, present, request=None):
    cluster(machine, [node(f"n{number}", f"b{number}") for number in (1, 2, 3)], present)
    return checked(machine, **{f"h{number}": downtime(f"b{number}", request=request) for number in (1, 2, 3)})


JOB = pod("train", owner="Job", gpu=True, restartPolicy="Never", volumes=[DISK])


def test_a_node_with_a_job_is_skipped_whatever_else_is_on_it(machine):
    found = checked_hosts(machine, [JOB, pod("bare", owner=None), pod("web", on="n2")])
    assert (found.skipped_for, found.refused) == ({"h1": ["ml/train"]}, {})
    assert found.lines["h2"] == ["Drain Node n2", "  Evict pod ml/web"]


def test_a_drain_that_may_not_be_skipped_is_refused_instead(machine):
    found = checked_hosts(machine, [JOB, pod("web", on="n2")], request="drained")
    [finding] = found.refused["h1"]
    assert (finding.code, finding.severity, list(found.refused)) == ("pod_must_finish", "error", ["h1"])


def test_one_refusal_names_the_data_of_every_node(machine):
    with pytest.raises(Refusal, match="ml/a on Node n1; ml/b on Node n3") as refused:
        checked_hosts(machine, [pod("a", volumes=[DISK]), pod("b", volumes=[DISK], on="n3")])
    assert len(refused.value.findings) == 1


def test_a_job_that_lands_just_before_the_cordon_is_not_evicted(machine):
    kubectl, cordoned = (
        cluster(machine, present=[JOB, pod("web")]),
        {**node("n1", "b1"), "spec": {"unschedulable": True}},
    )
    machine.answers["kubectl get node n1 --show-managed-fields --output=json"] = Completed(0, json.dumps(cordoned))
    passed = pass_checkpoint(kubectl, Checkpoint("n1", drain=Drain(DrainRules(), 1, may_skip=True)), None, None)
    assert (passed.changed, passed.skipped_for) == (False, ["ml/train"])
    with pytest.raises(Refusal, match="pod_must_finish"):
        drain(kubectl, "n1", DrainRules(), 1)
    assert "drain" not in [argv[1] for argv in machine.commands]
