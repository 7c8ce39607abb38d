"""The compiler that built a kernel. Its modules need the same one, which is not always the system's default."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._common.host import Host


class Compiler(NamedTuple):
    # x86_64-linux-gnu-gcc-12, which DKMS uses if it is on PATH.
    program: str
    # gcc-12, on Debian and Ubuntu.
    package: str


def compiler_in(text: str) -> Compiler | None:
    """None for a plain `gcc`, on which dkms itself depends."""
    named = re.search(r"((?:\w+-)*(gcc-\d+)) \(", text)
    return Compiler(named[1], named[2]) if named else None


def compiler_of(host: Host, release: str) -> Compiler | None:
    config = host.read(f"/boot/config-{release}") or host.read(f"/lib/modules/{release}/build/.config") or ""
    if line := re.search(r"CONFIG_CC_VERSION_TEXT=(.*)", config):
        return compiler_in(line[1])
    return compiler_in(host.value("/proc/version")) if release == host.value("/proc/sys/kernel/osrelease") else None


def missing_compilers(host: Host, releases: set[str]) -> list[str]:
    compilers = filter(None, (compiler_of(host, release) for release in sorted(releases)))
    return sorted({compiler.package for compiler in compilers if not host.which(compiler.program)})
