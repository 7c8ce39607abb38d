"""How large an input may be. docs/large-fleets.md states these figures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.codes.node import INPUT_TOO_LARGE

# Ten times the Nodes that Kubernetes supports in a cluster.
HOSTS = 50_000
# Of one merge. A healthy host takes 1 KiB.
REPORTS = 1_000
REPORTS_MIB = 256
# The GPU Operator's own values are under a tenth of each. PyYAML needs three stack frames a level.
DEPTH = 64
VARIABLE_ENTRIES = 100_000
VARIABLE_MIB = 4


def check_hosts(subject: str, count: int) -> None:
    if count > HOSTS:
        raise INPUT_TOO_LARGE.refusal(
            f"{subject} has {count:,} hosts, and the limit is {HOSTS:,}.",
            "Take one cluster or site at a time, with gpufleet_hosts or --limit.",
        )


def check_reports(count: int, size: int) -> None:
    """`size` is their bytes together."""
    if count > REPORTS or size > REPORTS_MIB << 20:
        raise INPUT_TOO_LARGE.refusal(
            f"There are {count:,} reports of {size / (1 << 20):,.0f} MiB together, "
            f"and the limits are {REPORTS:,} and {REPORTS_MIB} MiB.",
            "Let audit_merge_files match only the latest report of each slice.",
        )


def check_variable(name: str, value: Any) -> None:
    """Without recursion, and stopping at the limit: YAML's aliases make a loop, or billions of entries, of a line."""
    pending, entries, characters = [(value, 0)], 0, 0
    while pending:
        item, depth = pending.pop()
        if isinstance(item, (Mapping, list, tuple)):
            entries += len(item)
            if entries <= VARIABLE_ENTRIES:
                children = [*item, *item.values()] if isinstance(item, Mapping) else item
                pending += [(child, depth + 1) for child in children]
        elif isinstance(item, (str, bytes)):
            characters += len(item)
        if excess := _excess(depth, entries, characters):
            raise INPUT_TOO_LARGE.refusal(
                f"{name} {excess}, which is the limit.", "Check that it holds what you meant, and only that."
            )


def _excess(depth: int, entries: int, characters: int) -> str:
    if depth > DEPTH:
        return f"is nested more than {DEPTH} levels deep"
    if entries > VARIABLE_ENTRIES:
        return f"has more than {VARIABLE_ENTRIES:,} entries"
    return f"has more than {VARIABLE_MIB} MiB of text" if characters > VARIABLE_MIB << 20 else ""
