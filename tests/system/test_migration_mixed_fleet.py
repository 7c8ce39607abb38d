"""A fleet of which one node is migrated and one keeps its own toolkit. Each test goes on from the one before."""

import json
import re

import pytest

from tests.lab import LabError, cluster
from tests.lab.commands import wait_for
from tests.support.fleet import REGISTRY, run
from tests.support.migration import (
    HOOK,
    NEW_BRANCH,
    PERMITTED,
    await_operators_hook,
    driver_owner,
    is_in_service,
    kube_node,
)

pytestmark = pytest.mark.slow
ONE = (*PERMITTED, "--limit=gpu1")
STATE = "nvidia.com/gpu-driver-upgrade-state"
POLICY = "/apis/nvidia.com/v1/clusterpolicies/cluster-policy"


@pytest.fixture(scope="module")
def handed_over(prepared):
    run(prepared, "handoff", REGISTRY)
    run(prepared, "verify")


@pytest.fixture
def other(lab, handed_over):
    """The node that is never part of a run."""
    yield lab.node("gpu2")
    print(lab.kubectl("get", "nodes,pods,events", "-A", "-o", "wide").stdout)


def test_a_node_that_cannot_take_the_hook_stops_the_run_before_the_values_change(lab, other):
    other.run("mkdir -p /usr/local/nvidia; mount -t tmpfs -o ro none /usr/local/nvidia")
    try:
        text = run(lab, "migrate", *ONE, rc=2).text
    finally:
        lab.kubectl("delete", "daemonset/gpufleet-cdi-hook", "-ngpu-operator", "--cascade=foreground", check=False)
        other.run("umount /usr/local/nvidia; rmdir /usr/local/nvidia")
    assert re.search(r"\[cdi_hook_unavailable\] Node worker-2 .*toolkit.installDir", text), text
    assert (cluster.get(POLICY)["spec"]["toolkit"]["enabled"], "GPU 0" in lab.run_gpu_pod(other)) == (False, True)


def test_a_node_outside_the_run_goes_on_starting_gpu_pods(lab, other):
    text = run(lab, "migrate", *ONE).text
    assert re.search(r"(?s)Running a test pod on Node worker-.*gpu1: +\d+ s: migrate drain", text), text
    assert re.search(r"device-plugin pod on Node.*worker-2", text), text
    await_operators_hook(other)
    assert ("GPU 0" in lab.run_gpu_pod(other), driver_owner(other)) == (True, "host")
    assert run(lab, "handoff", REGISTRY, NEW_BRANCH).changed == 0


def test_a_missing_hook_is_named_with_a_remedy_that_works(lab, other):
    """As release 1.0 left such a node."""
    lab.kubectl("delete", "daemonset/gpufleet-cdi-hook", "--namespace=gpu-operator")
    other.run("rm -r /usr/local/nvidia")
    with pytest.raises(LabError, match=f"{HOOK}: no such file"):
        lab.run_gpu_pod(other)
    for playbook in ("audit", "verify"):
        text = run(lab, playbook, "--limit=gpu2", rc=2).text
        assert re.search(rf"\[cdi_hook_missing\].*{HOOK}.*Run gpufleet.nvidia.site", text), text
    run(lab, "site", "--limit=gpu2")
    assert "GPU 0" in lab.run_gpu_pod(other)


def test_a_rollback_from_an_upgrade_to_a_missing_image_ends_in_service(lab, other):
    node, patch = lab.node("gpu1"), json.dumps({"spec": {"driver": {"version": "580.126.21"}}})
    lab.kubectl("patch", "clusterpolicy/cluster-policy", "--type=merge", f"--patch={patch}")
    pods = "/api/v1/namespaces/gpu-operator/pods?labelSelector=app=nvidia-driver-daemonset"
    wait_for("the failed pull", lambda: "ImagePull" in str(cluster.items(pods)), timeout=180)
    assert (kube_node(node)["metadata"]["labels"][STATE], is_in_service(node)) == ("pod-restart-required", False)

    run(lab, "rollback", *ONE)

    assert (is_in_service(node), STATE in kube_node(node)["metadata"]["labels"]) == (True, False)
    assert ("GPU 0" in lab.run_gpu_pod(node), driver_owner(node)) == (True, "host")
    assert node.run("ls -A /usr/local/nvidia/toolkit").stdout == "nvidia-cdi-hook\n"
    assert "0 broken" in run(lab, "audit").text
