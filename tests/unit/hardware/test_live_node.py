"""The readings of an invented machine, through Python and through the shell probe."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.health import Hardware
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hardware.observe import observe_hardware
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import Node, as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.decode import decode

from tests.support.gpu_reports import REMAP_FAILED, show_hardware, xid
from tests.support.machine import H100
from tests.support.shell import ProbedMachine


@pytest.fixture
def node(machine):
    for __ in range(2):
        machine.add_device(H100, driver="nvidia")
    machine.working_driver()
    show_hardware(machine, {}, REMAP_FAILED, log=xid(119))
    for device, state in (("mlx5_0", "4: ACTIVE"), ("mlx5_1", "1: DOWN"), ("mlx5_2", "4: ACTIVE")):
        machine.write(f"/sys/class/infiniband/{device}/ports/1/state", state)
        machine.write(f"/sys/class/infiniband/{device}/ports/1/rate", "400 Gb/sec (4X NDR)")
    machine.link("/sys/class/infiniband/mlx5_2/device/physfn", "../0000:01:00.0")
    return machine


def asked(machine):
    return [" ".join(command) for command in machine.commands if {"nvidia-smi", "journalctl"} & set(command)]


def test_the_module_the_facts_and_the_shell_probe_give_one_verdict(node):
    found = observe_hardware(node)
    assert [gpu.action for gpu in found.gpus] == ["reset", "replace"]
    assert found.rdma_ports == {"mlx5_0/1": "400 Gb/sec (4X NDR)", "mlx5_1/1": "DOWN"}
    assert decode(Node, as_facts(observe_node(node, 1, details=True))).hardware == found
    assert ProbedMachine(node).settle(lambda host: observe_node(host, 1, details=True)).hardware == found


def test_without_the_details_nothing_is_read(node):
    assert observe_node(node, 1).hardware is None
    assert [command for command in asked(node) if "--query-gpu" not in command] == []


def test_a_machine_without_a_gpu_is_asked_nothing(machine):
    assert (observe_hardware(machine), asked(machine)) == (Hardware(), [])


def test_a_module_that_is_not_loaded_stays_so(node):
    node.remove("/proc/driver/nvidia/version")
    found = observe_hardware(node)
    assert (found.unknown, [gpu.action for gpu in found.gpus]) == (["nvidia_smi", "nvlink"], ["reset", "none"])
    assert not [command for command in asked(node) if "nvidia-smi" in command]


def test_a_hung_nvidia_smi_is_not_asked_again(node):
    node.answers["nvidia-smi"] = Completed(124, stderr="nvidia-smi gave no answer within 2 s", timed_out=True)
    found = observe_node(node, 1, details=True).hardware
    assert ([each.code for each in found.findings], len(asked(node))) == (["driver_unresponsive"], 2)


def test_the_operators_driver_is_asked_in_its_own_root(node):
    node.write("/run/nvidia/driver/usr/bin/nvidia-smi")
    node.answers["chroot /run/nvidia/driver nvidia-smi -q -x"] = node.answers.pop("nvidia-smi -q -x")
    assert observe_hardware(node).action == "replace"


def test_a_log_that_may_not_be_read_is_unknown(node):
    node.answers["journalctl"] = Completed(0)
    assert observe_hardware(node).unknown == ["kernel_log"]
