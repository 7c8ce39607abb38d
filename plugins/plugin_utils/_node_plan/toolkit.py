"""The toolkit layer: its packages at one version, a CDI spec, and the runtime's handler."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import Any

from ...module_utils._common import paths
from ...module_utils._common.codes import toolkit as codes
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver import health, owner
from ...module_utils._node.cdi import CREATE_UVM, UVM
from ...module_utils._node.cdi_hooks import forwarding_script, is_operators_hook
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import TOOLKIT_PACKAGES, is_driver_package
from .._settings.advisories import TOOLKIT, Exposure
from .builder import PlanBuilder, Step
from .cdi import mig_deferral, missing_hook
from .driver_guard import HEADER
from .driver_guard import ROLE as DRIVER_ROLE
from .packages import add_hold, add_install, collateral, finish_interrupted
from .runtime import ROLE, plan_runtime
from .systems import is_supported, packaging_of
from .toolkit_config import config_fault

# The pin file of NVIDIA's CUDA repository prefers that source, and says nothing about versions.
_USUAL_PRIORITY, _SOURCES_PRIORITY = 500, 600
_UNPIN = "Raise or unset container_toolkit_version."
VOLATILE_SPEC = "/var/run/cdi/nvidia.yaml"
# The toolkit's own nvidia-cdi-refresh is missing before 1.18, and does not recognise Debian's name for the open
# module. This unit writes the same file with the same settings, and after the driver is up. It is skipped while
# every GPU is in MIG mode and has no instance. Its first nvidia-smi also loads the module and makes the device files.
_HAS_A_DEVICE = (
    "nvidia-smi --query-gpu=mig.mode.current --format=csv,noheader | grep -qvx Enabled"
    ' || nvidia-smi -L | grep -q "UUID: MIG-"'
)
CDI_UNIT = f"""{HEADER}[Unit]
Description=Write the CDI spec of the NVIDIA driver that was booted
After=systemd-modules-load.service nvidia-persistenced.service nvidia-mig-manager.service
Before=kubelet.service rke2-server.service rke2-agent.service k3s.service k3s-agent.service
Before=k0sworker.service k0scontroller.service snap.microk8s.daemon-kubelite.service
ConditionPathExists=/usr/bin/nvidia-ctk
ConditionPathExists=/usr/bin/nvidia-smi

[Service]
Type=oneshot
TimeoutStartSec=120
Environment=NVIDIA_CTK_CDI_OUTPUT_FILE_PATH={VOLATILE_SPEC}
EnvironmentFile=-/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env
ExecCondition=/bin/sh -c '{_HAS_A_DEVICE}'
ExecStart=-/bin/sh -c '[ -e {UVM} ] || ({" && ".join(map(" ".join, CREATE_UVM))})'
ExecStart=/usr/bin/nvidia-ctk cdi generate --output=${{NVIDIA_CTK_CDI_OUTPUT_FILE_PATH}}

