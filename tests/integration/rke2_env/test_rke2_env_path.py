"""The module under the real ansible-playbook, and the parser against systemd's own."""

import ctypes
import glob
import itertools
import os
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.env_file import parse_env
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.rke2_env import Environment
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.rke2_path_edit import edited_text
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integration.containerd.playbook import play, that
from tests.support.programs import leave_out

SYSTEM = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def test_the_module_in_a_play(tmp_path):
    if os.geteuid() != 0:
        leave_out("a private mount namespace needs root")
    units, file = tmp_path / "systemd/system", tmp_path / "rke2-agent"
    (units / "multi-user.target.wants").mkdir(parents=True)
    (units / "multi-user.target.wants/rke2-agent.service").symlink_to("../rke2-agent.service")
    (units / "rke2-agent.service").write_text(f"[Service]\nEnvironmentFile=-{tmp_path}/%N\n")
    proxy = "HTTP_PROXY=http://me:s3cret@proxy.example\n"
    file.write_text(f"{proxy}PATH=$PATH:/x\n")
    task = {"gpufleet.nvidia.rke2_env_path": {"service": "rke2-agent", "directories": ["/opt/gpu"]}}
    tasks = [
        {"gpufleet.nvidia.rke2_env_path": None, "check_mode": True, "register": "predicted"},
        that(f"predicted is changed and predicted.file == '{file}'"),
        {**task, "register": "first"},
        {**task, "register": "second"},
        that("first is changed and first.restart_required and second is not changed"),
    ]
    private = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/systemd && exec "$@"', units.parent]
    output = play(tmp_path, tasks, "--diff", "-vvv", prefix=private)
    assert file.read_text() == f"{proxy}PATH={SYSTEM}:/x:/opt/gpu\n"
    assert "-PATH=$PATH:/x" in output
    assert "s3cret" not in output


@pytest.fixture(scope="module")
def read_with_systemd(tmp_path_factory):
    libraries = [each for lib in ("/usr/lib*", "/usr/lib/*") for each in glob.glob(f"{lib}/systemd/libsystemd-shared*")]
    if not libraries:
        pytest.skip("systemd is not installed, so there is no parser to compare ours with")
    library, path = ctypes.CDLL(libraries[0]), tmp_path_factory.mktemp("systemd") / "env"

    def read(text):
        path.write_bytes(text.encode())
        found = ctypes.POINTER(ctypes.c_char_p)()
        assert library.load_env_file(None, bytes(path), ctypes.byref(found)) >= 0
        pairs = (each.decode().partition("=") for each in itertools.takewhile(bool, found or ()))
        return {name: value for name, __, value in pairs if library.env_name_is_valid(name.encode()) & 1}

    return read


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(st.sampled_from([*"'\"\\=#;$ \t\n\r", "\nA=", "\nB=", "export ", "x"]), max_size=16).map("".join))
def test_the_parser_agrees_with_systemd(read_with_systemd, text):
    # Before systemd 254, a backslash also continued a comment.
    text = re.sub(r"([#;][^\r\n]*\\)(?=[\r\n])", r"\1x", f"A={text}")
    assert parse_env(text) == read_with_systemd(text)


@pytest.mark.skipif("GPUFLEET_SAMPLES" not in os.environ, reason="GPUFLEET_SAMPLES is not set")
@pytest.mark.parametrize("name", ["default-proxy", "default-no-proxy-only", "sysconfig-selinux"])
def test_sample(read_with_systemd, name):
    def edit(text, present):
        return edited_text(Environment("rke2-server", None, {"/file": text}), ["/opt/gpu"], present=present)

    original = Path(os.environ["GPUFLEET_SAMPLES"], f"rke2-{name}.env").read_text()
    added = edit(original, present=True)
    assert read_with_systemd(added) == {**read_with_systemd(original), "PATH": f"{SYSTEM}:/opt/gpu"}
    assert edit(added, present=False) == original
