"""The host's record of what the collection has added to it, and of what it has replaced."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any

from .._common.files import write_file
from .._common.host import Host
from .._common.operations import Reply
from .._common.paths import ORIGIN, PERSISTENCE_LINK
from .._common.records import read_record
from .._common.saved_files import Files, read_files
from .._node.toolkit import CONFIG
from .._packages.apt import additions
from .._packages.backend import Inventory
from .._packages.backends import backend_of
from .._packages.installed import is_any_kernel, is_driver_package, is_module_package, is_toolkit_package
from .._packages.managers import manager_of
from .._packages.rpm.dnf import STREAM_FILE
from .._packages.rpm.locks import ZypperLocks
from .._packages.rpm.repositories import DRIVER, TOOLKIT

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

FORMAT_VERSION = 1
CDI_SPECS = "/etc/cdi/"
OF_PACKAGES = (
    f"{CDI_SPECS}nvidia*",
    # The toolkit's package has its script write this, and leaves it at a purge.
    CONFIG,
    PERSISTENCE_LINK,
    STREAM_FILE,
    ZypperLocks.path,
    "/etc/dnf/plugins/versionlock.list",
)
_OF_RKE2 = (
    *(f"/etc/{directory}/rke2-*" for directory in ("default", "sysconfig", "systemd/system", "systemd/system/*.d")),
    "/etc/systemd/system/rke2-*.d/*",
    *(f"{top}/lib/systemd/system/rke2-*.env*" for top in ("/usr/local", "/usr", "/opt/rke2")),
)
_KERNELS_MODULES = re.compile(r"linux-modules-(extra-)?\d|kernel-(\w+-)?modules|kernel-\w+-(extra|optional)")
# A source of ours is written only in order to install from it.
_PROOF_OF_DRIVER = (
    additions.NON_FREE_FILE,
    additions.NVIDIA_FILE,
    f"/etc/*/{DRIVER}.repo",
    f"/etc/zypp/*/{DRIVER}.repo",
)
_PROOF_OF_TOOLKIT = (additions.TOOLKIT_FILE, f"/etc/*/{TOOLKIT}.repo", f"/etc/zypp/*/{TOOLKIT}.repo")


@dataclass
class Ledger:
    # The packages of a driver and of a toolkit that were there first.
    driver_before: list[str]
    toolkit_before: list[str]
    # Whether the node had packages of ours before it had this record.
    began_late: bool
    packages: list[str] = field(default_factory=list)
    holds: list[str] = field(default_factory=list)
    # Those that were dependencies until we asked for them.
    automatic: list[str] = field(default_factory=list)
    # By path: `original`, and `ours`, the digest of what we left. That is None once somebody else has changed it.
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The node as it was when a change began that has not been noted yet.
    pending: dict[str, Any] | None = None


def read_ledger(module: AnsibleModule, host: Host) -> Ledger:
    """With all that a killed run has changed."""
    inventory = _inventory(module, host)
    ledger = _stored(host) or _first(host, inventory)
    _note_changes(host, ledger, inventory, is_late=True)
    return ledger


def begin_change(
    module: AnsibleModule, host: Host, paths: Iterable[str] = (), *, of_runtime: bool = False, replaces: bool = False
) -> None:
    """`paths` are about to be edited. Their backups lie beside them. A change that `replaces` a driver adds none."""
    inventory = _inventory(module, host)
    ledger = _stored(host) or _first(host, inventory)
    _note_changes(host, ledger, inventory, is_late=True)
    edited = [f"{name}*" for path in paths for name in dict.fromkeys((path, host.realpath(path)))]
    patterns = [*edited, *_OF_RKE2, f"{CONFIG}*"] if of_runtime else list(OF_PACKAGES)
    listed = {name: sorted(names) for name, names in inventory._asdict().items()}
    ledger.pending = {**listed, "patterns": patterns, "files": _matching(host, patterns), "replaces": replaces}
    _store(module, host, ledger)


def end_change(module: AnsibleModule, host: Host) -> None:
    if (ledger := _stored(host)) and ledger.pending:
        _note_changes(host, ledger, _inventory(module, host), is_late=False)
        _store(module, host, ledger)


def noted(work: Callable[..., Reply | None], *, replaces: bool = False) -> Callable[..., Reply | None]:
    return partial(_noting, replaces, work)


def _noting(
    replaces: bool, work: Callable[..., Reply | None], module: AnsibleModule, host: Host, /, **arguments: Any
) -> Reply | None:
    if module.check_mode:
        return work(module, host, **arguments)
    begin_change(module, host, replaces=replaces)
    try:
        return work(module, host, **arguments)
    finally:
        end_change(module, host)


def digest_of(file: Any) -> str:
    return hashlib.sha256(json.dumps(file, sort_keys=True).encode()).hexdigest()


def _first(host: Host, inventory: Inventory) -> Ledger:
    our_driver, our_toolkit = (any(map(host.glob, proof)) for proof in (_PROOF_OF_DRIVER, _PROOF_OF_TOOLKIT))
    driver, toolkit = (sorted(filter(kind, inventory.installed)) for kind in (is_driver_package, is_toolkit_package))
    return Ledger(
        driver_before=[] if our_driver else driver,
        toolkit_before=[] if our_toolkit else toolkit,
        began_late=our_driver or our_toolkit,
        packages=driver * our_driver + toolkit * our_toolkit,
    )


def _note_changes(host: Host, ledger: Ledger, now: Inventory, *, is_late: bool) -> None:
    """When it `is_late`, others may have changed the node too."""
    if (before := ledger.pending) is None:
        return
    arrived, held = now.installed - set(before["installed"]), now.held - set(before["held"])
    added = _without_kernels(arrived)
    if before.get("replaces"):
        # What stands in for somebody else's package, or for their hold, is theirs too.
        added = set(filter(is_toolkit_package, added)) if any(map(is_module_package, ledger.driver_before)) else added
        kinds = set(map(is_toolkit_package, ledger.holds))
        held -= {name for name in arrived if is_toolkit_package(name) not in kinds}
    if is_late:
        added, held = (
            {name for name in names if is_driver_package(name) or is_toolkit_package(name)} for names in (added, held)
        )
    ledger.packages = sorted({*ledger.packages, *added} & now.installed)
    ledger.holds = sorted({*ledger.holds, *held})
    ledger.automatic = sorted({*ledger.automatic, *(() if is_late else set(before["automatic"]) - now.automatic)})
    present = _matching(host, before["patterns"])
    for path in sorted({*before["files"], *present}):
        old, new, known = before["files"].get(path), present.get(path), ledger.files.get(path)
        if old != new:
            is_ours = not is_late and (known is None or known["original"] == old or known["ours"] == digest_of(old))
            ledger.files[path] = {
                "original": known["original"] if known else old,
                "ours": digest_of(new) if is_ours else None,
            }
    ledger.pending = None


def _without_kernels(names: set[str]) -> set[str]:
    """A kernel stays, since the node may run it, and so must the modules that came with it."""
    kernels = set(filter(is_any_kernel, names))
    return {name for name in names - kernels if not (kernels and _KERNELS_MODULES.match(name))}


def _matching(host: Host, patterns: Iterable[str]) -> Files:
    return read_files(host.path(path) for pattern in patterns for path in host.glob(pattern))


def _inventory(module: AnsibleModule, host: Host) -> Inventory:
    return backend_of(module, host).inventory() if manager_of(host) else Inventory(set(), set(), set())


def _stored(host: Host) -> Ledger | None:
    text = host.read(ORIGIN)
    return (
        None
        if text is None
        else Ledger(**read_record(text, FORMAT_VERSION, [each.name for each in fields(Ledger)], ORIGIN))
    )


def _store(module: AnsibleModule, host: Host, ledger: Ledger) -> None:
    """A runtime's config may hold a registry's password."""
    content = json.dumps({"version": FORMAT_VERSION, **asdict(ledger)}).encode()
    write_file(module, host.path(ORIGIN), content, mode=0o600, backup=False)
