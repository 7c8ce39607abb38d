"""A GPU host as a few values, and the facts that the real observer reads from such a machine."""

import json
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common import paths
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import as_facts, observe_node
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installed import TOOLKIT_PACKAGES
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.driver_guard import BLACKLIST
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._node_plan.toolkit import CDI_UNIT

from .machine import A100, KERNEL, LIBRARIES, Machine
from .planning import Archive
from .runtimes import NVIDIA, PID, containerd_status, kubespray_config, listen

VERSIONS = {"old": "550.163.01", "new": "550.164.01", "operator": "595.91.07", "stray": "535.1.01"}
DRIVER_PACKAGES = ("nvidia-open-kernel-dkms", "nvidia-smi", "libcuda1")
CARDS = ["0000:17:00.0", "0000:27:00.0"]
_CHROOT = "chroot /run/nvidia/driver"
_TOOLKIT = "1.20.0-1"
_SPEC = """cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
- name: "0"
- name: "1"
- name: all
"""


def _converged_files():
    return {paths.NOUVEAU_BLACKLIST: BLACKLIST, paths.CDI_UNIT: CDI_UNIT, paths.CDI_UNIT_LINK: CDI_UNIT}


@dataclass
class ModelHost:
    name: str
    # Each a key of VERSIONS, or None.
    packages: str | None = "old"
    loaded: str | None = "old"
    toolkit: str | None = "host"
    # Whether the running runtime has the handler that its config names.
    has_handler: bool = True
    # Whether those that hold a GPU run.
    services: bool = True
    files: dict[str, str] = field(default_factory=_converged_files)
    reboots: int = 0
    restarts: int = 0
    reboot_seconds: float = 10
    is_up: bool = True
    # When its device plugin offers the GPUs again after a boot, and how long that takes.
    serves_from: float = 0
    plugin_seconds: float = 1

    @property
    def boot_id(self) -> str:
        return f"boot-{self.name}-{self.reboots}"

    def facts(self) -> dict:
        migrating = paths.MIGRATION in self.files
        found = _facts(self.packages, self.loaded, self.toolkit, self.has_handler, migrating)
        system = {**found["system"], "boot_id": self.boot_id, "machine_id": f"machine-{self.name}", "as_root": True}
        return {**found, "system": system, "files": dict(self.files)}

    def archive(self) -> Archive:
        """It offers the new driver."""
        archive = Archive(SimpleNamespace(packages=_installed(self.packages, self.toolkit)))
        for age in ("old", "new"):
            archive.offer(*DRIVER_PACKAGES, version=f"{VERSIONS[age]}-2")
        archive.offer_toolkit(_TOOLKIT)
        return archive


def _installed(packages, toolkit):
    versions = dict.fromkeys(DRIVER_PACKAGES, f"{VERSIONS[packages]}-2") if packages else {}
    versions |= dict.fromkeys(TOOLKIT_PACKAGES if toolkit else (), _TOOLKIT)
    return {name: ("hi", version, "") for name, version in versions.items()}


@cache
def _facts(packages, loaded, toolkit, has_handler, migrating):
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder))
        machine.packages = _installed(packages, toolkit)
        _add_driver(machine, packages, loaded)
        _add_runtime(machine, toolkit, has_handler, is_operators=loaded == "operator")
        if migrating:
            machine.write(paths.MIGRATION)
        return {**json.loads(json.dumps(as_facts(observe_node(machine, 30)))), "space": {}}


def _add_driver(machine, packages, loaded) -> None:
    for __ in CARDS:
        machine.add_device(A100, driver="nvidia" if loaded else None)
    machine.write(f"/lib/modules/{KERNEL}/build/Makefile")
    if loaded:
        machine.load_module(VERSIONS[loaded])
        machine.smi_lists(VERSIONS[loaded])
    if loaded == "operator":
        machine.write("/run/nvidia/driver/usr/bin/nvidia-smi")
        machine.answers["chroot"] = machine.answers["nvidia-smi"]
        machine.install_libraries(VERSIONS[loaded])
        machine.answers[f"{_CHROOT} ldconfig -p"] = machine.answers.pop("ldconfig")
        for library in (f"{LIBRARIES}/libcuda.so", f"{LIBRARIES}/libnvidia-ml.so"):
            machine.answers[f"{_CHROOT} readlink -e {library}.1"] = Completed(0, f"{library}.{VERSIONS[loaded]}")
    if not packages:
        machine.answers.pop("nvidia-smi", None)
        return
    machine.install_module(VERSIONS[packages])
    machine.install_libraries(VERSIONS[packages])
    if loaded != packages:
        machine.smi_fails(18, "Failed to initialize NVML: Driver/library version mismatch")


def _add_runtime(machine, toolkit, has_handler, *, is_operators) -> None:
    handler = {"name": "nvidia", "type": "io.containerd.runc.v2", "options": {"BinaryName": NVIDIA}}
    handler["options"]["SystemdCgroup"] = "true"
    config = kubespray_config({"enable_cdi": True, "containerd_additional_runtimes": [handler] if toolkit else []})
    config = "\n".join(line for line in config.splitlines() if "base_runtime_spec" not in line)
    binary = "/usr/local/nvidia/toolkit/nvidia-container-runtime" if is_operators else NVIDIA if toolkit else None
    machine.write("/etc/containerd/config.toml", config)
    machine.add_process(9, "/usr/local/bin/kubelet")
    machine.add_process(PID, "/usr/bin/containerd", service="containerd.service")
    machine.add_unit("containerd", "/usr/bin/containerd")
    machine.link(f"/proc/{PID}/exe", "/usr/bin/containerd")
    machine.answers["/usr/bin/containerd"] = Completed(0, config)
    status = containerd_status(binary if has_handler else None, systemd=True, cdi=True)
    listen(machine, "/run/containerd/containerd.sock", status)
    if binary:
        machine.write(binary)
    if toolkit:
        machine.write("/var/run/cdi/nvidia.yaml", _SPEC)
