"""The one place that sleeps."""

from __future__ import annotations

import time
from collections.abc import Iterator

_LONGEST_PAUSE = 10


def polls(seconds: float, every: float | None = None) -> Iterator[float]:
    """Yields the time waited: at once, then after each pause, and for the last time when `seconds` have passed."""
    began = time.monotonic()
    yield 0.0
    while (waited := time.monotonic() - began) < seconds:
        pause(growing_pause(waited) if every is None else every)
        yield time.monotonic() - began


def growing_pause(waited: float) -> float:
    """Quick for what ends soon, and light on the API server for what takes hours."""
    return min(_LONGEST_PAUSE, 0.5 + waited / 20)


def pause(seconds: float) -> None:
    time.sleep(seconds)
