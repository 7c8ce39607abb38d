"""One node: its life cycle, a root shell on it, and its fault switches."""

import contextlib
import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from . import access, cgroups, cluster, images, network, processes
from .apt.archive import Archive
from .commands import LabError, run, wait_for
from .hardware import Card
from .layout import FILES, NETWORK, STATE
from .profiles import NodeSpec
from .rpm.archive import RpmArchive
from .seed import MARKER, identity, seed
from .trees import tar

GPU_RESOURCE = "nvidia.com/gpu"
# While this exists, Nodes advertise their GPUs without a device plugin.
ADVERTISING = STATE / "advertising"
DISK_SIZE = 3 * cgroups.GIB
# Not --all, which passes over a namespace that it cannot find.
_NAMESPACES = ("--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd")
_FAULTS = "/var/lib/lab/faults"


class Node:
    def __init__(self, spec: NodeSpec, number: int, archive: Archive) -> None:
        self.spec = spec
        self.name = spec.name
        # Unlike the inventory name and the host name, as in fleets where a cloud provider names the Nodes.
        self.kubernetes_name = f"worker-{number}"
        self.address = f"{NETWORK}.{10 + number}"
        self._profile_spec = spec
        self._number = number
        self._archive = archive
        self._api_path = f"/api/v1/nodes/{self.kubernetes_name}"

    def run(self, script: str, *, check: bool = True, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run shell text as root under `bash -e`. With `check`, a failure raises LabError."""
        init = wait_for(f"{self.name} to boot", self._init_pid)
        enter = (*processes.contained(f"{self.name}/commands"), "nsenter", f"--target={init}", *_NAMESPACES)
        env = {"PATH": processes.SYSTEM_PATH, "HOME": "/root", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
        return run(*enter, "bash", "-ec", self.guarded(script), check=check, stdin=stdin, env=env, timeout=900)

    def guarded(self, script: str) -> str:
        """Make shell text end at once anywhere but among this node's files and processes."""
        here = f'[ "$(cat {MARKER})" = {identity(self.spec)} ] && [ /proc/self/ns/pid -ef /proc/1/ns/pid ]'
        return f"{here} || {{ echo 'this is not node {self.name}' >&2; exit 125; }}\numask 022; {script}"

    def reset(self, *, cards: tuple[Card, ...] | None = None, nouveau: bool | None = None) -> None:
        """Replace the node by a pristine one, with the profile's hardware unless other is given."""
        access.disconnect(self.address)
        cgroups.remove(self.name)
        cluster.request("DELETE", self._api_path)
        for pod in cluster.get(f"/api/v1/pods?fieldSelector=spec.nodeName={self.kubernetes_name}")["items"]:
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
            cluster.request("DELETE", path, {"gracePeriodSeconds": 0})
        original = self._profile_spec
        self.spec = replace(
            original,
            cards=original.cards if cards is None else cards,
            nouveau=original.nouveau if nouveau is None else nouveau,
        )
        self.start()
        self.join()

    def reboot(self) -> None:
        """Reboot, and return when the Node is Ready again."""
        before = self.boot_id()
        self.run("systemctl reboot", check=False)
        wait_for(f"{self.name} to reboot", lambda: self.boot_id() not in ("", before))
        self.wait_until_ready()

    def boot_id(self) -> str:
        """Empty between boots. Read from outside: a shutdown stops every process, and nsenter would stay stopped."""
        with contextlib.suppress(OSError):
            if root := self.root():
                return (root / "proc/sys/kernel/random/boot_id").read_text().strip()
        return ""

    def drop_gpu_from_bus(self, index: int = 0) -> None:
        """Make a GPU stop answering, as after Xid 79. A reboot brings it back."""
        self.run(f"/usr/lib/lab/boot drop-gpu {index:d}")

    def partition(self, *profiles: str, index: int = 0) -> None:
        """Turn MIG on for a GPU and make these instances, as by hand. A reboot loses the instances."""
        self.run("/usr/lib/lab/mig", stdin=json.dumps({index: profiles}))

    def disable_mig(self, index: int = 0) -> None:
        self.run("/usr/lib/lab/mig", stdin=json.dumps({index: None}))

    def hang_nvidia_smi(self, enabled: bool = True) -> None:
        self._switch("nvidia-smi-hangs", enabled)

    def slow_nvidia_smi(self, seconds_per_gpu: float) -> None:
        """Make every call take this long for each GPU that is not in persistence mode. 0 ends that."""
        self.run(f"echo {seconds_per_gpu:g} >{_FAULTS}/gpu-start-seconds")

    def corrupt_inforom(self, enabled: bool = True) -> None:
        """Make nvidia-smi without arguments warn of the first GPU, and exit with 14."""
        self._switch("inforom-corrupted", enabled)

    def break_dkms(self, enabled: bool = True, *, only: str = "") -> None:
        """Make every DKMS build end in a compiler error, or `only` those of a module's name, a kernel, or both."""
        self._switch("dkms-fails", enabled, only)

    def reject_module(self, release: str | None) -> None:
        """Make this kernel refuse to load NVIDIA's module."""
        self._switch("kernel-rejects-module", release is not None, release or "")

    def panic_at_boot(self, release: str | None) -> None:
        """Make this kernel panic, after which the machine boots again."""
        self._switch("kernel-panics", release is not None, release or "")

    def break_driver_pod(self, version: str | None) -> None:
        """Make the operator's pod of this driver fail to build its modules."""
        self._switch("driver-pod-fails", version is not None, version or "")

    def kernel(self) -> str:
        return self.run("cat /proc/sys/kernel/osrelease").stdout.strip()

    def start(self) -> None:
        """Power on, without waiting."""
        directory = STATE / "nodes" / self.name
        directory.mkdir(parents=True, exist_ok=True)
        files = seed(self.spec, self.kubernetes_name, self._number, self.address, self._archive)
        (directory / "seed.tar").write_bytes(tar(files))
        image = images.root(with_rpm=isinstance(self._archive, RpmArchive))
        processes.start(
            self.name,
            *("unshare", "--mount", "--net", "sh", FILES / "host/run-node", directory, image),
            *(images.kubernetes() / "kubelet", cgroups.path(self.name), str(network.hub_pid()), self.address),
            str(DISK_SIZE),
            boots=True,
        )

    def join(self) -> None:
        """Wait for the Node, and advertise its GPUs if the lab is to."""
        self._wait_for("to register", lambda: cluster.get(self._api_path))
        if self.spec.gpu_count and ADVERTISING.exists():
            gpus = {GPU_RESOURCE: str(self.spec.gpu_count)}
            cluster.request("PATCH", f"{self._api_path}/status", {"status": {"capacity": gpus, "allocatable": gpus}})
        self.wait_until_ready()

    def withdraw_gpus(self) -> None:
        """Remove NVIDIA's resources from the Node's status. A kubelet that knows of a plugin puts them back."""
        if node := cluster.get(self._api_path):
            names = dict.fromkeys(name for name in node["status"]["capacity"] if name.startswith("nvidia.com/"))
            cluster.request("PATCH", f"{self._api_path}/status", {"status": {"capacity": names, "allocatable": names}})

    def root(self) -> Path | None:
        """Return the node's files as seen from the host, where absolute links lead astray. None between boots."""
        pid = self._init_pid() if cgroups.members(self.name) else None
        return Path(f"/proc/{pid}/root") if pid else None

    def wait_until_ready(self) -> None:
        """Wait until this boot's kubelet reports Ready, and the control plane has noticed."""
        boot_id = self.boot_id()

        def ready() -> bool:
            node = cluster.get(self._api_path)
            conditions = {condition["type"]: condition["status"] for condition in node["status"]["conditions"]}
            taints = {taint["key"] for taint in node["spec"].get("taints", [])}
            return (
                node["status"]["nodeInfo"]["bootID"] == boot_id
                and conditions.get("Ready") == "True"
                and not taints & {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
            )

        self._wait_for("to be Ready", ready)
        self.run("systemctl is-system-running --wait", check=False)

    def _wait_for(self, what: str, probe: Callable[[], object]) -> None:
        try:
            wait_for(f"{self.name} {what}", lambda: processes.require_running(self.name) or probe(), timeout=90)
        except LabError as error:
            journal = self.run("journalctl --lines=30", check=False).stdout if self._init_pid() else ""
            raise LabError(f"{error}\n{journal}") from None

    def _switch(self, fault: str, enabled: bool, detail: str = "") -> None:
        self.run(f"cat >{_FAULTS}/{fault}" if enabled else f"rm -f {_FAULTS}/{fault}", stdin=detail)

    def _init_pid(self) -> int | None:
        processes.require_running(self.name)
        for pid in cgroups.members(f"{self.name}/boot/payload/init.scope"):
            with contextlib.suppress(OSError):
                is_init = re.search(r"^NSpid:.*\t1$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
                if is_init and Path(f"/proc/{pid}/root{MARKER}").read_text() == identity(self.spec):
                    return pid
        return None
