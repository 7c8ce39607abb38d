"""Values that began as a copy of the chart's own values.yaml. What was left as it came is nobody's choice."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.value_tree import Values, get, plain
from .catalogue import Version
from .keys import known_keys
from .wanted import DEVICE_PLUGIN, DRA, OPERATOR

# The charts' defaults for the keys that the nodes or a variable decide.
DEFAULTS: dict[str, dict[str, Any]] = {
    OPERATOR: {
        "clusterPolicy.deployCR": True,
        "devicePlugin.config": {"create": False, "name": "", "default": "", "data": {}},
        "devicePlugin.enabled": True,
        "driver.enabled": True,
        "driver.kernelModuleType": "auto",
        "driver.nvidiaDriverCRD.deployDefaultCR": True,
        "driver.nvidiaDriverCRD.enabled": False,
        "driver.usePrecompiled": False,
        "gfd.enabled": True,
        "gpuCluster.deployCR": False,
        "mig.strategy": "single",
        "migManager.config": {"default": "all-disabled", "create": False, "name": "", "data": {}},
        "nfd.enabled": True,
        "sandboxWorkloads.enabled": False,
        "toolkit.enabled": True,
    },
    DEVICE_PLUGIN: {
        **dict.fromkeys(("deviceListStrategy", "migStrategy", "nvidiaDriverRoot", "runtimeClassName")),
        "config.default": "",
        "gfd.enabled": False,
    },
    DRA: {
        "gpuResourcesEnabledOverride": False,
        "kubeletPlugin.kubeletPluginsDirectoryPath": "/var/lib/kubelet/plugins",
        "kubeletPlugin.kubeletRegistrarDirectoryPath": "/var/lib/kubelet/plugins_registry",
    },
}
# A file that is written by hand names a few of the chart's sections, and a copy nearly all.
_SHARE_OF_A_COPY = 0.75


def without_copied_defaults(stack: str, version: Version, values: Mapping[str, Any]) -> Values:
    chosen: Values = plain(values)
    sections = {key.partition(".")[0] for key in known_keys(stack, version)}
    if len(sections & chosen.keys()) < _SHARE_OF_A_COPY * len(sections):
        return chosen
    by_version = {"cdi.enabled": version >= (25, 10)} if stack == OPERATOR else {}
    for path, default in {**DEFAULTS[stack], **by_version}.items():
        parent, __, key = path.rpartition(".")
        section = get(chosen, parent) if parent else chosen
        if isinstance(section, dict) and section.get(key, ...) == default:
            del section[key]
    return chosen
