"""Whether an unprivileged pod can take GPUs by naming them in NVIDIA_VISIBLE_DEVICES."""

from __future__ import annotations

from ....module_utils._common.codes import sysext as codes
from ....module_utils._common.findings import Finding
from ....module_utils._node.toolkit import ACCEPT_UNPRIVILEGED, Toolkit
from ....module_utils._sysext.observe import Sysext
from ..builder import PlanBuilder
from ..toolkit_switches import set_switch
from .steps import add_step


def device_access(toolkit: Toolkit) -> Finding:
    if toolkit.strict_devices:
        message = "Only privileged pods can take GPUs through NVIDIA_VISIBLE_DEVICES."
        return codes.DEVICES_STRICT.finding(message, "Nothing to do.")
    return codes.DEVICES_OPEN.finding(
        "Any pod with RuntimeClass nvidia can take every GPU through NVIDIA_VISIBLE_DEVICES, past the scheduler.",
        "gpufleet.nvidia.handoff closes that. To keep it open, set sysext_guard_strict_devices to false.",
    )


def plan_device_access(builder: PlanBuilder, sysext: Sysext) -> None:
    """The runtime reads its file at each container's start, so nothing is restarted."""
    strict = builder.settings.sysext_guard.strict_devices
    if strict is None:
        builder.findings.append(device_access(builder.node.toolkit))
    elif strict != builder.node.toolkit.strict_devices:
        operations = set_switch(sysext.toolkit.runtime_config or "", ACCEPT_UNPRIVILEGED, on=not strict)
        summary = f"{'Cut off' if strict else 'Admit'} unprivileged pods that ask for GPUs by NVIDIA_VISIBLE_DEVICES"
        add_step(builder, "devices", summary, operations)
