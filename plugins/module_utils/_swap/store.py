"""What a swap asks of a package manager."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._common.host import Host
from .._packages.apt.additions import NVIDIA_FILE, NVIDIA_PREFERENCES
from .._packages.apt.commit import follow_driver
from .._packages.managers import APT, manager_of
from . import debs
from .rpms import RpmStore
from .transaction import Transaction, mark

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


class DebStore:
    """RpmStore has the same methods. Packages are given as versions by name."""

    def __init__(self, module: AnsibleModule, host: Host) -> None:
        self._module, self._host = module, host
        self.transaction, self.mark = partial(Transaction, host), partial(mark, host)

    def survey(self, packages: Mapping[str, str], headers: str) -> tuple[list[str], list[str], bool]:
        """Those that could not be kept, those that came as dependencies, and whether the headers are offered."""
        host = self._host
        with debs.fresh_lists(host, {}) as scratch:
            lost = [f"{name}={at}" for name, at in packages.items() if not debs.can_keep(host, scratch, name, at)]
            headers_offered = debs.is_offered(scratch, headers)
        automatic = set(host.run(["apt-mark", "showauto"]).stdout.split())
        native = f":{host.run(['dpkg', '--print-architecture']).stdout.strip()}"
        return lost, [name for name in packages if name.removesuffix(native) in automatic], headers_offered

    def keep(
        self, old: Mapping[str, str], new: Mapping[str, str], sources: Mapping[str, Any], top: tuple[str, str]
    ) -> None:
        """Save the files of the installed packages and of their successors, in these two directories."""
        with debs.fresh_lists(self._host, sources) as scratch:
            debs.keep(self._host, scratch, old, top[0], installed=True)
            debs.keep(self._host, scratch, new, top[1], installed=False)

    def configuration(self, packages: Iterable[str]) -> list[str]:
        """The files that removing or replacing these may take along."""
        query = ["dpkg-query", "--show", r"--showformat=${Conffiles}\n"]
        listed = "\n".join(self._host.run([*query, name]).stdout for name in packages)
        return [*re.findall(r"(?m)^ (/.*?) [0-9a-f]{32}", listed), NVIDIA_FILE, NVIDIA_PREFERENCES]

    def adopt(self, sources: Mapping[str, Any]) -> None:
        """For an upgrade from these sources."""
        follow_driver(self._module, self._host, sources)


def store_of(module: AnsibleModule, host: Host) -> DebStore | RpmStore:
    return DebStore(module, host) if manager_of(host) == APT else RpmStore(module, host)
