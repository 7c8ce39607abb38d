"""Test pods from their manifests to their findings, on an invented cluster."""

import json
import random
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import room
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import find_denials, run_pods
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.pulling import Image, pull_faults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.trial import Subject, pod_faults
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.support.api_server import GPU, ApiServer, ended, node, pod
from tests.support.handoff import Fleet

FORBIDDEN = 'Error from server (Forbidden): {}: pods "p" is forbidden: '
# In Kyverno's layout. It does not name the pod.
WEBHOOK = """Error from server: {}: admission webhook "validate.example" denied the request:

resource was blocked due to the following policies

trusted-registries:
  only-ours: 'validation error: images must come from mirror.example'
"""


class Cluster(Fleet):
    def __init__(self, monkeypatch) -> None:
        super().__init__()
        self.server = ApiServer(monkeypatch)
        self.subjects = {}

    def join(self, name, driver="580.95.05", **allocatable):
        self.server.objects.append(node(f"node-{name}", **allocatable))
        self.subjects[name] = Subject(self.add(name), driver)
        self.subjects[name].node.allocatable[GPU] = 1

    def faults(self, dry_run=False, **variables):
        stack, __, desired = read_handoff_settings(
            {f"operator_handoff_{key}": value for key, value in variables.items()}
        )
        return pod_faults(self.subjects, self.state, self, stack, desired, dry_run=dry_run)

    def run_pods(self, objects, selector, timeout):
        return run_pods(self.server.kubectl, objects, selector, timeout)

    def dry_run_pods(self, objects):
        return find_denials(self.server.kubectl, objects)


@pytest.fixture
def cluster(monkeypatch):
    invented = Cluster(monkeypatch)
    invented.join("a")
    yield invented
    assert not [each for each in invented.server.objects if each["metadata"]["name"].startswith("gpufleet")]


def amounts(item, part):
    return [each["resources"][part] for each in item["spec"]["containers"]]


def compute_quota(item):
    if not all({"cpu", "memory"} <= set(each) for part in ("requests", "limits") for each in amounts(item, part)):
        return f"{FORBIDDEN}failed quota: compute: must specify limits.cpu"
    return None


@pytest.mark.parametrize("variables", [{}, {"verify_image": "mine:1"}])
def test_both_kinds_of_pod_run_under_a_quota_on_cpu_and_memory(cluster, variables):
    cluster.server.admit = compute_quota
    assert cluster.faults(**variables) == {}
    assert pull_faults({"a": Image("node-a", "driver:1", ["toolkit:1"], [])}, cluster, "default", 60) == {}
    assert len(cluster.server.created) == 2


def test_the_users_own_test_gets_no_limits_where_none_are_demanded(cluster):
    assert cluster.faults(verify_image="pytorch:1") == {}
    assert amounts(cluster.server.created[0], "limits") == [{GPU: "1"}]


def test_a_limit_range_that_rejects_our_size_may_fill_in_its_own(cluster):
    too_small = f"{FORBIDDEN}minimum cpu usage per Container is 1"
    cluster.server.admit = lambda item: too_small if "cpu" in amounts(item, "requests")[0] else None
    assert (cluster.faults(), len(cluster.server.created)) == ({}, 1)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_denial_has_its_own_code_and_its_whole_text_and_only_for_its_node(cluster, dry_run):
    cluster.join("b")
    cluster.join("c")
    invalid = 'Error from server (Invalid): {}: pods "p" is invalid: no, token=s3cret'
    cluster.server.admit = lambda item: (
        WEBHOOK if "node-a" in json.dumps(item) else invalid if "node-c" in json.dumps(item) else None
    )
    faults = cluster.faults(dry_run)
    assert {key: fault.code for key, fault in faults.items()} == {"a": "pod_denied", "c": "pod_denied"}
    assert 'test pod: admission webhook "validate.example" denied' in faults["a"].message
    assert "trusted-registries: only-ours: 'validation error: images must come from" in faults["a"].message
    assert faults["c"].message.endswith("is invalid: no, token=********.")
    assert len(cluster.server.created) == (0 if dry_run else 1)


def test_a_denied_pulling_pod_is_not_blamed_on_the_image(cluster):
    cluster.server.admit = lambda __: 'The pods "p" is invalid: : ValidatingAdmissionPolicy denied request: no'
    assert pull_faults({"a": Image("node-a", "driver:1", [], [])}, cluster, "default", 60)["a"].code == "pod_denied"


@pytest.mark.parametrize(
    "error",
    [
        "The connection to the server cluster.example:6443 was refused - did you specify the right host or port?",
        "Error from server: {}: etcdserver: request timed out",
        'Error from server (InternalError): {}: Internal error occurred: failed calling webhook "w": EOF',
    ],
)
def test_an_outage_is_no_denial(cluster, error):
    cluster.server.admit = lambda __: error
    with pytest.raises(Refusal, match="cluster_unreachable") as refused:
        cluster.faults()
    assert error[-20:] in str(refused.value)


@pytest.mark.parametrize(("most", "denied"), [(1, 0), (0, 40)])
def test_pods_that_a_quota_does_not_let_run_together_take_it_in_rounds(cluster, most, denied):
    for number in range(39):
        cluster.join(f"b{number}")
    server = cluster.server
    server.admit = lambda __: f"{FORBIDDEN}exceeded quota: gpus" if len(server.of_kind("pods")) >= most else None
    assert [fault.code for fault in cluster.faults().values()] == ["pod_denied"] * denied
    assert len(server.created) == 40 - denied


