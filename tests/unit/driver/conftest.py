"""Package names are the real ones. Which releases each source has is invented."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import MODULES_AT_BOOT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import fabric

from tests.support.drivers import Sources
from tests.support.machine import H100, KERNEL, Machine

GENERIC = "6.8.0-45-generic"
RELEASES = ("570.195.03", "580.82.07", "580.95.05", "590.48.01", "595.45.04")
WITHOUT_MANAGER = "595.45.04"


@pytest.fixture(autouse=True)
def naps(monkeypatch):
    taken = []
    monkeypatch.setattr(fabric, "pause", taken.append)
    return taken


def _offer_managers(archive):
    for version in (each for each in RELEASES if each != WITHOUT_MANAGER):
        suffix = "-570" if version < "580" else ""
        archive.nvidia.offer(f"nvidia-fabricmanager{suffix}", f"libnvidia-nscq{suffix}", version=f"{version}-1")
    archive.nvidia.offer("nvlsm", version="2025.06.6-1")
    archive.offer("infiniband-diags")


@pytest.fixture
def debian(machine):
    archive = Sources(machine)
    own = ("nvidia-open-kernel-dkms", "nvidia-kernel-dkms", "nvidia-smi", "libcuda1", "nvidia-persistenced")
    archive.offer(*own, version="550.163.01-2")
    archive.offer(f"linux-headers-{KERNEL}")
    for version in (f"{each}-1" for each in RELEASES):
        archive.nvidia.offer("libcuda1", "firmware-nvidia-gsp", "nvidia-persistenced", version=version)
        archive.nvidia.offer("nvidia-driver-cuda", version=version, depends=("libcuda1",))
        modules = ("nvidia-kernel-open-dkms", "nvidia-kernel-dkms")
        archive.nvidia.offer(*modules, version=version, depends=("firmware-nvidia-gsp",))
    _offer_managers(archive)
    return archive


@pytest.fixture
def ubuntu(tmp_path):
    archive = Sources(Machine(tmp_path, "ubuntu", "24.04", GENERIC))
    archive.machine.add_package("ubuntu-drivers-common")
    archive.offer(f"linux-headers-{GENERIC}")
    for branch, version in ((570, "570.195.03"), (580, "580.95.05"), (590, "590.48.01")):
        series = f"{branch}-server-open"
        archive.listing += (
            f"nvidia-driver-{series}, (kernel modules provided by linux-modules-nvidia-{series}-generic)\n"
        )
        names = [f"nvidia-utils-{branch}-server", f"libnvidia-compute-{branch}-server", f"nvidia-dkms-{series}"]
        names += [f"nvidia-headless-no-dkms-{series}", f"linux-modules-nvidia-{series}-{GENERIC}"]
        names += [f"nvidia-fabricmanager-{branch}", f"libnvidia-nscq-{branch}"] if branch < 590 else []
        archive.offer(*names, version=f"{version}-0ubuntu0.24.04.1")
    for version in RELEASES:
        suffix = f"-{version[:3]}" if version < "590" else ""
        names = [f"nvidia-dkms{suffix}", f"nvidia-dkms{suffix}-open", f"libnvidia-compute{suffix}"]
        names += [f"nvidia-utils{suffix}"] if suffix else []
        archive.nvidia.offer(*names, "nvidia-persistenced", version=f"{version}-0ubuntu1")
    _offer_managers(archive)
    return archive


@pytest.fixture
def served(debian):
    """A converged Debian machine with two H100s and NVIDIA's 580.82.07."""
    machine = debian.machine
    machine.add_device(H100)
    machine.add_device(H100)
    machine.working_driver("580.82.07")
    parts = ("nvidia-kernel-open-dkms", "nvidia-driver-cuda", "libcuda1", "firmware-nvidia-gsp")
    debian.install(*(f"{name}=580.82.07-1" for name in parts))
    machine.write(f"/lib/modules/{KERNEL}/build/Makefile")
    machine.write("/etc/modprobe.d/nvidia.conf", "blacklist nouveau\n")
    machine.write(MODULES_AT_BOOT, "# Managed by gpufleet.nvidia.\nnvidia\nnvidia-uvm\n")
    machine.add_unit("nvidia-persistenced")
    return debian


@pytest.fixture
def hgx(served):
    served.machine.add_switch()
    served.machine.fabric_manager("580.82.07")
    served.machine.gpus_report("Completed, Success", "Completed, Success")
    served.install("nvidia-fabricmanager=580.82.07-1", "libnvidia-nscq=580.82.07-1")
    return served
