"""The clock of a wait."""

from __future__ import annotations

import time
from collections.abc import Iterator


def polls(seconds: float, pause: float) -> Iterator[float]:
    """Yields the time waited: at once, then after each pause, and for the last time when `seconds` have passed."""
    began = time.monotonic()
    yield 0.0
    while time.monotonic() - began < seconds:
        time.sleep(pause)
        yield time.monotonic() - began