def test_waiting_for_a_full_quota_lists_no_pods(cluster):
    cluster.join("b")
    cluster.server.admit = lambda __: f"{FORBIDDEN}exceeded quota: gpus"
    assert [fault.code for fault in cluster.faults().values()] == ["pod_denied"] * 2
    assert [command for command in cluster.server.commands if "get" in command] == []


@pytest.mark.parametrize(("code", "found"), [(0, []), (1, ["test_pod_failed"])])
def test_an_injected_sidecar_that_never_ends_is_not_waited_for(cluster, code, found):
    sidecar = {"name": "a-proxy", "ready": True, "imageID": "y", "state": {"running": {}}}
    cluster.server.start = lambda __: {"phase": "Running", "containerStatuses": [sidecar, ended("gpu", code)]}
    faults = list(cluster.faults().values())
    assert ([fault.code for fault in faults], cluster.server.now) == (found, 0)
    assert all("said by gpu" in fault.message for fault in faults)


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("status", [{}, {"phase": "Pending", "nominatedNodeName": "node-a"}])
def test_no_pod_is_started_where_it_could_only_run_by_preempting(cluster, others, status):
    for number in range(others):
        cluster.join(f"b{number}")
    holder = pod("spot-1", "" if status else "node-a", wants={GPU: "1"}, priority=-10)
    holder["status"].update(status)
    cluster.server.objects.append(holder)
    assert {key: fault.code for key, fault in cluster.faults().items()} == {"a": "gpus_busy"}
    assert len(cluster.server.created) == others


def test_a_gpu_that_is_given_back_in_a_moment_is_used(cluster):
    holder = pod("job-1", "node-a", wants={GPU: "1"})
    cluster.server.objects.append(holder)
    cluster.server.tick = lambda: holder["status"].update(phase="Succeeded")
    assert (cluster.faults(), len(cluster.server.created)) == ({}, 1)


def test_a_node_whose_cpus_are_all_requested_is_still_tested_unless_requests_are_demanded(cluster):
    cluster.server.objects.append(pod("spot-1", "node-a", wants={"cpu": "8000m"}, priority=-10))
    assert cluster.faults() == {}
    assert amounts(cluster.server.created.pop(), "requests") == [{GPU: "1"}]
    cluster.server.admit = compute_quota
    assert ("no free cpu" in cluster.faults()["a"].message, cluster.server.created) == (True, [])


@pytest.mark.parametrize(
    ("driver", "variables", "relaxed"),
    [
        ("525.147.05", {}, True),
        ("550.163.01", {}, True),
        ("550.163.01", {"verify_image": "mine:1"}, False),
        # It runs the sample only through the image's compatibility libraries.
        ("470.256.02", {}, False),
        ("580.95.05", {}, False),
    ],
)
def test_an_older_driver_of_cuda_12_runs_the_sample_with_its_own_libraries(cluster, driver, variables, relaxed):
    cluster.subjects["a"] = cluster.subjects["a"]._replace(driver_version=driver)
    cluster.faults(**variables)
    text = json.dumps(cluster.server.created)
    assert ("NVIDIA_DISABLE_REQUIRE" in text, "/usr/local/cuda/compat" in text) == (relaxed, relaxed)


@pytest.mark.parametrize(
    ("served", "request_"),
    [
        (["v1beta1"], {"deviceClassName": "gpu.nvidia.com"}),
        (["v1beta1", "v1beta2"], {"exactly": {"deviceClassName": "gpu.nvidia.com"}}),
        (["v1beta2", "v1"], {"exactly": {"deviceClassName": "gpu.nvidia.com"}}),
    ],
)
def test_the_claim_is_written_in_the_newest_version_that_the_cluster_serves(cluster, served, request_):
    cluster.state = replace(cluster.state, api_versions=[f"resource.k8s.io/{version}" for version in served])
    cluster.subjects["a"].node.dra_devices.append("gpu")
    assert cluster.faults() == {}
    claim = cluster.server.created[0]
    assert claim["apiVersion"] == cluster.state.api_versions[-1]
    assert claim["spec"]["devices"]["requests"] == [{"name": "gpu", **request_}]


@pytest.mark.parametrize(
    ("text", "units"), [("100m", 0.1), ("1.5", 1.5), ("2k", 2000), ("1Gi", 2**30), ("12e6", 12e6), ("1E", 1e18)]
)
def test_quantities_are_read_in_all_of_their_forms(text, units):
    assert room.thousandths({"x": text})["x"] == units * 1000


def test_a_pod_takes_the_most_that_it_runs_at_any_one_time():
    rng = random.Random(4)
    for __ in range(200):
        inits = [(rng.randrange(9), rng.random() < 0.5) for __ in range(rng.randrange(4))]
        main = rng.randrange(9)
        containers = [
            {"resources": {"requests": {"cpu": str(cpu)}}, **({"restartPolicy": "Always"} if stays else {})}
            for cpu, stays in inits
        ]
        moments = [
            cpu + sum(each for each, stays in inits[:at] if stays) for at, (cpu, __) in enumerate([*inits, (main, 0)])
        ]
        whole = pod("p-1", "n", wants={"cpu": str(main)}, initContainers=containers, overhead={"cpu": "1"})
        assert room.requests_of(whole)["cpu"] == (max(moments) + 1) * 1000
