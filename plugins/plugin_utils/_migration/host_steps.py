"""What each step does on the host."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from ...module_utils._common.codes import migration as codes
from ...module_utils._common.codes import node as node_codes
from ...module_utils._common.codes.driver import PERSISTENCE_UNAVAILABLE
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._common.paths import PEERMEM_AT_BOOT
from ...module_utils._driver import health, owner
from ...module_utils._driver.peermem import PEERMEM
from ...module_utils._node.facts import Node
from ...module_utils._node.toolkit import OPERATOR_DIRECTORY
from ...module_utils._patch.steps import KernelContents
from ...module_utils._swap.holders import Holders
from .._node_plan.builder import PlanBuilder
from .._node_plan.cdi import mig_deferral
from .._node_plan.driver_guard import BLACKLIST, initramfs_command
from .._node_plan.kernel_hold import our_holds_with
from .._node_plan.runtime import HANDLER
from .drop_in import remove_drop_in, restore_drop_in
from .node_plan import NodePlan
from .record import MIGRATE, ROLLBACK, UPGRADE, Target, host_copy
from .target_state import refuse_broken_config, refuse_other_default_runtime, reinstallation, target_state_fault


class HostAccess(Protocol):
    def observe(self) -> PlanBuilder: ...

    def fetch(self, packages: Mapping[str, str], headers: Sequence[str]) -> None:
        """What reinstalling these saved packages needs from the repositories."""

    def save(
        self,
        record: str,
        packages: Mapping[str, str],
        target: Target | None,
        *,
        runtime: Mapping[str, str] | None,
        undoes_upgrade: bool,
        kernel_holds: Sequence[str],
    ) -> None:
        """The files of these packages and of the target's, the settings, and last the record."""

    def stop_holders(self, *, force: bool) -> Holders: ...

    def start_holders(self) -> None: ...

    def upgrade(self, target: Target, automatic: Sequence[str]) -> None: ...

    def remove_driver(self, blacklist: str, initramfs: Sequence[str]) -> None: ...

    def reinstall(
        self,
        packages: Mapping[str, str],
        headers: Sequence[str],
        *,
        hold: Sequence[str],
        automatic: Sequence[str],
        initramfs: Sequence[str],
    ) -> None:
        """Those that are not in `hold` lose any hold."""

    def remove_toolkit(self, runtime: Mapping[str, str] | None) -> None: ...

    def restore_runtime(self, runtime: Mapping[str, str] | None) -> bool:
        """False if the config was edited since it was saved, and therefore stays."""

    def generate_cdi(self, specs: Sequence[str]) -> None: ...

    def settle(self, direction: str, record: str) -> None: ...

    def configure_containerd(self, **options: Any) -> None:
        """The options of containerd_runtime_config."""

    def put_drop_in(self, path: str, text: str | None) -> None: ...

    def load_driver(self) -> None: ...

    def load_peermem(self) -> None: ...

    def read_kernel(self, kernel: str, modules: Sequence[str]) -> KernelContents: ...

    def tell(self, news: str | Finding) -> None: ...


