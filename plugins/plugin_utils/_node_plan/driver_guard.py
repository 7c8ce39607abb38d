"""What keeps a driver working: modprobe files, the initramfs, holds and persistence."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence

from ...module_utils._common import paths
from ...module_utils._common.codes import driver as codes
from ...module_utils._common.codes.rpm import DRIVER_NOT_HELD
from ...module_utils._driver.coherent import MOVABLE, ONLINING
from ...module_utils._driver.health import NOUVEAU
from ...module_utils._node.facts import Node
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._packages.kernel_holds import needs_held_kernel
from ...module_utils._packages.managers import DNF, ZYPPER, manager_for
from . import grace, kernel_hold
from .builder import PlanBuilder, Step
from .packages import add_hold

ROLE = "host_driver"
HEADER = "# Managed by gpufleet.nvidia.\n"
BLACKLIST = f"{HEADER}blacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n"
_MODULES_AT_BOOT = f"{HEADER}nvidia\nnvidia-uvm\n"
_NO_PERSISTENCE = "--no-persistence-mode"


def blacklist_file(builder: PlanBuilder, *, trust_others: bool = False) -> dict[str, str | None]:
    """A package's own blacklist is enough while that package stays and nouveau is out."""
    enough = trust_others and builder.node.boot.nouveau_blacklisted and builder.verdict.health != NOUVEAU
    return {} if enough else {paths.NOUVEAU_BLACKLIST: BLACKLIST}


def driver_files(builder: PlanBuilder) -> dict[str, str | None]:
    options = "".join(
        f"options {module} {name}={value}\n" if value.isalnum() else f'options {module} {name}="{value}"\n'
        for module, name, value in (*builder.settings.host_driver.module_options, *grace.default_options(builder))
    )
    return {
        paths.MODULE_OPTIONS: HEADER + options if options else None,
        paths.MODULES_AT_BOOT: _MODULES_AT_BOOT,
        **({} if builder.settings.host_driver.peermem else {paths.PEERMEM_AT_BOOT: None}),
        **onlining_files(builder),
    }


def onlining_files(builder: PlanBuilder) -> dict[str, str | None]:
    """On Grace whatever the branch, because an upgrade, a migration or a rollback may bring one that needs them."""
    files = grace.ONLINING_FILES if builder.node.driver.coherent_memory else {}
    return {path: HEADER + text for path, text in files.items()}


def plan_files(builder: PlanBuilder, wanted: Mapping[str, str | None]) -> None:
    """None is a file that must not exist."""
    node = builder.node
    changes = {path: text for path, text in wanted.items() if node.files.get(path) != text}
    if paths.MODULE_OPTIONS in wanted and node.driver.loaded:
        old, new = (grace.other_options(builder, files.get(paths.MODULE_OPTIONS)) for files in (node.files, wanted))
        # The markers go first, so that an interrupted run cannot forget the reboot.
        changes = {
            **({paths.OPTIONS_CHANGED: ""} if old != new else {}),
            **grace.plan_reboot(builder, changes),
            **changes,
        }
    if paths.OPTIONS_CHANGED in {**node.files, **changes} and node.driver.loaded:
        builder.reboot_reasons.append("the module options changed")
    if changes:
        written = [{"path": path, "content": text} for path, text in changes.items() if text is not None]
        removed = [path for path, text in changes.items() if text is None]
        directories = [posixpath.dirname(file["path"]) for file in written]
        details = {"directories": list(dict.fromkeys(directories)), "write": written, "remove": removed}
        summary = ", ".join(f"{'remove' if text is None else 'write'} {path}" for path, text in changes.items())
        builder.steps.append(Step(ROLE, "files", summary[0].upper() + summary[1:], details))
    memory = node.driver.coherent_memory
    if (
        paths.MOVABLE_MEMORY_UNIT in wanted
        and memory
        and not node.driver.loaded
        and memory.onlining not in ("", MOVABLE)
    ):
        details = {"path": ONLINING, "value": MOVABLE}
        builder.steps.append(Step(ROLE, "onlining", f"Set {ONLINING} to {MOVABLE}", details))
    modprobe_changed = bool({paths.NOUVEAU_BLACKLIST, paths.MODULE_OPTIONS} & changes.keys())
    if node.boot.initramfs_tool and (modprobe_changed or node.boot.initramfs_stale):
        summary = f"Rebuild the initramfs of kernel {node.kernel.next_boot}"
        builder.steps.append(Step(ROLE, "initramfs", summary, initramfs_command(node)))
    if builder.verdict.health == NOUVEAU:
        builder.reboot_reasons.append("nouveau holds a GPU")


