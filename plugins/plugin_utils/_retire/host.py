"""What `retire` takes off a host whose driver and toolkit are packages."""

from __future__ import annotations

from ...module_utils._common.codes.node import REBOOT_UNSAFE
from ...module_utils._common.codes.packages import DPKG_INTERRUPTED
from ...module_utils._common.codes.retire import LEFT_IN_PLACE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.paths import KERNEL_HOLDS, KERNEL_PIN
from ...module_utils._driver import owner
from ...module_utils._node.facts import Node
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY
from ...module_utils._packages.installed import (
    is_driver_package,
    is_headers_package,
    is_module_package,
    is_toolkit_package,
)
from ...module_utils._packages.kernel_holds import recorded
from ...module_utils._packages.rpm.database import KEY
from ...module_utils._retire.removal import Traces
from .._node_plan.absence import left_to
from .._node_plan.builder import PlanBuilder
from .._node_plan.driver_guard import initramfs_command
from .._node_plan.driver_purge import refuse_collateral
from .._node_plan.fabric import BRIDGE_AT_BOOT, is_manager_package
from .._node_plan.runtime import HANDLER
from .._node_plan.runtimes.in_place import config_to_edit
from .._reports.tables import abridge
from .reboot import plan_reboot
from .removal import Removal


def plan_removal(builder: PlanBuilder, traces: Traces) -> Removal:
    node, warnings = builder.node, []
    ours = _gpu_packages(builder, traces)
    loses_driver = any(map(is_module_package if traces.driver_before else is_driver_package, ours))
    loses_toolkit = any(map(is_toolkit_package, ours))
    handler = _handler_to_remove(builder, traces, loses_toolkit=loses_toolkit)
    drop_in = node.runtime.drop_ins.path if node.runtime.drop_ins and node.runtime.drop_ins.text is not None else None
    changes_runtime = bool(handler or drop_in or node.runtime.config_path in traces.restorable)
    # After a run that was cut off, the runtime still has loaded what that run took out of its config.
    if loses_toolkit and not changes_runtime and left_to(node, None) != "retire":
        _refuse_nvidia_as_default(builder)
    is_due = loses_driver or loses_toolkit or changes_runtime or any("rke2" in each for each in traces.restorable)
    reboot = plan_reboot(builder, is_due=is_due, loses_driver=loses_driver)
    for_switches = [] if reboot.loses_driver else _needed_by_switches(node, traces, ours)
    going = [name for name in ours if name not in for_switches]
    helpers = [name for name in traces.packages if not _is_gpu_package(name) and name not in for_switches]
    others, needed = _removable(builder, going, helpers)
    remove, held = [*going, *others], {each.name for each in node.installed if each.held}
    kernels = [name for name in recorded(node.files.get(KERNEL_HOLDS)) if name in held]
    unhold = [name for name in dict.fromkeys((*traces.holds, *kernels)) if name not in remove]
    specs = [each.path for each in node.toolkit.cdi_specs if loses_toolkit and each.path not in traces.restorable]
    files = [path for path in (*traces.own_files, *specs) if path not in (KERNEL_PIN, *for_switches)]
    lines = {
        f"Remove the {HANDLER} handler from {handler['path'] if handler else drop_in}": handler or drop_in,
        f"Purge {', '.join(remove)}": remove,
        f"Lift the hold on {abridge(unhold)}": unhold,
        f"Put back as it was: {', '.join(traces.restorable)}": traces.restorable,
        f"Delete {', '.join(files)}": files,
    }
    if needed:
        warnings.append(_left(f"{', '.join(needed)} came with the driver, and other packages now need it."))
    if for_switches:
        warnings.append(_left(f"The driver that stays reaches the NVSwitches through {', '.join(for_switches)}."))
    if edited := [path for path in traces.edited if not ((handler and path == handler["path"]) or "lock" in path)]:
        warnings.append(_left(f"{', '.join(edited)} has been changed since we changed it."))
    warnings += [_left(f"{path} keeps CRI on, which the kubelet needs.") for path in traces.keep_cri]
    if KERNEL_PIN in traces.own_files:
        warnings.append(_left(f"{KERNEL_PIN} keeps GRUB from booting a newer kernel, which patch has not proven."))
    initramfs = initramfs_command(node) if any("modprobe.d" in file for file in files) or loses_driver else []
    steps = {
        "handler": handler,
        "drop_in": drop_in,
        "packages": {"remove": remove, "unhold": unhold, "automatic": traces.automatic} if remove or unhold else None,
        "files": {"files": files, "initramfs": initramfs} if files or traces.restorable or remove else None,
    }
    return Removal(
        lines=[line for line, applies in lines.items() if applies],
        warnings=warnings + _not_ours(builder, traces, ours),
        reboot=reboot,
        steps={name: arguments for name, arguments in steps.items() if arguments},
    )


