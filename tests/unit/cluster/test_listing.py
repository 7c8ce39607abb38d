import io
import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import losses, pods
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.kubectl import Kubectl
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.listing import items_in
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.outlines import outlines_by_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from hypothesis import given
from hypothesis import strategies as st

from tests.support.machine import SERVER_QUESTION

TEXT = st.text('"items":[]{},\\ é\n', max_size=12)
OBJECTS = st.lists(st.dictionaries(st.just("items") | TEXT, TEXT | st.lists(st.integers())), max_size=5)


@given(OBJECTS, st.integers(1, 40), st.sampled_from([None, 2]))
def test_the_objects_are_the_same_wherever_the_chunks_end(objects, chunk, indent):
    text = json.dumps({"kind": "PodList", "metadata": {"resourceVersion": "7"}, "items": objects}, indent=indent)
    assert list(items_in(io.StringIO(text), chunk)) == objects


def test_an_object_comes_before_the_next_is_read():
    answer = io.StringIO(json.dumps({"items": [{"name": "x" * 100}] * 100}))
    next(items_in(answer, 64))
    assert answer.tell() < 200


@pytest.mark.parametrize("answer", ["", "<html>Log in</html>", '{"items": [{"a": 1}', '{"items": [{"a": 1}, {"b'])
def test_half_an_answer_is_never_taken_for_a_smaller_cluster(machine, answer):
    machine.answers[SERVER_QUESTION] = Completed(1)
    machine.answers["kubectl"] = Completed(0, answer)
    with pytest.raises(Refusal, match=r"cluster_unreachable.*kubectl get nodes.*no whole list"):
        list(Kubectl(machine, None, None).each("nodes"))


@pytest.mark.parametrize(
    ("server", "raw"), [("https://a:6443", True), ("https://a/", True), ("https://rancher/k8s/clusters/c-1", False)]
)
def test_no_raw_request_goes_to_a_server_with_a_path(machine, server, raw):
    machine.answers[SERVER_QUESTION] = Completed(0, server)
    machine.answers["kubectl"] = Completed(0, '{"items": [{"a": 1}]}')
    assert list(Kubectl(machine, None, None).each("pods", "team", "a=b")) == [{"a": 1}]
    assert ("--raw" in machine.commands[-1]) is raw


def test_an_outline_drains_like_its_pod_and_keeps_no_environment():
    def pod(name, phase="Running", volumes=(), **metadata):
        spec = {"nodeName": "n", "containers": [{"env": [{"value": "hunter2"}]}], "volumes": list(volumes)}
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        return {"metadata": {"namespace": "a", "name": name, **metadata}, "spec": spec, "status": status}

    owner = [{"kind": "DaemonSet", "name": "agent", "controller": True}]
    whole = [
        pod("static", annotations={"kubernetes.io/config.mirror": "1"}),
        pod("agent", ownerReferences=owner),
        pod("leaving", ownerReferences=[{**owner[0], "name": "old"}], deletionTimestamp="now"),
        pod("ended", "Succeeded"),
        pod("trial", labels={pods.TRIAL_LABEL: "1"}),
        pod("scratch", volumes=[{"emptyDir": {}}]),
    ]
    outlines = outlines_by_node(whole)["n"]
    assert losses.eviction_lines(outlines) == ["Evict pod a/scratch; its emptyDir data is deleted"]
    assert (pods.ready_daemon_sets(outlines), "hunter2" in str(outlines)) == (["a/agent"], False)
