"""The lab's nvidia-smi and nvidia-ctk, run on a folder in place of a node."""

import os
import subprocess
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed

from tests.lab.hardware import Card, pci_functions
from tests.lab.layout import FILES
from tests.lab.sim import cdi_spec, views
from tests.lab.sim.toolkit import Edits

VERSION = "550.163.01"
CONTROL_DEVICES = ["/dev/nvidia-uvm", "/dev/nvidiactl"]


class SimulatedGpus:
    def __init__(self, root: Path, card: Card, count: int, **state) -> None:
        self.root = root
        functions = pci_functions("node", (card,) * count)
        self.gpus = [{**each, "initialised": True, **state} for each in functions if each["is_gpu"]]
        self.devices = [f"/dev/nvidia{minor}" for minor in range(count)]
        self.library = self._write(f"/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.{VERSION}")
        self.module_version = self._write(f"{views.NVML}/version", f"{VERSION}\n")
        for device in (*self.devices, *CONTROL_DEVICES):
            self._write(device)

    def switch_on(self, fault: str, value: str = "") -> None:
        self._write(f"/var/lib/lab/faults/{fault}", value)

    def run(self, command: str) -> Completed:
        self._write(f"{views.NVML}/gpus", views.gpu_table(self.gpus))
        self._write(f"{views.NVML}/fabric", views.fabric_table(self.gpus))
        argv = ["sh", FILES / "packages/nvidia-smi", *command.split()[1:]]
        done = subprocess.run(
            argv, capture_output=True, text=True, env={**os.environ, "LAB_ROOT": str(self.root)}, check=False
        )
        return Completed(done.returncode, done.stdout, done.stderr)

    def spec(self, toolkit: str) -> dict:
        edits = Edits({gpu["uuid"]: [path] for gpu, path in zip(self.gpus, self.devices, strict=True)}, [], {})
        edits.control_devices, edits.mounts = CONTROL_DEVICES, {"/usr/bin/nvidia-smi": "/usr/bin/nvidia-smi"}
        return cdi_spec.document(views.gpu_table(self.gpus), edits, toolkit, lambda path: os.makedev(1, 3))

    def _write(self, path: str, text: str = "") -> Path:
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file
