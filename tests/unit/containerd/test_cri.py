"""Sockets that misbehave. tests/integration/containerd asks real daemons."""

import os
import socket
import threading

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._runtimes.cri import query_cri


def last_data_frame(payload):
    return len(payload).to_bytes(3, "big") + b"\0\1\0\0\0\1" + payload


@pytest.fixture
def listener(tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        yield server


def test_a_missing_or_stale_socket_has_no_pid(tmp_path, listener):
    for path in ("/missing", "unix:///s"):
        status = query_cri(Host(str(tmp_path)), path)
        assert (status.pid, status.ready, status.settings) == (None, False, None)


def test_a_silent_listener_times_out(tmp_path, listener):
    listener.listen()
    status = query_cri(Host(str(tmp_path)), "/s", timeout=0.1)
    assert (status.pid, status.ready, status.error) == (os.getpid(), False, "/s: timed out")


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "closed the connection"),
        (last_data_frame(b"\0\0\0\0\x09cut"), "not one whole gRPC message"),
        (last_data_frame(b"\0\0\0\0\1\xff"), "not protobuf"),
        (last_data_frame(b"\0\0\0\0\0"), "not ready"),
    ],
)
def test_a_bad_reply_is_an_error_not_an_exception(tmp_path, listener, reply, error):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(reply)

    listener.listen()
    server = threading.Thread(target=answer)
    server.start()
    status = query_cri(Host(str(tmp_path)), "/s")
    server.join()
    assert not status.ready
    assert error in status.error
