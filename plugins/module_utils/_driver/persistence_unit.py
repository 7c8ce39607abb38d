"""Have nvidia-persistenced run in persistence mode, now and after every boot."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .._common.commands import must_run
from .._common.files import unwritable, write_file
from .._common.host import Host
from .._common.operations import Reply
from .._node.systemd import observe_units
from .boot import PERSISTENCED

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


def enable_daemon(
    module: AnsibleModule, host: Host, *, drop_in: Mapping[str, str] | None, link: str | None, unit: str, reload: bool
) -> Reply:
    diff = []
    if drop_in:
        path, content = drop_in["path"], drop_in["content"]
        diff.append({"after_header": path, "before": host.read(path) or "", "after": content})
        if not module.check_mode:
            write_file(module, host.path(path), content.encode(), backup=False)
    if not module.check_mode:
        restore_user(host)
        if link:
            _link(host, link, unit)
        if reload:
            must_run(host, ["systemctl", "daemon-reload"])
        must_run(host, ["systemctl", "restart" if reload else "start", PERSISTENCED])
    return {"diff": diff}


def restore_user(host: Host) -> None:
    """Ubuntu's package deletes the daemon's user when it is purged, also after its successor has come."""
    command = " ".join(observe_units(host, [PERSISTENCED])[PERSISTENCED].argv)
    user = re.search(r"(?:--user[ =]|-u )([\w-]+)", command)
    if user and not host.run(["getent", "passwd", user[1]]).ok:
        group = ["--gid", user[1]] if host.run(["getent", "group", user[1]]).ok else ["--user-group"]
        must_run(host, ["useradd", "--system", "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin", *group, user[1]])


def _link(host: Host, link: str, unit: str) -> None:
    """`systemctl enable` would reload systemd, which can cut GPU containers off."""
    file = Path(host.path(link))
    try:
        file.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.symlink_to(unit)
    except OSError as error:
        raise unwritable(link, error) from error
