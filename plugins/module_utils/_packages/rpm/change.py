"""The parts of a transaction with dnf or zypper: removals, locks, and files that can be taken back."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..._common.codes import packages as codes
from ..._common.edit_lock import editing
from ..._common.files import remove_file, write_file
from ..._common.findings import Refusal
from ..._common.host import Completed, Host
from ..installed import is_driver_package
from ..managers import DNF
from .database import Rpm, installed_rpms, split_request
from .dnf import STREAM_FILE
from .locks import VERSIONLOCK_PLUGIN, locks_of
from .scratch import tool_of

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


class Packages:
    def __init__(self, module: AnsibleModule, host: Host) -> None:
        self._module, self._host, self.tool = module, host, tool_of(host)

    def remove(self, names: Collection[str]) -> None:
        """A lock that outlived its package would keep every other version out."""
        if present := sorted({rpm.qualified_name for rpm in self.installed(names)}):
            with self.changed_files(self.lifted(present)):
                self.must(self.tool.carry_out("remove", present))

    def finish_killed(self, requests: Collection[str]) -> None:
        """A transaction that was killed leaves both versions in rpm's database. The newer is then installed again."""
        found = installed_rpms(self._host)
        counts = Counter(rpm.qualified_name for rpm in found)
        arrived = (rpm for rpm in found if f"{rpm.qualified_name}={rpm.version}" in requests)
        if twins := [rpm.label for rpm in arrived if counts[rpm.qualified_name] > 1]:
            self.must(self._host.run(["rpm", "--erase", "--justdb", "--nodeps", "--noscripts", *twins]))

    def reset_stream(self) -> None:
        if not any(is_driver_package(rpm.name) for rpm in installed_rpms(self._host)):
            self.write({STREAM_FILE: None})

    def hold(self, names: Collection[str]) -> None:
        if self.tool.name == DNF and not self.installed([VERSIONLOCK_PLUGIN]):
            self.must(self.tool.carry_out("install", [VERSIONLOCK_PLUGIN]))
        with editing([locks_of(self._host).path]):
            locks = locks_of(self._host)
            self.write({locks.path: locks.holding(self.installed(names))})

    def unhold(self, names: Collection[str]) -> None:
        if (found := locks_of(self._host)).text:
            with editing([found.path]):
                self.write({found.path: locks_of(self._host).without([split_request(name)[0] for name in names])})

    def lifted(self, names: Collection[str]) -> dict[str, str | None]:
        """As with apt, a package that changes loses its lock. An administrator's lock on an absent one stays."""
        locks = locks_of(self._host)
        return {locks.path: locks.without([rpm.base_name for rpm in self.installed(names)])} if locks.text else {}

    @contextlib.contextmanager
    def changed_files(self, files: Mapping[str, str | None], *, lasting: bool = True) -> Iterator[None]:
        """The old files come back after a failure, and in any case unless the change is `lasting`."""
        before = {path: self._host.read(path) for path in files}
        self.write(files)
        try:
            yield
        except Refusal:
            self.write(before)
            raise
        if not lasting:
            self.write(before)

    def write(self, files: Mapping[str, str | None]) -> None:
        for path, text in files.items():
            if text is None and os.path.exists(path):
                remove_file(path)
            elif text is not None and text != self._host.read(path):
                write_file(self._module, path, text.encode(), backup=False)

    def trust(self, keys: Sequence[str]) -> None:
        for error in filter(None, map(self.tool.trust, keys)):
            raise codes.PACKAGE_INSTALL_FAILED.refusal(error, "Fix that, and run again.")

    def installed(self, names: Collection[str]) -> list[Rpm]:
        return [rpm for rpm in installed_rpms(self._host) if rpm.qualified_name in names]

    def must(self, done: Completed) -> None:
        if not done.ok:
            raise codes.PACKAGE_INSTALL_FAILED.refusal(self.tool.complaints(done), "Fix that, and run again.")
