"""The real apt's answers about invented packages. It only simulates, inside an invented machine's directory."""

import shutil
import tempfile

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.preview import preview
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.scratch import ScratchApt

from tests.lab.apt.package import Package
from tests.lab.layout import ARCHITECTURE

from .planning import Archive

needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="apt is not installed")
_CONFIG = """\
Dir "{0}/";
Dir::State::status "{0}/var/lib/dpkg/status";
APT::Architectures {{ "{1}"; }};
APT::Sandbox::User "root";
"""


class _AptHost(Host):
    def __init__(self, root: str, listing: str) -> None:
        super().__init__(root)
        self._listing = listing

    def run(self, argv, timeout=60, env=None) -> Completed:
        if argv[0] == "ubuntu-drivers":
            return Completed(0, self._listing)
        return super().run(argv, timeout, {"APT_CONFIG": self.path("/apt.conf")})


class RealApt(Archive):
    """All packages are in one source that the node already has, so none is ever added or downloaded."""

    def __init__(self, machine, offered: list[Package]) -> None:
        super().__init__(machine)
        self.offered = offered
        self._installed: dict[str, Package] = {}
        machine.write("/apt.conf", _CONFIG.format(machine.path(""), ARCHITECTURE))
        machine.write("/etc/apt/sources.list", f"deb [trusted=yes] copy:{machine.path('/repository')} ./\n")

    def install(self, *requests: str) -> None:
        """With their dependencies, as the node's past."""
        (simulation,) = self.packages([["install", *requests]]).simulations
        assert not simulation.error
        for change in simulation.changes:
            package = next(
                each for each in self.offered if (each.name, each.version) == (change.name, change.new_version)
            )
            self._installed[package.name] = package
            self.machine.add_package(package.name, package.version, depends=", ".join(package.depends))

    def packages(self, transactions=(), versions_of=(), without=(), nvidia_version=None, **question):
        self.asked += 1
        index = (f"{each.control()}Filename: ./{each.name}.deb\nSize: 1\n" for each in self.offered)
        status = (f"{each.control()}Status: install ok installed\n" for each in self._installed.values())
        self.machine.write("/repository/Packages", "\n".join(index))
        self.machine.write("/var/lib/dpkg/status", "\n".join(status))
        with tempfile.TemporaryDirectory() as directory:
            scratch = ScratchApt(_AptHost(self.machine.path(""), self.listing), directory)
            scratch.pretend(without, question.get("unheld", ()))
            scratch.prepare()
            if nvidia_version:
                scratch.prefer_release(nvidia_version)
            listing = question.get("ubuntu_drivers", False)
            return preview(scratch, transactions, versions_of, ubuntu_drivers=listing, nvidia_only=False)
