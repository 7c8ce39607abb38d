"""The newest set of packages that fits together."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from ...module_utils._common.codes import patch as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver import owner
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import TOOLKIT_PACKAGES, is_any_kernel, is_driver_package, is_toolkit_package
from ...module_utils._packages.preview import Change, Preview, Simulation
from ...module_utils._patch.steps import Startup
from .._migration.record import Target
from .._node_plan import secure_boot
from .._node_plan.builder import PlanBuilder
from .._node_plan.fabric import driver_version_after
from .._node_plan.kernel_hold import held_kernels, our_holds
from .._node_plan.systems import headers_of
from .._reports.tables import abridge
from .._settings.advisories import DRIVER, TOOLKIT
from .._settings.patch import PatchSettings
from . import kernels
from .fitting import Fit, Wanted, fit, waits

# They follow the cluster's own upgrade, and their scripts may restart the runtime.
_OF_THE_CLUSTER = (
    *("kubelet", "kubeadm", "kubectl", "kubernetes*", "cri-tools", "cri-dockerd", "rke2-*", "k3s-*"),
    *("containerd*", "cri-o*", "docker", "docker-*", "docker.io", "moby-*"),
    *("containernetworking-plugins", "cni-plugins"),
)
_LOW_LEVEL_RUNTIMES = ("runc", "crun")
# Every process has the first ones open, and the others take effect only at a boot.
_NEEDS_REBOOT = re.compile(
    r"libc6|glibc|systemd|dbus(-broker|-daemon)?|.*microcode.*|ucode-.*|(linux|kernel)-firmware.*"
)


@dataclass(frozen=True)
class Patch:
    # The one that the node is to run.
    kernel: str
    updates: list[Change] = field(default_factory=list)
    kernel_changes: list[Change] = field(default_factory=list)
    # And Fabric Manager, and the toolkit.
    driver: Target | None = None
    reboot_reasons: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.updates or self.kernel_changes or self.driver or self.reboot_reasons)


def plan_patch(builder: PlanBuilder, startup: Startup, desired: PatchSettings) -> list[Patch]:
    """The best first. If that has a new kernel for the operator's driver, the next is without it."""
    node, running = builder.node, builder.node.kernel.running
    excluded = [*_OF_THE_CLUSTER, *(() if desired.runc else _LOW_LEVEL_RUNTIMES), *desired.exclude]
    answer = _ask(builder, excluded, security_only=desired.updates == "security")
    updates, with_kernel, *with_driver = (each.changes for each in answer.updates)
    kernel_changes = [each for each in with_kernel if each not in updates]
    release = kernels.newest_kernel(running, startup.kernels, kernel_changes)
    wanted = _wanted(builder, excluded, with_driver[0] if answer.tells_security else None)
    warnings, patches = _of_sources(builder, answer, desired, excluded), []
    if (
        wanted.driver_may_move
        and secure_boot.builds_module(each.name for each in node.installed)
        and not startup.has_headers
    ):
        wanted = replace(wanted, driver_may_move=False, newest_driver=False)
        lack = f"without headers, DKMS could not build the old one again for kernel {running}"
        warnings.append(
            waits("Any new driver", lack, f"Install {headers_of(node, running)}, or run again on a new kernel.")
        )

    def finished(kernel: str, found: Fit, *more: Finding) -> Patch:
        patch = Patch(kernel, updates, found.kernel_changes, found.driver, [], [*warnings, *more, *found.waiting])
        return replace(patch, reboot_reasons=_reboot_reasons(builder, startup, patch))

    if release != running and _matches(kernels.packages_of(node, release, kernel_changes), desired.exclude):
        warnings.append(
            waits(f"Kernel {release}", "node_patch_exclude names it", "To allow it, take it off that list.")
        )
    elif release != running and startup.loader.obstacle:
        remedy = "It could not be booted on trial. Update it by other means, and run gpufleet.nvidia.reboot."
        warnings.append(waits(f"Kernel {release}", startup.loader.obstacle, remedy))
    elif release != running or kernel_changes:
        try:
            patches.append(finished(release, fit(builder, startup, updates, (release, kernel_changes), wanted)))
        except Refusal as refusal:
            warnings.append(waits(f"Kernel {release}", refusal.findings[0].message))
    if patches and (release == running or node.driver.owner != owner.OPERATOR):
        return patches
    try:
        return [*patches, finished(running, fit(builder, startup, updates, (running, []), wanted))]
    except Refusal as refusal:
        cause = refusal.findings[0]
        return [*patches, finished(running, Fit(), waits("Any new driver or toolkit", cause.message, cause.remedy))]


