"""On a real tmpfs of 256 KiB, in a mount namespace that ends with the test."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
PRELUDE = """
from plugins.module_utils._cluster.kubectl import Kubectl
from plugins.module_utils._common.host import Host
"""


@pytest.fixture
def run(tmp_path, request):
    def in_small_directory(code):
        kubectl = tmp_path / "kubectl"
        kubectl.write_text('#!/bin/sh\n[ "$1" = config ] || head -c 1000000 /dev/zero\n')
        kubectl.chmod(0o755)
        (tmp_path / "small").mkdir()
        script = 'mount -t tmpfs -o size=256k tmpfs "$TMPDIR" && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", PRELUDE + code]
        env = {"TMPDIR": f"{tmp_path}/small", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        done = subprocess.run(
            command, env=env, cwd=request.config.rootpath, capture_output=True, text=True, check=False
        )
        return (done.stdout + done.stderr).splitlines()[-1]

    return in_small_directory


@pytest.mark.parametrize(
    "code",
    [
        "list(Kubectl(Host(), None, None).each('pods'))",
        "Kubectl(Host(), None, None).offer_text('x' * 1000000, 'apply')",
        "print(Host().run(['sh', '-c', 'head -c 1000000 /dev/zero; exit 0']).rc)",
    ],
    ids=["a list", "manifests", "a command that hides it"],
)
def test_the_directory_and_its_lack_of_room_are_named(run, tmp_path, code):
    assert f"[temporary_directory_full] The temporary directory {tmp_path}/small has no room" in run(code)


def test_output_that_fits_is_returned(run):
    assert run("print(len(Host().run(['head', '-c', '100000', '/dev/zero']).stdout))") == "100000"