[Install]
WantedBy=multi-user.target
"""


def plan_toolkit(builder: PlanBuilder) -> None:
    node = builder.node
    if builder.driver_owner != "host" or node.toolkit.operator_running:
        who = "operator" if node.toolkit.operator_running else builder.driver_owner
        builder.findings.append(
            codes.TOOLKIT_LEFT_ALONE.finding(f"The toolkit is left to the {who}.", "Nothing to do.")
        )
        return
    if node.driver.cloud_image:
        message = f"The toolkit and the runtime are left to the node image of {node.driver.cloud_image}."
        builder.findings.append(codes.TOOLKIT_LEFT_ALONE.finding(message, "Nothing to do."))
        return
    # Until persistence mode has shown whether a silent driver is only slow, nothing else changes.
    on_trial = builder.verdict.health == health.UNRESPONSIVE and builder.has_step(DRIVER_ROLE, "persistence")
    if on_trial or finish_interrupted(builder, ROLE):
        return
    from_packages = any(package.name in TOOLKIT_PACKAGES for package in node.installed)
    ours = from_packages and is_supported(node) and node.driver.owner != owner.VENDOR
    if ours or not node.toolkit.packaged_runtime_present:
        _plan_packages(builder)
    else:
        message = "The toolkit's files came with the image or from another installer, and stay as they are."
        builder.findings.append(codes.TOOLKIT_LEFT_ALONE.finding(message, "Nothing to do."))
    # Programs that it names may be about to come.
    if not builder.has_step(ROLE, "install") and (fault := config_fault(builder)):
        raise Refusal(fault)
    _plan_cdi(builder)
    plan_runtime(builder)


def _plan_packages(builder: PlanBuilder) -> None:
    desired = builder.settings.container_toolkit
    installed = {package.name: package for package in builder.node.installed if package.name in TOOLKIT_PACKAGES}
    versions = {name: package.version for name, package in installed.items()}
    changing: list[str] = []
    if not _is_settled(builder, versions):
        packaging_of(builder.node)
        changing = _plan_install(builder, versions)
    elif exposure := _exposure(builder, versions[TOOLKIT_PACKAGES[0]]):
        changing = _plan_fix(builder, exposure, versions)
    if desired.hold:
        add_hold(
            builder,
            ROLE,
            [installed[name].qualified_name if name in installed else name for name in TOOLKIT_PACKAGES],
            changing,
        )


def sources_of(builder: PlanBuilder) -> dict[str, Any]:
    desired = builder.settings.container_toolkit
    sources = {"toolkit_url": desired.repository_url, "toolkit_key_url": desired.repository_key_url}
    return sources if desired.manage_repository else {}


def fitting_versions(builder: PlanBuilder) -> list[str]:
    """Newest first."""
    desired, sources = builder.settings.container_toolkit, sources_of(builder)
    listing = builder.client.packages(versions_of=TOOLKIT_PACKAGES, **sources)
    offered = listing.versions
    main = TOOLKIT_PACKAGES[0]
    common = [version for version in offered[main] if all(version in offered[name] for name in TOOLKIT_PACKAGES)]
    # A release candidate is taken only by name.
    fitting = [
        version
        for version in common
        if _is_version(version, desired.version) and (desired.version or "~" not in version)
    ]
    if not fitting:
        barred = sorted(
            {each for name, known in listing.priorities.items() for each in known if each not in offered[name]}
        )
        pins = f". Pins in /etc/apt/preferences.d may rule out {', '.join(barred)}" if barred else ""
        raise _unavailable(f"The sources offer all four at: {', '.join(common) or 'no version'}{pins}", desired.version)

    def priority(version: str) -> int:
        highest = max(listing.priorities.get(name, {}).get(version, 0) for name in TOOLKIT_PACKAGES)
        return _SOURCES_PRIORITY if _USUAL_PRIORITY <= highest <= _SOURCES_PRIORITY else highest

    # As apt would choose: the administrator's pins come before the version.
    return [version for version in fitting if priority(version) == max(map(priority, fitting))]


def _exposure(builder: PlanBuilder, version: str) -> Exposure | None:
    is_installed = version == builder.node.toolkit_version
    return builder.settings.gpufleet.advisories.exposure(
        TOOLKIT, version, builder.node.backports if is_installed else ()
    )


def _plan_fix(builder: PlanBuilder, exposure: Exposure, installed: dict[str, str]) -> list[str]:
    """A toolkit that works is no reason to fail the node if its fix cannot be had. The audit does that."""
    desired = builder.settings.container_toolkit
    if desired.version:
        _warn(builder, exposure, _UNPIN)
        return []
    if not desired.hold and any(each.held for each in builder.node.installed if each.name in TOOLKIT_PACKAGES):
        _warn(builder, exposure, "Lift your hold on its packages.")
        return []
    try:
        return _plan_install(builder, installed)
    except Refusal as refusal:
        _warn(builder, exposure, f"{refusal.findings[0].message} {refusal.findings[0].remedy}")
        return []


def _warn(builder: PlanBuilder, exposure: Exposure, remedy: str) -> None:
    builder.findings.append(replace(exposure.finding(remedy), severity="warning"))


def _choose_version(builder: PlanBuilder, installed: dict[str, str]) -> str:
    """Stragglers join the version that the node runs, and a vulnerable one goes no further than to its fix."""
    running, fitting = installed.get(TOOLKIT_PACKAGES[0]), fitting_versions(builder)
    fixed = [version for version in fitting if not _exposure(builder, version)]
    if running and _exposure(builder, running) and fixed:
        return fixed[-1]
    version = running if running and (running in fitting or _is_settled(builder, installed)) else fitting[0]
    if exposure := _exposure(builder, version):
        _warn(
            builder,
            exposure,
            _UNPIN
            if builder.settings.container_toolkit.version
            else "Add it to your mirror, or lift the pin that bars it.",
        )
    return version


def _is_settled(builder: PlanBuilder, installed: dict[str, str]) -> bool:
    versions = set(installed.values())
    in_step = len(installed) == len(TOOLKIT_PACKAGES) and len(versions) == 1
    return in_step and _is_version(versions.pop(), builder.settings.container_toolkit.version)


def _plan_install(builder: PlanBuilder, installed: dict[str, str]) -> list[str]:
    sources, version = sources_of(builder), _choose_version(builder, installed)
    changing = [name for name in TOOLKIT_PACKAGES if installed.get(name) != version]
    if not changing:
        return []
    packages = [f"{name}={version}" for name in changing]
    simulation = builder.client.packages(transactions=[["install", *packages]], **sources).simulations[0]
    touched = [change.name for change in simulation.changes if is_driver_package(change.name)]
    if harm := collateral(simulation) or (
        touched and f"{simulation.manager} would change the driver's {', '.join(touched)}"
    ):
        raise _unavailable(harm, version)
    add_install(builder, ROLE, packages, sources, simulation)
    return changing


def _is_version(version: str, pin: str | None) -> bool:
    return pin in (None, version, version.rpartition("-")[0])


def _unavailable(reason: str, version: str | None) -> Refusal:
    return codes.TOOLKIT_PACKAGE_UNAVAILABLE.refusal(
        f"The toolkit's packages cannot be installed{f' at {version}' if version else ''}. {reason}.",
        "Check container_toolkit_version, container_toolkit_repository_url and container_toolkit_manage_repository.",
    )


def _plan_cdi(builder: PlanBuilder) -> None:
    node, specs = builder.node, builder.node.toolkit.cdi_specs
    if node.files.get(paths.CDI_UNIT_LINK) != CDI_UNIT:
        details = {"path": paths.CDI_UNIT, "link": paths.CDI_UNIT_LINK, "content": CDI_UNIT}
        builder.steps.append(Step(ROLE, "cdi_unit", "Have every boot write the CDI spec", details))
    stale = node.outdated_cdi_specs if specs else {VOLATILE_SPEC: "is missing"}
    if builder.has_step(ROLE, "install"):
        stale = {**{spec.path: "is from another toolkit" for spec in specs}, **stale}
    elif fault := missing_hook(node):
        raise Refusal(fault)
    if stale and (deferral := mig_deferral(node)):
        builder.findings.append(deferral)
    elif stale and builder.driver_will_work:
        which = " and ".join(f"{path} (it {why})" for path, why in stale.items())
        builder.steps.append(Step(ROLE, "cdi", f"Generate the CDI spec {which}", list(stale)))
    if hooks := sorted(set(filter(is_operators_hook, node.cdi_hooks.missing.values()))):
        summary = f"Write {' and '.join(hooks)}, which the operator's device plugin names as its CDI hook"
        hook = {"paths": hooks, "directories": list(map(posixpath.dirname, hooks)), "content": forwarding_script()}
        builder.steps.append(Step(ROLE, "cdi_hook", summary, hook))
    builder.findings += duplicate_specs(node)


def duplicate_specs(node: Node) -> list[Finding]:
    specs = node.toolkit.cdi_specs
    if len(specs) < 2:
        return []
    return [
        codes.CDI_SPEC_DUPLICATE.finding(
            f"{' and '.join(spec.path for spec in specs)} all describe nvidia.com/gpu.",
            f"Delete all but {VOLATILE_SPEC}, which every boot renews.",
        )
    ]
