"""The guard: one flavour, that fits the cards and every OS version that may boot."""

from __future__ import annotations

import re
from dataclasses import replace

from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.findings import Finding
from ....module_utils._node.architectures import OPEN, PROPRIETARY, architecture_of, blocker
from ....module_utils._node.facts import Node
from ....module_utils._node.pci import Gpu, Pci
from ....module_utils._sysext.observe import FLATCAR, Sysext

SWITCH = "sysext_guard_switch=true and gpufleet_allow_reboot=true"


def conflict(sysext: Sysext, wanted: str | None = None) -> Finding | None:
    """Every flavour has the same paths, so two shadow each other. The OS notices only once both are merged."""
    found = sorted(sysext.held_flavours | sysext.merged_flavours)
    if len({*found, *filter(None, [wanted])}) < 2:
        return None
    places = [f"{flavour} is {_whereabouts(sysext, flavour)}" for flavour in found]
    places += [f"sysext_guard_flavour asks for {wanted}"] if wanted and wanted not in found else []
    return codes.FLAVOUR_CONFLICT.finding(
        f"A node can run only one driver flavour, but {'; '.join(places)}.",
        f"Name the one to keep in sysext_guard_flavour, and run gpufleet.nvidia.site with {SWITCH}.",
    )


def unusable_cards(pci: Pci, flavour: str) -> dict[Gpu, str]:
    """With the reason for each."""
    branch = re.search(r"-(\d{3})\b", flavour)
    modules = OPEN if "-open" in flavour else PROPRIETARY
    reasons = (
        (gpu, blocker(architecture_of(int(gpu.device_id, 16)), modules, int(branch[1]) if branch else None))
        for gpu in pci.managed_gpus
    )
    return {gpu: reason for gpu, reason in reasons if reason}


def served_cards(node: Node) -> Pci:
    """The node's PCI devices, less the cards that its merged flavour leaves unused beside others."""
    flavours = node.sysext.merged_flavours if node.sysext else ()
    unused = {gpu for flavour in flavours for gpu in unusable_cards(node.pci, flavour)}
    if len(unused) in (0, len(node.pci.managed_gpus)):
        return node.pci
    return replace(node.pci, gpus=[gpu for gpu in node.pci.gpus if gpu not in unused])


def boots_with(node: Node, sysext: Sysext, flavour: str, version: str) -> bool:
    """Flatcar's initrd links an enabled flavour's image, and downloads it first if it must."""
    lasting = (image for image in sysext.staged if not image.path.startswith("/run/"))
    return (node.system.os_id == FLATCAR and flavour in sysext.enabled) or any(
        image.flavour == flavour and image.fits(version) for image in lasting
    )


def driverless_boot(flavour: str, version: str, sysext: Sysext) -> Finding:
    occasion = "The next boot" if version == sysext.next_boot else "A rollback"
    return codes.BOOT_WITHOUT_DRIVER.finding(
        f"{occasion} starts OS {version}, for which no image of {flavour} is staged: it would have no driver.",
        "Run gpufleet.nvidia.site with sysext_guard_source_url set to a directory that has that version's image.",
    )


def _whereabouts(sysext: Sysext, flavour: str) -> str:
    places = ["merged"] if flavour in sysext.merged_flavours else []
    places += [f"staged as {image.path}" for image in sysext.staged if image.flavour == flavour]
    places += [f"enabled in {sysext.enabled[flavour]}"] if flavour in sysext.enabled else []
    return " and ".join(places)
