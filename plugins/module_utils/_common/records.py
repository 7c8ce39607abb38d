"""Versioned records that the collection stores on hosts and Nodes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from .codes import node as codes


def read_record(text: str, version: int, keys: Sequence[str], place: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
        if record["version"] == version:
            return {key: record[key] for key in keys}
        cause = f"has format version {record['version']}, and this release reads version {version}"
    except (ValueError, KeyError, TypeError, RecursionError):
        cause = "is damaged"
    raise codes.RECORD_UNREADABLE.refusal(f"{place} {cause}.", "Use the newest release, or delete the record.")
