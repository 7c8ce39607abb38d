"""The host, as a migration reaches it."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.findings import Finding
from ...module_utils._swap.survey import Survey
from .._clients.decode import decode
from .._clients.node import ModuleInquiry, Result, ask, configure_containerd
from .._clients.task import Task
from .._node_plan.builder import Draft
from .._settings.node import Settings

_MODULE = "private_driver_swap"


class ModuleHost:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self._settings, self._name = task, settings, task.vars["inventory_hostname"]
        # Seconds that the package manager and systemd took.
        self.waited = 0.0

    def observe(self, *, details: bool = False) -> Draft:
        inquiry = ModuleInquiry(self._task.look, self._task.shell)
        return Draft(inquiry.node(self._settings.host_driver.probe_timeout, details=details), self._settings, inquiry)

    def survey(self, packages: dict[str, str], headers: str) -> Survey:
        arguments = {"packages": packages, "headers": headers}
        return decode(Survey, ask(self._task.look, _MODULE, part="survey", arguments=arguments)["survey"])

    def check_reinstall(self, arguments: dict[str, Any]) -> None:
        ask(self._task.look, _MODULE, part="check_reinstall", arguments=arguments)

    def swap(self, part: str, **arguments: Any) -> Result:
        result = ask(self._task.execute, _MODULE, part=part, arguments=arguments)
        self.waited += result["waited"]
        return result

    def configure_containerd(self, **options: Any) -> None:
        configure_containerd(self._task.execute, options, check_mode=False)

    def put_drop_in(self, path: str, text: str | None) -> None:
        ask(self._task.execute, "private_runtime_drop_in", path=path, text=text)

    def load_driver(self) -> None:
        ask(self._task.execute, "nvidia_driver_state", state="loaded", timeout=self._settings.host_driver.probe_timeout)

    def tell(self, news: str | Finding) -> None:
        if isinstance(news, Finding):
            self._task.warn(news, self._name)
        else:
            self._task.say(f"{self._name}: {news}")
