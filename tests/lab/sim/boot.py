"""What firmware, the initramfs, udev and systemd do to the kernel, and what failing hardware does."""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import gpu_health, kernel, mig, modprobe, release, views

_MODULES_LOAD = ("/usr/lib/modules-load.d", "/run/modules-load.d", "/etc/modules-load.d")


def main(arguments: list[str]) -> int:
    events: dict[str, Callable[..., int]] = {
        "coldplug": coldplug,
        "modules-load": modules_load,
        "drop-gpu": partial(gpu_health.plant, "lost"),
        "fault": gpu_health.plant,
        "replace-cards": gpu_health.replace_cards,
        "reset": gpu_health.reset,
        "persist": persist,
        "serve": serve,
    }
    return events[arguments[0]](*arguments[1:])


def coldplug() -> int:
    with kernel.running() as running:
        if not running.gpus:
            return 0
        mig.restore_modes(running)
        gpu_health.restore_failures(running)
    if any(function["vpd"] for function in kernel.snapshot()["functions"]):
        modprobe.main(["-qb", "mlx5_ib"])
    wants_nouveau = kernel.machine()["nouveau"]
    if wants_nouveau:
        _load_nouveau_from_initramfs()
    # On the real root, udev loads each module that claims the cards and is not blacklisted.
    modprobe.main(["-qba", "nvidia", *(["nouveau"] if wants_nouveau else [])])
    return 0


def _load_nouveau_from_initramfs() -> None:
    """Load it under the configuration of the day that the initramfs was built."""
    with tarfile.open(f"/boot/initrd.img-{release.running()}") as initrd:
        settings = [file.read() for file in map(initrd.extractfile, initrd) if file]
    with tempfile.NamedTemporaryFile(dir="/run", suffix=".conf") as config:
        Path(config.name).write_bytes(b"\n".join(settings))
        modprobe.main(["-qb", "-C", config.name, "nouveau"])


def modules_load() -> int:
    files = {path.name: path for directory in _MODULES_LOAD for path in Path(directory).glob("*.conf")}
    lines = [
        line.strip() for __, path in sorted(files.items()) if path.exists() for line in path.read_text().splitlines()
    ]
    return max([modprobe.main(["-b", line]) for line in lines if line and line[0] not in "#;"], default=0)


def persist(mode: str, names: str = "") -> int:
    with kernel.running() as running:
        for gpu in gpu_health.chosen(running.gpus, names):
            gpu["persistent"] = mode == "1"
    return 0


def serve() -> int:
    """Each line is the name of the answer's file, and an event. The answer is the exit status, and then the output."""
    for name, *event in map(str.split, sys.stdin):
        done = subprocess.run([sys.argv[0], *event], capture_output=True, text=True, check=False)
        views.write(views.CONTROL / name, f"{done.returncode}\n{done.stdout}{done.stderr}")
    return 0
