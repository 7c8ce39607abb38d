"""modprobe, rmmod and lsmod. The real kmod reads modprobe.d and resolves names; only the system calls are simulated."""

import getopt
import os
import subprocess
import sys
from pathlib import Path

from . import kernel, release

KMOD = "/usr/bin/kmod"
UBUNTU_UDEV_RULES = Path("/usr/lib/udev/rules.d/71-nvidia.rules")
_SHORT_OPTIONS = "abC:cDfinqRrS:sVv"
_LONG_OPTIONS = {
    "all": "-a",
    "use-blacklist": "-b",
    "config=": "-C",
    "showconfig": "-c",
    "show-config": "-c",
    "show-depends": "-D",
    "ignore-install": "-i",
    "ignore-remove": "-i",
    "dry-run": "-n",
    "quiet": "-q",
    "resolve-alias": "-R",
    "remove": "-r",
    "set-version=": "-S",
    "version": "-V",
    "verbose": "-v",
}


def main(arguments: list[str]) -> int:
    try:
        pairs, words = getopt.gnu_getopt(arguments, _SHORT_OPTIONS, list(_LONG_OPTIONS))
    except getopt.GetoptError as error:
        return _fail(f"modprobe: {error}")
    short = {f"--{name.rstrip('=')}": letter for name, letter in _LONG_OPTIONS.items()}
    options = {short.get(name, name): value for name, value in pairs}
    if not words or options.keys() & {"-c", "-D", "-n", "-R", "-V"}:
        os.execv(KMOD, ["modprobe", "--dry-run", "-S", release.running(), *arguments])
    if os.geteuid() != 0:
        return _fail(f"modprobe: ERROR: could not insert '{words[0]}': Operation not permitted")
    if "-r" in options:
        return max([_unload(name, options) for name in words])
    if "-a" in options:
        return max([_load(name, [], options) for name in words])
    return _load(words[0], words[1:], options)


def rmmod(arguments: list[str]) -> int:
    status = 0
    for name in (word.replace("-", "_") for word in arguments if not word.startswith("-")):
        with kernel.running() as running:
            if name not in running.modules:
                status = _fail(f"rmmod: ERROR: Module {name} is not currently loaded")
            elif running.references(name):
                holders = " ".join(running.holders(name))
                status = _fail(f"rmmod: ERROR: Module {name} is in use{f' by: {holders}' if holders else ''}")
            else:
                running.remove(name)
    return status


def lsmod(_arguments: list[str]) -> int:
    print("Module                  Size  Used by")
    for name, module in reversed(kernel.snapshot()["modules"].items()):
        print(f"{name:<19} {65536:>8}  {module['references']} {','.join(module['holders'])}".rstrip())
    return 0


def _kmod(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["modprobe", "-S", release.running(), *arguments],
        executable=KMOD,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )


def _load(name: str, parameters: list[str], options: dict[str, str]) -> int:
    if name.replace("-", "_") in kernel.snapshot()["modules"]:
        return 0
    passed_on = [f"{letter}{options[letter]}" for letter in ("-b", "-C", "-i", "-q") if letter in options]
    plan = _kmod("--show-depends", *passed_on, name, *parameters)
    for line in plan.stdout.splitlines():
        action, __, rest = line.partition(" ")
        if action == "insmod":
            path, *given = rest.split()
            try:
                _insert(path, given)
            except kernel.KernelError as error:
                return _fail(f"modprobe: ERROR: could not insert '{name.replace('-', '_')}': {error}")
        elif action == "install":
            # kmod prints the module's options after the command, where the command's placeholder is.
            command = rest.replace("$CMDLINE_OPTS", "")
            if status := subprocess.run(
                command, shell=True, env={"PATH": "/usr/sbin:/usr/bin"}, check=False
            ).returncode:
                return _fail(
                    f"modprobe: ERROR: Error running install command '{command}' for module {name}: retcode {status}"
                )
    return plan.returncode


def _insert(path: str, parameters: list[str]) -> None:
    with kernel.running() as running:
        had_nvidia = "nvidia" in running.modules
        running.insert(path, parameters)
        nvidia_arrived = "nvidia" in running.modules and not had_nvidia
    if nvidia_arrived and UBUNTU_UDEV_RULES.exists():
        main(["-a", "nvidia-modeset", "nvidia-drm", "nvidia-uvm"])
        subprocess.run(["/usr/bin/systemctl", "--no-block", "restart", "lab-nvidia-device.target"], check=False)


def _unload(name: str, options: dict[str, str]) -> int:
    name = name.replace("-", "_")
    if "-i" not in options:
        for line in _kmod("--showconfig").stdout.splitlines():
            if line.startswith(f"remove {name} "):
                return subprocess.run(line.split(maxsplit=2)[2], shell=True, check=False).returncode
    with kernel.running() as running:
        if name not in running.modules:
            return _kmod("--show-depends", *(["-q"] if "-q" in options else []), name).returncode
        if running.references(name):
            return _fail(f"modprobe: FATAL: Module {name} is in use.")
        # The modules that it needed go too, if nothing else uses them.
        while name and not running.references(name):
            needed = running.modules[name]["depends"].replace("-", "_")
            running.remove(name)
            name = needed
    return 0


def _fail(message: str) -> int:
    print(message, file=sys.stderr)
    return 1
