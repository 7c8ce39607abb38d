"""Security fixes that a node lacks. It still serves pods."""

from __future__ import annotations

from datetime import date

from ...module_utils._common.codes import security as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver import owner
from ...module_utils._node.kernel import natural_order
from .._handoff import member as owners
from .._handoff.member import Member
from .._node_plan.builder import PlanBuilder
from .._node_plan.driver_pin import RAISE_THE_PIN
from .._node_plan.kernel_hold import held_kernels, our_holds
from .._settings.advisories import DRIVER, TOOLKIT

_BY_ITS_OWNER = "Update it with its owner's own tools."
_DRIVER_REMEDIES = {
    owner.PACKAGES: "Run gpufleet.nvidia.upgrade.",
    owner.OPERATOR: "Run gpufleet.nvidia.upgrade with that release in operator_handoff_driver_version.",
    owner.SYSEXT: "Update the OS, which brings the driver's extension.",
}


def of_driver(builder: PlanBuilder, member: Member) -> list[Finding]:
    node, table = builder.node, builder.settings.gpufleet.advisories
    exposure = table.exposure(DRIVER, member.driver_version, node.backports)
    is_pinned = builder.settings.host_driver.version and node.driver.owner == owner.PACKAGES
    remedy = RAISE_THE_PIN if is_pinned else _DRIVER_REMEDIES.get(node.driver.owner, _BY_ITS_OWNER)
    findings = [
        exposure.finding(remedy) if exposure else None,
        table.end_of_life(member.driver_version, date.today()),
    ]
    return [*filter(None, findings), *_held_updates(builder)]


def of_host_toolkit(builder: PlanBuilder, member: Member) -> list[Finding]:
    node = builder.node
    exposure = builder.settings.gpufleet.advisories.exposure(TOOLKIT, node.toolkit_version, node.backports)
    if exposure is None or member.toolkit != owners.HOST:
        return []
    if node.sysext:
        return [exposure.finding("Run gpufleet.nvidia.site with sysext_guard_toolkit_update=true.")]
    is_ours = node.toolkit_release and node.driver.owner != owner.VENDOR
    remedy = "Run gpufleet.nvidia.site, without an older container_toolkit_version." if is_ours else _BY_ITS_OWNER
    return [exposure.finding(remedy)]


def _held_updates(builder: PlanBuilder) -> list[Finding]:
    node, held = builder.node, held_kernels(builder.node)
    if not held:
        return []
    try:
        offered = builder.client.packages(versions_of=held, security_only=True)
    except Refusal as refusal:
        return list(refusal.findings)
    installed = {package.name: package.version for package in node.installed}
    waiting = [
        f"{name} {versions[0]}"
        for name, versions in offered.versions.items()
        if versions and natural_order(versions[0]) > natural_order(installed[name])
    ]
    theirs = [name for name in held if name not in our_holds(builder)]
    unhold = f"`apt-mark unhold {' '.join(theirs)}`, and then " if theirs else ""
    remedy = f"Run {unhold}gpufleet.nvidia.patch, which moves the kernel and the driver together."
    if waiting:
        return [codes.KERNEL_UPDATE_HELD.finding(f"A hold keeps back {', '.join(waiting)}.", remedy)]
    if all(offered.versions.values()):
        return []
    unknown = f"{', '.join(held)} is held, and no source says whether an update waits. {offered.refresh_complaints}"
    return [codes.KERNEL_UPDATE_HELD.finding(unknown.strip(), "Make `apt-get update` pass.")]
