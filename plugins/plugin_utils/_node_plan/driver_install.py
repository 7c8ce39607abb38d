"""Choose the driver's packages. The package manager simulates each choice, and the first harmless one wins."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from ...module_utils._common.codes import driver as codes
from ...module_utils._common.findings import Refusal
from ...module_utils._node.architectures import OPEN, PROPRIETARY, branch_of, full_version_of
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._packages.preview import Simulation
from .._settings.advisories import DRIVER, Exposure
from .builder import Impact, PlanBuilder, Step
from .driver_names import LIBRARIES, MODULE_PACKAGE, PREBUILT_PACKAGE
from .driver_pin import RAISE_THE_PIN, at_pinned_version, other_than_pinned
from .packages import add_install, collateral, extend_install
from .secure_boot import builds_module
from .systems import packaging_of
from .systems.nvidia_apt import mixed_releases
from .systems.offers import ModuleSource, Offer, preferred_flavour, unfit

ROLE = "host_driver"
DKMS, PREBUILT = "dkms", "prebuilt"


def plan_install(builder: PlanBuilder) -> list[str] | None:
    """Returns the packages that it adds, or None if the choice must wait for a tool that is installed first."""
    node, desired = builder.node, builder.settings.host_driver
    packaging = packaging_of(node)
    sources = packaging.sources_for(builder)
    if desired.packages:
        return _choose(builder, [_pinned(builder)], sources)
    if installed := packaging.installed(node):
        return _choose(builder, [_of_wanted_kind(builder, installed[0], keep=True)], sources, installed[1])
    builders = [package for package in node.installed if is_driver_package(package.name) and "dkms" in package.name]
    if builders and not (node.driver.loaded or node.driver.on_disk):
        # Another repository's driver: it needs this kernel's headers, not the distribution's driver on top.
        return _choose(
            builder,
            [Offer(builders[0].name, None, None, (), (), packaging.with_headers(node))],
            {},
            builders[0].version,
        )
    if node.driver.loaded or node.driver.on_disk:
        raise codes.DRIVER_INCOMPLETE.refusal(
            f"The installed driver is incomplete, and its packages are not {node.system.os_id}'s own.",
            "Name the missing packages in host_driver_packages.",
        )
    present = {package.name for package in node.installed}
    if tools := [tool for tool in packaging.tools if tool not in present]:
        simulation = builder.client.packages(transactions=[["install", *tools]], **sources).simulations[0]
        if harm := collateral(simulation):
            raise _nothing_fits(builder, [f"{', '.join(tools)}: {harm}"])
        add_install(builder, ROLE, tools, sources, simulation)
        return None
    return _choose(builder, (_of_wanted_kind(builder, offer) for offer in packaging.offers(builder)), sources)


def installed_kind(node: Node) -> str | None:
    names = [package.name for package in node.installed if is_driver_package(package.name)]
    prebuilt = list(filter(PREBUILT_PACKAGE.match, names))
    # Beside DKMS, one for another kernel is only left over.
    in_use = (name for name in prebuilt if name.endswith((node.kernel.running, node.kernel.next_boot)))
    if builds_module(names) and not any(in_use):
        return DKMS
    return PREBUILT if prebuilt else None


def _of_wanted_kind(builder: PlanBuilder, offer: Offer, *, keep: bool = False) -> Offer:
    """With `keep`, the installed kind outranks the variable, which only `upgrade` applies."""
    kind = (installed_kind(builder.node) if keep else None) or builder.settings.host_driver.modules
    if kind == "auto":
        # Prebuilt modules cost the kernel its updates. SUSE, which has no others, links them into each new kernel.
        if builder.node.kernel.demands_signatures or all(source.signed for source in offer.module_sources):
            return offer
        kind = DKMS
    sources = tuple(source for source in offer.module_sources if source.signed == (kind == PREBUILT))
    return replace(offer, module_sources=sources or (offer.module_sources if keep else ()))


def refuse_vgpu(builder: PlanBuilder) -> None:
    shares = [str(gpu) for gpu in builder.node.pci.managed_gpus if gpu.vgpu]
    if shares and not any(name.startswith("nvidia-linux-grid") for name in builder.settings.host_driver.packages):
        raise codes.VGPU_GUEST.refusal(
            f"{', '.join(shares)} is a vGPU, a share of the hypervisor's card. The ordinary driver cannot run it.",
            "Remove any ordinary driver with host_driver_state=absent, and install the vGPU (GRID) guest driver of "
            "your cloud or hypervisor. It is then used as it is.",
        )


def _pinned(builder: PlanBuilder) -> Offer:
    packages, packaging = builder.settings.host_driver.packages, packaging_of(builder.node)
    builds = any(
        re.match(r"nvidia-(driver|open|headless-\d|dkms|.*kernel.*-dkms)|cuda-drivers|kmod-nvidia.*dkms", name)
        for name in packages
    )
    prebuilt = any(map(PREBUILT_PACKAGE.match, packages))
    ways = packaging.with_headers(builder.node) if builds and not prebuilt else (ModuleSource((), follows_kernel=True),)
    return Offer("host_driver_packages", None, None, packages, (), ways, packaging.sources_of_named(builder))


def _choose(
    builder: PlanBuilder, offers: Iterable[Offer], common: dict[str, Any], version: str | None = None
) -> list[str]:
    """`version` is that of a driver that is partly installed, and only to be completed."""
    reasons: list[str] = []
    vulnerable: _Choice | None = None
    for offer in offers:
        if not offer.module_sources:
            reasons.append(
                f"{offer.name}: it has no {builder.settings.host_driver.modules} modules (host_driver_modules)"
            )
            continue
        if version is None and (blocker := unfit(builder, offer.flavour, offer.branch)):
            reasons.append(f"{offer.name}: {blocker}")
            continue
        sources = {**common, **(offer.sources or {})}
        ways = _transactions(builder, offer, version)
        if not ways[0][1]:
            _add_build(builder)
            return []
        ways = [(source, packages) for source, packages in ways if packages]
        if version is None and builder.settings.host_driver.version:
            ways = [(source, at_pinned_version(builder, packages, sources)) for source, packages in ways]
        preview = builder.client.packages(transactions=[["install", *packages] for __, packages in ways], **sources)
        harms = [
            harm_of(builder, offer, simulation, completing=version is not None) for simulation in preview.simulations
        ]
        harmless = (
            _Choice(*way, sources, simulation)
            for way, simulation, harm in zip(ways, preview.simulations, harms)
            if not harm
        )
        if (choice := next(harmless, None)) is None:
            reasons += [f"{offer.name}: {harms[-1]}", preview.refresh_complaints]
        elif choice.replaces(vulnerable, builder) if vulnerable else not choice.exposure(builder):
            return _take(builder, choice)
        else:
            vulnerable = vulnerable or choice
    if vulnerable:
        return _take(builder, vulnerable)
    raise _nothing_fits(builder, reasons)


class _Choice(NamedTuple):
    source: ModuleSource
    packages: list[str]
    sources: dict[str, Any]
    simulation: Simulation

    @property
    def version(self) -> str:
        changes = (each for each in self.simulation.changes if LIBRARIES.fullmatch(each.name))
        return next((full_version_of(each.new_version or "") or "" for each in changes), "")

    @property
    def _is_for_servers(self) -> bool:
        return any("-server" in name for name in self.packages)

    def exposure(self, builder: PlanBuilder) -> Exposure | None:
        return builder.settings.gpufleet.advisories.exposure(DRIVER, self.version)

    def replaces(self, vulnerable: _Choice, builder: PlanBuilder) -> bool:
        """Not at the cost of a signature that Secure Boot needs, or of Ubuntu's server series for a Fabric Manager."""
        is_fixed = builder.settings.gpufleet.advisories.has_all_driver_fixes(self.version)
        keeps_manager = not builder.node.driver.fabric or self._is_for_servers >= vulnerable._is_for_servers
        return is_fixed and keeps_manager and self.source.signed >= vulnerable.source.signed


