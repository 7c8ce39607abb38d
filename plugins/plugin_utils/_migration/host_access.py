"""The host, as a migration reaches it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._common.findings import Finding
from ...module_utils._patch.steps import KernelContents
from ...module_utils._swap.holders import Holders
from ...module_utils._swap.preflight import Preflight
from .._clients.decode import decode
from .._clients.node import DRIVER, PACKAGES, RUNTIME, ModuleClient, Result, ask, configure_containerd, operate
from .._clients.task import Task
from .._node_plan.builder import PlanBuilder
from .._settings.node import Settings
from .record import Target


class ModuleHost:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self._settings, self._name = task, settings, task.vars["inventory_hostname"]
        # Seconds that the package manager and systemd took.
        self.waited = 0.0

    def observe(self, *, details: bool = False) -> PlanBuilder:
        client = ModuleClient(self._task.look, self._task.shell)
        return PlanBuilder(
            client.node(self._settings.host_driver.probe_timeout, details=details), self._settings, client
        )

    def preflight(self, packages: dict[str, str], headers: str) -> Preflight:
        arguments = {"packages": packages, "headers": headers}
        return decode(Preflight, operate(self._task.look, DRIVER, "preflight", arguments)["preflight"])

    def check_reinstall(self, arguments: dict[str, Any]) -> None:
        operate(self._task.look, PACKAGES, "check_reinstall", arguments)

    def fetch(self, packages: Mapping[str, str], headers: Sequence[str]) -> None:
        self.change(PACKAGES, "fetch", packages=packages, headers=headers)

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
        self.change(
            PACKAGES,
            "save",
            record=record,
            packages=packages,
            upgrade=target.install if target else {},
            sources=target.sources if target else {},
            runtime=runtime,
            undoes_upgrade=undoes_upgrade,
            kernel_holds=kernel_holds,
        )

    def stop_holders(self, *, force: bool) -> Holders:
        return decode(Holders, self.change(DRIVER, "stop_holders", force=force)["holders"])

    def start_holders(self) -> None:
        self.change(DRIVER, "start_holders")

    def upgrade(self, target: Target, automatic: Sequence[str]) -> None:
        self.change(
            PACKAGES,
            "upgrade",
            install=target.install,
            remove=target.remove,
            hold=target.hold,
            automatic=automatic,
            sources=target.sources,
        )

    def remove_driver(self, blacklist: str, initramfs: Sequence[str]) -> None:
        self.change(PACKAGES, "remove_driver", blacklist=blacklist, initramfs=initramfs)

    def reinstall(
        self,
        packages: Mapping[str, str],
        headers: Sequence[str],
        *,
        hold: Sequence[str],
        automatic: Sequence[str],
        initramfs: Sequence[str],
    ) -> None:
        self.change(
            PACKAGES,
            "reinstall",
            packages=packages,
            headers=headers,
            hold=hold,
            automatic=automatic,
            initramfs=initramfs,
        )

    def remove_toolkit(self, runtime: Mapping[str, str] | None) -> None:
        self.change(PACKAGES, "remove_toolkit", runtime=runtime)

    def restore_runtime(self, runtime: Mapping[str, str] | None) -> bool:
        return bool(self.change(DRIVER, "restore_runtime", runtime=runtime)["restored"])

    def generate_cdi(self, specs: Sequence[str]) -> None:
        self.change(DRIVER, "generate_cdi", specs=specs)

    def settle(self, direction: str, record: str) -> None:
        self.change(PACKAGES, "settle", direction=direction, record=record)

    def configure_containerd(self, **options: Any) -> None:
        configure_containerd(self._task.execute, options, check_mode=False)

    def put_drop_in(self, path: str, text: str | None) -> None:
        self.change(RUNTIME, "drop_in", path=path, text=text)

    def load_driver(self) -> None:
        ask(self._task.execute, "nvidia_driver_state", state="loaded", timeout=self._settings.host_driver.probe_timeout)

    def load_peermem(self) -> None:
        self.change(DRIVER, "load_peermem")

    def read_kernel(self, kernel: str, modules: Sequence[str]) -> KernelContents:
        reply = operate(self._task.look, DRIVER, "read_kernel", {"release": kernel, "modules": list(modules)})
        return decode(KernelContents, reply["contents"])

    def tell(self, news: str | Finding) -> None:
        if isinstance(news, Finding):
            self._task.warn(news, self._name)
        else:
            self._task.say(f"{self._name}: {news}")

    def change(self, module: str, operation: str, **arguments: object) -> Result:
        result = operate(self._task.execute, module, operation, arguments)
        self.waited += result["waited"]
        return result
