"""The levels on an invented cluster, whose pods run their real commands over the lab's stand-ins."""

import json
import os
import subprocess
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.gpu_pods import observe_gpu_pods
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster.trial_pods import run_pods
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.codes.cluster import CLUSTER_UNREACHABLE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._acceptance.levels import Bench, accept
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._acceptance.one_node import level_fault
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._acceptance.peers import ANNOTATION
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._acceptance.verdict import Applicant
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._handoff.proof import proof_table, prove
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._settings.handoff import read_handoff_settings

from tests.lab.layout import FILES
from tests.support.api_server import GPU, ApiServer, ended, node, pod
from tests.support.handoff import Fleet, details
from tests.support.machine import A100


class Server(ApiServer):
    """Each Node has a folder, with the files that the stand-ins read."""

    def __init__(self, monkeypatch, folder) -> None:
        super().__init__(monkeypatch)
        self.folder, self.logs, self.most_at_once = folder, {}, 0
        programs = {
            "dcgmi": (FILES / "workloads/dcgmi").read_text(),
            "all_reduce_perf_mpi": (FILES / "workloads/all_reduce_perf").read_text(),
            "nvidia-smi": '#!/bin/sh\necho "[N/A]"; cat "$LAB_ROOT/run/lab/nvml/used" 2>/dev/null || echo 3',
        }
        for name, text in programs.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)

    def write(self, name, path, text="") -> None:
        file = self.folder / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def start(self, item):
        self.most_at_once = max(self.most_at_once, 1 + len(self.ours()))
        (container,) = item["spec"]["containers"]
        if "command" not in container:
            return super().start(item)
        (term,) = next(iter(item["spec"]["affinity"]["nodeAffinity"].values()))["nodeSelectorTerms"]
        root = self.folder / term["matchFields"][0]["values"][0]
        env = {"PATH": f"{self.folder}:{os.defpath}", "LAB_ROOT": str(root)}
        done = subprocess.run(container["command"], env=env, capture_output=True, text=True, check=False)
        self.logs[item["metadata"]["name"]] = done.stdout + done.stderr
        phase = "Failed" if done.returncode else "Succeeded"
        return {"phase": phase, "containerStatuses": [ended(container["name"], done.returncode)]}

    def ours(self):
        return [each for each in self.objects if each["metadata"]["name"].startswith("gpufleet")]

    def _logs(self, options, name):
        return Completed(0, self.logs[name])


class Cluster(Fleet):
    def __init__(self, server) -> None:
        super().__init__()
        self.server, self.said, self.only = server, [], None
        self.runs("device_plugin")

    def join(self, host, gpus=2, offers=None, card=A100, labels=(), cordoned=False, **faults):
        name, offers = f"node-{host}", offers or {GPU: gpus}
        self.add(host, labels=labels, device_ids=[card] * gpus).allocatable.update(offers)
        self.state.nodes[-1] = replace(self.state.nodes[-1], cordoned=cordoned)
        self.server.objects.append(node(name, **{key: str(count) for key, count in offers.items()}))
        rows = [f"{minor}|bus|NVIDIA RTX A6000|uuid|49140|Enabled|N/A|\n" for minor in range(gpus)]
        for file, text in {"gpus": "".join(rows), "version": "580.95.05", **faults}.items():
            self.server.write(name, f"run/lab/nvml/{file.replace('_', '-')}", str(text))
        for minor in range(gpus):
            self.server.write(name, f"dev/nvidia{minor}")
        return self.state.nodes[-1]

    def verdicts(self, *hosts, at_once=1, **variables):
        stack, __, desired = settings(**variables)
        nodes = {each.name.removeprefix("node-"): each for each in self.state.nodes}
        applicants = {host: Applicant(self.members[host], nodes[host], desired) for host in hosts or self.members}
        return accept(applicants, Bench(self.state, self, stack, desired, self.said.append), at_once)

    def results(self, *hosts, **variables):
        return {
            host: (each.level, each.bandwidth, *(finding.code for finding in each.findings))
            for host, each in self.verdicts(*hosts, **variables).items()
        }

    def fault_alone(self, host, level, **variables):
        self.only, (stack, __, desired) = f"node-{host}", settings(verify_level="pod", **variables)
        return level_fault(level, host, self.members[host], self, stack, desired, self.said.append)

    def cluster(self):
        return replace(self.state, nodes=[each for each in self.state.nodes if self.only in (None, each.name)])

    def nodes(self):
        return self.state.nodes

    def gpu_pods(self):
        return observe_gpu_pods(self.server.kubectl)

    def run_pods(self, objects, selector, timeout):
        return run_pods(self.server.kubectl, objects, selector, timeout)

    def patch_nodes(self, patches):
        for each in self.state.nodes:
            for key, value in patches[each.name].annotations.items() if each.name in patches else ():
                each.annotations.pop(key, None)
                each.annotations.update({key: value} if value else {})


def settings(**variables):
    named = {"verify_level": "bandwidth", **variables}
    return read_handoff_settings({f"operator_handoff_{key}": value for key, value in named.items()})


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    invented = Cluster(Server(monkeypatch, tmp_path))
    yield invented
    assert invented.server.ours() == []


