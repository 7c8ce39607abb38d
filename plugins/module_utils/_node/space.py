"""Free space where a driver's installation writes."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.host import Host

BOOT, CACHE, USR = DIRECTORIES = ("/boot", "/var", "/usr")


@dataclass(frozen=True)
class Space:
    mount: str
    free_kib: int


def observe_space(host: Host) -> dict[str, Space]:
    """By directory. Root may also use the reserved blocks, which `df` leaves out."""
    present = [directory for directory in DIRECTORIES if host.exists(directory)]
    said = host.run(["stat", "--file-system", "--format=%n %i %f %S", "--", *present]).stdout
    rows = re.findall(r"(?m)^(/\w+) (\w+) (\d+) (\d+)$", said)
    return {name: Space(identity, int(blocks) * int(size) // 1024) for name, identity, blocks, size in rows}
