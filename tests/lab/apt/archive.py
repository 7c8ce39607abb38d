"""The lab's package mirror: one distribution's archive, and NVIDIA's repositories for the driver and the toolkit."""

import json
import os
import platform
import shutil
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .. import network, processes
from ..commands import wait_for
from ..layout import ARCHITECTURE, HUB_ADDRESS, STATE
from ..trees import Tree, read_tree, write_tree
from . import cuda, debian, debian_real, repository, toolkit, ubuntu
from .news import NEWER_KERNEL_RELEASE, News

TOOLKIT_URL = f"http://{HUB_ADDRESS}/libnvidia-container"
_HOME = STATE / "archive"
_SERVED = _HOME / "www"
_NEWS = _HOME / "news.json"


@dataclass(frozen=True)
class Distribution:
    # Also its directory in the mirror, and under files/distributions.
    name: str
    release: dict[str, str]
    packages: Callable[[News], Sequence[repository.Publishable]]
    preinstalled: tuple[str, ...]
    # Its directory in NVIDIA's driver repository.
    nvidia_name: str = ""


_DEBIAN = Distribution(
    "debian",
    {
        "Origin": "Debian",
        "Label": "Debian",
        "Suite": "stable",
        "Codename": "trixie",
        "Components": "main contrib non-free non-free-firmware",
    },
    debian.packages,
    (f"linux-image-{ARCHITECTURE}",),
    "debian13",
)
DISTRIBUTIONS = {
    "debian": _DEBIAN,
    "debian-real": replace(
        _DEBIAN, packages=debian_real.packages, preinstalled=(*_DEBIAN.preinstalled, debian_real.DIVERSIONS)
    ),
    "ubuntu": Distribution(
        "ubuntu",
        {
            "Origin": "Ubuntu",
            "Label": "Ubuntu",
            "Suite": "noble",
            "Codename": "noble",
            "Components": "main restricted universe multiverse",
        },
        ubuntu.packages,
        ("linux-image-generic", "ubuntu-drivers-common"),
        "ubuntu2404",
    ),
}


class Archive:
    """Nodes see a change here after their next `apt-get update`."""

    _newer_kernel = NEWER_KERNEL_RELEASE

    def __init__(self, distribution: str) -> None:
        self.distribution = DISTRIBUTIONS[distribution]
        self._key = repository.SigningKey(_HOME / "distribution")

    def publish_newer_kernel(self) -> str:
        """Move the kernel metapackages to a newer release, and return its name."""
        self._publish(replace(self._news(), newer_kernel=True))
        return self._newer_kernel

    def publish_newer_driver(self) -> None:
        """Replace each driver by a later version of its branch."""
        self._publish(replace(self._news(), newer_driver=True))

    def publish(self, **news: bool) -> None:
        """Several of `News` at once."""
        self._publish(replace(self._news(), **news))

    def withdraw_headers(self) -> None:
        """Remove the running kernel's headers."""
        self._publish(replace(self._news(), headers_withdrawn=True))

    def reset(self) -> None:
        if self._news() != News():
            self._publish(News())

    def start(self) -> None:
        _SERVED.mkdir(parents=True)
        server = (sys.executable, "-m", "http.server", "--protocol=HTTP/1.1", f"--directory={_SERVED}")
        processes.start("archive", *network.in_hub(), *server, f"--bind={HUB_ADDRESS}", "80")
        self._key.create()
        nvidia_key = repository.SigningKey(_HOME / "toolkit")
        nvidia_key.create()
        self._publish(News())
        top = _SERVED / "libnvidia-container"
        write_tree(
            repository.flat(toolkit.packages(), {"Origin": "NVIDIA"}, nvidia_key), top / "stable/deb" / ARCHITECTURE
        )
        write_tree({"gpgkey": nvidia_key.public("asc")}, top)
        wait_for("the package mirror", _is_listening)

    def serve(self, directory: str, files: Tree) -> None:
        write_tree(files, _SERVED / directory)

    def client_files(self) -> Tree:
        """Return a node's identity as this distribution, its apt sources, and the key that they trust."""
        name = self.distribution.name
        return read_tree(f"distributions/{name}") | {
            f"/usr/share/keyrings/{name}-archive-keyring.gpg": self._key.public("gpg"),
            f"/etc/apt/trusted.gpg.d/{name}-archive-lab.asc": self._key.public("asc"),
        }

    def _news(self) -> News:
        return News(**json.loads(_NEWS.read_text()))

    def _publish(self, news: News) -> None:
        top = _SERVED / self.distribution.name
        files = repository.suite(self.distribution.packages(news), self.distribution.release, self._key)
        _replace(top, files, top / "dists" / self.distribution.release["Codename"] / "InRelease")
        if system := self.distribution.nvidia_name:
            key = repository.SigningKey(_HOME / "toolkit")
            top = _SERVED / "compute/cuda/repos" / system / platform.machine().replace("aarch64", "sbsa")
            files = repository.flat(cuda.packages(system, news), cuda.RELEASE, key)
            _replace(top, files | {cuda.KEYS[system]: key.public("asc")}, top / "InRelease")
        _NEWS.write_text(json.dumps(asdict(news)))


def _replace(top: Path, files: Tree, index: Path) -> None:
    previous = index.stat().st_mtime if index.exists() else 0
    shutil.rmtree(top, ignore_errors=True)
    write_tree(files, top)
    # apt asks If-Modified-Since, which counts whole seconds.
    modified = max(index.stat().st_mtime, previous + 1)
    os.utime(index, (modified, modified))


def _is_listening() -> bool:
    processes.require_running("archive")
    with socket.socket() as probe:
        return probe.connect_ex((HUB_ADDRESS, 80)) == 0
