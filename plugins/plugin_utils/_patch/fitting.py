"""The driver and the other modules that go with one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ...module_utils._common.codes import patch as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver import owner
from ...module_utils._driver.peermem import PEERMEM
from ...module_utils._packages.installed import TOOLKIT_PACKAGES, is_driver_package
from ...module_utils._packages.managers import ZYPPER, manager_for
from ...module_utils._packages.preview import Change, Preview
from ...module_utils._patch.steps import Startup
from .._migration import upgrade
from .._migration.package_targets import complete_target
from .._migration.record import Target
from .._node_plan import fabric, secure_boot
from .._node_plan.builder import NodeClient, PlanBuilder
from .._node_plan.kernel_hold import our_holds
from .._node_plan.packages import collateral
from .._node_plan.systems import headers_of
from . import kernels

_Way = tuple[list[str], dict[str, Any], bool]


@dataclass(frozen=True)
class Wanted:
    # Whether the driver may move, and whether it is to although no kernel needs that.
    driver_may_move: bool
    newest_driver: bool
    newest_toolkit: bool


@dataclass(frozen=True)
class Fit:
    kernel_changes: list[Change] = field(default_factory=list)
    driver: Target | None = None
    waiting: list[Finding] = field(default_factory=list)


def requests_for(changes: Sequence[Change]) -> list[str]:
    return [f"{each.name}={each.new_version}" for each in changes if each.new_version]


def waits(what: str, cause: str, remedy: str = "Run again when the sources have what it needs.") -> Finding:
    return codes.UPDATE_WAITS.finding(f"{what} waits: {cause.rstrip('.')}.", remedy)


class _Updated:
    """The package manager's answers as they would be after these changes."""

    def __init__(self, builder: PlanBuilder, changes: Sequence[Change]) -> None:
        self._client, self._changes, self._holds = builder.client, changes, our_holds(builder)

    def packages(self, **question: Any) -> Preview:
        asked = [[*each, *requests_for(self._changes)] for each in question.get("transactions", ())]
        unheld = [*question.get("unheld", ()), *self._holds]
        answer = self._client.packages(**{**question, "transactions": asked, "unheld": unheld})
        made = {(each.name, each.new_version) for each in self._changes}
        simulations = [
            replace(one, changes=[each for each in one.changes if (each.name, each.new_version) not in made])
            for one in answer.simulations
        ]
        return replace(answer, simulations=simulations)


def fit(
    builder: PlanBuilder, startup: Startup, updates: Sequence[Change], kernel: tuple[str, list[Change]], wanted: Wanted
) -> Fit:
    """`kernel` is a release and the changes that bring it. Refuses if that kernel would lack a module."""
    node, (release, changes) = builder.node, kernel
    if release != node.kernel.running:
        changes = [*changes, *_for_modules(builder, startup, release, [*updates, *changes])]
    ahead, refusals = _on_kernel(builder, release, [*updates, *changes]), []
    moving, unknown = _newer_drivers(ahead) if wanted.driver_may_move else ([], [])
    for requests, sources, moves in _ways(builder, release, moving, wanted):
        try:
            target, waiting = _target(ahead, requests, sources, with_toolkit=wanted.newest_toolkit)
        except Refusal as refusal:
            refusals.append(refusal)
            continue
        version = fabric.driver_version_after(builder, target.install if target else {})
        if moves or version == node.driver.library_version:
            held_back = [*unknown, *refusals][:1] if wanted.newest_driver and not moves else []
            waiting += [waits("The newest driver", each.findings[0].message) for each in held_back]
            return Fit(changes, target, waiting)
    raise (refusals or [_lacks(f"its modules need driver {version}, and the installed one is to stay")])[0]


def _target(
    ahead: PlanBuilder, requests: list[str], sources: dict[str, Any], *, with_toolkit: bool
) -> tuple[Target | None, list[Finding]]:
    """A toolkit that cannot be had keeps neither the kernel nor the driver back."""
    try:
        target = upgrade.target_for(ahead, requests, sources, with_toolkit=with_toolkit)
        return target and complete_target(ahead, target), []
    except Refusal as refusal:
        if not (with_toolkit and any(each.name in TOOLKIT_PACKAGES for each in ahead.node.installed)):
            raise
        target, __ = _target(ahead, requests, sources, with_toolkit=False)
        return target, [waits("Any new toolkit", refusal.findings[0].message)]


