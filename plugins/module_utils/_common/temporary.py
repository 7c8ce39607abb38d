"""Says so when the temporary directory is full, which a command shows only by output that is cut short."""

from __future__ import annotations

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from .codes.files import TEMPORARY_DIRECTORY_FULL

# More than the blocks that a file system may leave unused when it refuses a write.
_PROBE = bytes(64 * 1024)


@contextmanager
def needing_room(purpose: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise TEMPORARY_DIRECTORY_FULL.refusal(
            f"The temporary directory {tempfile.gettempdir()} has no room for {purpose}: {error.strerror}.",
            "Free space there, or name a larger directory in that host's environment variable TMPDIR.",
        ) from None


def probe_room() -> None:
    """Raises OSError if there is none. A write also sees a quota, which the file system's figures do not show."""
    with tempfile.TemporaryFile() as probe:
        probe.write(_PROBE)