def initramfs_command(node: Node) -> list[str]:
    """Only for the next kernel, so that the others stay a known way to boot."""
    tool, kernel = node.boot.initramfs_tool, node.kernel.next_boot
    if tool is None:
        return []
    return [tool, "--force", "--kver", kernel] if tool == "dracut" else [tool, "-u", "-k", kernel]


def precompiled_kmods(driver_packages: Sequence[str]) -> list[str]:
    """Those of the RHEL family. With akmods the node builds such a package itself, for each kernel."""
    if any(name.startswith("akmod-") for name in driver_packages):
        return []
    return [
        name for name in driver_packages if name.startswith(("kmod-nvidia", "nvidia-open-kmod")) and "dkms" not in name
    ]


def plan_hold(builder: PlanBuilder, added: Sequence[str]) -> None:
    installed = [package.qualified_name for package in builder.node.installed]
    names = [name for name in (*installed, *added) if is_driver_package(name)]
    if precompiled := precompiled_kmods(names):
        builder.findings.append(
            DRIVER_NOT_HELD.finding(
                f"The driver is not held, because {precompiled[0]} must change whenever the kernel does. "
                "An update can therefore put its libraries out of step with the loaded module.",
                "Update the kernel and the driver together, and reboot. host_driver_hold=false ends this warning.",
            )
        )
        return
    add_hold(builder, ROLE, names)
    if needs_held_kernel(names):
        kernel_hold.plan_hold(builder)


def plan_persistence(builder: PlanBuilder, *, being_installed: bool) -> None:
    daemon = builder.node.boot.persistenced
    if not daemon.exists:
        if not being_installed:
            builder.findings.append(
                codes.PERSISTENCE_UNAVAILABLE.finding(
                    "nvidia-persistenced.service is missing or masked, so every CUDA program pays for waking the GPU.",
                    "Install or unmask it, or set host_driver_persistence=false.",
                )
            )
        return
    drop_in = None
    mode_off = _NO_PERSISTENCE in daemon.command  # As Ubuntu ships it.
    if mode_off and paths.PERSISTENCE_DROP_IN not in builder.node.files:
        command = " ".join("--persistence-mode" if word == _NO_PERSISTENCE else word for word in daemon.command)
        content = (
            f"{HEADER}[Unit]\nStopWhenUnneeded=false\n\n[Service]\nExecStart=\nExecStart={command}\n\n"
            "[Install]\nWantedBy=multi-user.target\n"
        )
        drop_in = {"path": paths.PERSISTENCE_DROP_IN, "content": content}
    # This is not worth a drain: beside exposed containers the drop-in waits for a quieter run or the next boot.
    reload = mode_off and not builder.node.exposed_containers
    unlinked = paths.PERSISTENCE_LINK not in builder.node.files and (drop_in or not daemon.starts_at_boot)
    if drop_in or reload or unlinked or not daemon.running:
        # SLES 15 has no /lib/systemd.
        top = "/usr" if manager_for(builder.node.system.os_id) in (DNF, ZYPPER) else ""
        unit = f"{top}/lib/systemd/system/nvidia-persistenced.service"
        link = paths.PERSISTENCE_LINK if unlinked else None
        details = {"drop_in": drop_in, "link": link, "unit": unit, "reload": reload}
        builder.steps.append(Step(ROLE, "persistence", "Run nvidia-persistenced in persistence mode", details))
