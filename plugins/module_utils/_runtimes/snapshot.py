"""The files that the running runtime started from, kept until its restart has succeeded."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .._common.edit_lock import editing
from .._common.files import write_file
from .._common.host import Host
from .._common.paths import RUNTIME_SNAPSHOT
from .._common.records import read_record

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

FORMAT_VERSION = 1


def save_snapshot(module: AnsibleModule, host: Host, pid: int | None, paths: Sequence[str]) -> bool:
    """Keep each file as the daemon `pid` knew it. The restart may come in a much later run."""
    with editing([RUNTIME_SNAPSHOT]):
        saved = read_snapshot(host, pid)
        new = {
            path: base64.b64encode(Path(path).read_bytes()).decode() if host.exists(path) else None
            for path in paths
            if path not in saved
        }
        if new:
            record = {"version": FORMAT_VERSION, "daemon": _daemon(host, pid), "files": {**saved, **new}}
            write_file(module, RUNTIME_SNAPSHOT, json.dumps(record).encode(), mode=0o600, backup=False)
    return bool(new)


def restore_snapshot(module: AnsibleModule, host: Host, saved: Mapping[str, str | None]) -> None:
    """The files that are replaced are kept as backups, with any edits made since."""
    for path, content in saved.items():
        if content is not None:
            write_file(module, path, base64.b64decode(content))
        elif host.exists(path):
            write_file(module, path, b"")
            os.unlink(os.path.realpath(path))
    discard_snapshot()


def discard_snapshot() -> None:
    Path(RUNTIME_SNAPSHOT).unlink(missing_ok=True)


def _daemon(host: Host, pid: int | None) -> str:
    return f"{host.value('/proc/sys/kernel/random/boot_id')}/{pid}"


def read_snapshot(host: Host, pid: int | None) -> dict[str, str | None]:
    """A snapshot of an earlier daemon is void: the present one started from other files."""
    text = host.read(RUNTIME_SNAPSHOT)
    if text is None:
        return {}
    record = read_record(text, FORMAT_VERSION, ("daemon", "files"), RUNTIME_SNAPSHOT)
    return dict(record["files"]) if record["daemon"] == _daemon(host, pid) else {}
