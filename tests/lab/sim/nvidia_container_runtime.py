"""nvidia-container-runtime, which edits a container's spec and hands over to runc, and its legacy hook."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from . import toolkit, views

_HOOK = "/usr/bin/nvidia-container-runtime-hook"


def main(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        print(f"NVIDIA Container Runtime version {toolkit.version()}")
        return 0
    try:
        if "create" in arguments:
            path = Path(_option(arguments, "--bundle") or ".", "config.json")
            spec = json.loads(path.read_text())
            if request := _requested_devices(spec):
                _modify(spec, request)
                path.write_text(json.dumps(spec))
    except toolkit.ToolkitError as error:
        message = f"could not apply required modification to OCI specification: {error}"
        # containerd's shim reports the last error in this log, not the runtime's output.
        if log := _option(arguments, "--log"):
            with open(log, "a") as file:
                print(json.dumps({"level": "error", "msg": message}), file=file)
        print(message, file=sys.stderr)
        return 1
    return os.execvp("runc", ["runc", *arguments])


def hook(_arguments: list[str]) -> int:
    """Put the driver into a container that has its mounts but has not changed root, unknown to runc and systemd."""
    state = json.load(sys.stdin)
    bundle = Path(state["bundle"])
    spec = json.loads((bundle / "config.json").read_text())
    root = f"/proc/{state['pid']}/root{bundle / spec['root']['path']}"
    toolkit.load_modules()
    try:
        edits = toolkit.discover()
        devices = edits.devices(_requested_devices(spec))
    except toolkit.ToolkitError as error:
        print(f"nvidia-container-cli: initialization error: {str(error).lower()}", file=sys.stderr)
        return 1
    for device in devices:
        views.make_device_file(Path(root + device))
    for inside, outside in edits.mounts.items():
        Path(root + inside).parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(outside):
            shutil.copytree(outside, root + inside, ignore=shutil.ignore_patterns(views.CONTROL.name))
        else:
            shutil.copy(outside, root + inside)
    return 0


def _modify(spec: dict[str, Any], request: str) -> None:
    mode = _mode(request)
    if mode == "legacy":
        if not os.path.exists(_HOOK):
            raise toolkit.ToolkitError(f"{_HOOK} was not found")
        spec.setdefault("hooks", {}).setdefault("prestart", []).append({"path": _HOOK, "args": [_HOOK, "prestart"]})
        return
    edits = toolkit.read_specs() if mode == "cdi" else toolkit.discover()
    for path in edits.devices(request):
        if not os.path.exists(path):
            raise toolkit.ToolkitError(f'failed to stat CDI host device "{path}": no such file or directory')
        number = os.stat(path).st_rdev
        device = {"type": "c", "major": os.major(number), "minor": os.minor(number)}
        spec["linux"].setdefault("devices", []).append({**device, "path": path, "fileMode": 0o666})
        spec["linux"]["resources"]["devices"].append({**device, "allow": True, "access": "rwm"})
    for inside, outside in edits.mounts.items():
        spec["mounts"].append({"destination": inside, "source": outside, "options": ["ro", "rbind", "rprivate"]})
    for path in edits.hooks:
        spec.setdefault("hooks", {}).setdefault("createContainer", []).append(toolkit.hook_command(path))


def _mode(request: str) -> str:
    mode = toolkit.settings("nvidia-container-runtime").get("mode", "auto")
    if mode != "auto":
        return mode
    if request.startswith("nvidia.com/"):
        return "cdi"
    return "jit-cdi" if [int(part) for part in toolkit.version().split(".")] >= [1, 18] else "legacy"


def _requested_devices(spec: dict[str, Any]) -> str:
    environment = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", []))
    switches = toolkit.switches()
    mounted = [Path(each["destination"]) for each in spec.get("mounts", []) if each.get("source") == "/dev/null"]
    names = [path.name for path in mounted if str(path.parent) == "/var/run/nvidia-container-devices"]
    if names and switches.get("accept-nvidia-visible-devices-as-volume-mounts"):
        return ",".join(names)
    is_privileged = "CAP_SYS_ADMIN" in (spec["process"].get("capabilities", {}).get("bounding") or [])
    is_heard = is_privileged or switches.get("accept-nvidia-visible-devices-envvar-when-unprivileged", True)
    request = environment.get("NVIDIA_VISIBLE_DEVICES", "")
    return request if is_heard and request != "void" else ""


def _option(arguments: list[str], name: str) -> str | None:
    return arguments[arguments.index(name) + 1] if name in arguments else None
