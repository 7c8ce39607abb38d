"""The GPUs' faults and what clears them. All but a failed remap live in the kernel's state, so a reboot ends them."""

import contextlib
import glob
import os
import re
from pathlib import Path
from typing import Any

from . import kernel, views

Record = dict[str, Any]
# The files that the stand-in for journalctl prints. /dev/kmsg leads to the second.
_LOG, _KMSG = views.KERNEL / "log", views.KERNEL / "kmsg"
_FAILED_REMAPS = Path("/var/lib/lab/failed-remaps")
_DOUBLE_BIT = (48, "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer.")
_GSP_TIMEOUT = (119, "Timeout after 6s of waiting for RPC response from GPU0 GSP!")
# What each changes in the GPU, and the Xids that it logs.
FAULTS: dict[str, tuple[Record, list[tuple[int, str]]]] = {
    "lost": ({"lost": True}, [(79, "GPU has fallen off the bus.")]),
    "remap_pending": ({"remap_pending": True}, [_DOUBLE_BIT, (63, "Row Remapper: New row marked for remapping.")]),
    "remap_failed": ({"remap_failed": True}, [_DOUBLE_BIT, (64, "Row Remapper: Failed to remap a row.")]),
    "gsp_timeout": ({"recovery": "Reset"}, [_GSP_TIMEOUT]),
    "needs_reboot": ({"recovery": "Reboot"}, [_GSP_TIMEOUT]),
    "hung": ({"hung": True}, [_GSP_TIMEOUT]),
    "application": ({}, [(13, "Graphics SM Warp Exception: Out Of Range Address"), (43, "Ch 00000008")]),
    "contained": ({}, [(94, "Contained: SM (0x1). RST: No, D-RST: No")]),
    "hot": ({"hot": True}, []),
    "narrow_link": ({"lanes": 8}, []),
    "nvlink_down": ({"nvlinks_down": 1}, []),
    "other_vbios": ({"vbios": "92.00.00.00.02"}, []),
}
_IN_USE = (
    "The following GPUs could not be reset:\n{gpus}\n{count} device is currently being used by one or more other "
    "processes (e.g., Fabric Manager, CUDA application, graphics application such as an X server, or a monitoring "
    "application such as another instance of nvidia-smi). Please first kill all processes using this device and all "
    "compute applications running in the system."
)
_DAEMONS = ("nvidia-persiste", "nv-fabricmanage")


def plant(fault: str, index: str) -> int:
    changes, xids = FAULTS[fault]
    with kernel.running() as running:
        gpu = running.gpus[int(index)]
        gpu.update(changes, xids=[*gpu.get("xids", ()), *(number for number, __ in xids)])
        slot = gpu["address"].removesuffix(".0")
        _log(f"NVRM: GPU at PCI:{slot}: {gpu['uuid']}")
        _log(*(f"NVRM: Xid (PCI:{slot}): {number}, pid='<unknown>', name=<unknown>, {text}" for number, text in xids))
        _FAILED_REMAPS.write_text(" ".join(each["address"] for each in running.gpus if each.get("remap_failed")))
    return 0


def restore_failures(running: kernel.Kernel) -> None:
    """The card's infoROM remembers them."""
    failed = _FAILED_REMAPS.read_text().split() if _FAILED_REMAPS.exists() else []
    for gpu in running.gpus:
        gpu["remap_failed"] = gpu["address"] in failed


def replace_cards() -> int:
    """From the next boot on."""
    _FAILED_REMAPS.unlink(missing_ok=True)
    return 0


def chosen(gpus: list[Record], names: str) -> list[Record]:
    """As nvidia-smi's -i names them. Without a name, all."""
    wanted = {name.lower() for name in names.split(",")}
    return [
        gpu
        for index, gpu in enumerate(gpus)
        if not names or wanted & {str(index), gpu["uuid"].lower(), gpu["address"], f"0000{gpu['address']}"}
    ]


def reset(names: str = "") -> int:
    with kernel.running() as running:
        driven = [gpu for gpu in running.gpus if gpu.get("driver") == "nvidia"]
        gpus, held = chosen(driven, names), _held_devices()
        if not gpus:
            print("No devices were found")
            return 6
        if busy := [gpu for gpu in gpus if gpu.get("persistent") or held & {"ctl", str(driven.index(gpu))}]:
            lines = "".join(f"  GPU 0000{gpu['address'].upper()}: In use by another client\n" for gpu in busy)
            print(_IN_USE.format(gpus=lines, count=len(busy)))
            return 255
        _log()
        for gpu in gpus:
            recovery = "Reboot" if gpu.get("recovery") == "Reboot" else "None"
            gpu.update(remap_pending=False, recovery=recovery, mig_instances=[])
            print(f"GPU 0000{gpu['address'].upper()} was successfully reset.")
    print("All done.")
    return 0


def _held_devices() -> set[str]:
    """The minors that are open, and "ctl" for a monitor, whose NVML session stands for all GPUs."""
    held: set[str] = set()
    for process in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError):
            targets = (os.path.realpath(descriptor) for descriptor in glob.glob(f"{process}/fd/*"))
            devices = {match[1] for target in targets if (match := re.search(r"/dev/nvidia(ctl|\d+)$", target))}
            if Path(process, "comm").read_text().strip() not in _DAEMONS:
                held |= devices - {"ctl"} or devices
    return held


def _log(*lines: str) -> None:
    """What programs wrote comes first. It is moved, because opening a file for writing empties it."""
    with _LOG.open("a") as log:
        log.writelines(f"{line}\n" for line in (*_KMSG.read_text().splitlines(), *lines))
    _KMSG.write_text("")
