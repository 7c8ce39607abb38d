"""The values of the two charts that bring only an allocator: the device plugin and the DRA driver."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.redact import redact
from ...module_utils._common.value_tree import Values, get, merge
from ...module_utils._node.toolkit import ACCEPT_UNPRIVILEGED
from .builder import ValuesBuilder
from .plugin_configs import plugin_configs
from .sharing import check_sharing, derive_gfd, derive_sharing
from .wanted import DEVICE_PLUGIN, DRA

RUNTIME_CLASS = "nvidia"
_CDI_STRATEGIES = ("cdi-annotations", "cdi-cri")
_LIST_STRATEGIES = ("envvar", "volume-mounts", *_CDI_STRATEGIES)
_LIST_FLAG = "flags.plugin.deviceListStrategy"
# The chart makes an environment variable of each of these values, and that outranks the flag in a config.
_FLAGS = {
    "compatWithCPUManager": "flags.plugin.passDeviceSpecs",
    "deviceDiscoveryStrategy": "flags.deviceDiscoveryStrategy",
    "deviceIDStrategy": "flags.plugin.deviceIDStrategy",
    "failOnInitError": "flags.failOnInitError",
    "gdrcopyEnabled": "flags.gdrcopyEnabled",
    "gdsEnabled": "flags.gdsEnabled",
    "mofedEnabled": "flags.mofedEnabled",
    "nvidiaDevRoot": "flags.nvidiaDevRoot",
    "nvidiaDriverRoot": "flags.nvidiaDriverRoot",
}
_DRIVER_IS_THERE = "that is where the nodes have their driver"


def derive_device_plugin(builder: ValuesBuilder) -> None:
    wanted = builder.wanted
    builder.switch("devicePlugin.enabled", True, "GPU allocator")
    # Left unset, NFD follows gfd.enabled.
    builder.switch("nfd.enabled", wanted.nfd, "NFD")
    derive_gfd(builder)
    builder.fix("runtimeClassName", RUNTIME_CLASS, "the plugin finds GPUs only under the nodes' NVIDIA runtime handler")
    builder.fix("nvidiaDriverRoot", wanted.driver_root, _DRIVER_IS_THERE)
    _derive_list_strategy(builder)
    # The plugin asks for its own GPUs by the variable. The chart's securityContext would outrank the other switch.
    is_strict = wanted.strict_hosts or not _by_variable(merge(builder.values, builder.user))
    if is_strict and not (builder.user.get("securityContext") or builder.user.get("compatWithCPUManager")):
        builder.set("securityContext.capabilities.add", ["SYS_ADMIN"])
    if wanted.mig_strategy:
        builder.fix("migStrategy", wanted.mig_strategy, "the nodes' resources are expected under that strategy")
    if wanted.sharing:
        derive_sharing(builder)


def check_device_plugin(builder: ValuesBuilder, values: Values) -> None:
    _check_namespace(builder, values)
    check_sharing(builder, values, values.get("migStrategy"))
    _check_outranked_flags(builder, values)
    if builder.wanted.allocator == DRA:
        builder.refuse(
            codes.VALUES_COMPONENT_DOUBLED,
            "The device plugin's chart is wanted with allocator dra, but a node can have only one allocator.",
            "Use the DRA driver's chart, or allocator device_plugin.",
        )
    if get(values, "config.map") and get(values, "config.name"):
        builder.refuse(
            codes.VALUES_CONFLICT,
            "config.name names a ConfigMap of yours, but the release brings its own configs in config.map.",
            "Put your configs under config.map, or leave all sharing to your ConfigMap.",
        )
    if not all(each <= set(_LIST_STRATEGIES) for each in _list_strategies(values)):
        builder.refuse(
            codes.VALUES_INVALID,
            "deviceListStrategy is not one that the plugin knows.",
            f"Use one or more of {', '.join(_LIST_STRATEGIES)}, in one text with commas between.",
        )
    if isinstance(values.get("deviceListStrategy"), list):
        builder.refuse(
            codes.VALUES_INVALID,
            "The chart ignores a deviceListStrategy that is a list.",
            "Write one text, with commas between the strategies.",
        )
    if builder.wanted.strict_hosts:
        _check_strict_devices(builder, values)


def workload_runtime_class(values: Values) -> str | None:
    """Only CDI device names are understood by a runtime without NVIDIA's handler."""
    return None if all(each & set(_CDI_STRATEGIES) for each in _list_strategies(values)) else RUNTIME_CLASS


def needs_variable(values: Values) -> str | None:
    if _by_variable(values):
        return "the device list strategy envvar"
    return None if _has_sys_admin(values) else "the plugin itself, whose securityContext lacks SYS_ADMIN"


