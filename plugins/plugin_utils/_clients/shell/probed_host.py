"""A `Host` whose answers come from the shell probe, so that the same observers serve a node without Python.

An observer is run against what is known so far. Whatever else it asks reads as missing and is noted, the probe answers
all of that in one round trip, and the observer is run again, until it asks nothing new. So an observer needs no
counterpart in the probe.
"""

from __future__ import annotations

import base64
import errno
import os
import stat
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from ....module_utils._common.codes.sysext import SHELL_FAILED
from ....module_utils._common.host import NOT_FOUND, TIMED_OUT, Completed, Exchange, Host, as_text
from .transport import Shell, call

T = TypeVar("T")
Question = tuple[str, ...]

# Nothing can lie below a device, so code that opens `path()` by itself never reaches the controller's files.
_NOWHERE = "/dev/null"
_KILLED = 137
_MAX_ROUNDS = 30
_LOADED = "/proc/driver/nvidia/version"
# Asked ahead of need, to save round trips.
_AHEAD = (
    *(("read", f"/sys/bus/pci/devices/*/{name}") for name in ("vendor", "class", "device")),
    ("read", "/proc/[0-9]*/comm"),
    ("read", _LOADED),
    ("read", "/var/run/cdi/*.yaml"),
    ("read", "/usr/lib/extension-release.d/extension-release.*nvidia*"),
    # Containers' specs are many, and hold their secrets. Only those with a GPU matter.
    ("sift", "/run/containerd/io.containerd.runtime.v2.task/*/*/config.json", "nvidia"),
    ("sift", "/run/*/containerd/io.containerd.runtime.v2.task/*/*/config.json", "nvidia"),
)


class ProbedHost(Host):
    is_local = False

    def __init__(self, shell: Shell, root: str = "/") -> None:
        super().__init__(_NOWHERE)
        self._shell, self._root = shell, root.rstrip("/")
        self._known: dict[Question, list[str]] = {}
        self._open: dict[Question, None] = {}
        self._guessing = False

    def settle(self, observe: Callable[[Host], T], *, ahead: bool = False) -> T:
        """What `observe` returns once none of its answers is a guess."""
        hints = [("each", kind, self._root + pattern, *rest) for kind, pattern, *rest in _AHEAD] if ahead else []
        for __ in range(_MAX_ROUNDS):
            self._open, self._guessing = {}, False
            try:
                result = observe(self)
                if not self._guessing:
                    return result
            except Exception:
                if not self._guessing:
                    raise
            calls = [*hints, *(("ask", *question) for question in self._open)]
            self._known.update(_answers(call(self._shell, "probe.sh", calls)))
            hints = []
            if any(question not in self._known for question in self._open):
                break
        raise SHELL_FAILED.refusal("The probe's answers are incomplete.", "Check that the node's /tmp is writable.")

    def read(self, path: str) -> str | None:
        parts = self._about("read", path)
        return as_text(_bytes("\0".join(parts))) if parts else None

    def head(self, path: str, size: int) -> bytes:
        if fields := self._about("head", path, str(size)):
            return base64.b64decode(fields[0])
        if self._guessing:  # An error would end the pass, and cost a round trip for each file.
            return b""
        raise _os_error(errno.EACCES if self.exists(path) else errno.ENOENT)

    def mode(self, path: str) -> int:
        if fields := self._about("stat", path):
            return int(fields[0].split()[0], 16)
        if self._guessing:
            return stat.S_IFREG
        raise _os_error(errno.ENOENT)

    def exists(self, path: str) -> bool:
        return bool(self._about("exists", path))

    def mtime(self, path: str) -> float | None:
        return next((float(field.split()[1]) for field in self._about("stat", path)), None)

    def size(self, path: str) -> int:
        return next((int(field.split()[4]) for field in self._about("stat", path)), 0)

    def device_number(self, path: str) -> tuple[int, int] | None:
        mode, __, major, minor, *_rest = next(iter(self._about("stat", path)), "0 0 0 0").split()
        return (int(major, 16), int(minor, 16)) if stat.S_ISCHR(int(mode, 16)) else None

    def listdir(self, path: str) -> list[str]:
        return sorted(self._about("list", path))

    def glob(self, pattern: str) -> list[str]:
        return sorted(match.removeprefix(self._root) for match in self._about("glob", pattern.replace("\\", "\\\\")))

    def readlink(self, path: str) -> str | None:
        return next(iter(self._about("link", path)), None)

    def realpath(self, path: str) -> str:
        return next((field.removeprefix(self._root) for field in self._about("real", path)), path)

    def which(self, name: str) -> str | None:
        return next(iter(self._ask("which", name)), None)

    def as_root(self) -> bool:
        return self._ask("user") == ["0"]

    def run(self, argv: Sequence[str], timeout: float = 60, env: Mapping[str, str] | None = None) -> Completed:
        words = [self._root + word[len(_NOWHERE) :] if word.startswith(f"{_NOWHERE}/") else word for word in argv]
        question = ("run", f"{timeout:g}", *(f"{name}={value}" for name, value in (env or {}).items()), *words)
        # nvidia-smi loads a module that is not loaded, so it is never run on a guess that it may be.
        withheld = "nvidia-smi" in argv and self._guessing and not self.read(_LOADED)
        fields = [] if withheld else self._ask(*question)
        if not fields:
            return Completed(NOT_FOUND)
        out, err = (base64.b64decode(field).decode(errors="replace") for field in fields[1:3])
        if int(fields[0]) in (_KILLED, TIMED_OUT):
            return Completed(TIMED_OUT, out, f"{err}{argv[0]} gave no answer within {timeout:g} s", timed_out=True)
        return Completed(int(fields[0]), out, err)

    def grpc(self, socket_path: str, method: str, request: bytes, timeout: float) -> Exchange:
        message = "".join(f"\\x{byte:02x}" for byte in struct.pack(">BI", 0, len(request)) + request)
        fields = self._about("grpc", socket_path, method, f"{timeout:g}", message)
        if not fields:
            return Exchange(None, error=os.strerror(errno.ENOENT))
        status, pid = int(fields[0]), int(fields[3]) if fields[3] else None
        body, complaint = (base64.b64decode(field) for field in fields[1:3])
        if status in (_KILLED, TIMED_OUT):
            return Exchange(pid, error="timed out")
        if status:
            # Without a pid, so that a curl that is missing or has no HTTP/2 is no reason for a restart.
            return Exchange(None, error=f"curl cannot ask it: {complaint.decode(errors='replace').strip()}")
        # As for a socket that systemd listens on, 1 stands for a listener that tells us nothing.
        return Exchange(pid or 1, body[5:] if body else None)

    def _about(self, kind: str, path: str, *rest: str) -> list[str]:
        return self._ask(kind, self._root + path, *rest)

    def _ask(self, *question: str) -> list[str]:
        if question not in self._known and not any("\0" in word for word in question):
            self._open[question] = None
            self._guessing = True
        return self._known.get(question, [])


def _answers(output: bytes) -> Iterator[tuple[Question, list[str]]]:
    words = iter(output.decode(errors="surrogateescape").split("\0")[:-1])
    for count in words:
        question = tuple(islice(words, int(count)))
        (length,) = islice(words, 1)
        yield question, list(islice(words, int(length)))


def _bytes(word: str) -> bytes:
    return word.encode(errors="surrogateescape")


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
