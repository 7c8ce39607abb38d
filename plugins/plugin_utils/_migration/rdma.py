"""Whether the operator's driver pod can bring GPUDirect RDMA to a node."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._cluster.driver_source import DriverSource
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Refusal
from ...module_utils._driver.peermem import PEERMEM
from ...module_utils._swap.rdma import NETWORK_OPERATORS_MARK, OFED_HEADERS, Rdma

_WHERE = "in the operator's values, or under `rdma` in the node's NVIDIADriver"


def refuse_unserved_rdma(host: Rdma, loaded: Collection[str], source: DriverSource) -> None:
    """k8s-driver-manager waits for the network driver without a time limit (waitForMofedDriver)."""
    if PEERMEM in loaded and not source.rdma:
        both = " and driver.rdma.useHostMofed" if host.has_ofed else ""
        raise codes.FEATURE_LOST.refusal(
            f"The node has {PEERMEM} loaded, which the operator's driver would not load.",
            f"Set driver.rdma.enabled{both} {_WHERE}, or unload it.",
        )
    if source.rdma and host.has_mellanox_card and (refusal := _without_network_driver(host, source)):
        raise refusal


def _without_network_driver(host: Rdma, source: DriverSource) -> Refusal | None:
    if not source.host_ofed:
        if host.from_network_operator:
            return None
        return codes.RDMA_UNSERVED.refusal(
            f"With driver.rdma.enabled, the driver pod would wait for ever for the Network Operator's "
            f"{NETWORK_OPERATORS_MARK}. This node's network driver is the host's own.",
            f"Set driver.rdma.useHostMofed=true {_WHERE}."
            + ("" if host.has_ofed else " Install OFED too, or turn driver.rdma.enabled off: DMA-BUF needs neither."),
        )
    if not host.mlx5_loaded:
        return codes.RDMA_UNSERVED.refusal(
            "With driver.rdma.useHostMofed, the driver pod would wait for ever for module mlx5_core.",
            "Have the host load it at boot.",
        )
    if (host.has_ofed or host.from_network_operator) and not host.has_ofed_headers:
        return codes.RDMA_UNSERVED.refusal(
            f"With driver.rdma.useHostMofed, the driver pod needs {OFED_HEADERS} to build a {PEERMEM} that loads.",
            f"Turn driver.rdma.useHostMofed off {_WHERE}: the Network Operator has this node's driver."
            if host.from_network_operator
            else "Install OFED's kernel headers: mlnx-ofed-kernel-dkms, or mlnx-ofa_kernel-devel.",
        )
    return None
