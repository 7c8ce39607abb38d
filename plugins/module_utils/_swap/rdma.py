"""Whose network driver a GPUDirect RDMA driver pod would find on the host."""

from __future__ import annotations

from dataclasses import dataclass

from .._common.host import Host

_MELLANOX = "0x15b3"
# What k8s-driver-manager waits for, unless it is told to use the host's OFED.
NETWORK_OPERATORS_MARK = "/run/mellanox/drivers/.driver-ready"
# Where the build of nvidia-peermem looks for OFED's symbols.
OFED_HEADERS = "/usr/src/ofa_kernel"


@dataclass(frozen=True)
class Rdma:
    has_mellanox_card: bool = False
    from_network_operator: bool = False
    # Old in-tree drivers have a version in sysfs too, so OFED is told by its files.
    has_ofed: bool = False
    has_ofed_headers: bool = False
    mlx5_loaded: bool = False


def observe_rdma(host: Host) -> Rdma:
    return Rdma(
        has_mellanox_card=any(host.value(file) == _MELLANOX for file in host.glob("/sys/bus/pci/devices/*/vendor")),
        from_network_operator=host.exists(NETWORK_OPERATORS_MARK),
        has_ofed=host.exists(OFED_HEADERS) or host.exists("/usr/bin/ofed_info"),
        has_ofed_headers=host.exists(OFED_HEADERS),
        mlx5_loaded=host.exists("/sys/module/mlx5_core"),
    )
