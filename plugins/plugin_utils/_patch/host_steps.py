"""What each step of a patch does on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace

from ...module_utils._common.codes import patch as codes
from ...module_utils._common.codes.node import REBOOT_UNSAFE, STEP_INEFFECTIVE
from ...module_utils._common.findings import Refusal
from ...module_utils._common.paths import PATCH
from ...module_utils._driver import health, owner
from ...module_utils._node.facts import Node
from ...module_utils._packages.managers import APT, manager_for
from ...module_utils._packages.preview import Change
from ...module_utils._patch.steps import Startup
from .._clients.decode import decode
from .._clients.node import DRIVER, PACKAGES, operate
from .._clients.shell.changes import operation, perform
from .._migration.host_access import ModuleHost
from .._migration.host_steps import start_driver
from .._migration.target_state import refuse_broken_config
from .._node_plan import absence, outside_work
from .._node_plan.builder import PlanBuilder
from .._node_plan.fabric import driver_version_after
from .._node_plan.node import unmanaged_partitions
from .._rollout.context import Context
from .._rollout.progress import Boots, NodeProgress
from .fitting import requests_for
from .record import BOOTING, DONE, INSTALLING, RESTORING, Record


def read_startup(context: Context) -> Startup:
    return decode(Startup, operate(context.task.look, DRIVER, "read_startup", {})["startup"])


class _Host(ModuleHost):
    def __init__(self, context: Context) -> None:
        super().__init__(context.task, context.settings)
        self._context = context

    def observe(self, *, details: bool = False) -> PlanBuilder:
        builder = super().observe(details=details)
        self._context.files.write(Boots(builder.node.system.boot_id), self._context.host)
        return builder


class PatchSteps:
    """Each returns whether the node must reboot before the next."""

    def __init__(self, context: Context) -> None:
        self._context, self._host = context, _Host(context)
        self._record = context.files.read(Record, context.host)
        self._patch = self._record.patch

    def download(self) -> None:
        driver = self._patch.driver
        self._host.change(
            PACKAGES,
            "save_patch",
            old={each.name: each.version for each in self._record.saved},
            new=driver.install if driver else {},
            sources=driver.sources if driver else {},
            updates=requests_for([*self._patch.updates, *self._patch.kernel_changes]),
        )

    def install(self) -> None:
        record = self._record
        if record.step == RESTORING:
            raise codes.PATCH_UNDONE.refusal(f"The patch had failed: {record.cause}", "Fix that, and run again.")
        if record.step != INSTALLING:
            return
        self._note(INSTALLING)
        self._host.change(DRIVER, "begin_patch")
        self._choose(record.old_kernel)
        node = self._host.observe().node
        self._update(node, self._patch.updates)
        # A new kernel may need the new driver's source, and prebuilt modules need their kernel.
        if record.builds:
            self._update_driver()
        if self._patch.kernel_changes:
            self._update(node, self._patch.kernel_changes)
            # An RPM makes its kernel the default, and the power may fail before that has its modules.
            self._choose(record.old_kernel)
        if record.builds and self._patch.kernel != record.old_kernel:
            self._update(node, [], self._patch.kernel)
        if not record.builds:
            self._update_driver()

    def prove_kernel(self) -> bool:
        builder, record, release = self._host.observe(), self._record, self._patch.kernel
        node = builder.node
        if record.step == BOOTING and node.system.boot_id != record.boot_id:
            return False
        if not (self._patch.reboot_reasons or self._is_asked_to_reboot(builder)):
            return False
        refuse_broken_config(node)
        contents = self._host.read_kernel(release, record.modules)
        lacking = contents.lacking + (
            ["an initramfs"] if node.boot.initramfs_tool and not contents.has_initramfs else []
        )
        if lacking:
            raise codes.KERNEL_LACKS_MODULE.refusal(
                f"Kernel {release} is not booted, because it lacks {', '.join(lacking)}.",
                "Look at `dkms status` and the logs under /var/lib/dkms, or wait for that module's next release.",
            )
        self._note(BOOTING, boot_id=node.system.boot_id)
        self._choose(record.old_kernel, once=release if release != record.old_kernel else None)
        # Only now are the facts about the next boot those of the new kernel.
        node = self._host.observe().node
        if fault := health.next_boot_finding(node.kernel, node.driver, converging=False):
            raise REBOOT_UNSAFE.refusal(f"The node is not rebooted. {fault.message}", fault.remedy)
        return True

    def check_boot(self) -> None:
        builder, record = self._host.observe(), self._record
        node, is_back = builder.node, record.step == RESTORING
        wanted = record.old_kernel if is_back else self._patch.kernel
        if record.step == BOOTING and node.system.boot_id == record.boot_id:
            raise STEP_INEFFECTIVE.refusal(
                "The host still has the boot ID from before its reboot.",
                "Run `systemd-inhibit --list` on it, to see what delays its shutdown.",
            )
        if node.kernel.running != wanted:
            raise codes.KERNEL_NOT_BOOTED.refusal(
                f"The node was to boot kernel {wanted}, and runs {node.kernel.running}.",
                "Read its console's log, and `journalctl --boot=-1 --dmesg`.",
            )
        absence.check_cards(builder)
        if node.driver.owner == owner.OPERATOR:
            return
        builder = start_driver(self._host, builder, is_way_back=is_back)
        install = self._patch.driver.install if self._patch.driver else {}
        version = record.old_driver if is_back else driver_version_after(builder, install)
        if builder.verdict.finding:
            raise Refusal(replace(builder.verdict.finding, severity="error"))
        if builder.node.driver.library_version != version:
            raise STEP_INEFFECTIVE.refusal(
                f"The driver is {builder.node.driver.library_version}, and not {version}.",
                "Look for a copy that no package owns.",
            )

    def go_back(self) -> bool:
        """To the old kernel first, since no package manager likes to remove the running one."""
        record, progress = self._record, self._context.files.read(NodeProgress, self._context.host)
        self._note(RESTORING, cause=record.cause or progress.failures[0].cause)
        self._choose(record.old_kernel)
        return self._host.observe().node.kernel.running != record.old_kernel

    def restore(self) -> bool:
        record = self._record
        if record.saved or record.added:
            self._host.change(
                PACKAGES,
                "undo_patch",
                install={each.name: each.version for each in record.saved},
                remove=record.added,
                hold=[each.name for each in record.saved if each.held],
                automatic=[each.name for each in record.saved if each.automatic],
            )
        self._choose(record.old_kernel)
        builder = self._host.observe()
        node = builder.node
        if builder.verdict.health in (health.HEALTHY, health.NOT_LOADED) or node.driver.owner == owner.OPERATOR:
            return False
        if fault := health.next_boot_finding(node.kernel, node.driver, converging=False):
            raise REBOOT_UNSAFE.refusal(f"The node is not rebooted. {fault.message}", fault.remedy)
        return self._context.settings.gpufleet.allow_reboot

    def make_default(self) -> None:
        self._choose(self._record.old_kernel if self._record.step == RESTORING else self._patch.kernel, lasting=True)
        self._note(DONE)

    def _is_asked_to_reboot(self, builder: PlanBuilder) -> bool:
        """By a package that was not known to. Where a planned reboot would be refused, it is left to the next run."""
        node = builder.node
        if self._record.loader.obstacle and node.kernel.next_boot != self._patch.kernel:
            return False
        if not (self._context.settings.gpufleet.allow_reboot and read_startup(self._context).reboot_requested):
            return False
        return not (
            outside_work.is_controller(node) or outside_work.before_outage(builder) or unmanaged_partitions(builder)
        )

    def _update(self, node: Node, changes: Sequence[Change], build: str | None = None) -> None:
        if not (changes or build):
            return
        names = {each.name for each in changes}
        # Or `apt autoremove` would keep each old kernel for ever.
        new = [each.name for each in changes if not each.old_version] if manager_for(node.system.os_id) == APT else []
        hold = [each.name for each in self._record.saved if each.held and each.name in names]
        self._host.change(PACKAGES, "update", packages=requests_for(changes), hold=hold, automatic=new, build=build)

    def _update_driver(self) -> None:
        if driver := self._patch.driver:
            automatic = [each.name for each in self._record.saved if each.automatic]
            kept = [name for name in automatic if {name, name.partition(":")[0]} & driver.install.keys()]
            self._host.change(PACKAGES, "update_driver", **asdict(driver), automatic=kept)

    def _choose(self, default: str, *, once: str | None = None, lasting: bool = False) -> None:
        record = self._record
        if record.loader.kind and (self._patch.reboot_reasons or self._patch.kernel_changes or record.boot_id):
            loader = asdict(record.loader)
            self._host.change(DRIVER, "choose_kernel", loader=loader, default=default, once=once, lasting=lasting)

    def _note(self, step: str, *, boot_id: str = "", cause: str = "") -> None:
        record = self._record
        self._record = replace(record, step=step, boot_id=boot_id or record.boot_id, cause=cause or record.cause)
        perform(self._context.task.shell, [operation("write", PATCH, self._record.as_text())])
        self._context.files.write(self._record, self._context.host)
