"""What must be known of a host before its driver is replaced, beyond its facts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._common.host import Host
from .._node.kernel import demands_signatures
from .detour import package_detour
from .holders import Holders, sort_holders
from .module_options import observe_module_options
from .rdma import Rdma, observe_rdma

if TYPE_CHECKING:
    from .._packages.backend import Backend


@dataclass(frozen=True)
class Preflight:
    # Installed packages that can be neither downloaded nor saved, as name=version.
    irreplaceable: list[str]
    automatic: list[str]
    headers_offered: bool
    demands_signatures: bool
    holders: Holders
    rdma: Rdma = field(default_factory=Rdma)
    package_detour: str | None = None
    module_options: dict[str, list[str]] = field(default_factory=dict)
    saving_tool: str | None = None


def check_host(host: Host, backend: Backend, packages: Mapping[str, str], headers: str) -> Preflight:
    lost, automatic, headers_offered, tool = backend.availability(packages, headers)
    return Preflight(
        irreplaceable=lost,
        automatic=automatic,
        headers_offered=headers_offered,
        demands_signatures=demands_signatures(host),
        holders=sort_holders(host),
        rdma=observe_rdma(host),
        package_detour=package_detour(host),
        module_options=observe_module_options(host),
        saving_tool=tool,
    )
