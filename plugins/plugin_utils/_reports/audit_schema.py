"""The published schema of a report, and a check of the few keywords that it uses."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from .._settings.limits import DEPTH

Schema = dict[str, Any]

# A bool is an int too, so it comes first.
_TYPES: dict[str, tuple[Any, str]] = {
    "boolean": (bool, "true or false"),
    "integer": (int, "a whole number"),
    "number": (float, "a number"),
    "string": (str, "text"),
    "object": (Mapping, "a mapping"),
    "array": (list, "a list"),
    "null": (type(None), "null"),
}


def report_schema() -> Schema:
    """Without references, and the caller's own copy."""
    schema = json.loads((Path(__file__).parents[3] / "meta/audit-report.schema.json").read_text())
    return dict(_resolved(schema, schema["$defs"]))


def _resolved(schema: Any, definitions: Schema) -> Any:
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _resolved(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _resolved(value, definitions) for key, value in schema.items()}


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone()


def check(value: Any, schema: Schema, path: tuple[object, ...] = ()) -> None:
    """Raises ValueError with the first fault and its place."""
    if len(path) > DEPTH:
        raise ValueError(f"it is nested more than {DEPTH} levels deep")
    kind = next((name for name, (classes, __) in _TYPES.items() if isinstance(value, classes)), "")
    if fault := _fault(value, kind, schema):
        raise ValueError(f"{'.'.join(map(str, path)) or 'it'} {fault}")
    if kind == "object":
        known, other = schema.get("properties", {}), schema.get("additionalProperties", {})
        for key, item in value.items():
            check(item, known.get(key, other), (*path, key))
    elif kind == "array":
        for index, item in enumerate(value):
            check(item, schema.get("items", {}), (*path, index))


def _fault(value: Any, kind: str, schema: Schema) -> str:
    allowed = schema.get("type", kind)
    allowed = [allowed] if isinstance(allowed, str) else allowed
    if kind not in allowed:
        found = _TYPES[kind][1] if kind else "of another type"
        return f"is {found}, and must be {' or '.join(_TYPES[each][1] for each in allowed)}"
    if "enum" in schema and value not in schema["enum"]:
        return f"must be one of {', '.join(map(json.dumps, schema['enum']))}"
    if kind == "string" and schema.get("format") == "date-time":
        try:
            moment(value)
        except (ValueError, OverflowError):
            return "is no date and time"
    if kind == "array" and len(value) < schema.get("minItems", 0):
        return "is empty"
    missing = [name for name in schema.get("required", ()) if name not in value] if kind == "object" else []
    return f"lacks '{missing[0]}'" if missing else ""
