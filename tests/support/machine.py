"""An invented machine in a temporary directory: real files, and canned answers for commands."""

import os
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host

KERNEL = "6.12.57+deb13-amd64"
A100, V100, K80, P100, H100, B200, RTX4090 = "20f1", "1db6", "102d", "15f8", "2330", "2901", "2684"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
SERVER_QUESTION = "kubectl config view --minify --output=jsonpath={.clusters[0].cluster.server}"


class Machine(Host):
    def __init__(self, root: Path, os_id: str = "debian", os_version: str = "13", kernel: str = KERNEL) -> None:
        super().__init__(str(root))
        self.kernel = kernel
        self.answers: dict[str, Completed] = {}
        self.commands: list[list[str]] = []
        self.packages: dict[str, tuple[str, str, str]] = {}
        self.units: dict[str, str] = {}
        self.addresses: list[str] = []
        self.write("/etc/os-release", f'ID={os_id}\nVERSION_ID="{os_version}"\n')
        self.write("/proc/sys/kernel/osrelease", kernel)
        self.write("/proc/sys/kernel/random/boot_id", "boot-1")
        self.add_kernel(kernel)

    def write(self, path: str, content: str | bytes = "") -> None:
        file = Path(self.path(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def link(self, path: str, target: str) -> None:
        file = Path(self.path(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.symlink_to(target)

    def remove(self, path: str) -> None:
        os.unlink(self.path(path))

    def which(self, name: str) -> str | None:
        return f"/usr/bin/{name}" if name in self.answers else None

    def run(self, argv, timeout=60, env=None) -> Completed:
        self.commands.append(list(argv))
        if argv[0] == "dpkg-query" and argv[-1].endswith(r"${db:Status-Abbrev}\t${binary:Package}\n"):
            return Completed(0, "".join(f"{status} \t{name}\n" for name, (status, *__) in self.packages.items()))
        if argv[0] == "dpkg-query":
            rows = self.packages.items()
            lines = (f"{s} \t{name.partition(':')[0]}\t{name}\t{v}\t{depends}\n" for name, (s, v, depends) in rows)
            return Completed(0, "".join(lines))
        if list(argv[:2]) == ["systemctl", "show"]:
            units = (self.units.get(name.removesuffix(".service"), "LoadState=not-found") for name in argv[3:])
            return Completed(0, "\n\n".join(units))
        if "fabric.state" in " ".join(argv) and " ".join(argv) not in self.answers:
            return Completed(2, 'Field "fabric.state" is not a valid field to query.\n')
        return self.answers.get(" ".join(argv)) or self.answers.get(argv[0]) or Completed(127, stderr="not found")

    def run_into(self, stdout, argv, timeout, env=None) -> Completed:
        completed = self.run(argv)
        stdout.write(completed.stdout)
        return completed

    def add_device(self, device_id, pci_class="0x030200", vendor="0x10de", driver=None, address=None, **attributes):
        address = address or f"0000:{0x17 + 0x10 * len(self.listdir('/sys/bus/pci/devices')):02x}:00.0"
        values = {"vendor": vendor, "device": f"0x{device_id}", "class": pci_class, "numa_node": "-1", **attributes}
        for name, value in values.items():
            self.write(f"/sys/bus/pci/devices/{address}/{name}", f"{value}\n")
        if driver:
            self.link(f"/sys/bus/pci/devices/{address}/driver", f"../../../bus/pci/drivers/{driver}")
        if vendor == "0x10de" and pci_class.startswith("0x03"):
            self.addresses.append(address)
        return address

    def add_kernel(self, release: str) -> None:
        self.write(f"/boot/vmlinuz-{release}")

    def add_package(self, name: str, version: str = "1", status: str = "ii", depends: str = "") -> None:
        self.packages[name] = (status, version, depends)

    def add_unit(self, name, command="/bin/true", active="active", file_state="enabled") -> None:
        self.units[name] = (
            f"ExecStart={{ path=x ; argv[]={command} ; ignore_errors=no ; pid=0 }}\n"
            f"LoadState=loaded\nActiveState={active}\nUnitFileState={file_state}"
        )

    def add_process(self, pid: int, *argv: str, service: str = "session-1.scope", holds: str | None = None) -> None:
        self.write(f"/proc/{pid}/comm", os.path.basename(argv[0])[:15])
        self.write(f"/proc/{pid}/cmdline", "\0".join(argv))
        self.write(f"/proc/{pid}/cgroup", f"0::/system.slice/{service}\n")
        if holds:
            self.link(f"/proc/{pid}/fd/5", holds)

    def load_module(self, version: str, flavour: str = "open") -> None:
        kind = "Open Kernel Module for x86_64" if flavour == "open" else "x86_64 Kernel Module"
        banner = f"NVRM version: NVIDIA UNIX {kind}  {version}  Release Build\nGCC version:  gcc version 140.2.0\n"
        self.write("/proc/driver/nvidia/version", banner)
        for name in ("nvidia", "nvidia_uvm"):
            self.write(f"/sys/module/{name}/initstate", "live")

    def install_module(self, version, flavour="open", kernel=None, name="nvidia.ko", signed_by=None) -> None:
        directory = f"/lib/modules/{kernel or self.kernel}"
        index = f"kernel/i2c-nvidia-gpu.ko.xz:\nupdates/nvidia-uvm.ko: updates/{name}\nupdates/{name}:\n"
        self.write(f"{directory}/modules.dep", index)
        licence = "Dual MIT/GPL" if flavour == "open" else "NVIDIA"
        info = f"version:        {version}\nlicense:        {licence}\nsrcversion:     ABC\n"
        info += f"sig_id:         PKCS#7\nsig_key:        {signed_by}\n" if signed_by else ""
        self.answers[f"modinfo {directory}/updates/{name}"] = Completed(0, info)

    def install_libraries(self, version: str) -> None:
        cache = "\tlibcuda.so.1 (libc6) => /usr/lib/i386-linux-gnu/libcuda.so.1\n"
        for name in ("libcuda", "libnvidia-ml"):
            self.write(f"{LIBRARIES}/{name}.so.{version}")
            self.link(f"{LIBRARIES}/{name}.so.1", f"{name}.so.{version}")
            cache += f"\t{name}.so.1 (libc6,x86-64) => {LIBRARIES}/{name}.so.1\n"
        self.answers["ldconfig"] = Completed(0, cache)

    def smi_lists(self, version: str, addresses: list[str] | None = None) -> None:
        listed = self.addresses if addresses is None else addresses
        rows = (f"0000{address.upper()}, {version}, NVIDIA Invented GPU\n" for address in listed)
        self.answers["nvidia-smi"] = Completed(0, "".join(rows))

    def smi_fails(self, rc: int, text: str) -> None:
        self.answers["nvidia-smi"] = Completed(rc, text)

    def add_switch(self, driver: str | None = None) -> str:
        return self.add_device("22a3", "0x068000", driver=driver)

    def add_switch_bridge(self, vpd: bytes = b"\x82\x0b\x00ConnectX-7\x90\xff\x00VA\x20SMDL=SW_MNG\x78") -> str:
        address = self.add_device("1021", "0x020700", vendor="0x15b3")
        self.write(f"/sys/bus/pci/devices/{address}/vpd", vpd)
        return address

    def fabric_manager(self, version: str, active: str = "active", file_state: str = "enabled") -> None:
        self.answers["nv-fabricmanager"] = Completed(0, f"Fabric Manager version is : {version}\n")
        self.add_unit("nvidia-fabricmanager", active=active, file_state=file_state)

    def gpus_report(self, *states: str) -> None:
        """As nvidia-smi 550 words them."""
        worded = (state if "[" in state else "state  " + state.replace(", ", ", status ") for state in states)
        rows = (f"0000{address.upper()}, {state}\n" for address, state in zip(self.addresses, worded, strict=True))
        query = "nvidia-smi --query-gpu=pci.bus_id,fabric.state,fabric.status --format=csv,noheader"
        self.answers[query] = Completed(0, "".join(rows))

    def secure_boot(self) -> None:
        self.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\x06\0\0\0\x01")

    def signing_key(self, verdict: str, key="/var/lib/dkms/mok.key", certificate="/var/lib/dkms/mok.pub") -> None:
        self.write(key)
        self.write(certificate)
        self.answers[f"mokutil --test-key {certificate}"] = Completed(1, f"{certificate} {verdict}\n")

    def working_driver(self, version: str = "550.163.01", flavour: str = "open") -> None:
        """Its files and module, which no package owns yet."""
        self.load_module(version, flavour)
        self.install_module(version, flavour)
        self.install_libraries(version)
        self.smi_lists(version)
