"""Everything that a sysext node shows about its extensions."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.host import Host
from .._common.paths import SYSEXT_STORE
from .._node.systemd import observe_units
from . import images
from .images import Image
from .slots import observe_flatcar_update, observe_slots
from .sysupdate import Feature, observe_features
from .toolkit import ACTIVATION, ToolkitExtension, observe_toolkit_extension

BLUEFIN, FLATCAR = "bluefin-server", "flatcar"
FLATCAR_LIST = "/etc/flatcar/enabled-sysext.conf"
FLATCAR_STORE = "/etc/flatcar/sysext"
GUARD, LOAD, LDCONFIG = "nvidia-flavour-guard", "nvidia-load", "nvidia-ldconfig"
DRIVER_UNITS = (GUARD, LOAD, LDCONFIG, "nvidia-device-nodes", "nvidia-persistenced")
CDI_REFRESH = "nvidia-cdi-refresh"
_DISKLESS = "/run/machines/rootdisk.raw"


@dataclass(frozen=True)
class Sysext:
    merged: list[Image]
    staged: list[Image]
    masks: list[Image]
    # Fetched or set aside, where nothing merges them.
    stored: list[Image]
    # The file that enables each enabled flavour.
    enabled: dict[str, str]
    features: dict[str, Feature]
    flatcar_list: str
    # OS versions.
    next_boot: str
    fallbacks: list[str]
    diskless: bool
    # The kernels that the merged tree has an NVIDIA module for.
    module_kernels: list[str]
    # The active state of each unit that exists.
    units: dict[str, str]
    toolkit: ToolkitExtension

    @property
    def held_flavours(self) -> set[str]:
        """Those that a merge or a boot may bring."""
        return {*self.enabled, *(image.flavour for image in self.staged)}

    @property
    def merged_flavours(self) -> set[str]:
        return {image.flavour for image in self.merged}


def observe_sysext(host: Host, os_id: str, os_version: str) -> Sysext | None:
    if os_id not in (BLUEFIN, FLATCAR):
        return None
    staged, masks = images.scan(host)
    features, flatcar_list = observe_features(host), host.read(FLATCAR_LIST) or ""
    enabled = {name: feature.switches[-1].path for name, feature in features.items() if feature.enabled}
    listed = re.sub("#.*", "", flatcar_list).split()
    enabled.update({name: FLATCAR_LIST for name in listed if re.fullmatch(images.FLAVOUR, name)})
    next_boot, fallbacks = observe_slots(host, os_version)
    if os_id == FLATCAR:
        next_boot = observe_flatcar_update(host) or os_version
    modules = (path for depth in ("*", "*/*") for path in host.glob(f"/usr/lib/modules/*/{depth}/nvidia.ko*"))
    units = observe_units(host, (*DRIVER_UNITS, CDI_REFRESH, ACTIVATION))
    return Sysext(
        merged=images.merged(host),
        staged=staged,
        masks=masks,
        stored=images.stored_in(host, SYSEXT_STORE if os_id == BLUEFIN else FLATCAR_STORE),
        enabled=enabled,
        features=features,
        flatcar_list=flatcar_list,
        next_boot=next_boot,
        fallbacks=fallbacks,
        diskless=host.exists(_DISKLESS),
        module_kernels=sorted({path.split("/")[4] for path in modules}),
        units={name: unit.active_state for name, unit in units.items() if unit.exists},
        toolkit=observe_toolkit_extension(host),
    )
