"""What users' queries are given, as JSON Schemas without references."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import is_dataclass
from functools import reduce
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from ...module_utils._common.codes import audit as audit_codes
from ...module_utils._driver import health, owner
from ...module_utils._node import architectures
from ...module_utils._node.facts import Node
from .._reports.audit_schema import report_schema
from .._reports.catalogue import catalogue

Schema = dict[str, Any]

_PLAIN = {str: "string", bool: "boolean", int: "number", float: "number"}


def report_entry() -> Schema:
    entry: Schema = report_schema()["properties"]["nodes"]["additionalProperties"]
    codes = [code.name for code in catalogue() if code not in audit_codes.OF_THE_FLEET]
    _limit(entry, "first_fault", codes)
    _limit(entry, "findings.code", codes)
    _limit(entry, "layers.hardware.owner", ("bare_metal", "passthrough", "vgpu", "unknown"))
    _limit(entry, "layers.driver.owner", owner.ALL)
    _limit(entry, "layers.runtime.owner", ("host", "operator", "none"))
    _limit(entry, "layers.allocator.owner", ("device_plugin", "dra", "none"))
    _limit(entry, "layers.scheduling.owner", ("kubelet",))
    entry["properties"]["name"] = {"type": "string"}
    return entry


def node_facts() -> Schema:
    facts = _of_type(Node)
    _limit(facts, "pci.gpus.architecture", architectures.NAMES)
    _limit(facts, "driver.owner", owner.ALL)
    _limit(facts, "driver.health", health.STATES)
    for module in ("loaded", "on_disk", "next_boot"):
        _limit(facts, f"driver.{module}.flavour", (architectures.OPEN, architectures.PROPRIETARY))
    facts["properties"]["name"] = {"type": "string"}
    return facts


def _limit(schema: Schema, path: str, values: Iterable[str]) -> None:
    *parents, name = path.split(".")
    holder = reduce(lambda outer, key: outer["properties"][key].get("items", outer["properties"][key]), parents, schema)
    holder["properties"][name] = {"enum": list(values)}


def _of_type(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return {"type": "object", "properties": {name: _of_type(each) for name, each in get_type_hints(kind).items()}}
    if origin is list:
        return {"type": "array", "items": _of_type(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of_type(arguments[1])}
    if origin in (UnionType, Union):  # The only unions are optional values.
        return _of_type(arguments[0])
    return {"type": _PLAIN[kind]} if kind in _PLAIN else {}
