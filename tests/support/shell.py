"""The shell scripts' other end: this machine's bash, kept to an invented machine's files."""

import os
import subprocess

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.probed_host import ProbedHost


class Bash:
    def __init__(self, cwd=None, path=None) -> None:
        self.calls, self._cwd = 0, cwd
        self._env = {"PATH": f"{path}:{os.defpath}" if path else os.defpath}

    def __call__(self, script: bytes) -> Completed:
        self.calls += 1
        done = subprocess.run(
            ["bash", "-s"], input=script, capture_output=True, cwd=self._cwd, env=self._env, check=False
        )
        return Completed(done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace"))


class ProbedMachine(ProbedHost):
    """Files go through the probe, and commands get the machine's canned answers."""

    def __init__(self, machine) -> None:
        self.bash = Bash()
        super().__init__(self.bash, machine.path("/"))
        self.run, self.which = machine.run, machine.which
