"""What of the collection's is on a host, and its removal. The contents of files stay on the host."""

from __future__ import annotations

import base64
import contextlib
import os
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from .._common import paths
from .._common.commands import must_run
from .._common.host import Host
from .._common.operations import Reply
from .._common.saved_files import put_files, read_files
from .._node.cdi_hooks import INSTALL_DIR, OPERATORS_HOOK
from .._packages.backends import backend_of
from .._packages.installed import is_driver_package
from .._packages.managers import manager_of
from .._packages.rpm.database import KEY
from .._packages.transaction import Transaction
from .._swap.leftovers import remove_dkms_leftovers
from .ledger import CDI_SPECS, begin_change, digest_of, end_change, read_ledger

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_PLACES = (
    *("modprobe.d", "modules-load.d", "default/grub.d", "dkms/framework.conf.d", "systemd/system", "systemd/system/*"),
    *("apt/sources.list.d", "apt/keyrings", "apt/preferences.d", "yum.repos.d", "zypp/repos.d"),
)
_HOOK = f"{INSTALL_DIR}/{OPERATORS_HOOK}"


@dataclass(frozen=True)
class Traces:
    has_state: bool = False
    # As in the ledger, less what is gone.
    driver_before: list[str] = field(default_factory=list)
    driver_is_as_before: bool = True
    toolkit_before: list[str] = field(default_factory=list)
    began_late: bool = False
    packages: list[str] = field(default_factory=list)
    holds: list[str] = field(default_factory=list)
    automatic: list[str] = field(default_factory=list)
    # Files that only we write.
    own_files: list[str] = field(default_factory=list)
    # Files that we have changed: those that are as we left them, and the others.
    restorable: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    # Of both, those that had no word of NVIDIA before.
    were_without_nvidia: list[str] = field(default_factory=list)


def read_traces(module: AnsibleModule, host: Host) -> Reply:
    ledger = read_ledger(module, host)
    inventory = backend_of(module, host).inventory() if manager_of(host) else None
    installed, held = (inventory.installed, inventory.held) if inventory else (set(), set())
    present = read_files(ledger.files)
    changed = {path: each for path, each in ledger.files.items() if present.get(path) != each["original"]}
    restorable = [path for path, each in changed.items() if _is_ours(path, each, present.get(path))]
    own = [file for place in _PLACES for file in host.glob(f"/etc/{place}/*gpufleet*")] + host.glob(
        "/var/log/gpufleet-*"
    )
    traces = Traces(
        has_state=host.exists(paths.STATE),
        driver_before=ledger.driver_before,
        driver_is_as_before=set(ledger.driver_before) <= installed,
        toolkit_before=ledger.toolkit_before,
        began_late=ledger.began_late,
        packages=[name for name in ledger.packages if name in installed],
        holds=[name for name in ledger.holds if name in held],
        automatic=[name for name in ledger.automatic if name in installed and name not in ledger.packages],
        own_files=own + [_HOOK] * ("gpufleet.nvidia" in (host.read(_HOOK) or "")[:200]),
        restorable=restorable,
        edited=[path for path in changed if path not in restorable],
        were_without_nvidia=[path for path, each in changed.items() if b"nvidia" not in _content(each["original"])],
    )
    return {"traces": asdict(traces)}


def restore_files(module: AnsibleModule, host: Host) -> None:
    """Also one that differs from its original only in blank space, as a list of locks does once ours are gone."""
    known = read_ledger(module, host).files
    present = read_files(known)
    put_files(
        module, {path: each["original"] for path, each in known.items() if _is_ours(path, each, present.get(path))}
    )


def remove_packages(
    module: AnsibleModule, host: Host, remove: list[str], unhold: list[str], automatic: list[str]
) -> None:
    backend, keys = backend_of(module, host), [name for name in remove if name.startswith(KEY)]
    begin_change(module, host)
    backend.apply(Transaction(unhold=unhold, automatic=automatic))
    if packages := [name for name in remove if name not in keys]:
        backend.apply(Transaction(remove=packages))
    if any(map(is_driver_package, packages)) and not any(map(is_driver_package, backend.inventory().installed)):
        remove_dkms_leftovers(host)
    if keys:
        must_run(host, ["rpm", "--erase", *keys])
    end_change(module, host)


def remove_files(module: AnsibleModule, host: Host, files: list[str], initramfs: list[str]) -> None:
    restore_files(module, host)
    for file in map(host.path, files):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(file)
        if file.endswith(("gpufleet.conf", OPERATORS_HOOK)):
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(file))
    if paths.KERNEL_PIN in files:
        must_run(host, ["update-grub"])
    must_run(host, initramfs)


def _is_ours(path: str, known: dict[str, Any], present: Any) -> bool:
    is_blank_apart = "link" not in (present or {}) and _content(present).split() == _content(known["original"]).split()
    # Each boot writes a CDI spec anew.
    return known["ours"] == digest_of(present) or path.startswith(CDI_SPECS) or (present is not None and is_blank_apart)


def _content(file: Any) -> bytes:
    return base64.b64decode(file.get("content", "")) if file else b""
