"""One NVIDIADriver for each OS, from the same values as the chart's own default object."""

from __future__ import annotations

from ...module_utils._common.value_tree import Values, get, merge, plain, put
from .builder import ValuesBuilder
from .defaults import STARTUP_PROBE, UPGRADE_POLICY, gpu_node_tolerations
from .driver import os_tag, uses_objects
from .images import driver_version, section_image

_OS_LABEL = "feature.node.kubernetes.io/system-os_release."
_SAME_NAME = (
    "args env hostNetwork imagePullPolicy imagePullSecrets kernelModuleType livenessProbe rdma readinessProbe "
    "resources secretEnv startupProbe usePrecompiled"
)
# From a path in the values to one in the object's spec.
_FIELDS = {
    **{f"driver.{key}": key for key in _SAME_NAME.split()},
    **{f"daemonsets.{key}": key for key in ("annotations", "labels", "priorityClassName", "tolerations")},
    "driver.certConfig.name": "certConfig.name",
    "driver.kernelModuleConfig.name": "kernelModuleConfig.name",
    "driver.licensingConfig.configMapName": "licensingConfig.name",
    "driver.licensingConfig.nlsEnabled": "licensingConfig.nlsEnabled",
    "driver.licensingConfig.secretName": "licensingConfig.secretName",
    "driver.nvidiaDriverCRD.driverType": "driverType",
    "driver.repoConfig.configMapName": "repoConfig.name",
    "driver.virtualTopology.config": "virtualTopologyConfig.name",
}


def driver_objects(builder: ValuesBuilder, values: Values) -> list[Values]:
    driver = builder.wanted.driver
    if driver is None or not uses_objects(builder):
        return []
    shared = _shared_spec(builder, values)
    systems = {os_tag(system, builder.version): system for system in driver.systems}
    return [
        {
            "apiVersion": "nvidia.com/v1alpha1",
            "kind": "NVIDIADriver",
            "metadata": {"name": f"gpufleet-{tag}".lower().replace(".", "-")},
            "spec": {
                **plain(shared),
                "version": driver_version(builder, values, tag),
                "nodeSelector": {**get(values, "driver.nvidiaDriverCRD.nodeSelector", {}), **_selector(tag, *system)},
            },
        }
        for tag, system in sorted(systems.items())
    ]


def _selector(tag: str, name: str, release: str) -> dict[str, str]:
    if tag == name + release:
        return {f"{_OS_LABEL}ID": name, f"{_OS_LABEL}VERSION_ID": release}
    # One image serves the major release, and a node must keep its driver across a minor update.
    return {f"{_OS_LABEL}ID": name, f"{_OS_LABEL}VERSION_ID.major": tag.removeprefix(name)}


def _shared_spec(builder: ValuesBuilder, values: Values) -> Values:
    given: Values = {}
    for source, target in _FIELDS.items():
        if get(values, source, "") not in ("", [], {}):
            put(given, target, get(values, source))
    # The chart's, which an object made outside the chart would lack.
    defaults = {
        "driverType": "gpu",
        "startupProbe": STARTUP_PROBE,
        "tolerations": gpu_node_tolerations(builder.wanted.stack, builder.version)["daemonsets.tolerations"],
    }
    spec = {**merge(defaults, given), **section_image(builder, values, "driver")}
    spec["manager"] = {**get(values, "driver.manager", {}), **section_image(builder, values, "driver.manager")}
    for sidecar in ("gds", "gdrcopy"):
        if get(values, f"{sidecar}.enabled"):
            spec[sidecar] = {**values[sidecar], **section_image(builder, values, sidecar)}
    # Before 26.7 the ClusterPolicy holds the policy for these objects too.
    if builder.version >= (26, 7):
        policy = {**UPGRADE_POLICY, **get(values, "driver.upgradePolicy", {})}
        spec["upgradePolicy"] = {key.replace("gpuPod", "pod"): value for key, value in policy.items()}
    return spec
