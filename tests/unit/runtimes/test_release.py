"""Which containerd a node has: the one that would start next."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Exchange

from tests.support.runtimes import PID, containerd_status, run_kubespray, runtime_of, status_reply

BINARY = "/usr/local/bin/containerd"


@pytest.fixture
def node(machine):
    """Its daemon answers the call for the version with these bytes. The program on disk is 2.2.0."""

    def start(version_reply):
        def grpc(path, method, *__):
            return Exchange(PID, version_reply if method.endswith("/Version") else status_reply(containerd_status()))

        run_kubespray(machine, "version = 3\n")
        machine.grpc = grpc
        machine.answers[f"{BINARY} --version"] = Completed(0, "containerd github.com/containerd/containerd v2.2.0 abc")
        return machine

    return start


def reply(version):
    return b"\x0a\x050.1.0\x12\x0acontainerd\x1a" + bytes([len(version)]) + version + b"\x22\x02v1"


@pytest.mark.parametrize(("said", "release"), [(b"v2.1.4", "2.1.4"), (b"1.7.24~ds1", "1.7.24")])
def test_the_running_daemon_is_asked_and_no_second_one_is_started(node, said, release):
    machine = node(reply(said))
    assert runtime_of(machine).config.version == release
    assert [BINARY, "--version"] not in machine.commands


def test_after_an_upgrade_without_a_restart_the_new_program_counts(node):
    machine = node(reply(b"v1.7.24"))
    machine.link(f"/proc/{PID}/exe", f"{BINARY} (deleted)")
    assert runtime_of(machine).config.version == "2.2.0"


@pytest.mark.parametrize("answer", [None, b"\xff", reply(b"unknown")])
def test_a_daemon_that_names_no_version_leaves_it_to_the_program(node, answer):
    assert runtime_of(node(answer)).config.version == "2.2.0"
