"""Change the node's packages, locks, stream and repositories."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._common.codes import packages as codes
from ..._common.edit_lock import editing
from ..._common.files import remove_file, write_file
from ..._common.findings import Refusal
from ..._common.host import Completed, Host
from ..._node.kernel import observe_kernel
from ..installed import is_driver_package, is_headers_package
from ..managers import DNF
from .building import build_modules
from .database import Rpm, installed_rpms, split_request
from .dnf import STREAM_FILE
from .locks import VERSIONLOCK_PLUGIN, locks_of
from .scratch import EPEL_RELEASE, scratch_copy, tool_of

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


class Packages:
    def __init__(self, module: AnsibleModule, host: Host) -> None:
        self._module, self._host, self.tool = module, host, tool_of(host)

    def additions(self, sources: Mapping[str, Any]) -> tuple[dict[str, str | None], list[str]]:
        """The files and keys that these sources need, which have worked in a scratch copy."""
        with scratch_copy(self._host) as scratch:
            scratch.prepare(sources)
        return scratch.additions, scratch.keys

    def install(
        self,
        packages: Sequence[str],
        files: Mapping[str, str | None],
        keys: Sequence[str],
        undo: Collection[str],
        *,
        epel: bool,
    ) -> None:
        """If it fails, the packages in `undo` go again and the files come back."""
        with self.changed_files(files), self.unlocked([split_request(request)[0] for request in packages]):
            self.trust(keys)
            if epel:
                self.must(self.tool.carry_out("install", [EPEL_RELEASE]))
            try:
                self.must(self.tool.carry_out("install", packages))
                if any("dkms" in name or is_headers_package(name) for name in packages):
                    kernel = observe_kernel(self._host)
                    build_modules(self._host, (kernel.running, kernel.next_boot))
            except Refusal as refusal:
                fault = refusal.findings[0]
                raise Refusal(replace(fault, message=f"{fault.message} {self._undo(undo)}".strip())) from refusal

    def remove(self, names: Collection[str]) -> None:
        """A lock that outlived its package would keep every other version out."""
        if present := sorted({rpm.qualified_name for rpm in self.installed(names)}):
            with self.unlocked(present):
                self.must(self.tool.carry_out("remove", present))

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

    @contextlib.contextmanager
    def unlocked(self, names: Collection[str]) -> Iterator[None]:
        """As with apt, a package that changes loses its lock. An administrator's lock on an absent one stays."""
        locks = locks_of(self._host)
        lifted = locks.without([rpm.base_name for rpm in self.installed(names)])
        with self.changed_files({locks.path: lifted} if locks.text else {}):
            yield

    @contextlib.contextmanager
    def changed_files(self, files: Mapping[str, str | None]) -> Iterator[None]:
        before = {path: self._host.read(path) for path in files}
        self.write(files)
        try:
            yield
        except Refusal:
            self.write(before)
            raise

    def write(self, files: Mapping[str, str | None]) -> None:
        for path, text in files.items():
            if text is None and os.path.exists(path):
                remove_file(path)
            elif text is not None and text != self._host.read(path):
                write_file(self._module, path, text.encode(), backup=False)

    def trust(self, keys: Sequence[str]) -> None:
        for error in filter(None, map(self.tool.trust, keys)):
            raise codes.PACKAGE_INSTALL_FAILED.refusal(error, "Mend that and run again.")

    def installed(self, names: Collection[str]) -> list[Rpm]:
        return [rpm for rpm in installed_rpms(self._host) if rpm.qualified_name in names]

    def must(self, done: Completed) -> None:
        if not done.ok:
            raise codes.PACKAGE_INSTALL_FAILED.refusal(self.tool.complaints(done), "Mend that and run again.")

    def _undo(self, added: Collection[str]) -> str:
        """Unlike dnf and zypper, rpm never takes other packages along. DKMS needs the headers, so they stay."""
        labels = [rpm.label for rpm in self.installed(added) if not is_headers_package(rpm.name)]
        if not labels:
            return ""
        erased = self._host.run(["rpm", "--erase", *labels], timeout=900)
        return "NVIDIA's packages are removed again." if erased.ok else f"{', '.join(labels)} stay installed."
