"""How each operating system packages the driver. A new one is a row in `SYSTEMS`, and a new family a file here."""

from __future__ import annotations

from ....module_utils._common.codes import node as codes
from ....module_utils._node.facts import Node
from ....module_utils._packages.installed import is_kernel_image
from ....module_utils._packages.managers import SYSTEMS
from . import amazon, debian, rhel, suse, ubuntu
from .offers import Packaging

_FAMILIES = {
    "debian": debian.PACKAGING,
    "ubuntu": ubuntu.PACKAGING,
    "rhel": rhel.PACKAGING,
    "amazon": amazon.PACKAGING,
    "suse": suse.PACKAGING,
}
_SYSTEMS = {os_id: _FAMILIES[system.family] for os_id, system in SYSTEMS.items()}


def is_supported(node: Node) -> bool:
    packaging = _SYSTEMS.get(node.system.os_id)
    version = node.system.os_version
    return packaging is not None and (version in packaging.releases or version.partition(".")[0] in packaging.releases)


def packaging_of(node: Node) -> Packaging:
    if not is_supported(node):
        supported = "; ".join(f"{name} {', '.join(packaging.releases)}" for name, packaging in _SYSTEMS.items())
        raise codes.OS_UNSUPPORTED.refusal(
            f"Packages cannot be managed on {node.system.os_id} {node.system.os_version}. Supported: {supported}.",
            "Install the driver and the toolkit by other means; working ones are used as they are.",
        )
    return _SYSTEMS[node.system.os_id]


def headers_of(node: Node, release: str) -> str:
    """The package with a kernel's headers, as the node's package manager takes it."""
    # A derivative of Debian is in no row, but shows itself by its kernel's package.
    derived = debian.PACKAGING if any(is_kernel_image(package.name) for package in node.installed) else None
    return (_SYSTEMS.get(node.system.os_id) or derived or packaging_of(node)).headers(node, release)
