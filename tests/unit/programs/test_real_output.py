"""Parsers, and the smaller stand-ins, against recordings of the real programs."""

import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import fabric, signing
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.cdi import CdiSpec, observe_specs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.rpm.building import build_modules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._swap.detour import package_detour

from tests.lab.sim import dkms, ubuntu_drivers
from tests.support.machine import A100, H100, KERNEL
from tests.support.transcripts import read_transcript

VERSION = "550.163.01"


def recording(name):
    return read_transcript((Path(__file__).parent / "fixtures" / name).read_text())


@pytest.fixture
def board(machine, sample, monkeypatch):
    """Observes a board with NVSwitches whose nvidia-smi answers as in a recorded case."""
    monkeypatch.setattr(fabric, "pause", lambda __: None)
    cases = read_transcript(sample("nvidia-smi-queries-over-mock.txt"))

    def observe(case, service="active"):
        listing = cases[case]["nvidia-smi --query-gpu=pci.bus_id,driver_version,name --format=csv,noheader"].stdout
        for address in re.findall(r"(?m)^0000(\S+),", listing) or ["0000:1a:00.0"]:
            machine.add_device(A100 if "A100" in case else H100, address=address.lower())
        machine.add_switch()
        machine.working_driver(VERSION)
        machine.fabric_manager(VERSION, service)
        machine.answers.update({**cases[case], "nvidia-smi": Completed(0)})
        node = observe_node(machine, 30, details=True)
        return node, as_facts(node)["driver"]["health"]

    return observe


@pytest.mark.parametrize(
    ("case", "health", "coming_up", "registered"),
    [
        ("8 x H100, healthy; nvidia-smi 550", "healthy", False, True),
        ("8 x H100, healthy; nvidia-smi 535", "healthy", False, True),
        ("8 x H100, joining the fabric; nvidia-smi 550", "fabric_down", True, False),
        ("8 x H100, fabric not started; nvidia-smi 550", "fabric_down", True, False),
        ("8 x A100, healthy; nvidia-smi 550", "healthy", False, False),
    ],
)
def test_nvidia_smi_on_eight_gpus(board, case, health, coming_up, registered):
    node, found = board(case)
    assert (found, node.driver.fabric.coming_up, node.driver.fabric.registered) == (health, coming_up, registered)
    assert [gpu.driver_version for gpu in node.driver.smi.gpus] == [VERSION] * 8
    assert ({gpu.memory_mib for gpu in node.details.gpus} < {40960, 81920}, node.usable_gpus) == (True, 8)


def test_nvidia_smi_shows_that_a_stopped_manager_has_run(board):
    assert board("8 x H100, healthy; nvidia-smi 550", "failed")[0].driver.fabric.needs_reset


def test_nvidia_smi_with_mig_on_and_no_instance(board):
    node, health = board("8 x A100, MIG on, no instances; nvidia-smi 550")
    assert (health, node.mig_gpus, node.usable_gpus) == ("healthy", [0] * 8, 0)


def test_nvidia_smi_without_its_library(board):
    node, health = board("No NVML library; nvidia-smi 550")
    assert (health, node.driver.smi.rc, node.driver.smi.lost) == ("failed", 12, [])


def test_the_fabric_state_is_also_read_without_the_fields_names(machine):
    machine.answers["nvidia-smi --query-gpu=pci.bus_id,fabric.state,fabric.status --format=csv,noheader"] = Completed(
        0, "00000008:01:00.0, Completed, Success\n"
    )
    assert fabric.ask_fabric(machine, [], 30) == {"0008:01:00.0": "Completed, Success"}


def test_nvidia_ctks_spec(machine, sample):
    text, path = sample("cdi-spec-toolkit-1.20.0-over-mock.yaml"), "/etc/cdi/nvidia.yaml"
    machine.write(path, text)
    gone = ["/run/nvidia-persistenced/socket", "/usr/bin/nvidia-cdi-hook"]
    for named in set(re.findall(r"(?:hostPath|path): (\S+)", text)) - set(gone):
        machine.write(named)
    machine.device_number = lambda device: (509, 0) if device == "/dev/nvidia-uvm" else (1, 3)
    hooks = ["enable-cuda-compat", "disable-device-node-modification", "update-application-profile"]
    assert observe_specs(machine) == [CdiSpec(path, gone, ["/dev/nvidia-uvm"], hooks, 8, 0, True)]


@pytest.mark.parametrize(
    ("case", "state"),
    [
        ("not enrolled", signing.UNENROLLED),
        ("enrolled", signing.ENROLLED),
        ("requested", signing.PENDING),
        ("in db", signing.ENROLLED),
        ("blocked", signing.UNENROLLED),
    ],
)
def test_mokutil(machine, case, state):
    machine.signing_key("")
    [machine.answers["mokutil --test-key /var/lib/dkms/mok.pub"]] = recording("mokutil-0.6.0.txt")[case].values()
    assert signing.observe_dkms_key(machine, KERNEL).state == state


@pytest.mark.parametrize(("case", "builds"), [("added", True), ("built", True), ("installed", False)])
def test_dkms_status(machine, case, builds):
    machine.write(f"/lib/modules/{KERNEL}/build/Makefile")
    package = f"kmod-nvidia-open-dkms 3 {VERSION}-1.el9 noarch\n/usr/src/nvidia-{VERSION}/dkms.conf\n"
    machine.answers.update({**recording("dkms-3.0.10.txt")[case], "dkms": Completed(0), "rpm": Completed(0, package)})
    build_modules(machine, [KERNEL])
    assert [argv[1] for argv in machine.commands if argv[0] == "dkms"] == ["status", "install"][: 1 + builds]


@pytest.mark.parametrize("case", ["added", "built", "installed"])
def test_the_labs_dkms_prints_the_real_status(tmp_path, monkeypatch, capsys, case):
    monkeypatch.setattr(dkms, "TREE", tmp_path)
    monkeypatch.setattr(dkms, "_PROCESSOR", "x86_64")
    monkeypatch.setattr(dkms.Source, "_is_active", lambda *__: case == "installed")
    if case != "added":
        (tmp_path / "nvidia" / VERSION / KERNEL / "x86_64").mkdir(parents=True)
    dkms.Source("nvidia", VERSION).print_status(KERNEL)
    assert [capsys.readouterr().out] == [each.stdout for each in recording("dkms-3.0.10.txt")[case].values()]


@pytest.mark.skipif(not Host().which("apt-config"), reason="apt is not installed")
@pytest.mark.parametrize(("proxy", "detour"), [("http://proxy.invalid:3128", "a proxy"), ("DIRECT", "a mirror")])
def test_apt_config(machine, monkeypatch, proxy, detour):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    machine.write("/apt.conf", f'Dir::Etc "{machine.path("/etc")}";\nAcquire::http::Proxy "{proxy}";\n')
    machine.answers["apt-config"] = Host().run(["apt-config", "dump"], env={"APT_CONFIG": machine.path("/apt.conf")})
    assert package_detour(machine) == detour


def test_the_labs_ubuntu_drivers_prints_the_real_lines(sample):
    lines = sample("ubuntu-drivers-list-gpgpu-2204-hwe.txt").strip().splitlines()
    assert [ubuntu_drivers.listing_line(*re.findall(r"\S*nvidia[^\s,)]*", line)) for line in lines] == lines
