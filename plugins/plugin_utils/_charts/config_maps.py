"""Every ConfigMap that the values name, and every config that a Node is labelled with, must come to exist."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.redact import redact
from ...module_utils._common.value_tree import Values, get
from .builder import ValuesBuilder
from .plugin_configs import config_paths, parse_config, plugin_configs

_MIG_FILE = "config.yaml"


def check_config_map(builder: ValuesBuilder, values: Values, path: str) -> None:
    """The operator's chart makes one only with all of `create`, `name` and `data`, but mounts it with `name` alone."""
    create, name, data = (get(values, f"{path}.{key}") for key in ("create", "name", "data"))
    if create and name and not data:
        builder.refuse(
            codes.VALUES_CONFIG_MISSING,
            f"{path} has no data, so the chart makes no ConfigMap, and the pods that mount it would not start.",
            f"Fill {path}.data, or turn {path}.create off to use a ConfigMap of your own.",
        )
    elif data and not name:
        builder.refuse(
            codes.VALUES_CONFIG_MISSING,
            f"{path} has no name, so no pod would get its data.",
            f"Set {path}.name, and {path}.create to true.",
        )
    elif data and not create:
        builder.warn(
            codes.VALUES_KEY_IGNORED,
            f"{path}.data has no effect without {path}.create, and the ConfigMap that it names must already exist.",
            f"Set {path}.create to true, or remove the data.",
        )


def check_plugin_configs_exist(builder: ValuesBuilder, values: Values) -> None:
    configs, (section, data) = plugin_configs(builder.wanted.stack, values), config_paths(builder.wanted.stack)
    if configs.is_external:
        return
    if configs.named_default and configs.named_default not in configs.texts:
        builder.refuse(
            codes.VALUES_CONFIG_MISSING,
            f"{section}.default names a config that {data} lacks.",
            f"Add it there, or name your own ConfigMap in {section}.name.",
        )
    # Without any config the plugin does not read the label.
    if not configs.texts:
        return
    if configs.default is None and "empty" not in configs.fallbacks:
        builder.refuse(
            codes.VALUES_CONFIG_MISSING,
            f"None of the configs in {data} is the default, so the chart refuses to render.",
            f"Name one in {section}.default.",
        )
    _check_labels(builder, "nvidia.com/device-plugin.config", builder.wanted.plugin_labels, configs.texts, data)


def check_mig_configs_exist(builder: ValuesBuilder, values: Values) -> None:
    path = "migManager.config.data"
    data = get(builder.user, path)
    if not (isinstance(data, dict) and data and get(values, "migManager.config.create")):
        return
    layouts = get(parse_config(data.get(_MIG_FILE)), "mig-configs")
    if isinstance(layouts, dict):
        _check_labels(builder, "nvidia.com/mig.config", builder.wanted.mig_labels, list(map(str, layouts)), path)
    else:
        builder.refuse(
            codes.VALUES_CONFIG_MISSING,
            f"{path} has no {_MIG_FILE} with mig-configs, which is all that the MIG manager reads.",
            f"Write it as a `|` block under the key {_MIG_FILE}.",
        )


def _check_labels(
    builder: ValuesBuilder, label: str, nodes: Mapping[str, str], names: Collection[str], path: str
) -> None:
    for name, node in nodes.items():
        if name not in names:
            builder.refuse(
                codes.VALUES_CONFIG_MISSING,
                f"Node {node} has or gets the label {label}={redact(name)}, but {path} would have no such config.",
                "Add that config to your values, or give the Node another.",
            )
