"""Put sources that worked in the scratch copy on the node."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ..._common.codes import packages as codes
from ..._common.commands import run_when_unlocked
from ..._common.files import write_file
from ..._common.host import Host
from ..._common.redact import redact
from ..backend import Diffs
from .additions import NVIDIA_FILE
from .scratch import REFRESH_TIMEOUT, ScratchApt, complaints

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


def add_sources(module: AnsibleModule, host: Host, sources: Mapping[str, Any]) -> Diffs:
    with TemporaryDirectory(prefix="gpufleet-apt-") as directory:
        scratch = ScratchApt(host, directory)
        scratch.prepare(**sources)
    return commit_sources(module, host, scratch.additions)


def follow_driver(module: AnsibleModule, host: Host, sources: Mapping[str, Any]) -> Diffs:
    """For an upgrade to or from NVIDIA's packages. The next rollback downloads from the node's own sources."""
    if not (sources.get("nvidia_url") or host.read(NVIDIA_FILE)):
        return []
    return add_sources(module, host, {name: value for name, value in sources.items() if not name.startswith("toolkit")})


def commit_sources(module: AnsibleModule, host: Host, additions: dict[str, bytes]) -> Diffs:
    """Write the files and refresh apt's lists. If apt then cannot read its sources, the old files come back."""
    before = {path: Path(path).read_bytes() if host.exists(path) else None for path in additions}
    changes = {path: content for path, content in additions.items() if content != before[path]}
    if not module.check_mode:
        for path, content in changes.items():
            _write(module, path, content)
        if error := _refresh(host):
            for path in changes:
                _write(module, path, before[path])
            raise codes.APT_REFRESH_FAILED.refusal(
                f"`apt-get update` failed, so the sources are as they were: {error}", "Fix that, and run again."
            )
    return [
        {"after_header": path, "before": redact((before[path] or b"").decode()), "after": redact(content.decode())}
        for path, content in changes.items()
        if path.endswith(".sources")
    ]


def _write(module: AnsibleModule, path: str, content: bytes | None) -> None:
    if content is None:
        os.unlink(path)
        return
    has_password = path.endswith(".sources") and redact(content.decode()) != content.decode()
    write_file(module, path, content, mode=0o600 if has_password else 0o644, backup=False)


def _refresh(host: Host) -> str:
    """Somebody else's dead repository is no reason to stop; a held lock or unreadable sources are."""
    refreshed = run_when_unlocked(host, ["apt-get", "update", "-qq"], REFRESH_TIMEOUT)
    has_run = not refreshed.timed_out and "Could not get lock" not in refreshed.stderr
    return "" if has_run and host.run(["apt-get", "indextargets"]).ok else complaints(refreshed)
