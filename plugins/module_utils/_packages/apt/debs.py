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


def can_keep(host: Host, scratch: ScratchApt, name: str, version: str) -> bool:
    """For an installed package. Archives drop a version once it is superseded."""
    return bool(host.which("dpkg-repack") or _cached(host, name, version) or is_offered(scratch, f"{name}={version}"))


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
                if installed and host.which("dpkg-repack"):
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