def _newer_drivers(ahead: PlanBuilder) -> tuple[list[_Way], list[Refusal]]:
    """Or why none can be looked for, which keeps no kernel back."""
    try:
        # A pinned driver asks for nothing, and so would bring no modules for the kernel.
        return [(requests, sources, True) for requests, sources in upgrade.ways_within_series(ahead) if requests], []
    except Refusal as refusal:
        return [], [refusal]


def _ways(builder: PlanBuilder, release: str, moving: list[_Way], wanted: Wanted) -> list[_Way]:
    """Requests and their sources, the best first, and whether they may change the driver's version."""
    node = builder.node
    present = {each.name for each in node.installed}
    modules = [name for name in kernels.prebuilt_modules(node, release) if name not in present]
    metapackages = kernels.module_metapackages(sorted(present)) if modules else []
    staying: list[_Way] = [(list(way), {}, False) for way in dict.fromkeys([(*modules, *metapackages), (*modules,)])]
    return [*moving, *staying] if wanted.newest_driver else [*staying, *moving]


def _for_modules(builder: PlanBuilder, startup: Startup, release: str, changes: Sequence[Change]) -> list[Change]:
    """Headers for those that DKMS builds, and the packages of those that come built."""
    node, manager = builder.node, manager_for(builder.node.system.os_id)
    if node.driver.owner not in (owner.PACKAGES, owner.OPERATOR):
        raise _lacks(f"the driver's owner is {node.driver.owner}, whose own tools must bring its module")
    driver = [each.name for each in node.installed if is_driver_package(each.name)]
    others = [each for each in startup.other_modules if each.name != PEERMEM]
    if by_hand := [each.name for each in others if not (each.built_by_dkms or each.package)]:
        raise _lacks(f"module {', '.join(by_hand)} is in use, and neither DKMS nor a package would bring it")
    builds = secure_boot.builds_module(driver) or any(each.built_by_dkms for each in others)
    # SUSE links its modules into each new kernel.
    if not (
        builds or manager == ZYPPER or node.driver.owner == owner.OPERATOR or kernels.prebuilt_modules(node, release)
    ):
        raise _lacks("no package is known to have the driver's module for it")
    packages = [each.package or "" for each in others]
    requests = [name.replace(node.kernel.running, release) for name in packages if node.kernel.running in name]
    requests += [headers_of(node, release)] if builds else []
    requests += _extra_modules(builder, release)
    if not requests:
        return []
    simulation = _Updated(builder, changes).packages(transactions=[["install", *requests]]).simulations[0]
    if harm := collateral(simulation):
        raise _lacks(f"{', '.join(requests)} cannot be installed: {harm}")
    return simulation.changes


def _extra_modules(builder: PlanBuilder, release: str) -> list[str]:
    """Ubuntu keeps InfiniBand's modules there. Not every metapackage brings it, and not every kernel has one."""
    node, name = builder.node, f"linux-modules-extra-{release}"
    if node.driver.fabric and node.driver.fabric.bridged and node.system.os_id == "ubuntu":
        return [name]
    has_them = any(each.name == f"linux-modules-extra-{node.kernel.running}" for each in node.installed)
    return [name] if has_them and builder.client.packages(versions_of=[name]).versions[name] else []


def _on_kernel(builder: PlanBuilder, release: str, changes: Sequence[Change]) -> PlanBuilder:
    """The node as it would be with that kernel as its next, and with its present driver built for it."""
    node = builder.node
    has_headers = (
        release != node.kernel.running or node.kernel.next_boot != release or node.kernel.next_boot_has_headers
    )
    kernel = replace(node.kernel, next_boot=release, next_boot_has_headers=has_headers)
    ahead = replace(node, kernel=kernel, driver=replace(node.driver, next_boot=node.driver.on_disk))
    return PlanBuilder(ahead, builder.settings, cast(NodeClient, _Updated(builder, changes)))


def _lacks(cause: str) -> Refusal:
    return codes.KERNEL_LACKS_MODULE.refusal(cause, "")
