"""The programs that CDI specs name as hooks. A container does not start while one is missing."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field

from .._common.host import Host
from .cdi import DIRECTORIES

INSTALL_DIR = "/usr/local/nvidia"
# Below the operator's `toolkit.installDir`.
OPERATORS_HOOK = "toolkit/nvidia-cdi-hook"
# What the device plugin names while the operator's toolkit is off.
HOSTS_CTK = "/usr/bin/nvidia-ctk"
_HOOK_PATH = re.compile(r"""\bpath["']?\s*:\s*["']?(/[^\s"',}]*/nvidia-(?:cdi-hook|ctk))(?![^\s"',}])""")


def forwarding_script(ctk: str = HOSTS_CTK) -> str:
    """Runs each hook exactly as before, also with a toolkit too old to have nvidia-cdi-hook.

    Not a link: nvidia-ctk needs the word `hook`, and an installer that writes to a link overwrites the host's program.
    """
    return (
        "#!/bin/sh\n"
        "# Managed by gpufleet.nvidia. The GPU Operator names this path also on nodes that have their own toolkit.\n"
        f'exec {shlex.quote(ctk)} hook "$@"\n'
    )


@dataclass(frozen=True)
class CdiHooks:
    # By spec, a program that its hooks need.
    missing: dict[str, str] = field(default_factory=dict)
    # Whether the operator's default path can never hold a hook.
    read_only: bool = False


def observe_hooks(host: Host, *, immutable: bool) -> CdiHooks:
    """Of all specs, whoever wrote them. `immutable` says that /usr may be read-only."""
    files = [file for directory in DIRECTORIES for file in host.glob(f"{directory}/*")]
    missing = {
        file: program
        for file in files
        if file.endswith((".yaml", ".json"))
        for hook in sorted(set(_HOOK_PATH.findall(host.read(file) or "")))
        if (program := _missing_program(host, hook))
    }
    default = f"{INSTALL_DIR}/{OPERATORS_HOOK}"
    return CdiHooks(missing, immutable and _is_read_only(host, default) and not host.exists(default))


def is_operators_hook(path: str) -> bool:
    return path.endswith(f"/{OPERATORS_HOOK}")


def _missing_program(host: Host, hook: str) -> str | None:
    script = forwarding_script().encode()
    try:
        if not host.mode(hook) & 0o111:
            return hook
        forwards = is_operators_hook(hook) and host.head(hook, len(script)) == script
    except OSError:
        return hook
    return HOSTS_CTK if forwards and not host.exists(HOSTS_CTK) else None


def _is_read_only(host: Host, path: str) -> bool:
    """Of several mounts at one place, the last counts."""
    options = {row[1]: row[3].split(",") for row in map(str.split, (host.read("/proc/mounts") or "").splitlines())}
    real = host.realpath(path)
    above = [place for place in options if real.startswith(f"{place.rstrip('/')}/")]
    return bool(above) and "ro" in options[max(above, key=len)]
