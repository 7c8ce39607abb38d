"""A whole node, read in one go."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._common.host import TIMED_OUT, Completed, Host
from .._common.meanwhile import meanwhile
from .._common.os_release import os_release
from .._common.paths import OBSERVED
from .._driver import owner
from .._driver.boot import PERSISTENCED, Boot, observe_boot
from .._driver.details import Details, observe_details, observe_gpus
from .._driver.health import diagnose
from .._driver.observe import Driver, observe_driver
from .._driver.persistence import smi_timeout
from .._hardware.readings import Readings
from .._packages.backports import observe_backports
from .._packages.installed import TOOLKIT_PACKAGES, Package, observe_packages
from .._runtimes.detect import CONTAINERD, Runtime, observe_runtime
from .._runtimes.gpu_containers import GpuContainer, find_gpu_containers
from .._runtimes.kubelet import Kubelet, observe_kubelet
from .._runtimes.rancher import SERVICES, Rancher, observe_rancher
from .._runtimes.rke2_env import SERVICES as RKE2_SERVICES
from .._runtimes.rke2_env import ServicePath, service_path
from .._runtimes.variable_users import VariableUsers, find_variable_users
from .._sysext.observe import Sysext, observe_sysext
from .cdi import spec_fault, spec_lag
from .cdi_hooks import CdiHooks, observe_hooks
from .kernel import Kernel, natural_order, observe_kernel
from .pci import Pci, observe_pci
from .space import Space, observe_space
from .systemd import Unit, observe_units
from .toolkit import Toolkit, observe_toolkit, with_version

if TYPE_CHECKING:
    from .._hardware.health import Hardware


@dataclass(frozen=True)
class System:
    os_id: str
    os_version: str
    boot_id: str
    machine_id: str
    as_root: bool
    variant_id: str = ""


@dataclass(frozen=True)
class Node:
    system: System
    kernel: Kernel
    pci: Pci
    packages: list[Package]
    driver: Driver
    # None unless asked for, and where the driver lists no GPU.
    details: Details | None
    boot: Boot
    toolkit: Toolkit
    kubelet: Kubelet
    rancher: Rancher | None
    rke2_paths: dict[str, ServicePath]
    runtime: Runtime
    gpu_containers: list[GpuContainer]
    # The text of each of the collection's own files that exists.
    files: dict[str, str]
    # None but on Bluefin Server and Flatcar.
    sysext: Sysext | None
    # The number of instances of each GPU in MIG mode. Read only where the host's CDI spec is missing or looks old.
    mig_gpus: list[int] = field(default_factory=list)
    cdi_hooks: CdiHooks = field(default_factory=CdiHooks)
    # The CVEs that the changelogs of the driver's and the toolkit's packages name.
    backports: list[str] = field(default_factory=list)
    space: dict[str, Space] = field(default_factory=dict)
    # Read only with the details.
    variable_users: VariableUsers = field(default_factory=VariableUsers)
    hardware_readings: Readings | None = None

    @cached_property
    def hardware(self) -> Hardware | None:
        """None without the details or a GPU. For the controller: an import statement would send nodes the rules."""
        verdict = import_module(".._hardware.verdict", __package__)
        return verdict.judge(self.hardware_readings) if self.hardware_readings else None

    @property
    def installed(self) -> list[Package]:
        return [package for package in self.packages if package.installed]

    @property
    def exposed_containers(self) -> list[GpuContainer]:
        """Those that a reload of systemd would cut off from their GPUs."""
        return [container for container in self.gpu_containers if container.cause]

    @property
    def whole_gpus(self) -> int:
        return len(self.driver.smi.gpus) - len(self.mig_gpus) if self.driver.smi else 0

    @property
    def usable_gpus(self) -> int:
        return self.whole_gpus + sum(map(bool, self.mig_gpus))

    @property
    def toolkit_release(self) -> tuple[int, ...] | None:
        """Of the package that has nvidia-ctk and the hook."""
        base = (package.version for package in self.installed if package.name == f"{TOOLKIT_PACKAGES[0]}-base")
        release = re.search(r"\d+\.\d+\.\d+", next(base, ""))
        return tuple(map(int, release[0].split("."))) if release else None

    @property
    def toolkit_version(self) -> str | None:
        """Of the host's own, whoever installed it. The oldest package counts."""
        versions = [package.version for package in self.installed if package.name in TOOLKIT_PACKAGES]
        extension = self.sysext.toolkit.merged_version if self.sysext else None
        return min(versions, key=natural_order, default=extension or self.toolkit.unpackaged_version)

    @property
    def stale_cdi_specs(self) -> dict[str, str]:
        """What is wrong with each, by path."""
        devices, gpus, release = self.toolkit.devices, self.whole_gpus, self.toolkit_release
        return {spec.path: why for spec in self.toolkit.cdi_specs if (why := spec_fault(spec, devices, gpus, release))}

    @property
    def outdated_cdi_specs(self) -> dict[str, str]:
        """Also those that are only worth generating again."""
        lags = {spec.path: spec_lag(spec, self.toolkit.devices, self.usable_gpus) for spec in self.toolkit.cdi_specs}
        return {**{path: lag for path, lag in lags.items() if lag}, **self.stale_cdi_specs}


