"""What every package manager is asked. Nothing else changes a node's packages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from .._common.findings import Finding
from .._common.host import Host
from .preview import Preview, Question
from .transaction import Transaction

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

# As Ansible shows them with --diff.
Diffs = list[dict[str, str]]


class Availability(NamedTuple):
    # Installed packages that can be neither downloaded nor saved, as name=version.
    irreplaceable: list[str]
    # Those that came only as dependencies.
    automatic: list[str]
    headers_offered: bool
    # What `download` installs first, in order to save the others.
    tool: str | None = None


class Inventory(NamedTuple):
    """Every package of the node, by name."""

    installed: set[str]
    held: set[str]
    # Only apt tells without delay.
    automatic: set[str]


class Backend(ABC):
    def __init__(self, module: AnsibleModule, host: Host) -> None:
        self._module, self._host = module, host

    @abstractmethod
    def inventory(self) -> Inventory:
        """On an RPM system, each key that rpm trusts is a package too."""

    @abstractmethod
    def preview(self, question: Question) -> Preview:
        """Asked in a scratch copy, so that the node does not change."""

    @abstractmethod
    def availability(self, packages: Mapping[str, str], headers: str) -> Availability:
        """For installed packages, as versions by name."""

    @abstractmethod
    def configuration(self, packages: Iterable[str]) -> list[str]:
        """The files that removing or replacing these may take along."""

    @abstractmethod
    def simulate(self, transaction: Transaction) -> None:
        """Refuses a replacement that would fail, or remove anything that it does not name."""

    @abstractmethod
    def download(self, transaction: Transaction) -> None:
        """Do what needs the network and disturbs no workload."""

    @abstractmethod
    def apply(self, transaction: Transaction) -> Diffs:
        """Returns the changes to the sources. In check mode it only tries those."""

    @abstractmethod
    def recover(self, transaction: Transaction, fault: Finding, output: str = "") -> Finding:
        """Leave the package manager usable after `apply` has failed, and say what is left."""