def _take(builder: PlanBuilder, choice: _Choice) -> list[str]:
    warnings = [] if choice.source.follows_kernel else [_NOT_FOLLOWING]
    if exposure := choice.exposure(builder):
        later = "Once your sources have that release, run gpufleet.nvidia.upgrade."
        finding = exposure.finding(RAISE_THE_PIN if builder.settings.host_driver.version else later)
        warnings.append(replace(finding, severity="warning"))
    added = add_install(builder, ROLE, choice.packages, choice.sources, choice.simulation, warnings)
    if choice.source.packages and builds_module([*added, *(each.name for each in builder.node.installed)]):
        _add_compilers(builder)
    return added


def _transactions(builder: PlanBuilder, offer: Offer, version: str | None) -> list[tuple[ModuleSource, list[str]]]:
    driver = builder.node.driver
    present = {package.name for package in builder.node.installed}
    userspace = [f"{name}={version}" for name in offer.userspace] if version else [*offer.userspace, *offer.extras]
    has_module = driver.on_disk or (driver.loaded and driver.owner != "none")
    sources = (ModuleSource((), follows_kernel=True),) if has_module else offer.module_sources
    ways = [
        (source, [name for name in (*userspace, *source.packages) if name.partition("=")[0] not in present])
        for source in sources
    ]
    # If any way is already installed in full, all that lacks is the build.
    return sorted(ways, key=lambda way: bool(way[1]))


