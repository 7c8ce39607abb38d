"""Show the simulated kernel's state as the files under /sys, /proc and /dev that programs read."""

import os
import stat
import struct
import uuid
from pathlib import Path
from typing import Any

from . import smi_report
from .elf import OPEN_LICENSE
from .signatures import ENROLLED

# mount-hardware binds this directory's parts into place.
KERNEL = Path("/run/lab/kernel")
# What nvidia-smi learns from the driver. Containers get a copy, as their /proc is the real one.
NVML = Path("/run/lab/nvml")
# Where an nvidia-smi that cannot start the simulator sends its requests, and finds the answers.
CONTROL = NVML / "control"
_DEFAULT_PARAMETERS = {
    "ResmanDebugLevel": "4294967295",
    "ModifyDeviceFiles": "1",
    "DeviceFileMode": "438",
    "EnableMSI": "1",
    "RmProfilingAdminOnly": "1",
    "PreserveVideoMemoryAllocations": "0",
    "EnableGpuFirmware": "18",
}

Record = dict[str, Any]
# A Path stands for a link to it, and None for an empty directory.
Files = dict[str, str | bytes | Path | None]


def show(functions: list[Record], modules: dict[str, Record]) -> None:
    gpus = [function for function in functions if function.get("driver") == "nvidia"]
    nvidia = modules.get("nvidia")
    _mirror(KERNEL / "pci", _pci(functions))
    _mirror(KERNEL / "module", _modules(modules))
    _mirror(KERNEL / "driver", _proc_driver(nvidia, gpus) if nvidia else {})
    tables: Files = {"gpus": gpu_table(gpus), "fabric": fabric_table(gpus if _has_nvlink(nvidia) else [])}
    tables |= {fault.name: fault.read_text() for fault in Path("/var/lib/lab/faults").glob("load-*")}
    _mirror(NVML, {"version": f"{nvidia['version']}\n", **tables, **reports(gpus, nvidia["version"])} if nvidia else {})
    if ENROLLED.exists():
        _mirror(Path("/sys/firmware/efi"), {"mok-variables/MokListRT": bytes(44) + ENROLLED.read_bytes()})
    _device_files(len(gpus), modules)
    # In place, because a bind mount follows the inode.
    (KERNEL / "modules").write_text(
        "".join(
            f"{name} 65536 {module['references']} {''.join(f'{user},' for user in module['holders']) or '-'} Live 0x0\n"
            for name, module in reversed(modules.items())
        )
    )


