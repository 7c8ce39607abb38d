"""What the operator's driver pod does to its node. The image's environment says which driver it holds."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import elf, kernel, nv_fabricmanager, release, signals, views

ROOT = Path("/run/nvidia/driver")
_FAILS = Path("/var/lib/lab/faults/driver-pod-fails")
_DIGEST = Path("/run/nvidia/nvidia-driver.state")
_FABRIC_MANAGER = "/run/lab/nv-fabricmanager"
_MODULES = ("nvidia", "nvidia-uvm", "nvidia-modeset")
# busybox's own readlink has no -e.
_READLINK = '#!/bin/sh\n[ "$1" != -e ] || { [ -e "$2" ] && exec realpath "$2"; exit 1; }\nexec busybox readlink "$@"\n'


def main(arguments: list[str]) -> int:
    signals.require_node()
    try:
        {"install": install, "unload": unload, "unmount": unmount}[arguments[0]]()
    except kernel.KernelError as error:
        if arguments[0] == "unload":
            sys.exit("Could not unload NVIDIA driver kernel modules, driver is in use")
        sys.exit(f"modprobe: ERROR: could not insert 'nvidia': {error}")
    return 0


def install() -> None:
    """Load the modules and publish the driver root, whose nvidia-smi comes on standard input."""
    system = platform.freedesktop_os_release()
    if os.environ["DRIVER_OS"] not in (system["ID"] + system["VERSION_ID"], system["ID"] + system["VERSION_ID"][0]):
        sys.exit("Could not resolve Linux kernel version")
    version, digest = os.environ["DRIVER_VERSION"], os.environ.get("DRIVER_CONFIG_DIGEST", "")
    # Modules of the same configuration stay, and so do the processes that use them.
    if digest and _DIGEST.exists() and _DIGEST.read_text() == digest and "nvidia" in kernel.snapshot()["modules"]:
        _stop_fabric_manager()
        unmount()
    else:
        unload()
        if _FAILS.exists() and _FAILS.read_text() == version:
            sys.exit("make: *** [Makefile:89: modules] Error 2")
        _load(version, os.environ.get("KERNEL_MODULE_TYPE", "auto"))
    _start_fabric_manager(version)
    _publish(version, sys.stdin.read())
    _DIGEST.write_text(digest)


def unload() -> None:
    """Unload all modules or none. While they are in use, the driver root stays too."""
    _stop_fabric_manager()
    with kernel.running() as running:
        for name in reversed(list(running.modules)):
            if name.startswith("nvidia") or name == "nouveau":
                running.remove(name)
    unmount()


def unmount() -> None:
    if ROOT.is_mount():
        subprocess.run(["umount", "--recursive", "--lazy", ROOT], check=True)


def _load(version: str, module_type: str) -> None:
    with kernel.running() as running, tempfile.NamedTemporaryFile(dir="/run") as file:
        suits_open = all("open" in gpu["flavours"] for gpu in running.gpus)
        is_open = suits_open if module_type == "auto" else module_type == "open"
        for name in _MODULES:
            Path(file.name).write_bytes(elf.nvidia_module(name, version, is_open, release.running()))
            running.insert(file.name, [])


def _start_fabric_manager(version: str) -> None:
    if kernel.has_switches(kernel.snapshot()["functions"]):
        # The launcher runs the stand-in whose name it has.
        program = shutil.copy(sys.argv[0], _FABRIC_MANAGER)
        environment = {**os.environ, nv_fabricmanager.IMAGE_VERSION: version}
        subprocess.run([program], env=environment, stdin=subprocess.DEVNULL, check=True)


def _stop_fabric_manager() -> None:
    def is_the_pods(process: Path) -> bool:
        return _FABRIC_MANAGER in (process / "cmdline").read_text().split("\0")

    # The file outlives a daemon that was killed with its container.
    if nv_fabricmanager.PID_FILE.exists():
        signals.send(int(nv_fabricmanager.PID_FILE.read_text()), signal.SIGTERM, is_the_pods, wait=5)


def _publish(version: str, smi: str) -> None:
    ROOT.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "driver", ROOT], check=True)
    libraries, nvml = ROOT / f"usr/lib/{platform.machine()}-linux-gnu", ROOT / views.NVML.relative_to("/")
    for directory in (libraries, nvml, *(ROOT / name for name in ("bin", "dev", "etc", "usr/bin", "usr/sbin"))):
        directory.mkdir(parents=True)
    subprocess.run(["mount", "--bind", views.NVML, nvml], check=True)
    for device in (Path("/dev/null"), *Path("/dev").glob("nvidia*")):
        views.make_device_file(ROOT / "dev" / device.name)
    shutil.copy("/usr/bin/busybox", ROOT / "bin")
    for applet in ("sh", "sed", "grep", "realpath"):
        (ROOT / "bin" / applet).symlink_to("busybox")
    shutil.copy("/usr/sbin/ldconfig", ROOT / "usr/sbin")
    for name in ("libcuda", "libnvidia-ml"):
        (libraries / f"{name}.so.{version}").write_bytes(elf.shared_library(f"{name}.so.1"))
    subprocess.run(["ldconfig", "-r", ROOT], check=True)
    # nvidia-smi comes last, as it is the sign of a usable root.
    for name, text in (("readlink", _READLINK), ("nvidia-smi", smi)):
        (ROOT / "usr/bin" / name).touch(0o755)
        (ROOT / "usr/bin" / name).write_text(text)
