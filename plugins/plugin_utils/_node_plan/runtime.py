"""Give the kubelet's runtime its `nvidia` handler."""

from __future__ import annotations

import posixpath

from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes import toolkit as codes
from ...module_utils._containerd.effective import ContainerdConfig, CriSettings, handler_is_current
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY, PACKAGED_RUNTIME
from ...module_utils._runtimes.drop_ins import HANDLER, K0S_DIRECTORY
from ...module_utils._runtimes.found import CONTAINERD, CRIO, K0S, MICROK8S, NO_RUNTIME
from ...module_utils._runtimes.rancher import Rancher, Template
from .builder import Impact, PlanBuilder, Step
from .runtime_drop_in import plan_drop_in
from .runtime_restart import ROLE, is_silent, plan_restart
from .runtime_verify import verify_handler
from .runtimes.in_place import config_to_edit

__all__ = ["HANDLER", "ROLE", "plan_runtime"]

_TOOLKIT_DIRECTORY = posixpath.dirname(PACKAGED_RUNTIME)


def plan_runtime(builder: PlanBuilder) -> None:
    runtime, rancher, desired = builder.node.runtime, builder.node.rancher, builder.settings.container_toolkit.runtime
    if desired == "none":
        return
    is_rancher = rancher is not None and runtime.kind == rancher.distribution
    rke2_to_come = desired.startswith("rke2") and not builder.node.kubelet.running
    if desired == "verify" or (desired == "auto" and runtime.kubespray):
        verify_handler(builder)
    elif rancher and is_rancher:
        _plan_rancher(builder, rancher)
    elif rke2_to_come:
        _plan_rke2_path(builder, [desired])
    elif runtime.kind in (CONTAINERD, MICROK8S) and runtime.config:
        _plan_containerd(builder, runtime.config)
    elif runtime.kind in (K0S, CRIO) and runtime.config:
        plan_drop_in(builder, runtime.config)
    if runtime.config is None and not (is_rancher or rke2_to_come or runtime.kind == NO_RUNTIME):
        _refuse_unless_verified(builder)
    # RKE2 and k3s find the toolkit by themselves when they start.
    yet_to_start = rke2_to_come or (is_rancher and not builder.node.kubelet.running)
    if is_silent(runtime.cri) and not yet_to_start:
        builder.findings.append(
            codes.RUNTIME_UNCONFIRMED.finding(
                f"The handler is not confirmed: {runtime.cri.error}.",
                "Run again once the runtime is installed and answers.",
            )
        )


def _refuse_unless_verified(builder: PlanBuilder) -> None:
    runtime = builder.node.runtime
    if builder.settings.container_toolkit.runtime == "verify" and runtime.cri.settings:
        return
    why = "only containerd, RKE2, k3s, k0s, MicroK8s and CRI-O can be configured"
    if runtime.kind == K0S:
        why = "neither its config nor `k0s version` says which version a drop-in must have"
    raise codes.RUNTIME_UNSUPPORTED.refusal(
        f"The kubelet uses {runtime.kind} at {runtime.socket}; {why}.",
        "Set container_toolkit_runtime=none to install the toolkit alone, and add the handler yourself.",
    )


def _plan_containerd(builder: PlanBuilder, config: ContainerdConfig) -> None:
    runtime, desired = builder.node.runtime, builder.settings.container_toolkit

    def is_current(settings: CriSettings | None) -> bool:
        return settings is not None and handler_is_current(settings, HANDLER, PACKAGED_RUNTIME, desired.set_as_default)

    files = []
    if not is_current(config.settings):
        options = {
            **(config_to_edit(runtime) or {}),
            "enable_cri": desired.enable_cri,
            # Left out when unset: before 2.19, Ansible templates None as an empty string.
            **({} if desired.set_as_default is None else {"set_as_default": desired.set_as_default}),
        }
        if files := builder.client.containerd_files(options):
            _plan_snapshot(builder, files)
            # k0s watches this directory even when its user keeps the config.
            watched = runtime.cri.pid and any(file.startswith(f"{K0S_DIRECTORY}/") for file in files)
            summary = f"Add the {HANDLER} handler to {', '.join(files)}"
            builder.steps.append(Step(ROLE, "handler", summary, options, Impact.RESTART if watched else Impact.NONE))
    if files or not is_current(runtime.cri.settings):
        plan_restart(builder)
    builder.findings += [
        codes.DROP_IN_ORPHANED.finding(
            f"{path} is not imported by {runtime.config_path} and has no effect.", "Delete it."
        )
        for path in config.orphaned_drop_ins
    ]
    _compare_cgroup_drivers(builder, config)


