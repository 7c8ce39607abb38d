"""Reading a configuration file exactly, and replacing it so that it is never seen half-written."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import tempfile
import time
from functools import partial
from typing import TYPE_CHECKING

from .codes.files import FILE_TOO_LARGE, FILE_UNREADABLE, FILE_UNWRITABLE
from .host import Host

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

BOM = "\ufeff"
MAX_SIZE = 1024 * 1024


def read_exactly(host: Host, path: str) -> str | None:
    """A file's text, which `encode` turns back into the same bytes. None if there is no such file."""
    try:
        if not stat.S_ISREG(host.mode(path)):
            raise FILE_UNREADABLE.refusal(f"{path} is not a regular file.", "Name a file, or move this out of the way.")
        content = host.head(path, MAX_SIZE + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FILE_UNREADABLE.refusal(
            f"{path} cannot be read: {error.strerror}.", "Check the path, and run as root: `-e ansible_become=true`."
        ) from error
    if len(content) > MAX_SIZE:
        raise FILE_TOO_LARGE.refusal(
            f"{path} is over 1 MiB, far more than any real configuration.", "Check that it is the right file."
        )
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise FILE_UNREADABLE.refusal(
            f"{path}, line {line}: a NUL byte, so the file is UTF-16 or damaged.", "Save it as UTF-8."
        )
    return content.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def line_ending(text: str) -> str:
    """The ending that new lines should have in `text`."""
    return "\r\n" if "\r\n" in text else "\n"


def write_file(
    module: AnsibleModule, path: str, content: bytes, *, mode: int = 0o644, backup: bool = True, aside: str = ""
) -> str | None:
    """Replace or create the file that `path` leads to, and return the path of its backup if one was made.

    An existing file keeps its owner, mode and SELinux context; `mode` is for a new one. The backup, and the copy that
    a kill would leave, go to the directory `aside`: by default the nearest one that is not for drop-ins.
    """
    target = os.path.realpath(path)
    exists = os.path.exists(target)
    aside = aside or _outside_drop_ins(target)
    backup_path = back_up(module, target, aside) if exists and backup else None
    try:
        os.makedirs(os.path.dirname(target), mode=0o755, exist_ok=True)
        install = partial(_install, module, target, content, like=target if exists else None, mode=mode)
        try:
            install(drafts=aside)
        except OSError as error:
            # The file's directory is a mount of its own, or the only one that we may write to.
            if error.errno not in (errno.EXDEV, errno.EROFS, errno.EACCES):
                raise
            install()
    except OSError as error:
        raise unwritable(path, error) from error
    return backup_path


def _outside_drop_ins(path: str) -> str:
    """CRI-O loads every file below crio.conf.d, whatever its name, and containerd may import `conf.d/*`."""
    directory = os.path.dirname(path)
    while directory.endswith(".d"):
        directory = os.path.dirname(directory)
    return directory


def remove_file(path: str) -> None:
    """Remove the file that `path` leads to, which undoes its creation by `write_file`."""
    target = os.path.realpath(path)
    try:
        os.unlink(target)
        _sync_directory(os.path.dirname(target))
    except OSError as error:
        raise unwritable(path, error) from error


def backup_name(path: str) -> str:
    """A name ending in `~`, which `*.toml` and `*.conf` do not match and apt ignores in silence."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{os.path.basename(path)}.{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}.{nanoseconds:09d}~"


def back_up(module: AnsibleModule, path: str, directory: str | None = None) -> str:
    """Copy a file with its owner and mode, beside itself unless `directory` is given."""
    backup_path = os.path.join(directory or os.path.dirname(path), backup_name(path))
    try:
        with open(path, "rb") as original:
            _install(module, backup_path, original.read(), like=path)
    except OSError as error:
        raise unwritable(backup_path, error) from error
    return backup_path


def _install(
    module: AnsibleModule, path: str, content: bytes, like: str | None, mode: int = 0o600, drafts: str = ""
) -> None:
    # AnsibleModule.atomic_move neither syncs, nor sets a new file's mode until others can already open it.
    directory, name = os.path.split(path)
    descriptor, temporary = tempfile.mkstemp(prefix=f".{name}.", suffix="~", dir=drafts or directory)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if like is None:
                os.chmod(temporary, mode)
            else:
                owner = os.stat(like)
                os.chown(temporary, owner.st_uid, owner.st_gid)
                shutil.copystat(like, temporary)
                os.utime(temporary)
            if module.selinux_enabled():
                context = module.selinux_default_context(path) if like is None else module.selinux_context(like)
                module.set_context_if_different(temporary, context, False)
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
    _sync_directory(directory)


def _sync_directory(directory: str) -> None:
    # The change is already made, so a file system that cannot sync directories is no reason to report failure.
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def unwritable(path: str, error: OSError) -> Exception:
    return FILE_UNWRITABLE.refusal(
        f"{path} cannot be written: {error.strerror}.",
        "Check that the file system is writable and has room, and run as root: `-e ansible_become=true`.",
    )
