"""What nvidia-smi says."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._common.host import Completed, Host

OPERATOR_ROOT = "/run/nvidia/driver"
_QUERY = ("--query-gpu=pci.bus_id,driver_version,name", "--format=csv,noheader")
# It still does its work, and then exits with this.
_INFOROM_CORRUPTED = 14
_ADDRESS = r"([0-9A-Fa-f]{4,8}):([0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7])"


@dataclass(frozen=True)
class ListedGpu:
    address: str
    driver_version: str
    name: str


@dataclass(frozen=True)
class Smi:
    rc: int
    timed_out: bool
    gpus: list[ListedGpu]
    # By address, or by index where nvidia-smi gives no address.
    lost: list[str]
    complaint: str
    corrupted_inforoms: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.rc in (0, _INFOROM_CORRUPTED)


def ask_smi(host: Host, chroot: list[str], timeout: float) -> Smi:
    return parse_smi(host.run([*chroot, "nvidia-smi", *_QUERY], timeout=timeout))


def ask_fabric(host: Host, chroot: list[str], timeout: float) -> dict[str, str]:
    """Each GPU's fabric state and status, by address. Old drivers do not know these fields."""
    query = ("--query-gpu=pci.bus_id,fabric.state,fabric.status", "--format=csv,noheader")
    asked = host.run([*chroot, "nvidia-smi", *query], timeout=timeout)
    if asked.timed_out:
        return {"all": asked.stderr}
    # 535 and 550 repeat the fields' names: "state  Completed, status Success".
    rows = re.finditer(rf"(?m)^{_ADDRESS}, (?:state +)?(.*?), (?:status +)?(.*?)\s*$", asked.stdout)
    return {_sysfs_address(row): f"{row[3]}, {row[4]}" for row in rows}


def parse_smi(completed: Completed) -> Smi:
    lost: list[str] = []
    gpus, complaints = [], []
    for line in completed.output.splitlines():
        if row := re.fullmatch(rf"{_ADDRESS}, (\d[\d.]+), (.*)", line.strip()):
            gpus.append(ListedGpu(_sysfs_address(row), row[3], row[4]))
            continue
        complaints.append(line.strip())
        # Releases differ between "GPU0000:C2:00.0", "GPU3: 0000:C2:00.0" and "GPU3".
        if "device handle" in line or "GPU is lost" in line:
            address = re.search(_ADDRESS, line)
            lost += [_sysfs_address(address)] if address else re.findall(r"(?i)\bGPU ?(\d+):", line)
    complaint = " ".join(complaints)[:500]
    return Smi(completed.rc, completed.timed_out, gpus, lost, complaint, corrupted_inforoms(completed))


def corrupted_inforoms(completed: Completed) -> list[str]:
    named = re.finditer(rf"infoROM is corrupted at gpu {_ADDRESS}", completed.output)
    return sorted(set(map(_sysfs_address, named))) or (["(unnamed)"] if completed.rc == _INFOROM_CORRUPTED else [])


def _sysfs_address(match: re.Match[str]) -> str:
    return f"{int(match[1], 16):04x}:{match[2].lower()}"
