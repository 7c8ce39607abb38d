"""The shell probe asks a real containerd with curl, and learns what the module would."""

import shutil

from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import query_cri
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.shell.probed_host import ProbedHost

from tests.integration.containerd.test_daemon import config, daemon  # noqa: F401  # pylint: disable=unused-import
from tests.lab import prerequisites
from tests.support.shell import Bash


def test_the_probe_gets_the_same_status_and_pid(config):  # noqa: F811
    def ask():
        return ProbedHost(Bash()).settle(lambda host: query_cri(host, f"{config.directory}/sock"))

    with daemon(config) as status:
        if not shutil.which("curl"):
            prerequisites.install_packages(["curl"])
        assert ask() == status
    assert (ask().pid, ask().ready) == (None, False)
