"""Answers the planner's questions by running modules through the function that an action hands in."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ...module_utils._common.codes.sysext import FETCH_FAILED
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._driver.details import Details
from ...module_utils._driver.loading import Holder, find_holders
from ...module_utils._driver.signing import SigningKey
from ...module_utils._node.facts import Node
from ...module_utils._packages.preview import Preview
from .decode import decode, prepare
from .probe_sources import PACKED
from .shell.changes import Operation, perform
from .shell.fallback import lacks_python, probe_node
from .shell.probed_host import ProbedHost
from .shell.transport import Shell

Result = dict[str, Any]
PACKAGES, RUNTIME, DRIVER = "private_packages", "private_runtime", "private_driver"

prepare(Node)


class ModuleCrashed(Exception):
    """A module failed without a finding; its result is passed on as it is."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.get("msg"))
        self.result = result


class ModuleClient:
    def __init__(self, execute_in_check_mode: Callable[[str, Result], Result], shell: Shell) -> None:
        self._execute, self._shell = execute_in_check_mode, shell
        self._has_python = True

    def node(self, timeout: int, *, details: bool = False) -> Node:
        try:
            facts = self._ask("private_plan", sources=PACKED, timeout=timeout, details=details)["ansible_facts"]
        except ModuleCrashed as crash:
            # Only now, so that a node with Python pays nothing for those without.
            if complaint := lacks_python(crash.result):
                self._has_python = False
                return probe_node(self._shell, timeout, complaint, details=details)
            raise
        return decode(Node, facts["nvidia_node"])

    def sysupdate_versions(self, listing: Operation) -> list[str]:
        output = perform(self._shell, [listing])[0]
        try:
            return [str(version) for version in json.loads(re.findall(r"(?m)^\{.*", output)[-1])["all"]]
        except (LookupError, ValueError):
            raise FETCH_FAILED.refusal(
                "systemd-sysupdate lists no versions as JSON.",
                "Update the OS to one with systemd 257 or newer, and run again.",
            ) from None

    def packages(self, **question: Any) -> Preview:
        given = {name: value for name, value in question.items() if value is not None}
        return decode(Preview, operate(self._execute, PACKAGES, "preview", given)["preview"])

    def containerd_files(self, options: Mapping[str, Any]) -> list[str]:
        return list(configure_containerd(self._execute, options, check_mode=True)["files"])

    def gpu_details(self, timeout: int) -> Details | None:
        return self.node(timeout, details=True).details

    def check_rke2_path(self, service: str) -> None:
        self._ask("rke2_env_path", service=service)

    def signing_key(self, key: str, certificate: str) -> SigningKey:
        reply = operate(self._execute, DRIVER, "signing_key", {"key": key, "certificate": certificate})
        return decode(SigningKey, reply["signing_key"])

    def gpu_holders(self) -> list[Holder]:
        if not self._has_python:
            return ProbedHost(self._shell).settle(find_holders)
        return [Holder(**holder) for holder in self._ask("nvidia_driver_state")["holders"]]

    def _ask(self, module: str, **arguments: Any) -> Result:
        return ask(self._execute, module, **arguments)


def ask(execute: Callable[[str, Result], Result], module: str, **arguments: Any) -> Result:
    """Run one of the collection's modules, and raise its refusal."""
    given = {name: value for name, value in arguments.items() if value is not None}
    return _checked(execute(f"gpufleet.nvidia.{module}", given))


def operate(
    execute: Callable[[str, Result], Result], module: str, operation: str, arguments: Mapping[str, Any]
) -> Result:
    return ask(execute, module, operation=operation, arguments=dict(arguments))


def download_packages(execute: Callable[[str, Result], Result], install_details: Mapping[str, Any]) -> None:
    """Fill the package manager's cache for an `install` step, so that a mirror's failure costs no downtime."""
    operate(execute, PACKAGES, "download", install_details)


def configure_containerd(
    execute: Callable[[str, Result], Result], options: Mapping[str, Any], *, check_mode: bool
) -> Result:
    # Imported here so that a converged node does not pay for the TOML editor.
    from .._containerd.converge import MODULE, Options, converge

    return _checked(converge(partial(execute, MODULE), Options(**options), check_mode))


def _checked(result: Result) -> Result:
    if result.get("failed") and result.get("findings"):
        raise Refusal(*(Finding(**finding) for finding in result["findings"]))
    if result.get("failed"):
        raise ModuleCrashed(result)
    return result