def containers(cluster):
    return [each["spec"]["containers"][0] for each in cluster.server.created if each["kind"] == "Pod"]


def test_each_node_comes_as_far_as_its_hardware_lets_it(cluster):
    cluster.join("good")
    cluster.join("also", load_bandwidth=195)
    cluster.join("slow", load_bandwidth=120)
    cluster.join("wrong", load_wrong_sums=1)
    cluster.join("card", load_bad_memory=1)
    cluster.join("no-ecc", load_ecc_off=1)
    cluster.join("single", gpus=1)
    cluster.join("other", card="2230", load_bandwidth=20)
    cluster.join("more", gpus=4, load_bandwidth=20)
    assert cluster.results() == {
        "good": ("bandwidth", 200),
        "also": ("bandwidth", 195),
        "slow": ("diagnostics", 120, "bandwidth_low"),
        "wrong": ("diagnostics", None, "all_reduce_wrong"),
        "card": ("pod", None, "diagnostics_failed"),
        "no-ecc": ("pod", None, "level_unchecked"),
        "single": ("diagnostics", None),
        "other": ("bandwidth", 20, "bandwidth_unjudged"),
        "more": ("bandwidth", 20, "bandwidth_unjudged"),
    }


@pytest.mark.parametrize(("level", "pods"), [("pod", []), ("diagnostics", ["diagnostics"])])
def test_a_level_runs_no_later_one(cluster, level, pods):
    cluster.join("a")
    assert cluster.results(verify_level=level) == {"a": (level, None)}
    assert ([each["name"] for each in containers(cluster)], bool(cluster.server.commands)) == (pods, bool(pods))


def test_a_migrations_proof_runs_only_the_test_pod_whatever_the_level(cluster):
    cluster.join("a")
    stack, __, desired = settings()
    assert prove(cluster.members, cluster, stack, desired, run_pods=True) == {"a": None}
    assert [each["name"] for each in containers(cluster)] == ["gpu"]


@pytest.mark.parametrize("others", [0, 1])
def test_a_node_with_one_gpu_in_use_gets_no_pod(cluster, others):
    cluster.join("a")
    for number in range(others):
        cluster.join(f"b{number}")
    cluster.server.objects.append(pod("spot-1", "node-a", wants={GPU: "1"}, priority=-10))
    assert cluster.results(verify_level="diagnostics")["a"] == ("pod", None, "gpus_busy")
    assert len(cluster.server.created) == others


def test_memory_that_a_process_outside_the_allocator_holds_is_left_to_it(cluster):
    cluster.join("a", used=9000)
    error = cluster.verdicts()["a"].error
    assert (error.code, "holds 9000 MiB" in error.message) == ("gpus_busy", True)
    assert "DCGM" not in "".join(cluster.server.logs.values())


@pytest.mark.parametrize(("cordoned", "at_once", "most"), [(0, 1, 1), (0, 2, 2), (3, 1, 4)])
def test_only_so_many_schedulable_nodes_are_kept_from_jobs_at_a_time(cluster, cordoned, at_once, most):
    for number in range(5):
        cluster.join(f"n{number}", cordoned=number < cordoned)
    assert set(cluster.results(at_once=at_once, verify_level="diagnostics").values()) == {("diagnostics", None)}
    assert (cluster.server.most_at_once, len(cluster.server.created)) == (most, 5)


def test_every_share_of_a_time_sliced_node_is_taken(cluster):
    cluster.join("a", offers={GPU: 0, f"{GPU}.shared": 8})
    cluster.verdicts()
    assert [each["resources"]["limits"][f"{GPU}.shared"] for each in containers(cluster)] == ["8", "8"]


def test_under_dra_the_claim_is_for_all_gpus(cluster):
    cluster.join("a").dra_devices.extend(["gpu", "gpu"])
    assert cluster.results(verify_level="diagnostics") == {"a": ("diagnostics", None)}
    (request,) = cluster.server.created[0]["spec"]["devices"]["requests"]
    assert request["exactly"] == {"deviceClassName": "gpu.nvidia.com", "allocationMode": "ExactCount", "count": 2}


def test_mig_mps_and_a_running_migration_are_not_checked(cluster):
    cluster.join("mig")
    cluster.members["mig"] = replace(cluster.members["mig"], details=details(_1g_5gb=7))
    cluster.join("mps", labels={"nvidia.com/device-plugin.config": "mps-4"})
    cluster.join("theirs", labels={"nvidia.com/mps.capable": "true"})
    cluster.join("moving").annotations["gpufleet.nvidia/migration"] = '{"step": "drain"}'
    assert (set(cluster.results().values()), cluster.server.created) == ({("pod", None, "level_unchecked")}, [])


@pytest.mark.parametrize(
    ("variables", "images"),
    [
        ({"registry": "mirror.example"}, ["mirror.example/nvidia/cloud-native/dcgm", "mirror.example/nvidia/pytorch"]),
        (
            {"registry": "mirror.example", "verify_diagnostics_image": "d:1", "verify_bandwidth_image": "b:1"},
            ["d", "b"],
        ),
    ],
)
def test_the_images_follow_the_registry_unless_they_are_named(cluster, variables, images):
    cluster.join("a")
    cluster.verdicts(**variables)
    assert [each["image"].partition(":")[0] for each in containers(cluster)] == images


