import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.paths import CDI_UNIT_LINK, MODULES_AT_BOOT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.toolkit import CDI_UNIT

from tests.support.machine import A100, KERNEL
from tests.support.planning import Archive

HEADLESS = ("nvidia-open-kernel-dkms", "nvidia-smi", "libcuda1", "nvidia-persistenced")


@pytest.fixture
def debian(machine):
    """A bare Debian 13 machine with no card yet, and its archive."""
    machine.add_package("linux-image-amd64", depends=f"linux-image-{KERNEL} (= 1)")
    archive = Archive(machine)
    archive.offer(*HEADLESS, "nvidia-kernel-dkms", version="550.163.01-2")
    archive.offer(f"linux-headers-{KERNEL}", "linux-headers-amd64", "linux-headers-generic")
    archive.offer_toolkit("1.19.1-1", "1.20.0-1")
    return archive


@pytest.fixture
def converged(debian):
    machine = debian.machine
    machine.add_device(A100)
    machine.working_driver()
    for name in HEADLESS:
        machine.add_package(name, "550.163.01-2", "hi")
    for name in TOOLKIT_PACKAGES:
        machine.add_package(name, "1.19.1-1", "hi")
    machine.write("/etc/modprobe.d/nvidia-blacklists-nouveau.conf", "blacklist nouveau\n")
    machine.write(MODULES_AT_BOOT, "# Managed by gpufleet.nvidia.\nnvidia\nnvidia-uvm\n")
    machine.write(CDI_UNIT_LINK, CDI_UNIT)
    machine.write("/var/run/cdi/nvidia.yaml", "kind: nvidia.com/gpu\n")
    machine.write("/usr/bin/nvidia-container-runtime")
    machine.add_unit("nvidia-persistenced", "/usr/bin/nvidia-persistenced --user nvpd")
    return debian


@pytest.fixture
def member(converged):
    converged.machine.add_process(9, "/usr/bin/kubelet")
    return converged
