"""Package files at exact versions, kept on the node because archives drop them."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..._common.codes import migration as codes
from ..._common.host import Host
from .scratch import ScratchApt, complaints

CACHE = "/var/cache/apt/archives"
REPACK = "dpkg-repack"


def file_of(directory: str, name: str, version: str) -> str:
    return f"{directory}/{quote(name, safe='')}_{quote(version, safe='')}.deb"


@contextlib.contextmanager
def fresh_lists(host: Host, sources: Mapping[str, Any]) -> Iterator[ScratchApt]:
    with tempfile.TemporaryDirectory(prefix="gpufleet-apt-") as directory:
        scratch = ScratchApt(host, directory)
        scratch.prepare(**sources)
        yield scratch


def is_offered(scratch: ScratchApt, request: str) -> bool:
    with _working_directory():  # apt prints nothing for a file that is already there.
        asked = scratch.apt("apt-get", "download", "--print-uris", "--", request)
    return asked.ok and bool(asked.stdout.strip())


def need_repack(host: Host, scratch: ScratchApt, packages: Mapping[str, str]) -> list[str]:
    """Of these installed packages, those that only dpkg-repack could save, if the node lacks it."""
    if host.which(REPACK):
        return []
    uncached = (f"{name}={version}" for name, version in packages.items() if not _cached(host, name, version))
    return [request for request in uncached if not is_offered(scratch, request)]


def keep(host: Host, scratch: ScratchApt, packages: Mapping[str, str], directory: str, *, installed: bool) -> None:
    os.makedirs(directory, exist_ok=True)
    for name, version in packages.items():
        with _working_directory(directory) as work:
            fetched = scratch.apt("apt-get", "-o", "APT::Sandbox::User=root", "download", "--", f"{name}={version}")
            if not fetched.ok and installed and (cached := _cached(host, name, version)):
                shutil.copy(cached, work / "kept.deb")
            elif not fetched.ok:
                for partial in work.iterdir():
                    partial.unlink()
                if installed and host.which(REPACK):
                    fetched = host.run(["dpkg-repack", "--tag=none", name], timeout=900)
                if not fetched.ok:
                    raise codes.WAY_BACK_MISSING.refusal(
                        f"{name}={version} cannot be saved in {directory}: {complaints(fetched)}",
                        "Check the free space there, and apt's sources.",
                    )
            next(work.glob("*.deb")).rename(file_of(directory, name, version))


def _cached(host: Host, name: str, version: str) -> str | None:
    base, __, architecture = name.partition(":")
    return next(iter(host.glob(f"{CACHE}/{base}_{version.replace(':', '%3a')}_{architecture or '*'}.deb")), None)


@contextlib.contextmanager
def _working_directory(parent: str | None = None) -> Iterator[Path]:
    """apt and dpkg-repack write to the current directory only."""
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        os.chdir(directory)
        try:
            yield Path(directory)
        finally:
            os.chdir("/")