def _add_build(builder: PlanBuilder) -> None:
    driver, kernel = builder.node.driver, builder.node.kernel.running
    if driver.on_disk or driver.loaded or not any("dkms" in package.name for package in builder.node.installed):
        raise codes.DRIVER_INCOMPLETE.refusal(
            "The driver's packages are installed, but its module, nvidia-smi or libcuda is not there.",
            "Run `ldconfig` and `depmod`, complete host_driver_packages, or reinstall after host_driver_state=absent.",
        )
    _add_compilers(builder)
    builder.steps.append(Step(ROLE, "build", f"Build the module for kernel {kernel}", kernel, Impact.NONE))


def _add_compilers(builder: PlanBuilder) -> None:
    """Without one that no source has, the default compiler may still do. A build that fails names it."""
    for compiler in builder.node.kernel.missing_compilers:
        extend_install(builder, ROLE, [compiler])


def harm_of(builder: PlanBuilder, offer: Offer, simulation: Simulation, *, completing: bool) -> str | None:
    if harm := collateral(simulation) or mixed_releases(simulation):
        return harm
    changes = [change for change in simulation.changes if is_driver_package(change.name)]
    upgraded = [change.name for change in changes if change.old_version]
    if upgraded and (completing or builder.node.driver.loaded):
        return f"{simulation.manager} would change the installed {', '.join(upgraded)}"
    if not completing and (harm := other_than_pinned(builder, simulation)):
        return harm
    for change in (change for change in changes if MODULE_PACKAGE.fullmatch(change.name) and not completing):
        named = re.search(r"(?:dkms|nvidia|tesla)-(\d{3})\b", change.name)
        branch = int(named[1]) if named else branch_of(change.new_version or "")
        flavour = OPEN if "-open" in change.name else PROPRIETARY
        if offer.branch and branch != offer.branch:
            return f"it is transitional and installs branch {branch}"
        if blocker := unfit(builder, flavour, branch):
            return f"it is branch {branch}, {flavour}: {blocker}"
        if _proprietary_is_safer(builder, offer, branch):
            return f"the open modules of branch {branch} support only data-centre cards"
    return None


def _proprietary_is_safer(builder: PlanBuilder, offer: Offer, branch: int | None) -> bool:
    free_to_choose = builder.settings.host_driver.flavour == "auto" and offer.flavour == OPEN and offer.branch is None
    return (
        free_to_choose and preferred_flavour(branch or 0) != OPEN and not builder.node.pci.blockers(PROPRIETARY, branch)
    )


def _nothing_fits(builder: PlanBuilder, reasons: list[str]) -> Refusal:
    node = builder.node
    cards = ", ".join(dict.fromkeys(f"{gpu.architecture} {gpu.device_id}" for gpu in node.pci.managed_gpus))
    tried = " | ".join(dict.fromkeys(filter(None, reasons))) or "ubuntu-drivers lists no driver for them"
    unpin = "Change host_driver_version, or add a source that has it; NVIDIA's has old releases (host_driver_source). "
    return codes.DRIVER_PACKAGE_UNAVAILABLE.refusal(
        f"No driver package fits the cards ({cards}) and kernel {node.kernel.running}. {tried}.",
        f"{unpin if builder.settings.host_driver.version else ''}"
        "If this kernel's headers or modules have left the mirror, add a snapshot or vault repository, or update the "
        "kernel and reboot. If no driver fits the cards, add a repository that has one, "
        "and name it in host_driver_packages. On Ubuntu, host_driver_modules chooses between dkms and prebuilt.",
    )


_NOT_FOLLOWING = codes.HEADERS_NOT_FOLLOWING.finding(
    "The metapackage that keeps the module in step with the kernel is left out: "
    "it is unavailable, or needs a newer kernel.",
    "With the next kernel update, install the matching linux-headers or linux-modules-nvidia metapackage.",
)
