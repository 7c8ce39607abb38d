"""The collection's variables, typed. A test keeps these, the roles' defaults and their argument specs in step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from ...module_utils._cluster.losses import DrainRules
from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._node.architectures import branch_of, full_version_of
from ...module_utils._packages.installed import is_driver_package
from ...module_utils._sysext.images import FLAVOUR
from . import readers as read
from .advisories import Advisories, read_advisories
from .label_selector import label_selector
from .limits import check_variable
from .refused_value import refused_value

T = TypeVar("T")


def setting(reader: read.Reader, default: T) -> T:
    return field(default=default, metadata={"reader": reader})  # pylint: disable=invalid-field-call


@dataclass(frozen=True)
class FleetSettings:
    driver_owner: str | None = setting(read.one_of("host", "operator", "sysext"), None)
    allow_reboot: bool = setting(read.boolean, False)
    allow_restart: bool = setting(read.boolean, False)
    max_unavailable: str = setting(read.count_or_percentage, "1")
    max_failures: int = setting(read.number(0), 0)
    break_lock: bool = setting(read.boolean, False)
    kubectl_host: str = setting(read.text, "localhost")
    kubeconfig: str | None = setting(read.file_path, None)
    kube_context: str | None = setting(read.text, None)
    ignored_daemonsets: tuple[str, ...] = setting(read.namespaced_names, ())
    advisories: Advisories = setting(read_advisories, Advisories())  # noqa: RUF009


@dataclass(frozen=True)
class DriverSettings:
    state: str = setting(read.one_of("present", "absent"), "present")
    branch: int | None = setting(read.branch, None)
    version: str | None = setting(read.driver_version, None)
    flavour: str = setting(read.one_of("auto", "open", "proprietary"), "auto")
    modules: str = setting(read.one_of("auto", "dkms", "prebuilt"), "auto")
    packages: tuple[str, ...] = setting(read.package_list, ())
    module_options: tuple[tuple[str, str, str], ...] = setting(read.module_options, ())
    hold: bool = setting(read.boolean, True)
    persistence: bool = setting(read.boolean, True)
    peermem: bool = setting(read.boolean, False)
    source: str = setting(read.one_of("auto", "distribution", "nvidia"), "auto")
    manage_repository: bool = setting(read.boolean, True)
    repository_url: str = setting(read.repository_url, "https://developer.download.nvidia.com/compute/cuda/repos")
    repository_key_url: str | None = setting(read.key_location, None)
    signing_key: str | None = setting(read.node_path, None)
    signing_certificate: str | None = setting(read.node_path, None)
    expected_gpus: int | None = setting(read.number(0), None)
    probe_timeout: int = setting(read.number(1), 30)


@dataclass(frozen=True)
class ToolkitSettings:
    version: str | None = setting(read.toolkit_version, None)
    manage_repository: bool = setting(read.boolean, True)
    repository_url: str = setting(read.repository_url, "https://nvidia.github.io/libnvidia-container")
    repository_key_url: str | None = setting(read.key_location, None)
    hold: bool = setting(read.boolean, True)
    runtime: str = setting(read.one_of("auto", "none", "verify", "edit", "rke2-server", "rke2-agent"), "auto")
    set_as_default: bool | None = setting(read.boolean, None)
    enable_cri: bool = setting(read.boolean, False)
    drain_before_restart: bool = setting(read.boolean, False)
    restart_timeout: int = setting(read.number(1), 300)


_FLAVOUR = read.matching(FLAVOUR, "a flavour, such as nvidia-open-595, or nvidia-drivers-570-open on Flatcar")
_SOURCE = read.matching(r"(https?|file)://[^\s@\\]+", "an http, https or file URL without credentials")


@dataclass(frozen=True)
class SysextSettings:
    state: str = setting(read.one_of("present", "absent"), "present")
    flavour: str | None = setting(_FLAVOUR, None)
    switch: bool = setting(read.boolean, False)
    source_url: str | None = setting(_SOURCE, None)
    fetch_timeout: int = setting(read.number(1), 1800)
    toolkit_update: bool = setting(read.boolean, False)
    strict_devices: bool | None = setting(read.boolean, None)


@dataclass(frozen=True)
class MaintenanceSettings:
    state: str | None = setting(read.one_of("drained", "rebooted", "in_service"), None)
    force: bool = setting(read.boolean, False)
    delete_emptydir_data: bool = setting(read.boolean, False)
    evict_jobs: bool = setting(read.boolean, False)
    wait_timeout: int = setting(read.number(0), 0)
    wait_for: dict[str, Any] | None = field(default=None, metadata={"reader": label_selector})
    accept_mig_loss: bool = setting(read.boolean, False)
    drain_timeout: int = setting(read.number(1), 600)
    reboot_timeout: int = setting(read.number(1), 1200)
    ready_timeout: int = setting(read.number(1), 600)

    @property
    def drain_rules(self) -> DrainRules:
        return DrainRules(self.force, self.delete_emptydir_data, self.evict_jobs, self.wait_for, self.wait_timeout > 0)


@dataclass(frozen=True)
class Settings:
    """Each field's name is the prefix of its variables."""

    gpufleet: FleetSettings
    host_driver: DriverSettings
    container_toolkit: ToolkitSettings
    node_maintenance: MaintenanceSettings
    sysext_guard: SysextSettings


GROUPS: dict[str, Any] = {
    "gpufleet": FleetSettings,
    "host_driver": DriverSettings,
    "container_toolkit": ToolkitSettings,
    "node_maintenance": MaintenanceSettings,
    "sysext_guard": SysextSettings,
}
VARIABLES = tuple(f"{prefix}_{each.name}" for prefix, group in GROUPS.items() for each in fields(group))


def read_settings(variables: Mapping[str, Any]) -> Settings:
    settings = Settings(*read_groups(variables, list(GROUPS.items())))
    driver = settings.host_driver
    if driver.version is None:
        return settings
    branch, requests = branch_of(driver.version), (each.partition("=") for each in driver.packages)
    conflicts = [f"host_driver_branch is {driver.branch}"] if driver.branch not in (None, branch) else []
    conflicts += [
        f"host_driver_packages has {name}={version}"
        for name, __, version in requests
        if is_driver_package(name) and full_version_of(version) not in (None, driver.version)
    ]
    if conflicts:
        raise SETTING_INVALID.refusal(
            f"host_driver_version is {driver.version}, but {conflicts[0]}.", "Change or unset one of them."
        )
    return replace(settings, host_driver=replace(driver, branch=branch))


def read_groups(variables: Mapping[str, Any], groups: Sequence[tuple[str, Any]]) -> list[Any]:
    """Refuses with every bad value at once. An empty one, as an AWX survey sends, means the default."""
    faults: list[Finding] = []
    results = []
    for prefix, group in groups:
        values = {}
        for each in fields(group):
            name = f"{prefix}_{each.name}"
            if variables.get(name) in (None, ""):
                continue
            check_variable(name, variables[name])
            try:
                values[each.name] = each.metadata["reader"](variables[name])
            except ValueError as allowed:
                faults.append(refused_value(name, variables[name], each.metadata["reader"], allowed))
        results.append(group(**values))
    if faults:
        raise Refusal(*faults)
    return results
