"""The driver that a ClusterPolicy, an NVIDIADriver or a chart's values describe. All three use the same keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._common.value_tree import environment, get
from .hook_setup import HookSetup

# By the host's module, the value that has the operator load it.
FEATURES = {"nvidia_fs": "gds.enabled", "gdrdrv": "gdrcopy.enabled"}
GPUDIRECT_MODULES = ("nvidia_peermem", *FEATURES)
SHARING = "devicePlugin.config.name"
_KEYS = {
    "repository": "repository",
    "image": "image",
    "version": "version",
    "usePrecompiled": "precompiled",
    "kernelModuleType": "module_type",
    "imagePullSecrets": "pull_secrets",
    "rdma.enabled": "rdma",
    "rdma.useHostMofed": "host_ofed",
    "kernelModuleConfig.name": "module_config",
}


@dataclass(frozen=True)
class DriverSource:
    repository: str = ""
    image: str = ""
    version: str = ""
    precompiled: bool = False
    module_type: str = "auto"
    pull_secrets: list[str] = field(default_factory=list)
    rdma: bool = False
    host_ofed: bool = False
    module_config: str = ""

    @classmethod
    def of(cls, reference: str) -> DriverSource:
        repository, __, tagged = reference.rpartition("/")
        image, __, tag = tagged.partition(":")
        return cls(repository, image, tag)

    def updated(self, spec: Mapping[str, Any]) -> DriverSource:
        given = {name: value for key, name in _KEYS.items() if (value := get(spec, key)) is not None}
        return replace(self, **{**given, "version": str(given.get("version", self.version))})

    def reference(self, os_tag: str = "", kernel: str = "") -> str:
        """Only the driver's own image has a tag for each OS."""
        name = f"{self.repository}/{self.image}"
        if "sha256:" in self.version:
            return f"{name}{'@' if self.version.startswith('sha256:') else ':'}{self.version}"
        return f"{name}:{'-'.join(filter(None, (self.version, kernel if self.precompiled else '', os_tag)))}"


@dataclass(frozen=True)
class DriverSetup:
    driver: DriverSource = field(default_factory=DriverSource)
    manager: DriverSource = field(default_factory=DriverSource)
    toolkit: DriverSource = field(default_factory=DriverSource)
    # Those of FEATURES and SHARING that are set.
    features: list[str] = field(default_factory=list)
    # Whether the driver's pod uncordons its Node, whoever cordoned it.
    uncordons: bool = False
    validator: DriverSource = field(default_factory=DriverSource)
    hook: HookSetup = field(default_factory=HookSetup)

    def updated(self, spec: Mapping[str, Any]) -> DriverSetup:
        upgrades = get(spec, "driver.upgradePolicy.autoUpgrade", not self.uncordons)
        evicts = environment(dict(spec), "driver.manager.env").get("ENABLE_GPU_POD_EVICTION") != "false"
        return DriverSetup(
            driver=self.driver.updated(get(spec, "driver", {})),
            manager=self.manager.updated(get(spec, "driver.manager", {})),
            toolkit=self.toolkit.updated(get(spec, "toolkit", {})),
            features=[path for path in (*FEATURES.values(), SHARING) if get(spec, path, path in self.features)],
            uncordons=evicts and not upgrades,
            validator=self.validator.updated(get(spec, "validator", {})),
            hook=self.hook.updated(spec),
        )
