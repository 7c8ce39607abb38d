"""rpm's packages, under the names and versions that the planner uses."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._common.host import Host

# rpm and `dnf repoquery` both read this.
FORMAT = r"%{name} %{epoch} %{version}-%{release} %{arch}\n"
# Checking each header's signature takes most of a query's time.
QUERY = ("--query", "--nodigest", "--nosignature", f"--queryformat={FORMAT}")
# Amazon Linux puts the series in the name, as in kernel6.12.
KERNEL = r"kernel(\d+\.\d+)?(-(64k|rt|debug))*"
_PER_KERNEL = re.compile(rf"{KERNEL}(-core|-devel|-devel-matched|-modules[a-z-]*)?-\d+\..*")
# How the name of a key that rpm trusts begins.
KEY = "gpg-pubkey-"
_MULTILIB = "i686"


class Rpm(NamedTuple):
    base_name: str
    epoch: str
    # With its release and without its epoch, which dnf does not need to find it.
    version: str
    architecture: str

    @property
    def name(self) -> str:
        """Kernels are installed side by side, so each is named with its version. dnf takes that name too."""
        versioned = f"{self.base_name}-{self.version}"
        return versioned if _PER_KERNEL.fullmatch(versioned) else self.base_name

    @property
    def qualified_name(self) -> str:
        return f"{self.name}:{_MULTILIB}" if self.architecture == _MULTILIB else self.name

    @property
    def label(self) -> str:
        """What rpm's own commands take."""
        return f"{self.base_name}-{self.version}.{self.architecture}"


def installed_rpms(host: Host, patterns: Sequence[str] = (), root: str = "/") -> list[Rpm]:
    return parse_rpms(host.run(["rpm", f"--root={root}", *QUERY, "--all", *patterns]).stdout)


def parse_rpms(listing: str) -> list[Rpm]:
    """Oldest first."""
    rows = re.findall(r"(?m)^(\S+) (\d+|\(none\)) (\S+) (\w+)$", listing)
    rpms = (Rpm(name, epoch if epoch.isdigit() else "0", *rest) for name, epoch, *rest in rows)
    return sorted(rpms, key=lambda rpm: (int(rpm.epoch), version_order(rpm.version), rpm.base_name))


def version_order(version: str) -> list[list[tuple[int, int, str]]]:
    """As rpm compares: a tilde comes before the end of a version, that before letters, and those before numbers."""
    return [
        [
            (0, 0, "") if part == "~" else (3, int(part), "") if part.isdigit() else (2, 0, part)
            for part in re.findall(r"~|\d+|[a-zA-Z]+", half)
        ]
        + [(1, 0, "")]
        for half in version.split("-")
    ]


def split_request(request: str) -> tuple[str, str, str]:
    """The name, architecture and version of name[:architecture][=version]."""
    qualified_name, __, version = request.partition("=")
    name, __, architecture = qualified_name.partition(":")
    return name, architecture, version.rpartition(":")[2]
