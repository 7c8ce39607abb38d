"""The package steps of a migration, a rollback or an upgrade. Each can be asked for again, wherever it was cut off."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common import paths
from .._common.codes import migration as codes
from .._common.commands import must_run
from .._common.files import write_file
from .._common.host import Host
from .._driver.persistence_unit import restore_user
from .._node.toolkit import observe_toolkit
from .._packages.backends import backend_of
from .._packages.installed import is_driver_package, is_toolkit_package, observe_packages
from .._packages.kernel_holds import as_record, needs_held_kernel, recorded
from .._packages.transaction import PackageFiles, Transaction
from . import settings
from .leftovers import remove_dkms_leftovers
from .services import STOPPED

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_OLD, _NEW = f"{paths.ROLLBACK_DATA}/packages", f"{paths.ROLLBACK_DATA}/upgrade"
_UNINSTALLER = "/usr/bin/nvidia-uninstall"


def save(
    module: AnsibleModule,
    host: Host,
    *,
    record: str,
    packages: dict[str, str],
    upgrade: dict[str, str],
    sources: dict[str, Any],
    runtime: dict[str, str] | None,
    undoes_upgrade: bool,
    kernel_holds: Sequence[str],
) -> None:
    """The record is written last, and so says that the rollback data is whole."""
    if kernel_holds:
        _write(module, paths.KERNEL_HOLDS, as_record(kernel_holds))
    if undoes_upgrade:
        settings.adopt_edits(module, host)
    elif not host.exists(paths.MIGRATION):
        backend = backend_of(module, host)
        _remove([paths.UPGRADED])
        shutil.rmtree(paths.ROLLBACK_DATA, ignore_errors=True)
        os.makedirs(os.path.dirname(paths.ROLLBACK_DATA), mode=0o755, exist_ok=True)
        os.mkdir(paths.ROLLBACK_DATA, 0o700)
        old, new = PackageFiles(_OLD, packages), PackageFiles(_NEW, upgrade)
        backend.download(Transaction(files=new, sources=sources, keep_old=old))
        settings.save_settings(module, host, backend.configuration(packages), runtime)
        os.sync()
    _write(module, paths.MIGRATION, record)


def check_reinstall(module: AnsibleModule, host: Host, packages: dict[str, str], headers: list[str]) -> None:
    backend_of(module, host).simulate(_reinstallation(host, packages, headers))


def fetch(module: AnsibleModule, host: Host, packages: dict[str, str], headers: list[str]) -> None:
    backend_of(module, host).download(_reinstallation(host, packages, headers))


def remove_driver(module: AnsibleModule, host: Host, blacklist: str, initramfs: list[str]) -> None:
    _write(module, paths.NOUVEAU_BLACKLIST, blacklist)
    if host.exists(_UNINSTALLER):
        must_run(host, [_UNINSTALLER, "--silent"])
    backend_of(module, host).apply(Transaction(remove=_known(host, driver=True, toolkit=False)))
    remove_dkms_leftovers(host)
    _remove([*paths.OF_THE_DRIVER, *(spec.path for spec in observe_toolkit(host).cdi_specs)])
    must_run(host, initramfs)


def reinstall(
    module: AnsibleModule,
    host: Host,
    *,
    packages: dict[str, str],
    headers: list[str],
    hold: list[str],
    automatic: list[str],
    initramfs: list[str],
) -> None:
    unhold = [name for name in packages if name not in hold]
    transaction = replace(_reinstallation(host, packages, headers), unhold=unhold, hold=hold, automatic=automatic)
    backend_of(module, host).apply(transaction)
    restore_user(host)
    settings.restore_settings(module, host)
    must_run(host, initramfs)


def upgrade(
    module: AnsibleModule,
    host: Host,
    *,
    install: dict[str, str],
    remove: list[str],
    hold: list[str],
    automatic: list[str],
    sources: dict[str, Any],
) -> None:
    files = PackageFiles(_NEW, install)
    backend_of(module, host).apply(
        Transaction(files=files, remove=remove, sources=sources, hold=hold, automatic=automatic)
    )
    restore_user(host)


def remove_toolkit(module: AnsibleModule, host: Host, runtime: dict[str, str] | None) -> None:
    if runtime:
        settings.note_runtime(module, host, runtime)
    backend_of(module, host).apply(Transaction(remove=_known(host, driver=False, toolkit=True)))
    _remove([*paths.OF_THE_TOOLKIT, *(spec.path for spec in observe_toolkit(host).cdi_specs)])


def settle(module: AnsibleModule, host: Host, direction: str, record: str) -> None:
    """What was saved stays after a migration or an upgrade, for a rollback."""
    _remove([STOPPED])
    _settle_kernel_holds(module, host)
    if direction == "migrate":
        _write(module, paths.MIGRATION, record)
    elif direction == "upgrade":
        if host.exists(paths.MIGRATION):
            settings.note_upgraded(module, host)
            _write(module, paths.UPGRADED, record)
        _remove([paths.MIGRATION])
    else:
        _remove([paths.UPGRADED, paths.MIGRATION])
        shutil.rmtree(paths.ROLLBACK_DATA, ignore_errors=True)


def _settle_kernel_holds(module: AnsibleModule, host: Host) -> None:
    """They go with Ubuntu's prebuilt modules, and come back with them and their record."""
    if not host.exists(paths.KERNEL_HOLDS):
        return
    installed = [package.name for package in observe_packages(host) if package.installed]
    ours = [name for name in recorded(host.read(paths.KERNEL_HOLDS)) if name in installed]
    if needs_held_kernel(installed):
        backend_of(module, host).apply(Transaction(hold=ours))
    else:
        backend_of(module, host).apply(Transaction(unhold=ours))
        _remove([paths.KERNEL_HOLDS])


def _reinstallation(host: Host, packages: dict[str, str], headers: list[str]) -> Transaction:
    if not host.exists(paths.ROLLBACK_DATA):
        raise codes.WAY_BACK_MISSING.refusal(f"{paths.ROLLBACK_DATA} is gone.", "Restore it from a backup.")
    present = _known(host, driver=True, toolkit=True)
    return Transaction(install=headers, files=PackageFiles(_OLD, packages), remove=present)


def _known(host: Host, *, driver: bool, toolkit: bool) -> list[str]:
    return [
        package.qualified_name
        for package in observe_packages(host)
        if (driver and is_driver_package(package.name)) or (toolkit and is_toolkit_package(package.name))
    ]


def _write(module: AnsibleModule, path: str, text: str) -> None:
    write_file(module, path, text.encode(), backup=False)


def _remove(files: Iterable[str]) -> None:
    for file in files:
        Path(file).unlink(missing_ok=True)
