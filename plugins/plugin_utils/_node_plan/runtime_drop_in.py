"""The handler under k0s and CRI-O. Its file is written in the step that restarts, checks and rolls back."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._common.codes import containerd as containerd_codes
from ...module_utils._common.codes import handoff as handoff_codes
from ...module_utils._common.codes import runtimes as codes
from ...module_utils._common.codes import toolkit as toolkit_codes
from ...module_utils._containerd.effective import ContainerdConfig, CriSettings
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY, PACKAGED_RUNTIME, PACKAGED_SPELLINGS, RUNTIME_NAME
from ...module_utils._runtimes.crio import LOW_LEVEL_KEY
from ...module_utils._runtimes.drop_ins import HANDLER, DropIn, DropIns
from ...module_utils._runtimes.found import K0S
from .builder import Impact, PlanBuilder, Step
from .runtime_restart import ROLE, is_silent, plan_restart, restart_details
from .runtimes.drop_in import wanted_drop_in


def plan_drop_in(builder: PlanBuilder, config: ContainerdConfig) -> None:
    runtime, found, written = builder.node.runtime, builder.node.runtime.drop_ins, config.settings
    if found is None or written is None:
        raise containerd_codes.CONTAINERD_CONFIG_INVALID.refusal(config.error, "Fix that file, and run again.")
    if runtime.cri.ready and runtime.cri.settings is None:
        raise toolkit_codes.RUNTIME_UNSUPPORTED.refusal(
            f"{runtime.kind} does not say which handlers it has loaded, so none could be confirmed.",
            "CRI-O does from 1.28. Upgrade it, or set container_toolkit_runtime=none and add the handler yourself.",
        )
    _refuse_rejected(builder, found, config)
    desired = builder.settings.container_toolkit.set_as_default
    _refuse_other_default(found, desired)
    if found.unfound_runtime:
        summary = f"Have {RUNTIME_NAME} hand containers to {found.unfound_runtime}"
        builder.steps.append(
            Step(ROLE, "low_level_runtime", summary, f"{'.'.join(LOW_LEVEL_KEY)}={found.unfound_runtime}")
        )
    if found.other_runtime and (written.default_runtime == HANDLER if desired is None else desired):
        builder.findings.append(
            codes.RUNTIME_PROGRAM_DIFFERS.finding(
                f"With {HANDLER} as the default, every pod runs under {found.other_runtime}, not CRI-O's own choice.",
                "To change that, drain the node and set `runtimes` in /etc/nvidia-container-runtime/config.toml.",
            )
        )
    is_loaded = _agree(runtime.cri.settings, written)
    if found.handler_file:
        _accept_foreign(builder, found, written)
        if not is_loaded:
            plan_restart(builder)
        return
    ours_is_default = written.default_runtime == HANDLER != found.others.default_runtime
    wanted = wanted_drop_in(runtime, found, as_default=ours_is_default if desired is None else desired)
    if wanted.text != found.text or not is_loaded:
        _plan_write(builder, found, wanted)


def _agree(loaded: CriSettings | None, written: CriSettings) -> bool:
    def concerning(settings: CriSettings) -> tuple[object, ...]:
        handler = settings.handlers.get(HANDLER)
        return handler and (handler.binary, handler.systemd_cgroup), settings.default_runtime == HANDLER

    return (
        loaded is not None
        and concerning(loaded) == concerning(written)
        and bool(loaded.cdi_enabled or not written.cdi_enabled)
    )


def _plan_write(builder: PlanBuilder, found: DropIns, wanted: DropIn) -> None:
    runtime, details = builder.node.runtime, {"path": wanted.path, "text": wanted.text}
    if runtime.cri.pid is None and wanted.text != found.text:
        builder.steps.append(Step(ROLE, "drop_in", f"Write the {HANDLER} handler to {wanted.path}", details))
    if is_silent(runtime.cri):
        return
    by_itself = runtime.kind == K0S
    restart = {
        **restart_details(builder, (runtime.service or K0S) if by_itself else runtime.service),
        "by_itself": by_itself,
    }
    whose = "k0s's containerd" if by_itself else runtime.service
    # A permitted reboot restarts the runtime anyway, and would leave the handler out if its file had to wait.
    rebooting = builder.settings.gpufleet.allow_reboot and builder.reboot_reasons
    builder.steps.append(
        Step(
            ROLE,
            "drop_in",
            f"Write the {HANDLER} handler to {wanted.path} and restart {whose}",
            {**details, "restart": restart},
            Impact.OUTAGE if rebooting else Impact.RESTART,
        )
    )


def _refuse_rejected(builder: PlanBuilder, found: DropIns, config: ContainerdConfig) -> None:
    """Our own file is simply rewritten, unless an older k0s still runs, which could not load the new one."""
    runtime, theirs = builder.node.runtime, ", ".join(path for path in found.rejected if path != found.path)
    if runtime.kind == K0S and (theirs or (found.rejected and runtime.cri.pid)):
        remedy = f"Stop k0s, {f'convert {theirs}, ' if theirs else ''}run gpufleet.nvidia.site, and start k0s."
    elif theirs:
        remedy = f"Fix {theirs}, or move it away: CRI-O reads every file there."
    else:
        return
    raise codes.RUNTIME_DROP_IN_REJECTED.refusal(f"{runtime.kind} would not start again: {config.error}.", remedy)


def _refuse_other_default(found: DropIns, desired: bool | None) -> None:
    theirs = found.others.default_runtime
    cannot_override = found.default_overrides or found.handler_file or desired is False
    if desired is not None and desired != (theirs == HANDLER) and cannot_override:
        file = found.default_file if desired is False or found.default_overrides else found.handler_file
        raise codes.RUNTIME_HANDLER_FOREIGN.refusal(
            f"container_toolkit_set_as_default cannot be applied, because {file} decides that.",
            "Choose the default runtime in that file, and unset the variable for this node.",
        )


def _accept_foreign(builder: PlanBuilder, found: DropIns, written: CriSettings) -> None:
    """A handler that somebody else wrote stays theirs, as long as it runs the packaged toolkit."""
    handler = written.handlers.get(HANDLER)
    binary = handler.binary if handler else ""
    if binary.startswith(OPERATOR_DIRECTORY):
        raise containerd_codes.HANDLER_OWNED_BY_OPERATOR.refusal(
            f"The handler in {found.handler_file} runs {binary}, so it is the GPU Operator's.",
            "Leave the toolkit to the operator, or delete that file if the operator has left this node.",
        )
    if binary not in PACKAGED_SPELLINGS:
        raise codes.RUNTIME_HANDLER_FOREIGN.refusal(
            f"{found.handler_file} defines the {HANDLER} handler, which does not run {PACKAGED_RUNTIME}.",
            "Take the handler out of that file, or set container_toolkit_runtime=none.",
        )
    if written.cdi_enabled is False:
        finding = handoff_codes.CDI_DISABLED.finding(
            f"{found.handler_file} defines the {HANDLER} handler, and leaves CDI off.",
            "Set enable_cdi = true there.",
        )
        builder.findings.append(replace(finding, severity="warning"))