def observe_node(host: Host, timeout: float, details: bool = False) -> Node:
    services = meanwhile(host, lambda: _observe_services(host))
    kernel, pci, packages = observe_kernel(host), observe_pci(host), observe_packages(host)
    backports = meanwhile(host, lambda: observe_backports(host, packages))
    driver = observe_driver(host, pci, kernel, packages, timeout)
    system = observe_system(host)
    allowed = smi_timeout(pci, timeout, persistent=driver.persistent)
    readings = _start_readings(host, pci, driver, allowed) if details and pci.managed_gpus else None
    listed = details and driver.smi and driver.smi.gpus
    gpu_details = meanwhile(host, lambda: observe_details(host, allowed)) if listed else None
    sysext = observe_sysext(host, system.os_id, system.os_version)
    toolkit, containers = observe_toolkit(host), find_gpu_containers(host)
    persistenced, rancher, kubelet, runtime = services()
    node = Node(
        system=system,
        kernel=kernel,
        pci=pci,
        packages=packages,
        driver=driver,
        details=gpu_details() if gpu_details else None,
        boot=observe_boot(host, kernel, persistenced),
        toolkit=toolkit if sysext or _has_toolkit_package(packages) else with_version(host, toolkit),
        kubelet=kubelet,
        rancher=rancher,
        rke2_paths={service: service_path(host, service) for service in RKE2_SERVICES},
        runtime=runtime,
        gpu_containers=containers,
        files={path: text for path in OBSERVED if (text := host.read(path)) is not None},
        sysext=sysext,
        cdi_hooks=observe_hooks(host, immutable=sysext is not None),
        backports=backports(),
        space=observe_space(host) if pci.managed_gpus and not sysext else {},
        variable_users=find_variable_users(host, containers, kubelet.root_dir) if details else VariableUsers(),
        hardware_readings=readings() if readings else None,
    )
    if not _mig_matters(node):
        return node
    gpus = node.details.gpus if node.details else observe_gpus(host, allowed)
    return replace(node, mig_gpus=[sum(gpu.mig_instances.values()) for gpu in gpus if gpu.mig_mode])


def _observe_services(host: Host) -> tuple[Unit, Rancher | None, Kubelet, Runtime]:
    """The persistence daemon's unit, and what runs containers. None of it depends on what the driver answers."""
    units = observe_units(host, (CONTAINERD, PERSISTENCED, *SERVICES))
    rancher = observe_rancher(host, units)
    kubelet = observe_kubelet(host, embedded_running=rancher is not None and rancher.running)
    return units[PERSISTENCED], rancher, kubelet, observe_runtime(host, kubelet, rancher, units[CONTAINERD])


def _start_readings(host: Host, pci: Pci, driver: Driver, timeout: float) -> Callable[[], Readings]:
    # Imported here, so that a node that is not asked for its details does not compile it.
    from .._hardware.probe import ask_driver, read_system

    def read() -> Readings:
        system, smi = meanwhile(host, lambda: read_system(host, pci)), driver.smi
        # A second call would only get stuck behind the first.
        hung = Completed(TIMED_OUT, stderr=smi.complaint, timed_out=True) if smi and smi.timed_out else None
        report, nvlinks = ask_driver(host, pci, timeout) if smi and (smi.gpus or smi.lost) else (hung, None)
        return replace(system(), report=report, nvlinks=nvlinks, off_bus=driver.off_bus)

    return meanwhile(host, read)


def _has_toolkit_package(packages: list[Package]) -> bool:
    return any(package.installed and package.name in TOOLKIT_PACKAGES for package in packages)


def _mig_matters(node: Node) -> bool:
    """Whoever wrote a spec, only the MIG modes tell whether it lacks a GPU."""
    elsewhere = node.driver.owner == owner.OPERATOR or node.driver.cloud_image or node.toolkit.operator_running
    return bool(node.usable_gpus and (node.outdated_cdi_specs or not (node.toolkit.cdi_specs or elsewhere)))


def as_facts(node: Node) -> dict[str, Any]:
    facts = asdict(node)
    facts["driver"]["health"] = diagnose(node.pci, node.kernel, node.driver).health
    return facts


def observe_system(host: Host) -> System:
    fields = os_release(host)
    return System(
        os_id=fields.get("ID", "unknown"),
        os_version=fields.get("VERSION_ID", ""),
        variant_id=fields.get("VARIANT_ID", ""),
        boot_id=host.value("/proc/sys/kernel/random/boot_id"),
        machine_id=host.value("/etc/machine-id"),
        as_root=host.as_root(),
    )
