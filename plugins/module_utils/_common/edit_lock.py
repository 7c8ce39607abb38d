"""Keeps two runs from editing one file at once."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from .codes.files import FILE_LOCKED
from .files import unwritable
from .wait import polls

_WAIT_SECONDS = 60


@contextmanager
def editing(paths: Iterable[str]) -> Iterator[None]:
    """Hold this from the last reading of the files to their replacement.

    The lock is on each file's directory. That outlasts the rename, leaves no file behind, and ends with the process.
    """
    with ExitStack() as held:
        # In one order for all runs, so that none waits for another that waits for it.
        for directory in sorted({os.path.dirname(os.path.realpath(path)) for path in paths}):
            try:
                os.makedirs(directory, mode=0o755, exist_ok=True)
                descriptor = os.open(directory, os.O_RDONLY)
                held.callback(os.close, descriptor)
                _lock(descriptor, directory)
            except OSError as error:
                raise unwritable(directory, error) from error
        yield


def _lock(descriptor: int, directory: str) -> None:
    for __ in polls(_WAIT_SECONDS, 0.02):
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    raise FILE_LOCKED.refusal(
        f"Another process has kept {directory} locked for {_WAIT_SECONDS} s. Nothing was written.",
        "Find it with `lslocks`, and run again when it has ended.",
    )