def _needed_by_switches(node: Node, traces: Traces, ours: list[str]) -> list[str]:
    """The packages and the file of ours without which the node's driver would not reach its NVSwitches."""
    fabric = node.driver.fabric
    if fabric is None or node.driver.owner == owner.NONE:
        return []
    managers = [name for name in dict.fromkeys((*ours, *traces.packages)) if _is_for_manager(name)]
    if node.driver.owner == owner.OPERATOR:  # Its driver pod brings its own.
        managers = []
    modules = [name for name in traces.packages if name.startswith("linux-modules-extra-") and fabric.bridged]
    return managers + modules + [BRIDGE_AT_BOOT] * (BRIDGE_AT_BOOT in traces.own_files)


def _is_for_manager(name: str) -> bool:
    return is_manager_package(name) or name.startswith(("nvlsm", "libnvsdm", "nvlink5", "infiniband-diags"))


def _is_gpu_package(name: str) -> bool:
    return is_driver_package(name) or is_toolkit_package(name)


def _gpu_packages(builder: PlanBuilder, traces: Traces) -> list[str]:
    """Where there was none at first, all are ours, whatever has updated them since."""
    node = builder.node
    if unfinished := [each.name for each in node.packages if each.unfinished and not _is_gpu_package(each.name)]:
        raise DPKG_INTERRUPTED.refusal(f"{', '.join(unfinished)} is half installed.", "Run `dpkg --configure -a`.")
    added = set(traces.packages)

    def is_ours(name: str) -> bool:
        if is_toolkit_package(name):
            return not traces.toolkit_before and any(map(is_toolkit_package, added))
        if traces.driver_before:
            return name in added and traces.driver_is_as_before
        return node.driver.owner != owner.VENDOR and any(map(is_driver_package, added))

    return [each.qualified_name for each in node.packages if _is_gpu_package(each.name) and is_ours(each.name)]


def _removable(builder: PlanBuilder, ours: list[str], helpers: list[str]) -> tuple[list[str], list[str]]:
    """Of the other packages that came with ours, those that can go, and those that something else needs."""
    keys = [name for name in helpers if name.startswith(KEY)]
    helpers = [name for name in helpers if name not in keys]
    try:
        if ours or helpers:
            refuse_collateral(builder, [*ours, *helpers])
        return [*helpers, *keys], []
    except Refusal:
        if ours:
            refuse_collateral(builder, ours)
    simulations = builder.client.packages(transactions=[["purge", *ours, name] for name in helpers], refresh=False)
    named = {name.partition(":")[0] for name in (*ours, *helpers)}
    needed = [
        name
        for name, simulation in zip(helpers, simulations.simulations)
        if simulation.error
        or any(each.new_version or each.name.partition(":")[0] not in named for each in simulation.changes)
    ]
    # DKMS needs the headers, although it does not depend on them, and they need much else.
    if "dkms" in needed or any(map(is_headers_package, needed)):
        return keys, helpers
    return [*(name for name in helpers if name not in needed), *keys], needed


def _handler_to_remove(builder: PlanBuilder, traces: Traces, *, loses_toolkit: bool) -> dict[str, str] | None:
    """From a config that cannot be put back whole."""
    runtime, config = builder.node.runtime, config_to_edit(builder.node.runtime)
    handler = runtime.config.settings.handlers.get(HANDLER) if runtime.config and runtime.config.settings else None
    if not (config and handler) or handler.binary.startswith(OPERATOR_DIRECTORY) or config["path"] in traces.restorable:
        return None
    is_ours = config["path"] in traces.were_without_nvidia or (
        traces.began_late and loses_toolkit and not runtime.kubespray
    )
    if is_ours:
        builder.client.containerd_files({**config, "state": "absent"})
    return config if is_ours else None


def _refuse_nvidia_as_default(builder: PlanBuilder) -> None:
    loaded = builder.node.runtime.cri.settings
    default = loaded.handlers.get(loaded.default_runtime) if loaded else None
    if default and "nvidia" in default.binary and not default.binary.startswith(OPERATOR_DIRECTORY):
        raise REBOOT_UNSAFE.refusal(
            f"The default runtime runs {default.binary}, by a setting that is not ours. Without it no pod would start.",
            "Make runc the default, and run again.",
        )


def _not_ours(builder: PlanBuilder, traces: Traces, ours: list[str]) -> list[Finding]:
    node = builder.node
    staying = [each for each in node.installed if _is_gpu_package(each.name) and each.qualified_name not in ours]
    findings = []
    if staying and (traces.has_state or traces.own_files):
        held = " with their holds" if any(each.held and each.name not in traces.holds for each in staying) else ""
        findings.append(
            LEFT_IN_PLACE.finding(
                f"These stay{held}, since nothing shows that we installed them: "
                f"{', '.join(each.name for each in staying)}.",
                "To purge a driver, first run gpufleet.nvidia.site with host_driver_state=absent.",
            )
        )
    if traces.began_late:
        tools = [
            each.name for each in node.installed if is_headers_package(each.name) and each.name not in traces.packages
        ]
        findings.append(
            _left(
                "An older release prepared this node without a record. What came with the driver stays, such as "
                f"{', '.join(['dkms', *tools])}, and so do backups of the runtime's config and any PATH for RKE2."
            )
        )
    return findings


def _left(message: str) -> Finding:
    return LEFT_IN_PLACE.finding(message, "It is yours to keep or remove.")
