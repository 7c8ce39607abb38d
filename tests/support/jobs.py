"""A playbook that runs in the background, to be watched, disturbed or killed."""

import re
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.lab import Lab, cgroups, processes
from tests.lab.commands import wait_for
from tests.support.fleet import Outcome


class Job:
    def __init__(self, lab: Lab, playbook: str, *arguments: str, env: dict | None = None) -> None:
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._cgroup = f"job-{uuid.uuid4().hex}"
        self._process = subprocess.Popen(
            [*processes.contained(self._cgroup), "ansible-playbook", f"gpufleet.nvidia.{playbook}", *arguments],
            env={**lab.env, **(env or {}), "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )

    def __enter__(self):
        return self

    def __exit__(self, *__) -> None:
        self.kill()
        self._log.close()

    @property
    def text(self) -> str:
        return Path(self._log.name).read_text()

    def wait_for(self, pattern: str) -> None:
        def seen():
            ended = self._process.poll() is not None
            found = re.search(pattern, self.text)
            assert found or not ended, f"the job ended without {pattern}:\n{self.text}"
            return found

        wait_for(pattern, seen, timeout=300, interval=0.05)

    def wait_for_step(self, host: str, step: str) -> None:
        """A step is announced when the one before it has ended."""
        self.wait_for(rf"{host}: +\d+ s: \w+ {step}:")

    def finish(self, rc: int = 0) -> Outcome:
        assert self._process.wait(timeout=600) == rc, self.text
        return Outcome(rc, self.text)

    def kill(self) -> None:
        """With its workers, which have sessions of their own."""
        if self._process.poll() is None:
            cgroups.remove(self._cgroup)
            self._process.wait()
