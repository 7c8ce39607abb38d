"""What `patch` asks of a host. Each step can be asked for again, wherever it was cut off."""

from __future__ import annotations

import os
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common import paths
from .._common.host import Host
from .._common.operations import Reply
from .._driver.persistence_unit import restore_user
from .._driver.versions import Module, module_on_disk
from .._node.kernel import installed_kernels, observe_kernel
from .._packages.backends import backend_of
from .._packages.transaction import PackageFiles, Transaction
from . import boot_loader
from .boot_loader import BootLoader
from .modules import OtherModule, lacking_modules, observe_other_modules
from .updaters import let_updaters_back

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_OLD, _NEW = f"{paths.PATCH_DATA}/old", f"{paths.PATCH_DATA}/new"
_REBOOT_MARKERS = ("/run/reboot-required", "/run/reboot-needed")


@dataclass(frozen=True)
class Startup:
    """How the node boots, beyond its facts."""

    loader: BootLoader = field(default_factory=BootLoader)
    kernels: list[str] = field(default_factory=list)
    other_modules: list[OtherModule] = field(default_factory=list)
    # Whether a package has asked for a reboot.
    reboot_requested: bool = False
    # Whether the running kernel has them.
    has_headers: bool = True


@dataclass(frozen=True)
class KernelContents:
    driver: Module | None
    lacking: list[str]
    has_initramfs: bool


def read_startup(_module: AnsibleModule, host: Host) -> Reply:
    running = observe_kernel(host).running
    startup = Startup(
        boot_loader.observe_boot_loader(host, running),
        installed_kernels(host),
        observe_other_modules(host, running),
        any(map(host.exists, _REBOOT_MARKERS)),
        host.exists(f"/lib/modules/{running}/build"),
    )
    return {"startup": asdict(startup)}


def read_kernel(_module: AnsibleModule, host: Host, release: str, modules: list[str]) -> Reply:
    has_initramfs = any(map(host.size, host.glob(f"/boot/init*-{release}") + host.glob(f"/boot/init*-{release}.img")))
    contents = KernelContents(module_on_disk(host, release), lacking_modules(host, release, modules), has_initramfs)
    return {"contents": asdict(contents)}


def save_patch(
    module: AnsibleModule,
    host: Host,
    *,
    old: dict[str, str],
    new: dict[str, str],
    sources: dict[str, Any],
    updates: list[str],
) -> None:
    backend = backend_of(module, host)
    shutil.rmtree(host.path(paths.PATCH_DATA), ignore_errors=True)
    os.makedirs(os.path.dirname(host.path(paths.PATCH_DATA)), mode=0o755, exist_ok=True)
    os.mkdir(host.path(paths.PATCH_DATA), 0o700)
    if old or new:
        backend.download(Transaction(files=PackageFiles(_NEW, new), sources=sources, keep_old=PackageFiles(_OLD, old)))
    if updates:
        backend.download(Transaction(install=updates, is_update=True))
    os.sync()


def update(
    module: AnsibleModule, host: Host, *, packages: list[str], hold: list[str], automatic: list[str], build: str | None
) -> None:
    transaction = Transaction(install=packages, is_update=True, hold=hold, automatic=automatic, build=build)
    backend_of(module, host).apply(transaction)


def update_driver(module: AnsibleModule, host: Host, install: dict[str, str], **rest: Any) -> None:
    backend_of(module, host).apply(Transaction(files=PackageFiles(_NEW, install), **rest))
    restore_user(host)


def undo_patch(module: AnsibleModule, host: Host, install: dict[str, str], **rest: Any) -> None:
    backend_of(module, host).apply(Transaction(files=PackageFiles(_OLD, install), **rest))
    restore_user(host)


def choose_kernel(
    module: AnsibleModule, host: Host, *, loader: dict[str, Any], default: str, once: str | None, lasting: bool
) -> None:
    found = BootLoader(**loader)
    (boot_loader.make_default if lasting else boot_loader.pin)(module, host, found, default)
    if once:
        boot_loader.boot_once(host, found, once)


def end_patch(_module: AnsibleModule, host: Host) -> None:
    let_updaters_back(host)
    Path(host.path(paths.PATCH)).unlink(missing_ok=True)
    shutil.rmtree(host.path(paths.PATCH_DATA), ignore_errors=True)
