"""This run of ansible-playbook, under a name by which a later run on the same controller can tell that it ended."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import re
import socket
import time

from ...module_utils._common.host import Host


def this_job() -> str:
    return f"{socket.gethostname()}/{_main_pid()}/{_start_of(_main_pid())}/{_process_table()}"


def start_of_this_job() -> float:
    """Seconds since the epoch; the present where there is no /proc."""
    ticks, uptime = _start_of(_main_pid()), Host().value("/proc/uptime").partition(" ")[0]
    return time.time() - (float(uptime) - int(ticks) / os.sysconf("SC_CLK_TCK") if ticks and uptime else 0)


def has_ended(job: str) -> bool:
    """False wherever that cannot be known."""
    parts = re.fullmatch(r".*/(\d+)/(\d+)/(\w+)", job)
    return parts is not None and parts[3] == _process_table() and _start_of(int(parts[1])) != parts[2]


def _main_pid() -> int:
    """Tasks run in children of the process that lasts as long as the run."""
    return (multiprocessing.parent_process() or multiprocessing.current_process()).pid or 0


def _start_of(pid: int) -> str:
    """Process IDs are used again; with the start time they are not."""
    fields = Host().value(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return fields[19] if fields and fields[0] != "Z" else ""


def _process_table() -> str:
    """The same only where the same processes can be seen: not in another container, and not as another user."""
    host = Host()
    place = (host.value("/proc/sys/kernel/random/boot_id"), host.readlink("/proc/self/ns/pid"), os.getuid())
    return hashlib.sha256(repr(place).encode()).hexdigest()[:12]