def write(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, unless it is already right."""
    data = content.encode() if isinstance(content, str) else content
    if not path.exists() or path.read_bytes() != data:
        builder = path.with_name(f".{path.name}")
        builder.write_bytes(data)
        builder.chmod(0o644)
        builder.replace(path)


def _modalias(function: Record) -> str:
    vendor, device = function["vendor"], function["device"]
    base, subclass, interface = function["pci_class"].to_bytes(3)
    return f"pci:v{vendor:08X}d{device:08X}sv{vendor:08X}sd00000000bc{base:02X}sc{subclass:02X}i{interface:02X}"


def _pci(functions: list[Record]) -> Files:
    files: Files = {"devices": None, "drivers": None}
    for function in functions:
        address, vendor, device, pci_class = (function[key] for key in ("address", "vendor", "device", "pci_class"))
        config = struct.pack("<HHII", vendor, device, 0x100006, pci_class << 8 | 0xA1).ljust(64, b"\0")
        attributes: Files = {
            "vendor": f"{vendor:#06x}\n",
            "device": f"{device:#06x}\n",
            "class": f"{pci_class:#08x}\n",
            "subsystem_vendor": f"{vendor:#06x}\n",
            "subsystem_device": "0x0000\n",
            # The kernel remembers the ids above, but reads this file from the card: a lost one gives all ones.
            "config": b"\xff" * 64 if function.get("lost") else config,
            "revision": "0xa1\n",
            "numa_node": "0\n",
            "modalias": f"{_modalias(function)}\n",
        }
        if function["vpd"]:
            attributes["vpd"] = function["vpd"]
        if pci_class == 0x030000:
            attributes["boot_vga"] = f"{function['boot_vga']:d}\n"
        if driver := function.get("driver"):
            attributes["driver"] = Path(f"../../drivers/{driver}")
            files[f"drivers/{driver}/{address}"] = Path(f"../../devices/{address}")
        files |= {f"devices/{address}/{name}": content for name, content in attributes.items()}
    return files


def _modules(modules: dict[str, Record]) -> Files:
    files: Files = {"module/parameters/sig_enforce": "Y\n"} if ENROLLED.exists() else {}
    for name, module in modules.items():
        files |= {f"{name}/initstate": "live\n", f"{name}/refcnt": f"{module['references']}\n", f"{name}/holders": None}
        files |= {f"{name}/holders/{holder}": Path(f"../../{holder}") for holder in module["holders"]}
        if "version" in module:
            files[f"{name}/version"] = f"{module['version']}\n"
            files[f"{name}/taint"] = "OE\n" if module["license"] == OPEN_LICENSE else "POE\n"
    return files


def _proc_driver(module: Record, gpus: list[Record]) -> Files:
    version, processor = module["version"], os.uname().machine
    if module["license"] == OPEN_LICENSE:
        banner = f"Open Kernel Module for {processor}  {version}  Release Build  (builder@lab)"
    else:
        banner = f"{processor} Kernel Module  {version}"
    given = {name.removeprefix("NVreg_"): value for name, value in module["parameters"].items()}
    if "RestrictProfilingToAdminUsers" in given:
        given["RmProfilingAdminOnly"] = given.pop("RestrictProfilingToAdminUsers")
    files: Files = {
        "nvidia/version": f"NVRM version: NVIDIA UNIX {banner}  Mon Jun  2 12:00:00 UTC 2025\n"
        "GCC version:  gcc version 14.2.0 (lab)\n",
        "nvidia/params": "".join(f"{name}: {value}\n" for name, value in (_DEFAULT_PARAMETERS | given).items()),
    }
    for minor, gpu in enumerate(gpus):
        fields = {"Model": gpu["name"], "GPU UUID": gpu["uuid"], "Bus Location": gpu["address"], "Device Minor": minor}
        files[f"nvidia/gpus/{gpu['address']}/information"] = "".join(f"{k}: \t {v}\n" for k, v in fields.items())
        for instance in range(len(gpu.get("mig_instances", []))):
            files[f"nvidia/capabilities/gpu{minor}/mig/gi{instance + 1}/ci0/access"] = "DeviceFileMode: 292\n"
    return files


def gpu_table(gpus: list[Record]) -> str:
    rows = []
    for minor, gpu in enumerate(gpus):
        if gpu["initialised"]:
            state = "lost" if gpu.get("lost") else "Enabled" if gpu.get("persistent") else "Disabled"
            fields = (minor, gpu["address"].upper(), gpu["name"], gpu["uuid"], gpu["memory_mib"], state, *_mig(gpu))
            rows.append("|".join(map(str, fields)) + "\n")
    return "".join(rows)


def reports(gpus: list[Record], version: str) -> Files:
    files: Files = {"hung": ""} if any(gpu.get("hung") for gpu in gpus) else {}
    files["xids"] = "".join(f"{gpu['uuid']} {number}\n" for gpu in gpus for number in gpu.get("xids", ()))
    for minor, gpu in enumerate(gpus):
        files[f"report-{minor}"] = smi_report.gpu_element(gpu, minor, int(version.partition(".")[0]))
        files[f"nvlinks-{minor}"] = smi_report.nvlink_lines(gpu)
    return files


def _has_nvlink(module: Record | None) -> bool:
    return module is not None and module["parameters"].get("NVreg_NvLinkDisable") != "1"


def fabric_table(gpus: list[Record]) -> str:
    states = {gpu["address"]: f"Completed|{gpu['fabric']}" if gpu.get("fabric") else "In Progress|N/A" for gpu in gpus}
    return "".join(f"{gpu['address'].upper()}|{states[gpu['address']]}\n" for gpu in gpus if gpu["registers"])


def _mig(gpu: Record) -> tuple[str, str]:
    """Return the mode, and the instances as profile=UUID."""
    mode = "Enabled" if gpu.get("mig_mode") else "Disabled" if gpu["mig_profiles"] else "[N/A]"
    instances = (
        f"{profile}=MIG-{uuid.uuid5(uuid.NAMESPACE_DNS, '.'.join((str(index), profile, gpu['uuid'])))}"
        for index, profile in enumerate(gpu.get("mig_instances", []))
    )
    return mode, " ".join(instances)


def _device_files(gpu_count: int, modules: dict[str, Record]) -> None:
    names = {
        "nvidia": ["nvidiactl", *(f"nvidia{minor}" for minor in range(gpu_count))],
        "nvidia_uvm": ["nvidia-uvm", "nvidia-uvm-tools"],
        "nvidia_modeset": ["nvidia-modeset"],
    }
    wanted = {Path("/dev", name) for module in modules for name in names.get(module, [])}
    present = set(Path("/dev").glob("nvidia*"))
    for path in present - wanted:
        path.unlink()
    for path in wanted - present:
        make_device_file(path)


def make_device_file(path: Path) -> None:
    # With the numbers of /dev/null it can be held open, and can never reach a real GPU of the host.
    os.mknod(path, stat.S_IFCHR, os.makedev(1, 3))
    path.chmod(0o666)


def _mirror(top: Path, files: Files) -> None:
    """Make a directory hold exactly these files, without a moment in which a reader misses one that stays."""
    wanted = {top / name for name in files}
    wanted |= {parent for path in wanted for parent in path.parents}
    present = {path for path in top.rglob("*") if not path.is_relative_to(CONTROL)}
    for path in sorted(present - wanted, reverse=True):
        if path.is_dir() and not path.is_symlink():
            path.rmdir()
        else:
            path.unlink()
    for name, content in files.items():
        path = top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif not isinstance(content, Path):
            write(path, content)
        elif not path.is_symlink():
            path.symlink_to(content)
