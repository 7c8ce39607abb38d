"""Processes, their command lines, and the pods that the kubelet keeps logs for."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.host import Host

_POD_STATES = ("/var/lib/kubelet/pods", "/var/lib/k0s/kubelet/pods")


def pids(host: Host) -> list[int]:
    return [int(entry) for entry in host.listdir("/proc") if entry.isdigit()]


def find_process(host: Host, names: Sequence[str]) -> int | None:
    """A process of the host itself with one of these names. Nested clusters run kubelets too."""
    namespace = host.readlink("/proc/1/ns/pid")
    for pid in pids(host):
        if host.value(f"/proc/{pid}/comm") in names and host.readlink(f"/proc/{pid}/ns/pid") == namespace:
            return pid
    return None


def command_line(host: Host, pid: int) -> list[str]:
    return (host.read(f"/proc/{pid}/cmdline") or "").split("\0")


def flag(argv: Sequence[str], *names: str) -> str | None:
    """The last value given as `--name value` or `--name=value`."""
    found = None
    for argument, following in zip(argv, [*argv[1:], ""]):
        name, equals, value = argument.partition("=")
        if name in names:
            found = value if equals else following
    return found


def has_pod(host: Host, *name_prefixes: str) -> bool:
    """Whether such a pod is assigned here, also while it crashes or after a reboot.

    Its log directory has its name, but outlasts it by a minute or more. Its state directory goes with it.
    """
    logs = (entry.split("_") for entry in host.listdir("/var/log/pods") if entry.count("_") == 2)
    uids = [uid for __, name, uid in logs if name.startswith(name_prefixes)]
    states = [state for state in _POD_STATES if host.exists(state)] if uids else []
    return any(not states or any(host.exists(f"{state}/{uid}") for state in states) for uid in uids)
