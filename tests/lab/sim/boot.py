"""What firmware, the initramfs, udev and systemd do to the kernel, and what failing hardware does."""

import os
import tarfile
import tempfile
from pathlib import Path

from . import kernel, mig, modprobe

_MODULES_LOAD = ("/usr/lib/modules-load.d", "/run/modules-load.d", "/etc/modules-load.d")


def main(arguments: list[str]) -> int:
    events = {"coldplug": coldplug, "modules-load": modules_load, "drop-gpu": drop_gpu, "persist": persist}
    return events[arguments[0]](*arguments[1:])


def coldplug() -> int:
    with kernel.running() as running:
        if not running.gpus:
            return 0
        mig.restore_modes(running)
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
    with tarfile.open(f"/boot/initrd.img-{os.uname().release}") as initrd:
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


def drop_gpu(index: str) -> int:
    with kernel.running() as running:
        running.gpus[int(index)]["lost"] = True
    return 0


def persist(mode: str) -> int:
    with kernel.running() as running:
        for gpu in running.gpus:
            gpu["persistent"] = mode == "1"
    return 0
