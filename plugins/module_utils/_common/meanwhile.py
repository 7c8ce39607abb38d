"""Lets probes that wait for programs do so at the same time."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from .host import Host

T = TypeVar("T")


def meanwhile(host: Host, probe: Callable[[], T]) -> Callable[[], T]:
    """Starts `probe`. The function returned waits for it, and returns or raises what it did."""
    # The shell probe only collects questions here, and their order must not vary.
    if not host.is_local:
        answer = probe()
        return lambda: answer

    # concurrent.futures would import logging, and keep a module that has failed from ending.
    answers: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            answers.append(probe())
        except BaseException as error:
            errors.append(error)

    def wait() -> T:
        thread.join()
        if errors:
            raise errors[0]
        return answers[0]

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return wait
