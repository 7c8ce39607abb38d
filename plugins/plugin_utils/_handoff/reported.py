"""What a saved audit says of each host."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from ...module_utils._common.codes.node import RECORD_UNREADABLE
from .._charts.wanted import DEVICE_PLUGIN, DRA
from .._clients.decode import decode
from .._reports.audit_schema import Schema, check
from .._settings import kubernetes
from .declared import Description
from .member import OPERATOR

_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


@dataclass(frozen=True)
class Reported:
    # None in the report of a release before descriptions.
    description: Description | None
    has_cards: bool
    node: str | None
    # The one that served it.
    allocator: str | None


def reported_hosts(report: Mapping[str, Any]) -> dict[str, Reported]:
    """Of a checked report, those that the audit could read."""
    hosts = {}
    for host, entry in report["nodes"].items():
        try:
            hosts.update({host: _reported(entry)} if entry["facts"] else {})
        except ValueError as fault:
            raise RECORD_UNREADABLE.refusal(
                f"The entry of {host} in operator_handoff_audit_report is damaged: {fault}.",
                "Give a report.json as it was written.",
            ) from None
    return hosts


def other_nodes(report: Mapping[str, Any], hosts: Collection[str]) -> list[str]:
    """The GPU Nodes of the hosts' cluster that the report has besides them. A merge may be of several clusters."""
    entries = report["nodes"]
    clusters = {entry["cluster"] for host, entry in entries.items() if host in hosts} - {None}
    served = (
        entry["facts"]["node"]
        for host, entry in entries.items()
        if host not in hosts
        and entry["facts"]
        and entry["layers"]["allocator"]["owner"] in (DEVICE_PLUGIN, DRA)
        and (not report["merged"] or entry["cluster"] in clusters)
    )
    return [*(each["name"] for each in report["unlisted_nodes"]), *filter(None, served)]


def _reported(entry: Mapping[str, Any]) -> Reported:
    facts, layers, description = entry["facts"], entry["layers"], None
    if (stored := entry.get("description")) is not None:
        check(stored, _schema(Description), ("description",))
        description = decode(Description, stored)
        if not all(re.fullmatch("[0-9a-f]{4}", each) for each in description.device_ids):
            raise ValueError("description.device_ids holds something that is no device ID")
        # Between two of the operator's pods a host looks bare, and only the cluster shows whose it is.
        description = replace(description, driver=OPERATOR) if layers["driver"]["owner"] == OPERATOR else description
    try:
        node = kubernetes.name(facts["node"]) if facts["node"] else None
    except ValueError:
        raise ValueError("facts.node is no name of a Node") from None
    allocator = layers["allocator"]["owner"]
    has_cards = description.has_cards if description else facts["gpus"] != "none"
    return Reported(description, has_cards, node, allocator if allocator in (DEVICE_PLUGIN, DRA) else None)


@cache
def _schema(kind: Any) -> Schema:
    arguments = get_args(kind)
    if is_dataclass(kind):
        return {
            "type": "object",
            "required": [each.name for each in fields(kind) if each.default is each.default_factory is MISSING],
            "properties": {name: _schema(hint) for name, hint in get_type_hints(kind).items()},
        }
    if get_origin(kind) is list:
        return {"type": "array", "items": _schema(arguments[0])}
    if get_origin(kind) is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1])}
    return {"type": [_TYPES[each] for each in arguments or (kind,)]}
