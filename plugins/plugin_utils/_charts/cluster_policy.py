"""The ClusterPolicy that the operator's chart makes of its values. The contract tests check it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.value_tree import Values, get, put
from .catalogue import numbers
from .defaults import STARTUP_PROBE, UPGRADE_POLICY, gpu_node_tolerations, operator_images
from .wanted import OPERATOR

_DEFAULTS = {
    "cdi.enabled": True,
    "daemonsets.priorityClassName": "system-node-critical",
    "devicePlugin.enabled": True,
    "driver.enabled": True,
    "driver.kernelModuleType": "auto",
    "driver.licensingConfig.nlsEnabled": True,
    "driver.startupProbe": STARTUP_PROBE,
    "driver.upgradePolicy": UPGRADE_POLICY,
    "hostPaths.driverInstallDir": "/run/nvidia/driver",
    "hostPaths.rootFS": "/",
    "mig.strategy": "single",
    "operator.runtimeClass": "nvidia",
    "toolkit.enabled": True,
    "toolkit.installDir": "/usr/local/nvidia",
    "vfioManager.enabled": True,
    "vgpuManager.image": "vgpu-manager",
    "vgpuManager.imagePullPolicy": "IfNotPresent",
}


def known_defaults(version: str, images: Mapping[str, str]) -> Values:
    """In place of the chart's own values, where it cannot be read: those that shape the pods on GPU nodes."""
    release = numbers(version)
    defaults: Values = {}
    for path, value in {**_DEFAULTS, **gpu_node_tolerations(OPERATOR, release)}.items():
        put(defaults, path, value)
    for section, reference in {**operator_images(release), **images}.items():
        path, __, tag = reference.rpartition(":")
        repository, __, image = path.rpartition("/")
        parts = {"repository": repository, "image": image, "version": tag, "imagePullPolicy": "IfNotPresent"}
        put(defaults, section, {**get(defaults, section, {}), **parts})
    return defaults


def default_images(version: str, defaults: Values) -> dict[str, str]:
    """By section, the images that a chart's own values name."""
    sections = {name: get(defaults, name, {}) for name in operator_images(numbers(version))}
    return {
        name: f"{section['repository']}/{section['image']}:{section['version']}"
        for name, section in sections.items()
        if all(map(section.get, ("repository", "image", "version")))
    }


def running_images(version: str, settings: Mapping[str, str]) -> dict[str, str]:
    """The same from a ClusterPolicy of that chart. It may name a mirror, a digest and a driver of the user's choice."""
    return {
        name: f"{reference.rpartition(':')[0]}:{tag}"
        for name, reference in operator_images(numbers(version)).items()
        if name != "driver" and (tag := settings.get(f"{name}.version", "").partition("@")[0]) and ":" not in tag
    }


def policy_spec(version: str, defaults: Values, values: Values) -> Values:
    """As far as it has the values' own keys (templates/clusterpolicy.yaml)."""
    spec = _coalesced(defaults, values)
    derived = {
        "validator": {"version": get(spec, "validator.version") or version},
        "driver": {"useNvidiaDriverCRD": get(spec, "driver.nvidiaDriverCRD.enabled")},
    }
    return _coalesced(spec, derived)


def _coalesced(defaults: Mapping[str, Any], values: Mapping[str, Any]) -> Values:
    """Helm's own merge, in which every list replaces the default."""
    merged = dict(defaults)
    for key, value in values.items():
        both_nest = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _coalesced(merged[key], value) if both_nest else value
    return merged
