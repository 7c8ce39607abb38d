"""What a rescue may read of the task that failed. Private to the collection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..plugin_utils._clients.untrusted import failure_of, text_filters


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return text_filters(_failure=failure_of)
