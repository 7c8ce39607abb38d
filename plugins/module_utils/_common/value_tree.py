"""Trees of chart values: reading, writing and merging them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

Values = dict[str, Any]


def plain(value: Any) -> Any:
    """A copy made of built-in types. Ansible's subclasses carry tags that YAML cannot write."""
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    # str() of an unsafe text is unsafe text again; joining makes a true str.
    return "".join(iter(str(value)))


def _key(key: Any) -> str:
    """Helm reads `on:` as the key "true" too."""
    return json.dumps(key) if key is None or isinstance(key, bool) else str(plain(key))


def get(values: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path, or `default` where there is none or a null."""
    for key in path.split("."):
        values = values.get(key) if isinstance(values, Mapping) else None
    return default if values is None else values


def put(values: Values, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for key in parents:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    values[last] = value


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every value in a tree, containers included, with its path."""
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from walk(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from walk(item, f"{path}[{index}]")


def environment(values: Values, path: str) -> dict[str, Any]:
    """An `env` list as name to value."""
    entries = get(values, path)
    return {entry["name"]: entry.get("value") for entry in entries} if is_environment(entries) else {}


def is_environment(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in value
    )


def merge(base: Values, override: Values) -> Values:
    """Helm's merge, except that `env` lists merge by name and tolerations add.

    A null stays in the result, because it is how Helm is told to drop one of the chart's defaults.
    """
    merged = dict(base)
    for key, value in override.items():
        old = base.get(key)
        if isinstance(value, dict):
            merged[key] = merge(old if isinstance(old, dict) else {}, value)
        elif key == "env" and is_environment(value):
            merged[key] = list({entry["name"]: _with_text_value(entry) for entry in [*(old or ()), *value]}.values())
        elif key == "tolerations" and isinstance(value, list):
            merged[key] = unique([*(old or ()), *value])
        else:
            merged[key] = value
    return merged


def unique(items: list[Any]) -> list[Any]:
    return list({json.dumps(item, sort_keys=True, default=repr): item for item in items}.values())


def _with_text_value(entry: Values) -> Values:
    # Kubernetes takes only text, and users write `value: false`.
    value = entry.get("value")
    return {**entry, "value": str(value).lower()} if isinstance(value, (bool, int, float)) else entry
