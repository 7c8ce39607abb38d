"""Read access to a node's files and commands. Every probe goes through it."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import socket
import stat
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

from . import grpc as _grpc
from .temporary import needing_room, probe_room

# sudo and non-login shells often leave the sbin directories out of PATH.
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
NOT_FOUND = 127
TIMED_OUT = 124
_UCRED = struct.Struct("iII")


@dataclass(frozen=True)
class Completed:
    rc: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.rc == 0

    @property
    def output(self) -> str:
        return "\n".join(stream.strip() for stream in (self.stdout, self.stderr) if stream.strip())


@dataclass(frozen=True)
class Exchange:
    """One gRPC call."""

    # The listening process, if there is one.
    pid: int | None
    # None after an error, and if the server declined the call.
    reply: bytes | None = None
    error: str = ""


def as_text(content: bytes) -> str:
    return content.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


class Host:
    """The machine whose file system is at `root`. Paths in and out are as that machine sees them.

    Observers use nothing but these methods, because for a node without Python they run on the controller.
    """

    # Whether this code runs on that machine.
    is_local = True

    def __init__(self, root: str = "/") -> None:
        self._prefix = root.rstrip("/")

    def path(self, path: str) -> str:
        return self._prefix + path

    def read(self, path: str) -> str | None:
        """A file's text without a byte order mark, or None if it cannot be read."""
        try:
            # A text file takes several times as long to open, and a probe reads one for each process and device.
            with open(self.path(path), "rb", buffering=0) as file:
                return as_text(file.read() or b"")
        except OSError:
            return None

    def value(self, path: str) -> str:
        """A one-line file such as a sysfs attribute; empty if it cannot be read."""
        return (self.read(path) or "").strip()

    def head(self, path: str, size: int) -> bytes:
        """A file's first bytes. Raises OSError."""
        # Unbuffered, since every byte of a device's configuration space is a read on the bus.
        with open(self.path(path), "rb", buffering=0) as file:
            content = b""
            while len(content) < size and (more := file.read(size - len(content))):
                content += more
            return content

    def mode(self, path: str) -> int:
        """The type and permissions of what the path leads to. Raises OSError."""
        return os.stat(self.path(path)).st_mode

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def mtime(self, path: str) -> float | None:
        try:
            return os.stat(self.path(path)).st_mtime
        except OSError:
            return None

    def size(self, path: str) -> int:
        """In bytes, and 0 for what is not there."""
        try:
            return os.stat(self.path(path)).st_size
        except OSError:
            return 0

    def device_number(self, path: str) -> tuple[int, int] | None:
        """A character device's major and minor."""
        try:
            status = os.stat(self.path(path))
        except OSError:
            return None
        return (os.major(status.st_rdev), os.minor(status.st_rdev)) if stat.S_ISCHR(status.st_mode) else None

    def listdir(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(path)))
        except OSError:
            return []

    def glob(self, pattern: str) -> list[str]:
        return sorted(match[len(self._prefix) :] for match in glob.glob(glob.escape(self._prefix) + pattern))

    def readlink(self, path: str) -> str | None:
        try:
            return os.readlink(self.path(path))
        except OSError:
            return None

    def realpath(self, path: str) -> str:
        return os.path.realpath(self.path(path)).removeprefix(self._prefix)

    def which(self, name: str) -> str | None:
        return shutil.which(name, path=os.pathsep.join(filter(None, (os.environ.get("PATH"), *SYSTEM_PATH))))

    def as_root(self) -> bool:
        return os.geteuid() == 0

    def grpc(self, socket_path: str, method: str, request: bytes, timeout: float) -> Exchange:
        deadline = time.monotonic() + timeout
        pid = None
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(timeout)
                connection.connect(self.path(socket_path))
                pid = _UCRED.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))[0]
                return Exchange(pid, _grpc.call(connection, method, request, deadline))
        except (OSError, _grpc.ProtocolError) as error:
            return Exchange(pid, error=str(getattr(error, "strerror", None) or error))

    def run(self, argv: Sequence[str], timeout: float = 60, env: Mapping[str, str] | None = None) -> Completed:
        with needing_room(f"the output of {argv[0]}"), tempfile.TemporaryFile() as stdout:
            completed = self.run_into(stdout, argv, timeout, env)
            stdout.seek(0)
            return replace(completed, stdout=stdout.read().decode(errors="replace"))

    def run_into(
        self, stdout: IO[Any], argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None
    ) -> Completed:
        """Run a command, and return within `timeout` even if it cannot be killed.

        A process stuck in a wedged GPU driver ignores SIGKILL. `subprocess.run` would wait for it, and
        inherited pipes would keep the SSH session open, so output goes to files and the wait is a thread's.
        """
        program = self.which(argv[0])
        if program is None:
            return Completed(NOT_FOUND, stderr=f"{argv[0]}: command not found")
        with needing_room(f"the output of {argv[0]}"), tempfile.TemporaryFile() as stderr:
            try:
                process = subprocess.Popen(
                    [program, *argv[1:]],
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    env={**os.environ, "LC_ALL": "C", **(env or {})},
                    start_new_session=True,
                )
            except OSError as error:
                return Completed(NOT_FOUND, stderr=f"{program}: {error.strerror}")
            waiter = threading.Thread(target=process.wait, daemon=True)
            waiter.start()
            waiter.join(timeout)
            timed_out = waiter.is_alive()
            if timed_out:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            # A program that could not write all of its output may say nothing, and even exit with 0.
            probe_room()
            stderr.seek(0)
            err = stderr.read().decode(errors="replace")
        if timed_out:
            return Completed(TIMED_OUT, "", f"{err}{argv[0]} gave no answer within {timeout:g} s", timed_out=True)
        return Completed(process.returncode, "", err)