def _compare_cgroup_drivers(builder: PlanBuilder, config: ContainerdConfig) -> None:
    """From containerd 2 on, the kubelet asks the runtime and its own setting no longer counts."""
    theirs = builder.node.kubelet.cgroup_driver
    default = config.settings.handlers.get(config.settings.default_runtime) if config.settings else None
    if default and theirs and config.version.startswith("1.") and default.systemd_cgroup != (theirs == "systemd"):
        builder.findings.append(
            codes.CGROUP_DRIVER_MISMATCH.finding(
                f"The kubelet's cgroup driver is {theirs}, but runc's SystemdCgroup says otherwise. "
                "Pods restart at random on such a node, and the handler follows runc.",
                "Set runc's SystemdCgroup to match, then run again.",
            )
        )


def _plan_rancher(builder: PlanBuilder, rancher: Rancher) -> None:
    """RKE2 and k3s write the handler themselves if they find the toolkit when they start."""
    desired, loaded = builder.settings.container_toolkit, builder.node.runtime.cri.settings
    if rancher.template:
        _refuse_unsafe_template(rancher.template)
    if desired.set_as_default is not None and loaded and desired.set_as_default != (loaded.default_runtime == HANDLER):
        raise node_codes.SETTING_INVALID.refusal(
            f"container_toolkit_set_as_default cannot be applied, because {rancher.distribution} generates its config.",
            f"Unset it for this node, and use default-runtime in /etc/rancher/{rancher.distribution}/config.yaml.",
        )
    if rancher.distribution == "rke2":
        _plan_rke2_path(builder, [desired.runtime] if desired.runtime in rancher.services else rancher.services)
    winner = rancher.detected_runtime or PACKAGED_RUNTIME
    if winner not in (PACKAGED_RUNTIME, PACKAGED_RUNTIME.removeprefix("/usr")):
        what = (
            "a leftover of the GPU Operator's toolkit" if winner.startswith(OPERATOR_DIRECTORY) else "another toolkit"
        )
        builder.findings.append(
            codes.TOOLKIT_SHADOWED.finding(
                f"{rancher.distribution} picks {winner}, {what}, before {PACKAGED_RUNTIME}.",
                "If nothing uses it, move it away and run again.",
            )
        )
        return
    handler = loaded.handlers.get(HANDLER) if loaded else None
    written_by_hand = rancher.template is not None and rancher.template.defines_handler
    if handler is None or (handler.binary != winner and not written_by_hand):
        plan_restart(builder)


def _refuse_unsafe_template(template: Template) -> None:
    detects = template.includes_base or template.lists_detected
    if detects and template.defines_handler:
        raise codes.RUNTIME_TEMPLATE_UNSAFE.refusal(
            f"{template.path} defines the {HANDLER} handler, which detection adds again: containerd would not start.",
            f"Delete the {HANDLER} tables from the template.",
        )
    if not detects and not template.defines_handler:
        raise codes.RUNTIME_TEMPLATE_UNSAFE.refusal(
            f"{template.path} replaces the generated config and has no {HANDLER} handler, so no restart will add one.",
            'Start the template with the line that includes template "base", and keep only your additions.',
        )


def _plan_rke2_path(builder: PlanBuilder, services: list[str]) -> None:
    found = {service: builder.node.rke2_paths[service] for service in services}
    lacking = {
        service: path.file
        for service, path in found.items()
        if path.needs_repair or not path.explicit or _TOOLKIT_DIRECTORY not in map(posixpath.normpath, path.entries)
    }
    for service in lacking:
        builder.client.check_rke2_path(service)
    if lacking:
        _plan_snapshot(builder, list(lacking.values()))
        builder.steps.append(
            Step(ROLE, "rke2_path", f"Set RKE2's PATH in {', '.join(lacking.values())}", list(lacking))
        )


def _plan_snapshot(builder: PlanBuilder, files: list[str]) -> None:
    if pid := builder.node.runtime.cri.pid:
        summary = f"Keep the present {', '.join(files)} until a restart has succeeded"
        builder.steps.append(Step(ROLE, "snapshot", summary, {"pid": pid, "paths": files}))
