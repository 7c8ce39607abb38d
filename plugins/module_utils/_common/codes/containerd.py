"""containerd's configuration."""

from __future__ import annotations

from ..findings import Code

CONTAINERD_NOT_FOUND = Code("containerd_not_found", "error", "There is no working containerd to check a config with.")
CONTAINERD_CONFIG_INVALID = Code("containerd_config_invalid", "error", "containerd cannot load its config.")
CONTAINERD_CONFIG_GENERATED = Code(
    "containerd_config_generated", "error", "A Kubernetes distribution generates this config, or renders it."
)
CONTAINERD_CONFIG_VERSION = Code(
    "containerd_config_version", "error", "The config's version is too new for this containerd or this collection."
)
CONTAINERD_IMPORT_LOOP = Code("containerd_import_loop", "error", "A config imports itself, directly or through others.")
CONTAINERD_TABLES_IGNORED = Code(
    "containerd_tables_ignored", "error", "The config's version makes containerd ignore its runtime tables."
)
CONTAINERD_EDIT_UNSAFE = Code(
    "containerd_edit_unsafe", "error", "In a trial, the edit failed to load, had no effect, or changed other settings."
)
CONTAINERD_TABLE_REPLACED = Code(
    "containerd_table_replaced", "warning", "On containerd 1.x, an imported file replaces another file's CRI settings."
)
CRI_DISABLED = Code("cri_disabled", "error", "containerd's config disables the CRI plugin, which the kubelet needs.")
HANDLER_INVALID = Code("handler_invalid", "error", "The name or binary asked for cannot make a runtime handler.")
HANDLER_OWNED_BY_OPERATOR = Code(
    "handler_owned_by_operator", "error", "The GPU Operator's toolkit wrote this runtime handler."
)
TOMLKIT_MISSING = Code("tomlkit_missing", "error", "The controller lacks the Python library tomlkit.")
