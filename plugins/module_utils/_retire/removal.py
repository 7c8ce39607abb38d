"""What of the collection's is on a host, and its removal. The contents of files stay on the host."""

from __future__ import annotations

import base64
import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Any

from .._common import paths
from .._common.commands import must_run
from .._common.host import Host
from .._common.operations import Reply
from .._common.saved_files import put_files, read_files
from .._node.cdi_hooks import INSTALL_DIR, OPERATORS_HOOK
from .._packages.apt import additions
from .._packages.apt.recovery import KEPT_LOG
from .._packages.backends import backend_of
from .._packages.installed import is_driver_package, is_module_package
from .._packages.managers import manager_of
from .._packages.rpm.database import KEY
from .._packages.rpm.repositories import OURS
from .._packages.transaction import Transaction
from .._runtimes.kubelet import observe_kubelet
from .._swap.leftovers import remove_dkms_leftovers
from .ledger import CDI_SPECS, OF_PACKAGES, begin_change, digest_of, end_change, read_ledger

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

# By name, since an administrator's own units and logs may have ours in theirs.
_OWN_FILES = (
    *(path for path in paths.OBSERVED if path.startswith("/etc/") and "gpufleet" in path),
    *(paths.KERNEL_PIN, KEPT_LOG, "/etc/modules-load.d/gpufleet-fabric.conf"),
    *("/etc/dkms/framework.conf.d/gpufleet.conf", "/etc/systemd/system/*.service.d/gpufleet-patch.conf"),
    *(additions.NON_FREE_FILE, additions.NVIDIA_FILE, additions.TOOLKIT_FILE, additions.NVIDIA_PREFERENCES),
    *(f"{key}.{ending}" for key in (additions.NVIDIA_KEY, additions.TOOLKIT_KEY) for ending in ("asc", "gpg")),
    *(f"/etc/{directory}/{name}.repo" for directory in ("yum.repos.d", "zypp/repos.d") for name in OURS),
)
_CRI_OFF = re.compile(rb"(?m)^\s*disabled_plugins\s*=[^\]#]*\bcri\b")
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
    # Those in which we have turned CRI on, for a kubelet that still needs it.
    keep_cri: list[str] = field(default_factory=list)


def read_traces(module: AnsibleModule, host: Host) -> Reply:
    ledger = read_ledger(module, host)
    inventory = backend_of(module, host).inventory() if manager_of(host) else None
    installed, held = (inventory.installed, inventory.held) if inventory else (set(), set())
    present = read_files(ledger.files)
    changed = {path: each for path, each in ledger.files.items() if present.get(path) != each["original"]}
    keep_cri = [path for path, each in changed.items() if _keeps_cri(host, each, present.get(path))]
    restorable = [
        path for path, each in changed.items() if path not in keep_cri and _is_ours(path, each, present.get(path))
    ]
    own = [file for pattern in _OWN_FILES for backup in ("", ".*~") for file in host.glob(pattern + backup)]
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
        edited=[path for path in changed if path not in (*restorable, *keep_cri)],
        keep_cri=keep_cri,
        were_without_nvidia=[path for path, each in changed.items() if b"nvidia" not in _content(each["original"])],
    )
    return {"traces": asdict(traces)}


def restore_files(module: AnsibleModule, host: Host, but: Sequence[str] = ()) -> None:
    """Also one that differs from its original only in blank space, as a list of locks does once ours are gone."""
    known = read_ledger(module, host).files
    present = read_files(known)
    originals = {
        path: each["original"]
        for path, each in known.items()
        if _is_ours(path, each, present.get(path)) and not _keeps_cri(host, each, present.get(path))
    }
    put_files(
        module, {path: file for path, file in originals.items() if not any(fnmatch(path, host.path(x)) for x in but)}
    )


def remove_packages(
    module: AnsibleModule, host: Host, remove: list[str], unhold: list[str], automatic: list[str]
) -> None:
    backend, keys = backend_of(module, host), [name for name in remove if name.startswith(KEY)]
    # The runtime's config first, so that it never names a program that is gone.
    restore_files(module, host, but=OF_PACKAGES)
    begin_change(module, host)
    backend.apply(Transaction(unhold=unhold, automatic=automatic))
    if packages := [name for name in remove if name not in keys]:
        backend.apply(Transaction(remove=packages))
    if any(map(is_module_package, packages)) and not any(map(is_driver_package, backend.inventory().installed)):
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
    must_run(host, initramfs)


def _is_ours(path: str, known: dict[str, Any], present: Any) -> bool:
    # Each boot writes a CDI spec anew.
    return (
        known["ours"] == digest_of(present) or path.startswith(CDI_SPECS) or _is_blank_apart(known["original"], present)
    )


def _is_blank_apart(original: Any, present: Any) -> bool:
    if "content" not in (present or {}) or _content(present).split() != _content(original).split():
        return False
    return original is None or all(original.get(key) == present[key] for key in ("mode", "owner"))


def _keeps_cri(host: Host, known: dict[str, Any], present: Any) -> bool:
    """Docker's config turns it off, and the kubelet would not come back from the reboot."""
    is_turned_on = _CRI_OFF.search(_content(known["original"])) and present and not _CRI_OFF.search(_content(present))
    return bool(is_turned_on) and observe_kubelet(host, embedded_running=False).cluster_member


def _content(file: Any) -> bytes:
    return base64.b64decode(file.get("content", "")) if file else b""
