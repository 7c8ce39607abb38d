"""The levels of `verify`, on two nodes with the same two GPUs, which are time-sliced."""

import json
import re

import pytest

from tests.lab import hardware, load_faults
from tests.support.fleet import REGISTRY, RESTART, pod_spec, run, start

pytestmark = pytest.mark.slow
BANDWIDTH = "-eoperator_handoff_verify_level=bandwidth"


@pytest.fixture(scope="module")
def twins(lab):
    lab.node("gpu1").reset(cards=(hardware.RTX_A6000,) * 2)
    run(lab, "site", RESTART)
    run(lab, "handoff", "-eoperator_handoff_stack=device_plugin", "-eoperator_handoff_sharing=time_slicing", RESTART)
    return lab


@pytest.fixture
def fleet(twins):
    yield twins
    assert twins.kubectl("get", "pods", "-l", "gpufleet.nvidia/verify", "-o", "name").stdout == ""
    twins.kubectl("delete", "pods", "--all")
    for name in ("gpu1", "gpu2"):
        load_faults.clear(twins.node(name))
        twins.kubectl("uncordon", twins.node(name).kubernetes_name)


def verify(lab, *arguments, rc=2):
    """The output, and each node's level, bandwidth and result."""
    text = run(lab, "verify", BANDWIDTH, *arguments, rc=rc).text
    rows = (re.split(r"  +", row) for row in re.findall(r"(?m)^gpu\d  +2 \(4 shares\).*", text))
    return " ".join(text.split()), {cells[0]: tuple(cells[3:]) for cells in rows}


def recorded(lab, name):
    node = json.loads(lab.kubectl("get", "node", lab.node(name).kubernetes_name, "-o", "json").stdout)
    return json.loads(node["metadata"]["annotations"].get("gpufleet.nvidia/bandwidth", "{}")).get("bandwidth")


def test_a_slow_node_fails_beside_its_peer_and_later_alone_and_cordoned(fleet):
    slow = fleet.node("gpu2")
    load_faults.set_bandwidth(slow, 120)
    text, rows = verify(fleet, REGISTRY)
    assert rows == {"gpu1": ("bandwidth", "200.0", "passed"), "gpu2": ("diagnostics", "120.0", "bandwidth_low")}, text
    assert (recorded(fleet, "gpu1"), recorded(fleet, "gpu2")) == (200, None)

    fleet.kubectl("cordon", slow.kubernetes_name)
    assert "60% of its one peer" in verify(fleet, "--limit=gpu2")[0]


def test_a_failing_card_is_named_and_a_job_keeps_its_gpu(fleet):
    load_faults.spoil_memory(fleet.node("gpu1"), 1)
    spec = pod_spec(runtimeClassName="nvidia", nodeName=fleet.node("gpu2").kubernetes_name)
    spec["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    start(fleet, "Pod", "job", spec)
    text, rows = verify(fleet)
    assert rows == {"gpu1": ("pod", "-", "diagnostics_failed"), "gpu2": ("pod", "-", "not checked: gpus_busy")}, text
    assert "memory on GPU 1: Found 12 faulty memory elements" in text
    assert "in use by default/job" in text
    assert fleet.kubectl("get", "pod", "job", "-o", "jsonpath={.status.phase}").stdout == "Running"


def test_each_host_has_its_own_level_and_floor(fleet, tmp_path):
    hosts = {"gpu1": {"operator_handoff_verify_level": "pod"}, "gpu2": {"operator_handoff_verify_min_bandwidth": 250}}
    group = {"hosts": hosts, "vars": {"operator_handoff_verify_level": "bandwidth"}}
    (tmp_path / "pools.json").write_text(json.dumps({"gpu_nodes": group}))
    inventories = (f"--inventory={fleet.env['ANSIBLE_INVENTORY']}", f"--inventory={tmp_path / 'pools.json'}")
    text = run(fleet, "verify", *inventories, rc=2).text
    assert re.search(r"(?m)^gpu1 .* pod +- +a pod used a GPU", text), text
    assert "operator_handoff_verify_min_bandwidth is 250" in text
