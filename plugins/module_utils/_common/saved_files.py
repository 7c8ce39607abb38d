"""Files and links, kept byte for byte with their owners, modes and SELinux contexts."""

from __future__ import annotations

import base64
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .files import write_file

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_CONTEXT = "security.selinux"
# By path; None for a file that is not there.
Files = dict[str, Any]


def read_files(names: Iterable[str]) -> Files:
    files: Files = {}
    for name in names:
        if os.path.islink(name):
            files[name] = {"link": os.readlink(name)}
        elif os.path.isfile(name):
            status, content = os.stat(name), base64.b64encode(Path(name).read_bytes()).decode()
            files[name] = {"content": content, "mode": status.st_mode & 0o7777, "owner": [status.st_uid, status.st_gid]}
            with contextlib.suppress(OSError):
                files[name]["context"] = os.getxattr(name, _CONTEXT).decode()
        elif not os.path.exists(name):
            files[name] = None
    return files


def put_files(module: AnsibleModule, files: Files) -> None:
    present = read_files(files)
    for name, file in files.items():
        if present.get(name) == file:
            continue
        if file is None or "link" in file or os.path.islink(name):
            Path(name).unlink(missing_ok=True)
        if file and "link" in file:
            os.makedirs(os.path.dirname(name), mode=0o755, exist_ok=True)
            os.symlink(file["link"], name)
        elif file:
            write_file(module, name, base64.b64decode(file["content"]), mode=file["mode"], backup=False)
            os.chown(name, *file["owner"])
            os.chmod(name, file["mode"])
            if "context" in file and module.selinux_enabled():
                os.setxattr(name, _CONTEXT, file["context"].encode())
