"""The lab's mirror for an RPM system: the distribution, EPEL, and NVIDIA's two repositories."""

import json
import platform
import shlex
import shutil
from dataclasses import asdict

from ..apt.archive import Archive, Distribution
from ..apt.news import News
from ..apt.repository import SigningKey
from ..layout import STATE
from ..trees import Tree, read_tree
from . import leap, nvidia, rocky
from .package import Rpm, build, in_image

SYSTEMS = {"rocky": rocky, "leap": leap}
_HOME = STATE / "archive"
_MACHINE = platform.machine()
_CUDA = {"rocky": "rhel9", "leap": "opensuse15"}


class RpmArchive(Archive):
    def __init__(self, distribution: str) -> None:
        self._newer_kernel = SYSTEMS[distribution].RELEASES[1]
        # apt has nothing to install on these nodes.
        self.distribution = Distribution(distribution, {}, lambda __: (), ())
        self._key, self._cuda_key = SigningKey(_HOME / "distribution"), SigningKey(_HOME / "cuda-rpm")
        self._cuda = f"compute/cuda/repos/{_CUDA[distribution]}/{'sbsa' if _MACHINE == 'aarch64' else _MACHINE}"

    def client_files(self) -> Tree:
        name = self.distribution.name
        return read_tree(f"distributions/{name}", preinstalled=SYSTEMS[name].PREINSTALLED, plugin=rocky.PLUGIN) | {
            "/etc/pki/rpm-gpg/RPM-GPG-KEY-lab": self._key.public("asc")
        }

    def start(self) -> None:
        self._cuda_key.create()
        super().start()
        # As upstream's, its metadata is signed and its packages are not.
        self._lay_out(f"libnvidia-container/stable/rpm/{_MACHINE}", nvidia.toolkit_packages(), "toolkit", signed=False)

    def _publish(self, news: News) -> None:
        name = self.distribution.name
        drivers = SYSTEMS[name].cuda(news)
        self._lay_out(name, SYSTEMS[name].system(news), "distribution")
        self._lay_out(self._cuda, drivers, "cuda-rpm", streams=rocky.streams(drivers) if name == "rocky" else "")
        self.serve(self._cuda, {"D42D0685.pub": self._cuda_key.public("asc")})
        if name == "rocky":
            self._lay_out("epel", rocky.epel(), "distribution")
        (_HOME / "news.json").write_text(json.dumps(asdict(news)))

    def _lay_out(self, place: str, packages: list[Rpm], key: str, *, signed: bool = True, streams: str = "") -> None:
        directory = _HOME / "www" / place
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(build(packages), directory)
        if streams:
            (directory / "modules.yaml").write_text(streams)
        steps = [
            f"cp -r {key} ~/.gnupg; cd {shlex.quote(f'www/{place}')}",
            *(["rpmsign --addsign -D '_gpg_name Test lab' *.rpm"] if signed else []),
            "createrepo_c --quiet --general-compress-type=gz .",
            "gpg --batch --armor --detach-sign repodata/repomd.xml",
            "gpg --batch --armor --export >repodata/repomd.xml.key",
        ]
        in_image(_HOME, "\n".join(steps))


def archive_of(distribution: str) -> Archive:
    return RpmArchive(distribution) if distribution in SYSTEMS else Archive(distribution)