def _ask(builder: PlanBuilder, excluded: list[str], *, security_only: bool) -> Preview:
    """The update without kernel and driver, with the kernel, and for security with both."""
    ours = _ours(builder.node)
    kept = [[*excluded, *ours, *kernels.PATTERNS], [*excluded, *ours], *([excluded] if security_only else [])]
    answer = builder.client.packages(updates=kept, security_only=security_only, unheld=[*our_holds(builder), *ours])
    for simulation, patterns in zip(answer.updates[:2], kept):
        if harm := _harm(builder.node, simulation, patterns):
            raise codes.UPDATES_UNKNOWN.refusal(
                f"The system is not updated: {harm}.",
                f"Resolve that with {simulation.manager}, or name the cause in node_patch_exclude.",
            )
    return answer


def _ours(node: Node) -> list[str]:
    return [each.name for each in node.installed if is_driver_package(each.name) or is_toolkit_package(each.name)]


def _harm(node: Node, simulation: Simulation, kept: Sequence[str]) -> str | None:
    """A new name may match a pattern, as a library of linux-tools does. dnf drops its oldest kernel with its module."""
    changes = [
        each for each in simulation.changes if each.new_version or not kernels.is_module_of_another(node, each.name)
    ]
    touched = [each.name for each in changes if each.old_version and _matches([each.name], kept)]
    return simulation.error or (f"{simulation.manager} would change {', '.join(touched)}" if touched else None)


def _matches(names: Iterable[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.partition(":")[0], pattern) for name in names for pattern in patterns)


def _wanted(builder: PlanBuilder, excluded: Sequence[str], for_security: Sequence[Change] | None) -> Wanted:
    node, settings = builder.node, builder.settings
    driver = [each for each in node.installed if is_driver_package(each.name)]
    toolkit = [each for each in node.installed if each.name in TOOLKIT_PACKAGES]
    # Where the collection sets no holds, any that there are are an administrator's.
    driver_is_kept = _matches((each.name for each in driver), excluded) or (
        not settings.host_driver.hold and any(each.held for each in driver)
    )
    toolkit_is_kept = _matches(TOOLKIT_PACKAGES, excluded) or (
        not settings.container_toolkit.hold and any(each.held for each in toolkit)
    )
    may_move = node.driver.owner == owner.PACKAGES and not driver_is_kept
    toolkit_may_move = node.driver.owner != owner.VENDOR and not (toolkit_is_kept or settings.container_toolkit.version)
    if for_security is None:
        return Wanted(may_move, may_move, toolkit_may_move)
    table, fixed = settings.gpufleet.advisories, {each.name for each in for_security if each.old_version}
    exposed = table.exposure(DRIVER, node.driver.library_version, node.backports) or any(map(is_driver_package, fixed))
    toolkit_is_exposed = table.exposure(TOOLKIT, node.toolkit_version, node.backports)
    return Wanted(may_move, may_move and bool(exposed), toolkit_may_move and bool(toolkit_is_exposed))


def _of_sources(builder: PlanBuilder, answer: Preview, desired: PatchSettings, excluded: list[str]) -> list[Finding]:
    findings = []
    if answer.refresh_complaints:
        findings.append(codes.SOURCE_UNREAD.finding(answer.refresh_complaints, "Fix that source, and run again."))
    if desired.updates == "security" and not answer.tells_security:
        message = "No source of this node says which updates are for security, so all are taken."
        findings.append(codes.SECURITY_UPDATES_UNKNOWN.finding(message, "Mirror the security suite or the advisories."))
    if theirs := [name for name in held_kernels(builder.node) if name not in our_holds(builder)]:
        cause = f"{', '.join(theirs)} has a hold that the collection did not set"
        findings.append(waits("Any new kernel", cause, f"To allow it, run `apt-mark unhold {' '.join(theirs)}`."))
    staying = [*excluded, *kernels.PATTERNS, *_ours(builder.node)]
    simulation = answer.updates[1]
    if behind := [name for name in simulation.kept_back if not _matches([name], staying)]:
        cause = f"{simulation.manager} keeps it back, for a hold, a removal or a package that is to stay"
        findings.append(waits(f"The update of {abridge(behind)}", cause, f"Resolve that with {simulation.manager}."))
    return findings


def _reboot_reasons(builder: PlanBuilder, startup: Startup, patch: Patch) -> list[str]:
    node, driver = builder.node, patch.driver.install if patch.driver else {}
    changes = (*patch.updates, *patch.kernel_changes)
    core = [each.name for each in changes if _NEEDS_REBOOT.fullmatch(each.name.partition(":")[0])]
    is_rebuilt = any(
        is_any_kernel(each.name) and re.search(r"-\d+\.\d+\.\d", each.name) for each in patch.kernel_changes
    )
    reasons = {
        "the kernel changes": patch.kernel != node.kernel.running or is_rebuilt,
        "the driver changes": any(map(is_driver_package, driver))
        or driver_version_after(builder, driver) != node.driver.library_version,
        f"{', '.join(core)} changes": bool(core),
        "an earlier update has asked for it": startup.reboot_requested,
    }
    return [reason for reason, applies in reasons.items() if applies]
