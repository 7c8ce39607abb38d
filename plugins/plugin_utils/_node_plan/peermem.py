"""GPUDirect RDMA through nvidia-peermem, with a driver of the host's own."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._common.codes import driver as codes
from ...module_utils._common.codes.migration import FEATURE_LOST
from ...module_utils._common.findings import Finding
from ...module_utils._common.paths import PEERMEM_AT_BOOT
from ...module_utils._driver import owner
from ...module_utils._driver.peermem import PEERMEM
from ...module_utils._node.architectures import OPEN
from ...module_utils._node.facts import Node
from ...module_utils._node.kernel import natural_order
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._swap.rdma import OFED_HEADERS, Rdma
from .builder import PlanBuilder, Step
from .secure_boot import builds_module

_NEEDLESS = "The open modules and this kernel offer DMA-BUF, with which NCCL needs no nvidia-peermem."
_TO_LOAD = {
    owner.OPERATOR: "Set driver.rdma.enabled in the operator's values.",
    owner.SYSEXT: "The collection does not load it for an extension's driver. Load it yourself, or unset the variable.",
}


def plan_peermem(builder: PlanBuilder) -> None:
    """In the round after the driver is loaded. The file is written only once the module has loaded."""
    node = builder.node
    is_there = PEERMEM in node.driver.modules and PEERMEM_AT_BOOT in node.files
    if is_there or not (builder.settings.host_driver.peermem and builder.driver_will_work) or builder.reboot_reasons:
        return
    remedy = "Unless a program of yours cannot use that, set host_driver_peermem=false."
    needless = [codes.PEERMEM_NEEDLESS.finding(_NEEDLESS, remedy)] if _has_dma_buf(node) else []
    details = {"otherwise": f"{_NEEDLESS} {remedy}" if needless else ""}
    builder.steps.append(
        Step("host_driver", "peermem", "Load nvidia-peermem, now and at boot", details, warnings=needless)
    )


def lacks_peermem(builder: PlanBuilder) -> Finding | None:
    node = builder.node
    if not builder.settings.host_driver.peermem or PEERMEM in node.driver.modules or builder.verdict.finding:
        return None
    return codes.PEERMEM_MISSING.finding(
        "host_driver_peermem is set, and nvidia-peermem is not loaded.",
        _TO_LOAD.get(node.driver.owner, "Run gpufleet.nvidia.site."),
    )


def refuse_loss_of_peermem(node: Node, rdma: Rdma, arriving: Collection[str], leaving: Collection[str]) -> None:
    """Where OFED gives the interface that it needs, only a build against OFED's headers loads."""
    if PEERMEM_AT_BOOT in node.files and PEERMEM not in node.driver.modules:
        raise codes.PEERMEM_MISSING.refusal(
            "nvidia-peermem is to load at boot and is not loaded, so the node would fail its check after the reboot.",
            "First run gpufleet.nvidia.site, which loads it or says why it cannot, or with host_driver_peermem=false.",
        )
    if not (PEERMEM in node.driver.modules and rdma.has_ofed and any(map(is_driver_package, arriving))):
        return
    kept = [each.name for each in node.installed if each.qualified_name not in leaving]
    if not builds_module([name for name in (*kept, *arriving) if is_driver_package(name)]):
        cause, remedy = "prebuilt modules are not built against OFED", "Set host_driver_modules=dkms."
    elif not rdma.has_ofed_headers:
        cause, remedy = f"its build needs {OFED_HEADERS}", "Install mlnx-ofed-kernel-dkms, or mlnx-ofa_kernel-devel."
    else:
        return
    raise FEATURE_LOST.refusal(f"The new driver's nvidia-peermem would not load, because {cause}.", remedy)


def _has_dma_buf(node: Node) -> bool:
    module = node.driver.loaded or node.driver.on_disk
    return module is not None and module.flavour == OPEN and natural_order(node.kernel.running) >= natural_order("5.12")
