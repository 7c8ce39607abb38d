"""Asks a running container runtime what it has loaded. Nodes need no crictl for this."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from .._common import grpc
from .._common.host import Host
from .._containerd.settings import CriSettings, settings_from_status
from .crio_config import loaded_settings

# Names and field numbers are from pkg/apis/runtime/v1/api.proto in kubernetes/cri-api.
_STATUS = "/runtime.v1.RuntimeService/Status"
_VERSION = "/runtime.v1.RuntimeService/Version"
_RUNTIME_VERSION = 3
_VERBOSE = b"\x08\x01"
_RESPONSE_STATUS, _RESPONSE_INFO = 1, 2
_STATUS_CONDITIONS = 1
_CONDITION_TYPE, _CONDITION_HOLDS = 1, 2
_ENTRY_KEY, _ENTRY_VALUE = 1, 2


@dataclass(frozen=True)
class CriStatus:
    pid: int | None
    ready: bool
    error: str
    settings: CriSettings | None


def query_cri(host: Host, socket_path: str, timeout: float = 5) -> CriStatus:
    """Never raises. `pid` is None when nothing listens, and `settings` unless it is containerd or CRI-O."""
    path = socket_path.removeprefix("unix://")
    exchange = host.grpc(path, _STATUS, _VERBOSE, timeout)
    pid, reply = exchange.pid, exchange.reply
    if exchange.error:
        return CriStatus(pid, False, f"{path}: {exchange.error}", None)
    try:
        if reply is None:
            error = f"{path} answers, but its CRI plugin does not: it is disabled, failed to load, or is starting"
            return CriStatus(pid, False, error, None)
        ready = _runtime_is_ready(reply)
        settings = loaded_settings(host, pid, path, timeout) if pid and "crio" in path else _settings(reply)
        return CriStatus(pid, ready, "" if ready else f"{path} reports that the runtime is not ready", settings)
    except (TimeoutError, grpc.ProtocolError) as error:
        return CriStatus(pid, False, f"{path}: {error}", None)


def running_release(host: Host, socket_path: str, timeout: float = 5) -> str:
    """Such as `1.7.24`, or empty."""
    reply = host.grpc(socket_path, _VERSION, b"", timeout).reply or b""
    try:
        found = re.match(rb"v?(\d+\.\d+(?:\.\d+)?)", b"".join(grpc.fields(reply, _RUNTIME_VERSION)))
    except grpc.ProtocolError:
        return ""
    return found[1].decode() if found else ""


def _runtime_is_ready(reply: bytes) -> bool:
    return any(
        grpc.fields(condition, _CONDITION_TYPE) == [b"RuntimeReady"] and grpc.flag(condition, _CONDITION_HOLDS)
        for status in grpc.fields(reply, _RESPONSE_STATUS)
        for condition in grpc.fields(status, _STATUS_CONDITIONS)
    )


def _settings(reply: bytes) -> CriSettings | None:
    """The config holds registry passwords, so nothing but the settings may leave this function."""
    for entry in grpc.fields(reply, _RESPONSE_INFO):
        if grpc.fields(entry, _ENTRY_KEY) == [b"config"]:
            try:
                return settings_from_status(json.loads(b"".join(grpc.fields(entry, _ENTRY_VALUE))))
            except (ValueError, LookupError, TypeError, AttributeError):
                return None
    return None