class HostSteps:
    def __init__(self, node_plan: NodePlan, host: HostAccess, *, force: bool) -> None:
        self._node_plan, self._host, self._force = node_plan, host, force
        self._record, self._before = node_plan.record, node_plan.record.before

    def run(self, step: str) -> None:
        steps: dict[str, Callable[[], None]] = {
            "save": self._save,
            "release": self._release,
            "swap": self._swap,
            "toolkit": self._toolkit,
            "prove": self._prove,
            "settle": self._settle,
        }
        steps[step]()

    def _save(self) -> None:
        target = self._record.target
        if self._record.direction == ROLLBACK:
            self._host.fetch(**reinstallation(self._before, self._host.observe().node))
        self._host.save(
            host_copy(self._record, "save"),
            self._before.versions,
            target,
            runtime=self._before.runtime,
            undoes_upgrade=self._record.home == UPGRADE,
            kernel_holds=our_holds_with(
                self._host.observe(), target.install if target and self._record.direction == UPGRADE else ()
            ),
        )

    def _release(self) -> None:
        if self._node_plan.is_undo:
            self._host.start_holders()
            return
        holders = self._host.stop_holders(force=self._force)
        if holders.services:
            self._host.tell(f"stopped {', '.join(holders.services)}")
        if rest := holders.in_pods + holders.loose:
            self._host.tell(f"the reboot will end {', '.join(rest)}, which still has a GPU open")

    def _swap(self) -> None:
        packages, target = self._before.packages, self._record.target
        if target and self._record.direction != ROLLBACK:
            automatic = [package.name for package in packages if package.automatic]
            kept = [name for name in automatic if {name, name.partition(":")[0]} & target.install.keys()]
            self._host.upgrade(target, kept)
            return
        node = self._host.observe().node
        if self._record.direction == MIGRATE:
            self._host.remove_driver(BLACKLIST, initramfs_command(node))
            return
        wanted = reinstallation(self._before, node)
        returning = [package for package in packages if package.name in wanted["packages"]]
        self._host.reinstall(
            **wanted,
            hold=[package.name for package in returning if package.held],
            automatic=[package.name for package in returning if package.automatic],
            initramfs=initramfs_command(node),
        )

    def _toolkit(self) -> None:
        if self._record.direction == MIGRATE:
            self._remove_toolkit()
            return
        if self._record.target is None:
            self._restore_runtime()
            restore_drop_in(self._before, self._host.observe, self._host.put_drop_in)
        self._refuse_unsafe_reboot(self._host.observe().node)

    def _remove_toolkit(self) -> None:
        """The handler goes first. The config is read anew, since the operator's drop-in may have hidden the host's."""
        runtime, node = self._before.runtime, self._host.observe().node
        self._refuse_unsafe_reboot(node)
        refuse_other_default_runtime(node)
        written = node.runtime.config.settings if node.runtime.config else None
        handler = written.handlers.get(HANDLER) if written else None
        if runtime and handler and not handler.binary.startswith(OPERATOR_DIRECTORY):
            self._host.configure_containerd(**runtime, state="absent", backup=False)
        remove_drop_in(node, self._host.put_drop_in)
        self._host.remove_toolkit(runtime)

    def _restore_runtime(self) -> None:
        runtime, is_default = self._before.runtime, self._before.handler_is_default
        if self._host.restore_runtime(runtime) or not runtime:
            return
        if is_default is not None:
            self._host.configure_containerd(**runtime, set_as_default=is_default or None)
        self._host.tell(
            codes.RUNTIME_CONFIG_KEPT.finding(
                f"{runtime['path']} was edited since the migration, so the saved one does not replace it.",
                "Nothing to do.",
            )
        )

    def _refuse_unsafe_reboot(self, node: Node) -> None:
        refuse_broken_config(node)
        fault = health.next_boot_finding(node.kernel, node.driver)
        if fault and self._record.direction != MIGRATE:
            raise node_codes.REBOOT_UNSAFE.refusal(f"The node is not rebooted. {fault.message}", fault.remedy)
        is_in_use = PEERMEM in node.driver.modules and self._record.direction == UPGRADE
        if is_in_use and (lacking := self._host.read_kernel(node.kernel.next_boot, [PEERMEM]).lacking):
            raise node_codes.REBOOT_UNSAFE.refusal(
                f"The node is not rebooted, because the new driver lacks {lacking[0]}.",
                "Build OFED's modules for that kernel, and then the driver's again.",
            )

    def _prove(self) -> None:
        builder, own_driver = self._host.observe(), self._record.direction != MIGRATE
        if builder.node.system.boot_id == self._record.boot_id:
            raise node_codes.STEP_INEFFECTIVE.refusal(
                "The host still has the boot ID from before its reboot.",
                "Run `systemd-inhibit --list` on it, to see what delays its shutdown.",
            )
        if own_driver:
            builder = start_driver(self._host, builder, is_way_back=self._record.direction == ROLLBACK)
        if fault := target_state_fault(builder, self._record):
            raise Refusal(replace(fault, severity="error"))

    def _settle(self) -> None:
        done = replace(self._record, until=self._record.until or time.time())
        self._host.settle(self._record.direction, host_copy(done, "done"))


def start_driver(host: HostAccess, builder: PlanBuilder, *, is_way_back: bool = False) -> PlanBuilder:
    """After a boot with a new driver of the host's own. Returns the node as it is then."""
    if builder.verdict.health in (health.NOT_LOADED, health.FABRIC_DOWN):
        host.load_driver()
        builder = host.observe()
    if builder.verdict.finding or builder.node.driver.owner == owner.OPERATOR:
        return builder
    if PEERMEM_AT_BOOT in builder.node.files and PEERMEM not in builder.node.driver.modules:
        try:
            host.load_peermem()
        except Refusal as refusal:
            if not is_way_back:
                raise
            # No other driver is left to try, and `site` would not touch the node before its rollback has ended.
            host.tell(replace(refusal.findings[0], severity="warning"))
    daemon = builder.node.boot.persistenced
    if daemon.exists and daemon.starts_at_boot and not daemon.running:
        host.tell(
            PERSISTENCE_UNAVAILABLE.finding(
                "nvidia-persistenced has not started.",
                "Read `journalctl -u nvidia-persistenced`, and run gpufleet.nvidia.site.",
            )
        )
    if deferral := mig_deferral(builder.node):
        host.tell(deferral)
    elif stale := list(builder.node.stale_cdi_specs):
        host.generate_cdi(stale)
    return builder
