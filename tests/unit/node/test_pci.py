import sys
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.architectures import architecture_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.pci import observe_pci, pci_findings

from tests.support.machine import A100, B200, H100, K80, P100, V100
from tests.support.planning import DRIVER, Archive, plan, refusal


def test_only_display_functions_of_nvidia_count(machine):
    gpu = machine.add_device("2230", "0x030000", driver="nvidia", numa_node=1)
    machine.add_device("1aef", "0x040300")
    machine.add_device("1ad8", "0x0c0330")
    machine.add_device("22b2", "0x060400")
    machine.add_device("2000", "0x030000", vendor="0x1a03")
    machine.add_device("0405", "0x030000", vendor="0x15ad")
    (found,) = observe_pci(machine).gpus
    assert (found.address, found.device_id, found.architecture) == (gpu, "2230", "ampere")
    assert (found.driver, found.numa_node, found.sriov_role) == ("nvidia", 1, "none")


def test_switches_are_listed_apart_and_old_chipset_bridges_are_not(machine):
    switch = machine.add_device("22a3", "0x068000")
    machine.add_device("03ef", "0x068000")
    pci = observe_pci(machine)
    assert [found.address for found in pci.nvswitches] == [switch]
    assert (pci.gpus, pci.module_flavour, pci.last_branch) == ([], "none", None)


@pytest.mark.parametrize(
    ("cards", "flavour", "last_branch"),
    [
        ([H100], "open", None),
        ([B200, A100], "open", None),
        ([P100], "proprietary", 580),
        ([V100, A100], "proprietary", 580),
        ([K80, V100], "proprietary", 470),
        ([P100, B200], "conflict", 580),
        ([V100, "2342"], "conflict", 580),
        (["3fff"], "open", None),
        (["3fff", V100], "conflict", 580),
    ],
)
def test_the_flavour_and_branch_suit_all_cards(machine, cards, flavour, last_branch):
    for card in cards:
        machine.add_device(card)
    pci = observe_pci(machine)
    assert (pci.module_flavour, pci.last_branch) == (flavour, last_branch)


def test_an_unknown_card_is_said_to_be_unknown(machine):
    machine.add_device("3fff")
    pci = observe_pci(machine)
    assert pci.gpus[0].architecture == "unknown"
    assert [finding.code for finding in pci_findings(pci)] == ["gpu_unknown"]


@pytest.mark.parametrize("driver", ["vfio-pci", "nvgrace_gpu_vfio_pci", "pci-stub"])
def test_a_card_kept_for_a_guest_is_listed_and_has_no_say(machine, driver):
    machine.add_device(K80, driver=driver)
    machine.add_device(B200)
    pci = observe_pci(machine)
    assert [gpu.passthrough for gpu in pci.gpus] == [True, False]
    assert (pci.module_flavour, pci.last_branch) == ("open", None)


def test_sriov_roles(machine):
    parent = machine.add_device(A100, sriov_totalvfs=16)
    child = machine.add_device(A100)
    machine.link(f"/sys/bus/pci/devices/{child}/physfn", f"../{parent}")
    pci = observe_pci(machine)
    assert [gpu.sriov_role for gpu in pci.gpus] == ["physical_function", "virtual_function"]
    assert [gpu.address for gpu in pci.managed_gpus] == [parent]


@pytest.mark.parametrize(("path", "text"), [("/etc/nv_tegra_release", ""), ("/sys/devices/soc0/family", "Tegra\n")])
def test_tegra_is_reported_and_left_alone(machine, path, text):
    machine.add_device("2b00")
    machine.write(path, text)
    pci = observe_pci(machine)
    assert (pci.tegra, len(pci.gpus), pci.managed_gpus, pci.module_flavour) == (True, 1, [], "none")


@pytest.mark.parametrize("card", ["2342", "2941", "2e12", H100])
def test_grace_is_no_tegra_although_linux_gives_it_that_family(machine, card):
    machine.add_device(card)
    machine.write("/sys/devices/soc0/family", "Tegra\n")
    pci = observe_pci(machine)
    assert (pci.tegra, len(pci.managed_gpus), pci.module_flavour) == (False, 1, "open")
    machine.write("/etc/nv_tegra_release")
    assert observe_pci(machine).tegra


def test_a_grace_whose_only_gpu_is_gone_is_not_taken_for_a_jetson(machine):
    machine.write("/sys/devices/soc0/family", "Tegra\n")
    machine.write("/sys/devices/soc0/soc_id", "36\n")
    machine.write("/proc/driver/nvidia/gpus/0009:01:00.0/information")
    assert "0009:01:00.0" in refusal(plan(Archive(machine), DRIVER), "gpu_lost")


def test_a_jetson_is_known_by_its_family_or_its_gpu_alone(machine):
    machine.write("/sys/devices/soc0/family", "Tegra\n")
    assert observe_pci(machine).tegra
    machine.remove("/sys/devices/soc0/family")
    machine.add_device("2b00")
    assert observe_pci(machine).tegra


def test_udev_adds_a_name_and_nothing_else(machine, monkeypatch):
    machine.add_device(A100, address="0000:fe:1f.0")
    device = SimpleNamespace(properties={"ID_MODEL_FROM_DATABASE": "GA100"})
    pyudev = SimpleNamespace(Context=object, Devices=SimpleNamespace(from_name=lambda *__: device))
    monkeypatch.setitem(sys.modules, "pyudev", pyudev)
    named = observe_pci(machine)
    monkeypatch.setitem(sys.modules, "pyudev", None)
    plain = observe_pci(machine)
    assert (named.gpus[0].name, plain.gpus[0].name) == ("GA100", None)
    assert named.module_flavour == plain.module_flavour == "open"


def test_every_card_of_the_open_modules_is_known_and_gets_them(upstream):
    rows = [line.split("\t") for line in (upstream / "open-gpu-device-ids.tsv").read_text().splitlines()[1:]]
    architectures = {device: architecture_of(int(device, 16)) for device, __ in rows}
    assert len(architectures) > 200
    assert [device for device, found in architectures.items() if "open" not in found.flavours] == []
    assert [device for device, found in architectures.items() if found.name == "unknown"] == []
