"""The release of the kernel that the node has booted. `uname` still gives the host's."""

import os
from pathlib import Path

BOOTED = Path("/run/lab/release")


def running() -> str:
    return BOOTED.read_text().strip() if BOOTED.exists() else os.uname().release
