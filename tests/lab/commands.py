"""Run programs on the host, and wait for conditions."""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class LabError(Exception):
    """The lab could not do what was asked; the message says why."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def run(
    *command: str | Path,
    check: bool = True,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program and capture its output. With `check`, a failure raises an error that holds the output."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, input=stdin, env=env, cwd=cwd, timeout=timeout, capture_output=True, text=True, check=False
    )
    if check and result.returncode:
        raise LabError(f"{shlex.join(words)} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def wait_for(what: str, probe: Callable[[], T | None], timeout: float = 120, interval: float = 0.1) -> T:
    """Return the probe's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:.0f} s in vain for {what}")
        time.sleep(interval)
    return result
