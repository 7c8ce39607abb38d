"""Systems that are refused by name, even where nothing would have to be installed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....module_utils._common.codes import node as codes

if TYPE_CHECKING:
    from ....module_utils._node.facts import System
    from ..builder import PlanBuilder

_RHEL_FAMILY = {"rhel": "RHEL", "rocky": "Rocky Linux", "almalinux": "AlmaLinux", "centos": "CentOS"}


def refuse_unsupported(builder: PlanBuilder) -> None:
    refuse_system(builder.node.system)


def refuse_system(system: System) -> None:
    if system.os_id == "talos":
        name, remedy = "Talos Linux", "Add its NVIDIA system extensions to the machine configuration."
    # From OpenShift 4.19 on, CoreOS gives RHEL's ID.
    elif system.os_id in ("rhcos", "scos") or (system.variant_id == "coreos" and system.os_id != "fedora"):
        name, remedy = "OpenShift's CoreOS", "Install the GPU Operator from OperatorHub."
    elif system.os_id in _RHEL_FAMILY and system.os_version.partition(".")[0] in ("7", "8"):
        name, remedy = _RHEL_FAMILY[system.os_id], "Move the node to release 9 or 10."
    else:
        return
    raise codes.OS_UNSUPPORTED.refusal(
        f"{name} {system.os_version} is not supported, and the node is left as it is.",
        f"{remedy} To skip the node, leave it out of gpufleet_hosts.",
    )
