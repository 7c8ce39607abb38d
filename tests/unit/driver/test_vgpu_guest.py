import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.pci import observe_pci

from tests.support.planning import DRIVER, plan, refusal, steps

L4, A10, A10G = "27b8", "2236", "2237"


@pytest.mark.parametrize(("card", "profile"), [(L4, "0x1733"), (L4, "0x1735"), (L4, "0x1737"), (A10, "0x14b9")])
def test_a_share_of_a_gpu_gets_no_ordinary_driver(ubuntu, card, profile):
    address = ubuntu.machine.add_device(card, subsystem_device=profile)
    said = refusal(plan(ubuntu, DRIVER), "vgpu_guest")
    assert (address in said, "guest driver" in said, ubuntu.asked) == (True, True, 0)


@pytest.mark.parametrize(("card", "board"), [(L4, "0x16ca"), (A10, "0x1482"), (A10G, "0x152f"), ("2330", "0x1733")])
def test_a_whole_card_in_a_virtual_machine_gets_it(ubuntu, card, board):
    ubuntu.machine.add_device(card, subsystem_device=board)
    assert observe_pci(ubuntu.machine).gpus[0].subsystem_id == board[2:]
    assert "install" in steps(plan(ubuntu, DRIVER))


def test_an_ordinary_driver_that_is_already_there_is_named_as_the_fault(served):
    served.machine.add_device(L4, subsystem_device="0x1733")
    refusal(plan(served, DRIVER), "vgpu_guest")


def test_the_guest_driver_may_be_named_and_is_then_left_alone(ubuntu):
    ubuntu.machine.add_device(L4, subsystem_device="0x1733")
    ubuntu.offer("nvidia-linux-grid-580")
    assert "install" in steps(plan(ubuntu, DRIVER, host_driver_packages="nvidia-linux-grid-580"))
    ubuntu.install("nvidia-linux-grid-580")
    ubuntu.machine.working_driver("580.95.05")
    assert [finding.code for finding in plan(ubuntu, DRIVER).findings] == ["driver_left_alone"]
