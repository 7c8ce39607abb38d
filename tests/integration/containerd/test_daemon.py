"""Real daemons, each kept to a temporary folder."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containerd.effective import handler_is_current
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import query_cri

from tests.integration.containerd.builds import SUITES
from tests.integration.containerd.harness import BINARY, V2, V3, Config, runtime
from tests.support.programs import leave_out

# containerd creates /run/containerd whatever its config says.
PRIVATE_RUN = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /run && exec "$@"', "sh"]
ISOLATED = """\
version = 2
root = "{directory}/root"
state = "{directory}/state"
[grpc]
address = "{directory}/sock"
[plugins."io.containerd.internal.v1.opt"]
path = "{directory}/opt"
[plugins."io.containerd.nri.v1.nri"]
disable = true
[plugins."io.containerd.cri.v1.images"]
snapshotter = "native"
[{cri}]
cdi_spec_dirs = ["{directory}/cdi"]
[{cri}.cni]
bin_dir = "{directory}/cni"
conf_dir = "{directory}/cni"
[{cri}.registry.configs."registry.example".auth]
password = "s3cret"
[{cri}.containerd]
snapshotter = "native"
"""


@pytest.fixture(params=SUITES)
def config(request):
    if os.geteuid() != 0:
        leave_out("starting containerd needs root")
    # pytest's own folders are too long a path for a socket.
    with tempfile.TemporaryDirectory() as directory:
        config = Config(Path(directory), request.param)
        config.write(ISOLATED.format(directory=directory, cri=V2))
        yield config


@contextlib.contextmanager
def daemon(config, *, cri_loads=True):
    """Yields the CRI's status once the daemon is up."""
    log = config.directory / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*PRIVATE_RUN, config.containerd, "--config", config.path], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 30
        while True:
            booted = "successfully booted" in log.read_text()
            status = query_cri(Host(), f"unix://{config.directory}/sock")
            if booted and (status.ready or not cri_loads):
                break
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        assert status.pid == process.pid
        yield status
    finally:
        process.kill()
        process.wait()


def test_a_restart_is_required_until_the_running_cri_has_the_handler(config):
    with daemon(config) as status:
        assert status.settings == config.observe().settings
        assert "s3cret" not in repr(status)
        assert [config.converge()["restart_required"] for __ in range(2)] == [True, True]
    assert not config.converge()["restart_required"]
    with daemon(config) as status:
        assert status.settings == config.observe().settings
        assert handler_is_current(status.settings, "nvidia", BINARY, False)
        assert not config.converge()["restart_required"]
        assert [config.converge(state="absent")["restart_required"] for __ in range(2)] == [True, True]


def test_the_running_cri_has_the_cgroup_driver_and_the_default(config):
    config.write(config.path.read_text() + runtime("runc", systemdCgroup=True))
    config.converge(set_as_default=True)
    with daemon(config) as status:
        assert status.settings == config.observe().settings
        assert (status.settings.default_runtime, status.settings.handlers["nvidia"].systemd_cgroup) == ("nvidia", True)


def test_a_daemon_whose_cri_failed_to_load_is_not_ready(config):
    config.write(config.path.read_text() + 'default_runtime_name = "nvidia"\n')
    with daemon(config, cri_loads=False) as status:
        assert (status.ready, status.settings) == (False, None)
        assert "failed to load" in status.error
        assert [config.converge()["restart_required"] for __ in range(2)] == [True, True]
    with daemon(config) as status:
        assert status.settings.default_runtime == "nvidia"


@pytest.mark.parametrize("config", ["2.1"], indirect=True)
def test_the_daemon_ignores_version_1_tables_just_as_the_dump_does(config):
    isolated = config.path.read_text().replace("version = 2\n", "").replace("[" + V2, "[plugins.cri")
    config.write(isolated + runtime("old", "plugins.cri") + f'[{V3}.cni]\nconf_dir = "{config.directory}/cni"\n')
    with daemon(config) as status:
        assert list(status.settings.handlers) == list(config.runtimes()) == ["runc"]
