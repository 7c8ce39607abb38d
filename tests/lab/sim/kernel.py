"""The simulated kernel: which modules are loaded, and which of them drives which card."""

import contextlib
import fcntl
import glob
import json
import lzma
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import release, signatures, views
from .elf import OPEN_LICENSE

MACHINE = Path("/var/lib/lab/machine.json")
_REJECTS = Path("/var/lib/lab/faults/kernel-rejects-module")
_STATE = views.KERNEL / "state.json"


class KernelError(Exception):
    """A refusal, worded as the errno that the real kernel returns."""


def machine() -> dict[str, Any]:
    return json.loads(MACHINE.read_text())


def has_switches(functions: list[dict[str, Any]]) -> bool:
    return any(function["pci_class"] == 0x068000 or function["vpd"] for function in functions)


class Kernel:
    def __init__(self, state: dict[str, Any]) -> None:
        self.functions: list[dict[str, Any]] = state["functions"]
        self.modules: dict[str, dict[str, Any]] = state["modules"]

    @property
    def gpus(self) -> list[dict[str, Any]]:
        return [function for function in self.functions if function["is_gpu"]]

    def insert(self, path: str, parameters: list[str]) -> None:
        """Load a module file, unless a module of its name is loaded."""
        module = _read_module(path) | {"parameters": dict(word.partition("=")[::2] for word in parameters)}
        name = module["name"]
        if name in self.modules:
            return
        # SUSE links a module into later kernels, whose symbols have the same checksums.
        if module["vermagic"].split()[0] != release.running() and "/weak-updates/" not in path:
            raise KernelError("Exec format error")
        if name == "nvidia" and _REJECTS.exists() and _REJECTS.read_text().strip() == release.running():
            raise KernelError("Unknown symbol in module, or unknown parameter (see dmesg)")
        if name.startswith("nvidia") and not signatures.is_accepted(_content(path)):
            raise KernelError("Key was rejected by service")
        # A build without OFED's symbols succeeds, and its module refuses to start.
        if name == "nvidia_peermem" and "ib_" not in module["depends"]:
            raise KernelError("Invalid argument")
        module["depends"] = module["depends"].partition(",")[0]
        needed = self.modules.get(module["depends"].replace("-", "_"), {})
        if module["depends"] and needed.get("version") != module["version"]:
            raise KernelError("Unknown symbol in module, or unknown parameter (see dmesg)")
        free = [gpu for gpu in self.gpus if not gpu.get("driver") and not gpu.get("lost")]
        if name == "nvidia":
            _probe_nvidia(module, free)
        elif name == "nouveau" and machine()["nouveau"] and module["parameters"].get("modeset") != "0":
            for gpu in free:
                gpu["driver"] = name
        self.modules[name] = module

    def remove(self, name: str) -> None:
        if self.references(name):
            raise KernelError("Resource temporarily unavailable")
        del self.modules[name]
        for gpu in self.gpus:
            if gpu.get("driver") == name:
                gpu.update(driver=None, mig_instances=[], fabric=None)

    def holders(self, name: str) -> list[str]:
        return [other for other, module in self.modules.items() if module["depends"].replace("-", "_") == name]

    def references(self, name: str) -> int:
        if name == "nouveau":
            # The console holds the driver of the boot display.
            return sum(gpu.get("driver") == name and gpu["boot_vga"] for gpu in self.gpus)
        opened = _open_device_files() if name in ("nvidia", "nvidia_uvm") else []
        return len(self.holders(name)) + sum(("uvm" in path) == (name == "nvidia_uvm") for path in opened)


@contextlib.contextmanager
def running() -> Iterator[Kernel]:
    """Yield the kernel under a lock, then show its new state in /sys, /proc and /dev."""
    with open(views.KERNEL / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel = Kernel(snapshot())
        yield kernel
        for name, module in kernel.modules.items():
            module.update(holders=kernel.holders(name), references=kernel.references(name))
        views.write(_STATE, json.dumps(vars(kernel)))
        views.show(kernel.functions, kernel.modules)


def snapshot() -> dict[str, Any]:
    if _STATE.exists():
        return json.loads(_STATE.read_text())
    functions = machine()["functions"]
    # Firmware prefers an onboard display to a graphics card.
    displays = sorted((each for each in functions if each["pci_class"] == 0x030000), key=lambda each: each["is_gpu"])
    return {"functions": [each | {"boot_vga": each in displays[:1]} for each in functions], "modules": {}}


def _probe_nvidia(module: dict[str, Any], free: list[dict[str, Any]]) -> None:
    branch = int(module["version"].split(".")[0])
    flavour = "open" if module["license"] == OPEN_LICENSE else "proprietary"
    # Open modules decline a card with no GSP; proprietary ones take an open-only card and then fail to start it.
    accepted = [
        gpu
        for gpu in free
        if gpu["first_branch"] <= branch <= gpu["last_branch"] and (flavour != "open" or "open" in gpu["flavours"])
    ]
    if not accepted:
        raise KernelError("No such device")
    for gpu in accepted:
        gpu.update(driver="nvidia", initialised=flavour in gpu["flavours"])


def _content(path: str) -> bytes:
    data = Path(path).read_bytes()
    return lzma.decompress(data) if path.endswith(".xz") else data


def _read_module(path: str) -> dict[str, Any]:
    pairs = (field.partition(b"=") for field in _content(path).split(b"\0"))
    wanted = (b"name", b"version", b"license", b"depends", b"vermagic")
    return {key.decode(): value.decode() for key, equals, value in pairs if equals and key in wanted}


def _open_device_files() -> list[str]:
    targets = []
    for descriptor in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            targets.append(os.readlink(descriptor))
    return [target for target in targets if target.startswith("/dev/nvidia")]
