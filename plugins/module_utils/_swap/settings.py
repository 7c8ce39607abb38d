"""The configuration that a purge takes along."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._common import paths
from .._common.files import write_file
from .._common.host import Host
from .._common.records import read_record
from .._common.saved_files import put_files, read_files
from .._containerd.dump import run_dump
from .._containerd.tree import read_tree
from .._node.toolkit import OPERATOR_DIRECTORY, RUNTIME_NAME, observe_toolkit

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

FORMAT_VERSION = 1
TOOLKIT_SETTINGS = "/etc/nvidia-container-runtime"
_FILE = f"{paths.ROLLBACK_DATA}/settings.json"
_RUNTIME_DIGEST = f"{paths.ROLLBACK_DATA}/runtime-digest"
_AFTER_UPGRADE = f"{paths.ROLLBACK_DATA}/settings-after-upgrade.json"
_OPERATORS_DROP_IN = "/etc/containerd/conf.d/99-nvidia.toml"
_OURS = (paths.NOUVEAU_BLACKLIST, paths.KERNEL_HOLDS, *paths.OF_THE_DRIVER, *paths.OF_THE_TOOLKIT)


def save_settings(
    module: AnsibleModule, host: Host, conffiles: Iterable[str], runtime: Mapping[str, str] | None
) -> None:
    specs = [spec.path for spec in observe_toolkit(host).cdi_specs if spec.path.startswith("/etc/")]
    config = [host.realpath(file.path) for file in read_tree(host, runtime["path"])] if runtime else []
    record = {
        "version": FORMAT_VERSION,
        "files": read_files([*_OURS, *conffiles, *specs, *host.glob(f"{TOOLKIT_SETTINGS}/*.*")]),
        "runtime": read_files(config),
        # The directory alone may hold nothing but our script for the CDI hook.
        "had_operator_toolkit": host.exists(f"{OPERATOR_DIRECTORY}/{RUNTIME_NAME}"),
    }
    write_file(module, _FILE, json.dumps(record).encode(), mode=0o600, backup=False)


def restore_settings(module: AnsibleModule, host: Host) -> None:
    put_files(module, _stored(host)["files"])


def note_upgraded(module: AnsibleModule, host: Host) -> None:
    record = {"version": FORMAT_VERSION, "files": read_files(_stored(host)["files"])}
    write_file(module, _AFTER_UPGRADE, json.dumps(record).encode(), mode=0o600, backup=False)


def adopt_edits(module: AnsibleModule, host: Host) -> None:
    """Undoing an upgrade puts back what that changed, and not what was edited since."""
    stored = _stored(host)
    upgraded = read_record(host.read(_AFTER_UPGRADE) or "", FORMAT_VERSION, ("files",), _AFTER_UPGRADE)["files"]
    stored["files"].update({name: file for name, file in read_files(upgraded).items() if file != upgraded[name]})
    write_file(module, _FILE, json.dumps({"version": FORMAT_VERSION, **stored}).encode(), mode=0o600, backup=False)


def note_runtime(module: AnsibleModule, host: Host, runtime: Mapping[str, str]) -> None:
    """Remember what the config means without the handler. Only the first time: later it may hold users' edits."""
    if not host.exists(_RUNTIME_DIGEST):
        write_file(module, _RUNTIME_DIGEST, _digest(host, runtime).encode(), backup=False)


def restore_runtime(module: AnsibleModule, host: Host, runtime: Mapping[str, str] | None) -> bool:
    """False if somebody has changed containerd's config since, which then stays."""
    stored = _stored(host)
    if not stored["had_operator_toolkit"]:
        # RKE2 and k3s would prefer what the operator's toolkit leaves here. The CDI hook comes back at step relabel.
        shutil.rmtree(OPERATOR_DIRECTORY, ignore_errors=True)
    if re.search(f"{OPERATOR_DIRECTORY}|/toolkit/{RUNTIME_NAME}", host.read(_OPERATORS_DROP_IN) or ""):
        os.unlink(_OPERATORS_DROP_IN)
    if runtime is None or read_files(stored["runtime"]) == stored["runtime"]:
        return True
    unedited = host.read(_RUNTIME_DIGEST) in (None, _digest(host, runtime))
    if unedited:
        put_files(module, stored["runtime"])
    return unedited


def _stored(host: Host) -> dict[str, Any]:
    return read_record(host.read(_FILE) or "", FORMAT_VERSION, ("files", "runtime", "had_operator_toolkit"), _FILE)


def _digest(host: Host, runtime: Mapping[str, str]) -> str:
    """The operator's toolkit rewrites the file in its own style, and leaves its import behind."""
    dump = run_dump(host, runtime["containerd"], runtime["path"] if host.exists(runtime["path"]) else None).stdout
    return hashlib.sha256(re.sub(r"(?m)^imports = .*\n", "", dump).encode()).hexdigest()
