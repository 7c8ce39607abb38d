"""The layers as far as a host shows them without its cluster."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._codes import audit as codes
from ...module_utils._findings import Finding
from .._handoff.member import HOST, NOBODY
from .._handoff.proof import cuda_fault
from .host import Examined
from .layer import Layer


def host_alone(examined: Examined) -> list[Layer]:
    member = examined.member
    driver = Layer(examined.driver_owner, examined.driver or list(filter(None, [cuda_fault(member)])))
    if not member.runs_containers:
        # A node whose last card is gone has none to run containers on.
        return [driver if examined.driver and not member.workload else Layer(), Layer(), Layer(), Layer()]
    handler = no_toolkit() if member.toolkit == NOBODY else examined.handler
    if examined.nvidia_is_default and not member.runtime.has_handler:
        handler = None
    elif handler and member.in_cluster and member.toolkit != HOST:
        # DRA, NRI and some clouds do without, and only the cluster tells.
        handler = replace(handler, severity="warning")
    return [driver, runtime_layer(examined, member.toolkit, handler, not driver.is_broken), Layer(), Layer()]


def runtime_layer(examined: Examined, toolkit: str, handler: Finding | None, driver_works: bool) -> Layer:
    layer = Layer(toolkit, examined.runtime)
    if layer.is_broken:
        return layer
    # The operator's toolkit waits for the driver, and a bare node has one fault, not two.
    own = [handler] if handler and (driver_works or toolkit == HOST) else []
    return Layer(toolkit, [*own, *(examined.stale_specs if driver_works else ()), *layer.findings])


def no_toolkit() -> Finding:
    return codes.TOOLKIT_ABSENT.finding(
        "No container toolkit is installed.", "Run gpufleet.nvidia.site, or gpufleet.nvidia.handoff for the operator's."
    )
