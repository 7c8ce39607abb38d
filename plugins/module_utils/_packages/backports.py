"""The CVEs that a distribution says it has fixed, which it may do without changing NVIDIA's version."""

from __future__ import annotations

import contextlib
import gzip
import re
import zlib
from collections.abc import Sequence

from .._common.host import Host
from .installed import Package, is_driver_package, is_toolkit_package
from .managers import APT, manager_of

_MOST_BYTES = 1 << 20


def observe_backports(host: Host, packages: Sequence[Package]) -> list[str]:
    names = [
        each.name
        for each in packages
        if each.installed and (is_driver_package(each.name) or is_toolkit_package(each.name))
    ]
    if not names:
        return []
    if manager_of(host) == APT:
        # The dozens of packages of one driver all have the same one.
        changelogs = "\n".join(map(_unpacked, {_debian_changelog(host, name) for name in names}))
    else:
        changelogs = host.run(["rpm", "--query", "--changelog", *names]).stdout
    return sorted(set(re.findall(r"CVE-\d{4}-\d+", changelogs)))


def _debian_changelog(host: Host, name: str) -> bytes:
    # A minimal image leaves /usr/share/doc out.
    with contextlib.suppress(OSError):
        return host.head(f"/usr/share/doc/{name}/changelog.Debian.gz", _MOST_BYTES)
    return b""


def _unpacked(packed: bytes) -> str:
    with contextlib.suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(packed).decode(errors="replace")
    return ""
