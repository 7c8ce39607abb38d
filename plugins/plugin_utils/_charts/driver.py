"""The operator's driver: its version, and whether one ClusterPolicy can serve the fleet."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.value_tree import Values, environment, get
from .builder import ValuesBuilder
from .catalogue import Version, is_listed

_MODULE_TYPES = ("auto", "open", "proprietary")
_MODULES = {"driver.rdma.enabled": "nvidia_peermem", "gds.enabled": "nvidia_fs", "gdrcopy.enabled": "gdrdrv"}
_OLDEST_FOR_DRA = 580
_OBJECTS = "driver.nvidiaDriverCRD.enabled"


def os_tag(system: tuple[str, str], version: Version) -> str:
    """How this operator version ends the driver image's tag on an OS (internal/state/nodepool.go)."""
    name, release = system
    major = release.partition(".")[0]
    if version >= (26, 7):
        major_only = name in ("ol", "rhel", "rocky")
    else:
        major_only = version >= (26, 3) and (name == "rocky" or (name == "rhel" and major not in ("7", "8", "9")))
    return name + (major if major_only else release)


def os_tags(builder: ValuesBuilder) -> list[str]:
    driver = builder.wanted.driver
    return sorted({os_tag(system, builder.version) for system in driver.systems}) if driver else []


def uses_objects(builder: ValuesBuilder) -> bool:
    """Whether NVIDIADriver objects deploy the driver. ClusterPolicy takes its image's OS from any one GPU node."""
    driver = builder.wanted.driver
    if driver is None:
        return False
    mixed = len({os_tag(system, builder.version) for system in (*driver.systems, *driver.other_systems)}) > 1
    return mixed or builder.gpu_cluster or driver.per_system or get(builder.user, _OBJECTS) is True


def derive_driver(builder: ValuesBuilder) -> None:
    driver = builder.wanted.driver
    builder.switch("driver.enabled", driver is not None, "driver")
    if driver is None:
        return
    builder.set("driver.kernelModuleType", "auto")
    builder.set("driver.usePrecompiled", False)
    if driver.module_type != "auto":
        builder.ask("driver.kernelModuleType", driver.module_type, "driver_module_type")
    if driver.precompiled:
        builder.ask("driver.usePrecompiled", True, "driver_precompiled")
    if driver.version:
        builder.ask("driver.version", str(driver.version), "driver_version")
    elif get(builder.user, "driver.usePrecompiled", driver.precompiled):
        builder.set("driver.version", (driver.running or _chart_driver(builder)).partition(".")[0])
    elif driver.running and not _is_charts_own(builder, driver.running):
        builder.set("driver.version", driver.running)
    if uses_objects(builder):
        builder.fix(_OBJECTS, True, "a ClusterPolicy cannot serve this fleet's drivers")
        builder.fix(
            "driver.nvidiaDriverCRD.deployDefaultCR",
            False,
            "each OS has its NVIDIADriver already",
            codes.VALUES_COMPONENT_DOUBLED,
        )


def check_driver(builder: ValuesBuilder, values: Values) -> None:
    extra = values.get("extraObjects")
    if isinstance(extra, list) and any(map(_is_driver_object, extra)):
        builder.refuse(
            codes.VALUES_COMPONENT_DOUBLED,
            "extraObjects holds an NVIDIADriver, which would compete with the nodes' driver.",
            "Remove it; set the driver under `driver`.",
        )
    if builder.wanted.driver is None:
        _warn_of_unloaded_modules(builder, values)
        return
    check_driver_version(builder, values)
    _check_objects(builder)
    if get(values, "driver.kernelModuleType", "auto") not in _MODULE_TYPES:
        builder.refuse(
            codes.VALUES_INVALID, "The driver's module type is unknown.", f"Use one of {', '.join(_MODULE_TYPES)}."
        )
    evicts = environment(values, "driver.manager.env").get("ENABLE_GPU_POD_EVICTION") != "false"
    if get(values, "driver.upgradePolicy.autoUpgrade") is False and evicts:
        builder.refuse(
            codes.VALUES_CONFLICT,
            "With driver.upgradePolicy.autoUpgrade off, the driver pod evicts GPU pods and uncordons its node, "
            "whoever cordoned it, before the driver is installed.",
            "Leave autoUpgrade on, or set ENABLE_GPU_POD_EVICTION to false in driver.manager.env.",
        )


def _warn_of_unloaded_modules(builder: ValuesBuilder, values: Values) -> None:
    for path, module in _MODULES.items():
        if get(values, path):
            builder.warn(
                codes.VALUES_KEY_IGNORED,
                f"{path} loads no module: only the operator's driver pod does, and the nodes have their own driver.",
                f"Load {module} on the hosts.",
            )


def _chart_driver(builder: ValuesBuilder) -> str:
    return builder.images["driver"].rpartition(":")[2]


def _is_charts_own(builder: ValuesBuilder, version: str) -> bool:
    """Such a version is not written, or the run after an install would change the values."""
    is_known = is_listed(builder.wanted.stack, builder.chart_version) or "driver" in builder.wanted.chart_images
    return is_known and version == _chart_driver(builder)


def _is_driver_object(manifest: Any) -> bool:
    return get(manifest, "kind") == "NVIDIADriver" or "kind: NVIDIADriver" in str(manifest)


def check_driver_version(builder: ValuesBuilder, values: Values) -> None:
    own = _chart_driver(builder)
    version = str(get(values, "driver.version", own))
    problems = []
    if get(values, "driver.usePrecompiled"):
        if not version.isdecimal():
            remedy = f"Name only the branch, such as {own.partition('.')[0]}, and no digest."
            problems.append(("Precompiled drivers are tagged by branch and kernel, not by full version.", remedy))
        if get(values, "gds.enabled"):
            problems.append(("GPUDirect Storage does not work with a precompiled driver.", "Use only one of them."))
    elif not re.match(r"\d+\.\d+|sha256:", version):
        remedy = f"Name a full version, such as {own}, or use precompiled drivers."
        problems.append(("Only precompiled drivers are tagged by branch; the others need a full version.", remedy))
    if "sha256:" in version and len(os_tags(builder)) > 1:
        problems.append(("One digest cannot be the driver of several systems.", "Pin each, as in driver-ubuntu24.04."))
    branch = version.partition(".")[0]
    if builder.gpu_cluster and branch.isdecimal() and int(branch) < _OLDEST_FOR_DRA:
        problems.append((f"Driver {branch} is too old for DRA.", f"Use driver {_OLDEST_FOR_DRA} or later."))
    for message, remedy in problems:
        builder.refuse(codes.VALUES_DRIVER_VERSION, message, remedy)


def _check_objects(builder: ValuesBuilder) -> None:
    if uses_objects(builder) and not builder.gpu_cluster and builder.version < (26, 3):
        builder.refuse(
            codes.CHART_FEATURE_MISSING,
            f"GPU nodes with different operating systems need NVIDIADriver objects, which {builder.title} does not "
            "support. Its ClusterPolicy gives every node the driver image of one OS.",
            "Use chart 26.3 or later, or keep the driver on the hosts.",
        )
