"""nvidia-persistenced: holds the GPUs open, which is all that persistence mode is."""

import os
import pwd
import signal
import sys
from pathlib import Path

from . import kernel, modprobe

_RUN = Path("/run/nvidia-persistenced")


def main(arguments: list[str]) -> int:
    persistent = "--no-persistence-mode" not in arguments
    user = arguments[arguments.index("--user") + 1] if "--user" in arguments else "root"
    lacks_user = user not in (each.pw_name for each in pwd.getpwall())
    if lacks_user or modprobe.main(["-q", "nvidia"]) or (_RUN / "socket").exists():
        print("nvidia-persistenced failed to initialize. Check syslog for more details.", file=sys.stderr)
        return 1
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    devices = [Path("/dev/nvidiactl"), *(Path("/dev").glob("nvidia[0-9]*") if persistent else [])]
    descriptors = [os.open(device, os.O_RDWR) for device in devices]
    _set_mode(persistent)
    _RUN.mkdir(exist_ok=True)
    (_RUN / "socket").touch()
    if daemon := os.fork():
        (_RUN / "nvidia-persistenced.pid").write_text(f"{daemon}\n")
        return 0
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    signal.sigwait({signal.SIGTERM})
    for descriptor in descriptors:
        os.close(descriptor)
    (_RUN / "socket").unlink(missing_ok=True)
    _set_mode(False)
    return 0


def _set_mode(persistent: bool) -> None:
    with kernel.running() as running:
        for gpu in running.gpus:
            gpu["persistent"] = persistent