def by_mounts(values: Values) -> bool:
    return any("volume-mounts" in each for each in _list_strategies(values))


def _by_variable(values: Values) -> bool:
    return any("envvar" in each for each in _list_strategies(values))


def _has_sys_admin(values: Values) -> bool:
    """Without a securityContext, the chart makes a plugin for the CPU manager privileged."""
    if not values.get("securityContext"):
        return bool(values.get("compatWithCPUManager"))
    added = get(values, "securityContext.capabilities.add") or []
    return bool(get(values, "securityContext.privileged")) or any(name in added for name in ("SYS_ADMIN", "ALL"))


def runtime_class_object() -> Values:
    return {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": RUNTIME_CLASS},
        "handler": RUNTIME_CLASS,
    }


def derive_dra(builder: ValuesBuilder) -> None:
    builder.switch("resources.gpus.enabled", True, "GPU allocator")
    builder.fix("gpuResourcesEnabledOverride", True, "the chart refuses to allocate GPUs without it")
    builder.fix("nvidiaDriverRoot", builder.wanted.driver_root, _DRIVER_IS_THERE)
    if root := builder.wanted.kubelet_root:
        reason = "that is where the nodes' kubelet looks for plugins"
        builder.fix("kubeletPlugin.kubeletRegistrarDirectoryPath", f"{root}/plugins_registry", reason)
        builder.fix("kubeletPlugin.kubeletPluginsDirectoryPath", f"{root}/plugins", reason)


def check_dra(builder: ValuesBuilder, values: Values) -> None:
    _check_namespace(builder, values)


def _check_strict_devices(builder: ValuesBuilder, values: Values) -> None:
    cause = f"On {builder.wanted.strict_hosts[0]}, {ACCEPT_UNPRIVILEGED} is false"
    if {"envvar"} in _list_strategies(values):
        builder.refuse(
            codes.VALUES_CONFLICT,
            f"{cause}, so under the strategy envvar an unprivileged pod would get none of the GPUs that it is given.",
            "Set operator_handoff_device_list_strategy to cdi-cri, or to volume-mounts where the runtime has no CDI.",
        )
    if not _has_sys_admin(values):
        builder.refuse(
            codes.VALUES_CONFLICT,
            f"{cause}, so with your securityContext the plugin itself would find no GPU.",
            "Add SYS_ADMIN to securityContext.capabilities.add.",
        )


def _derive_list_strategy(builder: ValuesBuilder) -> None:
    """Leaving it out lets the user's configs choose. envvar is also the plugin's own default."""
    strategy, own = builder.wanted.device_list_strategy, plugin_configs(DEVICE_PLUGIN, builder.user)
    if strategy not in (None, "envvar"):
        builder.ask("deviceListStrategy", strategy, "device_list_strategy")
    elif not (own.is_external or any(get(own.parsed(name), _LIST_FLAG) for name in own.texts)):
        builder.set("deviceListStrategy", strategy or builder.wanted.default_list_strategy)


def _check_outranked_flags(builder: ValuesBuilder, values: Values) -> None:
    configs, strategy = plugin_configs(DEVICE_PLUGIN, values), values.get("deviceListStrategy")
    for name in configs.texts:
        config, title = configs.parsed(name), f"Device plugin config {redact(name)}"
        if strategy and _names(get(config, _LIST_FLAG, strategy)) != _names(strategy):
            builder.refuse(
                codes.VALUES_CONFLICT,
                f"{title} sets {_LIST_FLAG}, which the release's own deviceListStrategy would outrank.",
                "Keep only one: that flag, or operator_handoff_device_list_strategy, or deviceListStrategy.",
            )
        for key, flag in _FLAGS.items():
            if values.get(key) is not None and get(config, flag, values[key]) != values[key]:
                builder.warn(
                    codes.VALUES_KEY_IGNORED, f"{title} sets {flag}, which {key} outranks.", "Remove the flag."
                )


def _list_strategies(values: Values) -> list[set[str]]:
    """Those of each config that a node may get."""
    configs = plugin_configs(DEVICE_PLUGIN, values)
    flags = [get(configs.parsed(name), _LIST_FLAG) for name in (configs.default, *configs.texts)]
    return [_names(values.get("deviceListStrategy") or flag or "envvar") for flag in flags]


def _names(strategies: Any) -> set[str]:
    return set(map(str, strategies)) if isinstance(strategies, list) else set(str(strategies).split(","))


def _check_namespace(builder: ValuesBuilder, values: Values) -> None:
    if builder.wanted.namespace == "default" and not values.get("allowDefaultNamespace"):
        builder.refuse(
            codes.VALUES_CONFLICT,
            f"{builder.title} refuses to run in the namespace `default`.",
            "Choose another namespace, or add `allowDefaultNamespace: true` to your values.",
        )
