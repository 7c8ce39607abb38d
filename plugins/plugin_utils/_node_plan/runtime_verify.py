"""Verify the handler in a config that another program writes. Nothing is edited, and nothing restarted."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import runtimes as codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._common.paths import IN_MAINTENANCE
from ...module_utils._containerd.settings import CriSettings, wanted_handler
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY, PACKAGED_RUNTIME, PACKAGED_SPELLINGS
from ...module_utils._runtimes.drop_ins import HANDLER
from .builder import PlanBuilder
from .runtimes import kubespray


def verify_handler(builder: PlanBuilder) -> None:
    runtime, as_default = builder.node.runtime, builder.settings.container_toolkit.set_as_default
    written, loaded = runtime.config.settings if runtime.config else None, runtime.cri.settings
    settings = written or loaded
    if runtime.config and (runtime.config.error or runtime.config.cri_disabled):
        fault = runtime.config.error or "it disables the CRI plugin"
        _report(builder, f"{runtime.config_path} gives no handler: {fault}.", "Fix it with the program that writes it.")
        return
    if settings is None:
        return
    handler = settings.handlers.get(HANDLER)
    if handler and handler.binary.startswith(OPERATOR_DIRECTORY):
        message = f"The {HANDLER} handler is the GPU Operator's."
        builder.findings.append(toolkit_codes.TOOLKIT_LEFT_ALONE.finding(message, "Nothing to do."))
        return
    remedy = "Have the program that writes the config fix that."
    if runtime.kubespray:
        remedy = kubespray.handler_advice(settings, as_default)
    if faults := _differences(settings, as_default):
        owner = "Kubespray's " if runtime.kubespray else ""
        _report(builder, f"In {owner}{runtime.config_path or runtime.kind}, {' and '.join(faults)}.", remedy)
    elif loaded and (faults := _differences(loaded, as_default)):
        message = f"The config is right, but in the running {runtime.kind} {' and '.join(faults)}."
        _report(builder, message, f"Restart {runtime.service or 'it'}.")
    elif runtime.kubespray and runtime.kubespray.edited:
        message = f"The handler was added to {runtime.config_path}, which Kubespray's next run overwrites."
        builder.findings.append(codes.RUNTIME_CONFIG_OVERWRITTEN.finding(message, remedy))


def _differences(settings: CriSettings, as_default: bool | None) -> list[str]:
    handler, wanted = settings.handlers.get(HANDLER), wanted_handler(settings, HANDLER, PACKAGED_RUNTIME)
    if handler is None:
        return [f"there is no {HANDLER} handler"]
    checks = {
        f"the handler runs {handler.binary or 'runc'}": handler.binary in PACKAGED_SPELLINGS,
        "the handler's cgroup driver is not runc's": handler.systemd_cgroup == wanted.systemd_cgroup,
        f"the handler lacks the base spec {wanted.base_runtime_spec}": handler.base_runtime_spec
        or not wanted.base_runtime_spec,
        "CDI is off": settings.cdi_enabled is not False,
        f"the default runtime is {settings.default_runtime}": as_default in (None, settings.default_runtime == HANDLER),
    }
    return [fault for fault, holds in checks.items() if not holds]


def _report(builder: PlanBuilder, message: str, remedy: str) -> None:
    """Asked for by name, the check fails the host; but last, so that it stops no work and strands no node."""
    node, finding = builder.node, codes.RUNTIME_HANDLER_DRIFT.finding(message, remedy)
    busy = builder.steps or builder.reboot_reasons or IN_MAINTENANCE in node.files
    fails = builder.settings.container_toolkit.runtime == "verify" and node.kubelet.cluster_member and not busy
    builder.findings.append(replace(finding, severity="error") if fails else finding)
