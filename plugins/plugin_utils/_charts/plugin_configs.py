"""The device plugin's configs in a chart's values, and which of them a node gets (cmd/config-manager/main.go)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import yaml

from ...module_utils._common.value_tree import Values, get
from .wanted import OPERATOR


@dataclass(frozen=True)
class PluginConfigs:
    # By name, as written.
    texts: Values
    # Whether they come from a ConfigMap that the release does not bring, and so are not known.
    is_external: bool
    named_default: str
    fallbacks: list[str]

    @property
    def default(self) -> str | None:
        """That of a Node without the label."""
        by_fallback = {
            "named": "default" if "default" in self.texts else None,
            "single": next(iter(self.texts)) if len(self.texts) == 1 else None,
        }
        return self.named_default or next(filter(None, map(by_fallback.get, self.fallbacks)), None)

    def parsed(self, name: str | None) -> Values:
        return parse_config(self.texts.get(name or "")) or {}


def config_paths(stack: str) -> tuple[str, str]:
    """Of the section, and of the configs in it."""
    return ("devicePlugin.config", "devicePlugin.config.data") if stack == OPERATOR else ("config", "config.map")


def plugin_configs(stack: str, values: Values) -> PluginConfigs:
    section, data = config_paths(stack)
    texts = get(values, data)
    fallbacks = ["empty"] if stack == OPERATOR else get(values, "config.fallbackStrategies", ["named", "single"])
    return PluginConfigs(
        texts=texts if isinstance(texts, dict) else {},
        is_external=bool(get(values, f"{section}.name") and not get(values, f"{section}.create")),
        named_default=str(get(values, f"{section}.default", "")),
        fallbacks=list(map(str, fallbacks)) if isinstance(fallbacks, list) else [],
    )


def parse_config(text: Any) -> Values | None:
    try:
        config = yaml.safe_load(text) if isinstance(text, str) else None
    except (yaml.YAMLError, ValueError):
        return None
    return config if isinstance(config, dict) else None
