"""The work of module private_driver_swap. Each part can be asked for again, wherever it was cut off."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common import paths
from .._common.codes import migration as codes
from .._common.commands import failure
from .._common.files import write_file
from .._common.findings import Refusal
from .._common.host import Host
from .._node.cdi import CREATE_UVM, UVM
from .._node.toolkit import observe_toolkit
from .._packages.installed import observe_packages
from .._packages.kernel_holds import as_record, needs_held_kernel, recorded
from . import settings
from .holders import loose_work, sort_holders
from .leftovers import remove_dkms_leftovers
from .store import store_of
from .survey import survey_host
from .transaction import Transaction, known_packages

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

    from .rpms import RpmTransaction

_OLD, _NEW = f"{paths.WAY_BACK}/packages", f"{paths.WAY_BACK}/upgrade"
_STOPPED = f"{paths.WAY_BACK}/stopped-services"
_LOCK = "/run/lock/gpufleet-swap"
_UNINSTALLER = "/usr/bin/nvidia-uninstall"


class Swap:
    def __init__(self, module: AnsibleModule, host: Host) -> None:
        self._module, self._host, self._store = module, host, store_of(module, host)

    def run(self, part: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if part == "survey":
            return {"changed": False, "survey": asdict(survey_host(self._host, self._store, **arguments))}
        if part == "check_reinstall":
            self._reinstallation(**arguments).check()
            return {"changed": False}
        work: Callable[..., dict[str, Any] | None] = getattr(self, part)
        # A killed job's module runs on without it.
        with open(_LOCK, "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            started = time.monotonic()
            answer = work(**arguments) or {}
        return {"changed": True, "waited": time.monotonic() - started, **answer}

    def save(
        self,
        record: str,
        packages: dict[str, str],
        upgrade: dict[str, str],
        sources: dict[str, Any],
        runtime: dict[str, str] | None = None,
        undoes_upgrade: bool = False,
        kernel_holds: Sequence[str] = (),
    ) -> None:
        """The record is written last, and so says that the way back is whole."""
        if kernel_holds:
            self._write(paths.KERNEL_HOLDS, as_record(kernel_holds))
        if undoes_upgrade:
            settings.adopt_edits(self._module, self._host)
        elif not self._host.exists(paths.MIGRATION):
            _remove([paths.UPGRADED])
            shutil.rmtree(paths.WAY_BACK, ignore_errors=True)
            os.makedirs(os.path.dirname(paths.WAY_BACK), mode=0o755, exist_ok=True)
            os.mkdir(paths.WAY_BACK, 0o700)
            self._store.keep(packages, upgrade, sources, (_OLD, _NEW))
            settings.save_settings(self._module, self._host, self._store.configuration(packages), runtime)
            os.sync()
        self._write(paths.MIGRATION, record)

    def fetch(self, packages: dict[str, str], headers: list[str]) -> None:
        self._reinstallation(packages, headers).fetch()

    def stop_holders(self, force: bool) -> dict[str, Any]:
        holders = sort_holders(self._host)
        if holders.loose and not force:
            raise Refusal(loose_work(holders.loose))
        self._write(_STOPPED, json.dumps(sorted({*self._stopped(), *holders.services})))
        if holders.services:
            self._host.run(["systemctl", "stop", "--", *holders.services], timeout=300)
        return {"holders": asdict(holders)}

    def start_holders(self) -> None:
        if services := self._stopped():
            self._must(["systemctl", "start", "--", *services])
        _remove([_STOPPED])

    def purge(self, blacklist: str, initramfs: list[str]) -> None:
        self._write(paths.NOUVEAU_BLACKLIST, blacklist)
        if self._host.exists(_UNINSTALLER):
            self._must([_UNINSTALLER, "--silent"])
        self._store.transaction(remove=known_packages(self._host, driver=True, toolkit=False)).carry_out()
        remove_dkms_leftovers(self._host)
        _remove([*paths.OF_THE_DRIVER, *(spec.path for spec in observe_toolkit(self._host).cdi_specs)])
        self._must(initramfs)

    def reinstall(
        self, packages: dict[str, str], headers: list[str], marks: dict[str, list[str]], initramfs: list[str]
    ) -> None:
        self._reinstallation(packages, headers).carry_out()
        self._store.mark(**marks)
        settings.restore_settings(self._module, self._host)
        self._must(initramfs)

    def upgrade(
        self, install: dict[str, str], remove: list[str], marks: dict[str, list[str]], sources: dict[str, Any]
    ) -> None:
        self._store.adopt(sources)
        self._store.transaction(remove=remove, install=install, directory=_NEW).carry_out()
        self._store.mark(**marks)

    def remove_toolkit(self, runtime: dict[str, str] | None = None) -> None:
        if runtime:
            settings.note_runtime(self._module, self._host, runtime)
        self._store.transaction(remove=known_packages(self._host, driver=False, toolkit=True)).carry_out()
        _remove([*paths.OF_THE_TOOLKIT, *(spec.path for spec in observe_toolkit(self._host).cdi_specs)])

    def restore_runtime(self, runtime: dict[str, str] | None = None) -> dict[str, Any]:
        return {"restored": settings.restore_runtime(self._module, self._host, runtime)}

    def generate_cdi(self, specs: list[str]) -> None:
        if not self._host.exists(UVM):
            for argv in CREATE_UVM:
                self._must(argv)
        for spec in specs:
            self._must(["nvidia-ctk", "cdi", "generate", f"--output={spec}"])

    def settle(self, direction: str, record: str) -> None:
        """What was saved stays after a migration or an upgrade, for a rollback."""
        _remove([_STOPPED])
        self._settle_kernel_holds()
        if direction == "migrate":
            self._write(paths.MIGRATION, record)
        elif direction == "upgrade":
            if self._host.exists(paths.MIGRATION):
                settings.note_upgraded(self._module, self._host)
                self._write(paths.UPGRADED, record)
            _remove([paths.MIGRATION])
        else:
            _remove([paths.UPGRADED, paths.MIGRATION])
            shutil.rmtree(paths.WAY_BACK, ignore_errors=True)

    def _settle_kernel_holds(self) -> None:
        """They go with Ubuntu's prebuilt modules, and come back with them and their record."""
        if not self._host.exists(paths.KERNEL_HOLDS):
            return
        installed = [package.name for package in observe_packages(self._host) if package.installed]
        ours = [name for name in recorded(self._host.read(paths.KERNEL_HOLDS)) if name in installed]
        if needs_held_kernel(installed):
            self._store.mark(hold=ours)
        else:
            self._store.mark(unhold=ours)
            _remove([paths.KERNEL_HOLDS])

    def _reinstallation(self, packages: dict[str, str], headers: list[str]) -> Transaction | RpmTransaction:
        if not self._host.exists(paths.WAY_BACK):
            raise codes.WAY_BACK_MISSING.refusal(f"{paths.WAY_BACK} is gone.", "Restore it from a backup.")
        present = known_packages(self._host, driver=True, toolkit=True)
        return self._store.transaction(remove=present, install=packages, directory=_OLD, also=headers)

    def _stopped(self) -> list[str]:
        return list(json.loads(self._host.read(_STOPPED) or "[]"))

    def _write(self, path: str, text: str) -> None:
        write_file(self._module, path, text.encode(), backup=False)

    def _must(self, argv: Sequence[str]) -> None:
        if argv and not (done := self._host.run(argv, timeout=1800)).ok:
            raise failure(argv, done)


def _remove(files: Iterable[str]) -> None:
    for file in files:
        Path(file).unlink(missing_ok=True)
