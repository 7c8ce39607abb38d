"""The layers as far as a host shows them without its cluster."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import audit as codes
from ...module_utils._common.codes.containerd import CONTAINERD_CONFIG_INVALID, CRI_DISABLED
from ...module_utils._common.codes.driver import GPU_LOST, NEXT_BOOT_WITHOUT_DRIVER
from ...module_utils._common.codes.toolkit import RUNTIME_HANDLER_MISSING
from ...module_utils._common.findings import Finding
from .._handoff.member import HOST, NOBODY
from .._handoff.proof import cuda_fault
from .host import Examined
from .layer import Layer

_AT_THE_NEXT_BOOT = {codes.DRIVERS_DOUBLED.name, NEXT_BOOT_WITHOUT_DRIVER.name}
_AT_THE_NEXT_START = {CONTAINERD_CONFIG_INVALID.name, CRI_DISABLED.name}
_NOT_ABOUT_THE_HANDLER = {*_AT_THE_NEXT_START, codes.TOOLKIT_OUT_OF_STEP.name}


def host_alone(examined: Examined) -> list[Layer]:
    member = examined.member
    driver = _driver_layer(examined)
    if not member.runs_containers:
        # A node whose last card is gone has none to run containers on.
        is_lost = any(each.code == GPU_LOST.name for each in examined.driver)
        return [driver if is_lost or (examined.driver and not member.workload) else Layer(), Layer(), Layer(), Layer()]
    handler = no_toolkit() if member.toolkit == NOBODY else examined.handler
    if examined.nvidia_is_default and not member.runtime.has_handler:
        handler = None
    elif handler and member.in_cluster and member.toolkit != HOST:
        # DRA, NRI and some clouds do without, and only the cluster tells.
        handler = replace(handler, severity="warning")
    return [driver, runtime_layer(examined, member.toolkit, handler, driver.works), Layer(), Layer()]


def _driver_layer(examined: Examined) -> Layer:
    errors = {each.code for each in examined.driver if each.severity == "error"}
    works = errors <= _AT_THE_NEXT_BOOT
    too_old = cuda_fault(examined.member) if works else None
    return Layer(examined.driver_owner, [*filter(None, [too_old]), *examined.driver], still_serves=works)


def runtime_layer(examined: Examined, toolkit: str, handler: Finding | None, driver_works: bool) -> Layer:
    errors = {each.code for each in examined.runtime if each.severity == "error"}
    if errors and not (examined.runtime_up and errors <= _NOT_ABOUT_THE_HANDLER):
        return Layer(toolkit, examined.runtime)
    # The operator's toolkit waits for the driver, and a bare node has one fault, not two.
    own = [handler] if handler and (driver_works or toolkit == HOST) else []
    findings = [*own, *(examined.stale_specs if driver_works else ()), *examined.runtime]
    unread = _AT_THE_NEXT_START | ({RUNTIME_HANDLER_MISSING.name} if examined.member.runtime.has_handler else set())
    return Layer(toolkit, findings, all(each.code in unread for each in findings if each.severity == "error"))


def no_toolkit() -> Finding:
    return codes.TOOLKIT_ABSENT.finding(
        "No container toolkit is installed.", "Run gpufleet.nvidia.site, or gpufleet.nvidia.handoff for the operator's."
    )
