"""Load and unload the kernel modules, and find what holds them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.codes import driver as codes
from .._common.host import Host
from .._node.processes import pids
from .._node.systemd import observe_units, service_of_process
from .blockers import load_blockers
from .boot import PERSISTENCED
from .fabric import FABRIC_MANAGER
from .observe import MODULES
from .versions import module_on_disk

COMPUTE_MODULES = ("nvidia", "nvidia_uvm")
# A process under one of these is somebody's work, and stopping the service would end much else.
_CARRIERS = re.compile(r"user@.*|sshd?(@.*)?|crond?|atd|slurm.*|containerd|docker|crio|kubelet|k3s.*|rke2.*")


@dataclass(frozen=True)
class Holder:
    name: str
    # None for a kernel module.
    pid: int | None
    service: str | None
    in_pod: bool = False

    @property
    def is_loose(self) -> bool:
        """Whether it is a process that neither Kubernetes nor systemd would bring back."""
        return bool(self.pid and not self.in_pod and (self.service is None or _CARRIERS.fullmatch(self.service)))

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})" if self.pid else f"kernel module {self.name}"


def find_holders(host: Host) -> list[Holder]:
    """What keeps the modules in use. The driver's own daemons are not counted."""
    processes = [
        Holder(host.value(f"/proc/{pid}/comm"), pid, service_of_process(host, pid), _is_in_pod(host, pid))
        for pid in pids(host)
        if any(_is_gpu(host.readlink(f"/proc/{pid}/fd/{fd}")) for fd in host.listdir(f"/proc/{pid}/fd"))
    ]
    modules = [Holder(name, None, None) for name in host.listdir("/sys/module/nvidia/holders") if name not in MODULES]
    return [holder for holder in processes if holder.service not in (PERSISTENCED, FABRIC_MANAGER)] + modules


def load(host: Host) -> None:
    for name in COMPUTE_MODULES:
        loaded = host.run(["modprobe", name.replace("_", "-")], timeout=180)
        if not loaded.ok:
            raise codes.DRIVER_LOAD_FAILED.refusal(
                f"modprobe {name} failed: {loaded.output}{_blockers(host)}",
                "Read the NVRM lines in `dmesg`. A rejected key means that Secure Boot does not trust the module.",
            )
    # Loading creates no /dev/nvidia-uvm, and a container cannot create it. Not every distribution needs this helper.
    host.run(["nvidia-modprobe", "-u", "-c=0"])


def _blockers(host: Host) -> str:
    kernel = host.value("/proc/sys/kernel/osrelease")
    module = module_on_disk(host, kernel)
    found = load_blockers(host, kernel, module) if module else []
    return f" See {'; '.join(found)}." if found else ""


def refuse_if_held(holders: list[Holder]) -> None:
    if holders:
        raise codes.DRIVER_IN_USE.refusal(
            f"The driver is in use by {', '.join(map(str, holders))}.", "Stop them, or drain the node, and try again."
        )


def unload(host: Host, modules: list[str]) -> None:
    daemons = [name for name, unit in observe_units(host, [FABRIC_MANAGER, PERSISTENCED]).items() if unit.running]
    if daemons:
        host.run(["systemctl", "stop", *daemons], timeout=180)
    for name in modules:
        # modprobe also takes out dependencies that it leaves unused.
        if not host.exists(f"/sys/module/{name}"):
            continue
        unloaded = host.run(["modprobe", "-r", name], timeout=180)
        if not unloaded.ok:
            for removed in reversed(modules):
                host.run(["modprobe", removed.replace("_", "-")], timeout=180)
            if daemons:
                host.run(["systemctl", "start", *daemons], timeout=780)
            raise codes.DRIVER_IN_USE.refusal(
                f"modprobe -r {name} failed: {unloaded.output}",
                "Reboot the node instead: gpufleet.nvidia.reboot drains it first.",
            )


def _is_in_pod(host: Host, pid: int) -> bool:
    return "kubepods" in host.value(f"/proc/{pid}/cgroup")


def _is_gpu(target: str | None) -> bool:
    return target is not None and target.startswith("/dev/nvidia")