@pytest.mark.parametrize(("program", "level"), [("dcgmi", "pod"), ("all_reduce_perf_mpi", "diagnostics")])
def test_an_image_without_the_program_is_no_hardware_fault(cluster, program, level):
    cluster.join("a")
    (cluster.server.folder / program).unlink()
    verdict = cluster.verdicts()["a"]
    assert (verdict.level, verdict.error.code) == (level, "level_unchecked")
    assert program.removesuffix("_mpi") in verdict.error.message


def test_a_pod_that_never_ends_is_removed_at_the_timeout(cluster):
    cluster.join("a")
    cluster.server.start = lambda __: {"phase": "Running"}
    assert "It is still Running" in cluster.verdicts(verify_level_timeout=600)["a"].error.message
    assert (600 < cluster.server.now < 620, cluster.server.created[0]["spec"]["activeDeadlineSeconds"]) == (True, 600)


def test_a_namespace_that_forbids_root_is_named(cluster):
    cluster.join("a")
    cluster.server.admit = lambda __: 'Error from server (Forbidden): {}: violates PodSecurity "restricted:latest"'
    error = cluster.verdicts()["a"].error
    assert (error.code, "violates PodSecurity" in error.message, "root" in error.remedy) == ("pod_denied", True, True)


def test_a_node_alone_is_compared_with_what_its_peers_have_kept(cluster):
    cluster.join("a")
    slow = cluster.join("b", cordoned=True, load_bandwidth=120)
    assert (cluster.fault_alone("b", "bandwidth"), ANNOTATION in slow.annotations) == (None, True)
    assert "bandwidth_unjudged" in cluster.said[-1]
    assert cluster.fault_alone("a", "bandwidth") is None
    assert "60% of its one peer" in cluster.fault_alone("b", "bandwidth").message
    assert ANNOTATION not in slow.annotations
    assert cluster.fault_alone("b", "diagnostics") is None
    assert cluster.fault_alone("b", "bandwidth", verify_bandwidth_image="other-nccl:1") is None
    assert cluster.fault_alone("a", "bandwidth", verify_min_bandwidth=250).code == "bandwidth_low"


def test_a_node_alone_must_pass_the_health_rules_first_and_waits_for_its_last_job(cluster):
    cluster.join("short", offers={GPU: 1})
    assert (cluster.fault_alone("short", "bandwidth").code, cluster.server.created) == ("gpu_count_mismatch", [])
    cluster.join("a", load_bad_memory=0)
    cluster.server.objects.append(ending := pod("job-1", "node-a", wants={GPU: "1"}))
    cluster.server.tick = lambda: cluster.server.now > 20 and ending["status"].update(phase="Succeeded")
    assert cluster.fault_alone("a", "diagnostics").code == "diagnostics_failed"


def test_this_runs_results_replace_those_that_are_kept(cluster):
    for host in "ab":
        cluster.join(host)
    cluster.verdicts()
    for host in "ab":
        cluster.server.write(f"node-{host}", "run/lab/nvml/load-bandwidth", "100")
    assert set(cluster.results().values()) == {("bandwidth", 100)}


@pytest.mark.parametrize("change", [{}, {"version": 2}, {"bandwidth": "9"}, {"bandwidth": float("nan")}, {"gpus": []}])
def test_a_record_of_version_1_is_a_peer_and_a_damaged_one_is_none(cluster, change):
    record = {"version": 1, "gpus": f"2 x {A100}", "image": "nccl:1", "bandwidth": 400.0, **change}
    cluster.join("a")
    cluster.join("b").annotations[ANNOTATION] = json.dumps(record)
    code = cluster.results("a", verify_bandwidth_image="nccl:1")["a"][-1]
    assert code == ("bandwidth_unjudged" if change else "bandwidth_low")


def test_an_account_that_may_not_patch_nodes_still_gets_its_result(cluster):
    def refuse(__):
        raise CLUSTER_UNREACHABLE.refusal("Node node-a cannot be patched.", "Grant it.")

    cluster.join("a")
    cluster.patch_nodes = refuse
    assert cluster.results(verify_min_bandwidth=100) == {"a": ("bandwidth", 200, "bandwidth_unrecorded")}


def test_the_table_has_the_level_and_the_bandwidth(cluster):
    cluster.join("a")
    cluster.join("b", load_bandwidth=120)
    cluster.join("c", load_ecc_off=1)
    verdicts = cluster.verdicts()
    faults = {host: each.error for host, each in verdicts.items()}
    assert proof_table(list(verdicts), cluster.members, faults, ran_pods=True, verdicts=verdicts) == [
        "NODE  GPUS  DRIVER     LEVEL        GB/S   RESULT",
        "a     2     580.95.05  bandwidth    200.0  passed",
        "b     2     580.95.05  diagnostics  120.0  bandwidth_low",
        "c     2     580.95.05  pod          -      not checked: level_unchecked",
    ]
