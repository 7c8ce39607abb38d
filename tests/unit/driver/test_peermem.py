"""nvidia-peermem with the host's driver, on invented machines."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MODULES_AT_BOOT, PEERMEM_AT_BOOT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.peermem import load_peermem
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.rdma import Rdma
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.peermem import refuse_loss_of_peermem

from tests.support.machine import A100
from tests.support.planning import DRIVER, Archive, codes, plan, steps
from tests.unit.files.stand_in_module import StandInModule

DKMS, PREBUILT = "nvidia-open-kernel-dkms", "linux-modules-nvidia-580-generic"
LOADED, SYMBOL = "/sys/module/nvidia_peermem/initstate", "ib_register_peer_memory_client"
OFED = Rdma(has_ofed=True, has_ofed_headers=True)


@pytest.fixture
def working(machine):
    machine.add_device(A100)
    machine.working_driver()
    machine.add_package(DKMS, "550.163.01-2", "hi")
    machine.write("/etc/modprobe.d/nvidia-blacklists-nouveau.conf", "blacklist nouveau\n")
    machine.write(MODULES_AT_BOOT, "# Managed by gpufleet.nvidia.\nnvidia\nnvidia-uvm\n")
    return machine


def planned(machine, *, peermem=True):
    return plan(Archive(machine), DRIVER, host_driver_peermem=peermem, host_driver_persistence=False)


@pytest.mark.parametrize("files", [[], [LOADED], [PEERMEM_AT_BOOT], [LOADED, PEERMEM_AT_BOOT]])
def test_it_is_loaded_until_it_is_there_now_and_at_boot(working, files):
    for file in files:
        working.write(file, "live")
    assert ("peermem" in steps(planned(working))) == (len(files) < 2)
    assert "peermem" not in steps(planned(working, peermem=False))


@pytest.mark.parametrize("flavour", ["open", "proprietary"])
def test_only_the_open_modules_make_it_needless(working, flavour):
    working.working_driver(flavour=flavour)
    found = planned(working)
    warnings = [*codes(found), *(each.code for step in found.now for each in step.warnings)]
    assert ("peermem_needless" in warnings) == (flavour == "open")


def test_once_it_has_loaded_it_is_listed_for_the_boot(machine):
    machine.answers["modprobe"] = Completed(0)
    load_peermem(StandInModule(), machine)
    assert machine.read(PEERMEM_AT_BOOT).splitlines()[-1] == "nvidia-peermem"


@pytest.mark.parametrize(
    ("logged", "cause"),
    [
        (f"nvidia_peermem: disagrees about version of symbol {SYMBOL}", "against another ib_core"),
        (f"nvidia_peermem: Unknown symbol {SYMBOL} (err -2)", "ib_core lacks"),
        (f"disagrees about version of symbol {SYMBOL}\nUnknown symbol {SYMBOL} (err -22)", "against another ib_core"),
        ("Nothing of it.", "built without OFED"),
    ],
)
def test_one_that_does_not_load_is_explained_and_not_listed_for_the_boot(machine, logged, cause):
    machine.answers["modprobe"] = Completed(1, stderr="could not insert 'nvidia_peermem': Invalid argument")
    machine.answers["journalctl"] = Completed(0, f"{logged}\n")
    with pytest.raises(Refusal, match=cause):
        load_peermem(StandInModule(), machine)
    assert not machine.exists(PEERMEM_AT_BOOT)


def verdict(machine, rdma, arriving, leaving=()):
    try:
        return refuse_loss_of_peermem(observe_node(machine, 30), rdma, arriving, leaving) or ""
    except Refusal as refusal:
        return str(refusal)


def test_a_new_driver_whose_peermem_would_not_load_is_refused_first(working):
    assert verdict(working, OFED, [PREBUILT], [DKMS]) == ""
    working.write(LOADED, "live")
    assert "host_driver_modules=dkms" in verdict(working, OFED, [PREBUILT], [DKMS])
    assert "/usr/src/ofa_kernel" in verdict(working, Rdma(has_ofed=True), [DKMS])
    assert verdict(working, OFED, [DKMS]) + verdict(working, Rdma(has_ofed=True), ["nvidia-container-toolkit"]) == ""


def test_one_that_already_fails_at_boot_is_refused_first(working):
    working.write(PEERMEM_AT_BOOT)
    assert "[peermem_missing]" in verdict(working, OFED, [DKMS])
