"""The runtime's handler, by the same decisions as on other nodes."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._common.codes import node as node_codes
from ....module_utils._common.codes import toolkit as toolkit_codes
from ....module_utils._containerd.effective import ContainerdConfig
from ....module_utils._runtimes.drop_ins import HANDLER
from ....module_utils._runtimes.found import K0S
from ....module_utils._sysext.observe import Sysext
from ..._clients.shell.changes import operation
from ..builder import Impact, PlanBuilder
from ..runtime_drop_in import plan_drop_in
from ..runtime_verify import verify_handler
from .health import handler_fault, restart_loads_handler
from .steps import add_step, awaited_restart, unit


def plan_handler(builder: PlanBuilder, sysext: Sysext) -> None:
    runtime, desired = builder.node.runtime, builder.settings.container_toolkit.runtime
    if desired == "none":
        return
    if desired == "verify" or (desired == "auto" and runtime.kubespray):
        verify_handler(builder)
    elif runtime.kind == K0S and runtime.config:
        _plan_k0s(builder, runtime.config)
    else:
        _plan_shipped_handler(builder, sysext)
    if runtime.cri.settings is None:
        message = f"The handler is not confirmed: {runtime.cri.error or f'{runtime.kind} does not list its handlers'}."
        builder.findings.append(
            toolkit_codes.RUNTIME_UNCONFIRMED.finding(message, "Run again once containerd answers.")
        )


def _plan_k0s(builder: PlanBuilder, config: ContainerdConfig) -> None:
    """The steps of `plan_drop_in` are for modules, which this node may not be able to run."""
    runtime, first = builder.node.runtime, len(builder.steps)
    plan_drop_in(builder, config)
    decided, builder.steps = builder.steps[first:], builder.steps[:first]
    # A curl that cannot ask makes a running k0s look stopped, and a write would restart its containerd.
    if runtime.cri.pid is None and builder.node.kubelet.running:
        return
    for step in decided:
        if step.name == "restart":
            restarting = unit(builder, "restart", step.details["service"])
            add_step(builder, "restart", step.summary, [restarting], step.impact, awaited_restart(builder))
        else:
            path, before = step.details["path"], runtime.drop_ins.text if runtime.drop_ins else None
            undo = operation("remove", path) if before is None else operation("write", path, before)
            writing = operation("write", path, step.details["text"])
            add_step(builder, "handler", step.summary, [writing], step.impact, awaited_restart(builder, undo))


def _plan_shipped_handler(builder: PlanBuilder, sysext: Sysext) -> None:
    """The toolkit's extension defines the handler, and no config is edited."""
    runtime, fault = builder.node.runtime, handler_fault(builder.node, sysext)
    if fault and runtime.service and restart_loads_handler(builder.node, sysext):
        summary = f"Restart {runtime.service}, which has not loaded the {HANDLER} handler since the toolkit was merged"
        restarting = unit(builder, "restart", runtime.service)
        add_step(builder, "restart", summary, [restarting], Impact.RESTART, awaited_restart(builder))
    elif fault:
        builder.findings.append(replace(fault, severity="warning"))
    elif loaded := runtime.cri.settings:
        _report_other_default(builder, loaded.default_runtime)


def _report_other_default(builder: PlanBuilder, default: str) -> None:
    if builder.settings.container_toolkit.set_as_default not in (None, default == HANDLER):
        runtime = builder.node.runtime
        finding = node_codes.SETTING_INVALID.finding(
            f"container_toolkit_set_as_default is not applied: the default runtime is {default}, and on a sysext node "
            f"{runtime.kind}'s config is not edited.",
            f"Choose the default runtime in that config and restart {runtime.kind}, or unset the variable here.",
        )
        builder.findings.append(replace(finding, severity="warning"))
