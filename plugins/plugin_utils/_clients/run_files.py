"""What the tasks of one run tell each other. Workers share no memory, and Ansible's variables are slow and shown."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from ansible import constants

from .decode import decode

T = TypeVar("T")


class RunFiles:
    """One dataclass of each kind for the run, and one for each host. Ansible removes the folder when it ends."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or Path(constants.DEFAULT_LOCAL_TMP, "gpufleet")

    def find(self, kind: type[T], host: str = "") -> T | None:
        try:
            return decode(kind, json.loads(self._path(kind, host).read_text()))
        except FileNotFoundError:
            return None

    def read(self, kind: type[T], host: str = "") -> T:
        found = self.find(kind, host)
        if found is None:
            raise AssertionError(f"no step has saved a {kind.__name__} for {host or 'the run'}")
        return found

    def write(self, value: Any, host: str = "") -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._path(type(value), host)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps(asdict(value)))
        unfinished.replace(path)

    @contextmanager
    def update(self, kind: type[T], host: str = "") -> Iterator[T]:
        """Keeps other workers' updates out meanwhile. Starts from the class's defaults."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with self._path(kind, host).with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            value = self.find(kind, host) or kind()
            yield value
            self.write(value, host)

    def remove(self, kind: type, host: str = "") -> None:
        self._path(kind, host).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, kind: type, host: str) -> Path:
        return self._folder / f"{kind.__name__}-{hashlib.sha256(host.encode()).hexdigest()[:32]}.json"
