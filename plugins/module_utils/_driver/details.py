"""MIG, CUDA and the infoROMs, which cost more calls to nvidia-smi and are read only on request."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from .._common.host import Completed, Host
from .._common.meanwhile import meanwhile
from .owner import driver_chroot
from .smi import corrupted_inforoms


@dataclass(frozen=True)
class GpuDetails:
    memory_mib: int | None
    mig_mode: bool
    mig_mode_pending: bool
    # Instances by profile.
    mig_instances: dict[str, int]


@dataclass(frozen=True)
class Details:
    cuda_version: str | None
    gpus: list[GpuDetails]
    # Whether a service on the host recreates the MIG instances after a reboot, which keeps only the mode.
    mig_managed: bool
    corrupted_inforoms: list[str] = field(default_factory=list)

    @property
    def mig_instances(self) -> dict[str, int]:
        return dict(sum((Counter(gpu.mig_instances) for gpu in self.gpus), Counter[str]()))

    @property
    def uses_mig(self) -> bool:
        return any(gpu.mig_mode or gpu.mig_mode_pending for gpu in self.gpus)


def observe_details(host: Host, timeout: float) -> Details:
    gpus = meanwhile(host, lambda: observe_gpus(host, timeout))
    # Queries pass where the call without arguments finds an infoROM corrupted.
    table = _smi(host, timeout)
    cuda = re.search(r"CUDA (?:UMD )?Version\s*:\s*(\d+\.\d+)", table.stdout)
    managed = bool(host.glob("/etc/systemd/system/*/nvidia-mig-manager.service"))
    return Details(cuda[1] if cuda else None, gpus(), managed, corrupted_inforoms(table))


def observe_gpus(host: Host, timeout: float) -> list[GpuDetails]:
    query = ("--query-gpu=memory.total,mig.mode.current,mig.mode.pending", "--format=csv,noheader,nounits")
    rows = re.findall(r"(?m)^(.*), (.*), (.*)$", _smi(host, timeout, *query).stdout)
    uses_mig = any(current == "Enabled" for __, current, __ in rows)
    listings = re.split(r"(?m)^GPU \d+:", _smi(host, timeout, "-L").stdout)[1:] if uses_mig else [""] * len(rows)
    return [
        GpuDetails(
            memory_mib=int(memory) if memory.isdigit() else None,
            mig_mode=current == "Enabled",
            mig_mode_pending=pending == "Enabled",
            mig_instances=dict(Counter(re.findall(r"(?m)^\s+MIG (\S+)", listing))),
        )
        for (memory, current, pending), listing in zip(rows, listings)
    ]


def _smi(host: Host, timeout: float, *arguments: str) -> Completed:
    return host.run([*driver_chroot(host), "nvidia-smi", *arguments], timeout=timeout)
