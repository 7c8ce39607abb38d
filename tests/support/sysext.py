"""An invented Bluefin Server or Flatcar node."""

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.findings import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._sysext.images import RELEASES
from ansible_collections.gpufleet.nvidia.plugins.module_utils._sysext.observe import CDI_REFRESH, DRIVER_UNITS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._sysext.toolkit import ACTIVATION, ACTIVATION_LINK
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.changes import Operation, perform

from .machine import Machine
from .planning import Archive, plan, with_handler
from .shell import Bash

GUARD = ["sysext_guard"]
BOOTED, NEWER, OLDER = "26.10.9", "26.10.10", "26.9.3"
OPEN_595, OPEN_615 = "nvidia-open-595", "nvidia-open-615"
TOOLKIT = "nvidia-container-toolkit"
_ON_FILES = ("write", "back_up", "remove", "symlink", "move", "move_image", "has_image")


class SysextNode(Archive):
    """Also stands where the Inquiry does."""

    def __init__(self, root, os_id="bluefin-server") -> None:
        super().__init__(Machine(root, os_id, BOOTED))
        self.released: list[str] | None = [BOOTED]
        self.toolkits = ["1.20.0"]
        if os_id == "bluefin-server":
            self.define(OPEN_595)
            self.install_os(BOOTED)
            self.machine.add_unit(ACTIVATION, active="inactive")

    def sysupdate_versions(self, listing) -> list[str]:
        self.asked += 1
        if self.released is None:
            raise Refusal(listing.failure)
        return self.toolkits if f"--component={TOOLKIT}" in listing.words else self.released

    def define(self, flavour) -> None:
        self.machine.write(f"/usr/lib/sysupdate.d/{flavour}.feature", "[Feature]\n")
        self.machine.write(f"/usr/lib/sysupdate.d/33-{flavour}.transfer", f"[Transfer]\nFeatures={flavour}\n")

    def install_os(self, version, tries="") -> None:
        self.machine.write(f"/boot/EFI/Linux/bluefin-server-{version}{tries}.efi")

    def enable(self, flavour, value="true", name="enable.conf", top="/etc") -> None:
        self.machine.write(f"{top}/sysupdate.d/{flavour}.feature.d/{name}", f"[Feature]\nEnabled = {value}\n")

    def stage(self, flavour, version=BOOTED, directory="/var/lib/extensions") -> None:
        self.machine.write(f"{directory}/{flavour}_{version}.raw", "image")

    def merge(self, name, version=BOOTED, *, loads=True) -> None:
        machine = self.machine
        machine.write(f"{RELEASES}/extension-release.{name}", f"VERSION_ID={version}\n")
        machine.install_libraries("595.112.07")
        machine.smi_fails(9, "couldn't communicate with the NVIDIA driver")
        if loads:
            machine.load_module("595.112.07")
            machine.smi_lists("595.112.07")
        for unit in DRIVER_UNITS if name.startswith("nvidia-open") else ():
            machine.add_unit(unit, active="active" if loads else "inactive")

    def activate_toolkit(self, version="1.20.0") -> None:
        machine = self.machine
        machine.write(f"/var/lib/{TOOLKIT}/{TOOLKIT}-{version}.raw", "image")
        machine.link(f"/var/lib/{TOOLKIT}/{TOOLKIT}.raw", f"{TOOLKIT}-{version}.raw")
        machine.link(ACTIVATION_LINK, f"/usr/lib/systemd/system/{ACTIVATION}.service")
        machine.write(f"{RELEASES}/extension-release.{TOOLKIT}", "ID=_any\n")
        machine.write("/usr/bin/nvidia-container-runtime")
        machine.write("/usr/share/bluefin/containerd/conf.d/nvidia-container-runtime.toml")
        machine.write("/var/run/cdi/nvidia.yaml", "kind: nvidia.com/gpu\n")
        machine.answers["nvidia-ctk"] = Completed(0, f"NVIDIA Container Toolkit CLI version {version}\n")
        machine.add_unit(CDI_REFRESH, active="inactive")

    def plan(self, roles=tuple(GUARD), **variables):
        return plan(self, roles, **{"loaded": with_handler(), "configured": with_handler(), **variables})

    def carry_out(self, step, after_each=lambda: None) -> None:
        """A step that only changes files, with the real script."""
        for each in step.details["operations"]:
            verb, *words = each["words"]
            assert verb in _ON_FILES
            inside = [self.machine.path(word) if word.startswith("/") else word for word in words]
            perform(Bash(), [Operation([verb, *inside])])
            after_each()
