"""The states of the toolkit's own config.toml in which no GPU container starts, or none can use its GPU."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._common.host import Host
from .._containerd.syntax import Statement, strings
from .._containerd.tree import ConfigFile

_CLI, _RUNTIME, _HOOK = "nvidia-container-cli", "nvidia-container-runtime", "nvidia-container-runtime-hook"
_VALUE = re.compile(r"""(?s)".*"|'.*'|\[.*]|\{.*}|true|false|[+-]?\d[\w.:+-]*""")
_PROGRAMS = ((_CLI, "path"), (_HOOK, "path"), ("nvidia-ctk", "path"))
_BOOLEANS = ("no-cgroups", "load-kmods", "no-pivot", "disable-require", "skip-mode-detection")
_MODES = ("auto", "legacy", "cdi", "jit-cdi")
# The container runtime may have its own, on a PATH of its own.
_USUAL_RUNTIMES = ("runc", "crun")


def config_faults(host: Host, config: ConfigFile) -> list[str]:
    """Each with its file and line."""
    keys = {each.path: each for each in config.statements if each.kind == "key"}
    by_cdi = (_RUNTIME, "mode") in keys and strings(keys[_RUNTIME, "mode"].value) == ["cdi"]
    faults, seen = [], set()
    for each in config.statements:
        if not _is_toml(each) or (each.kind != "other" and each.path in seen):
            faults.append(f"{config.path}, line {each.line} is not TOML, or repeats a key")
        # With CDI alone, the legacy hook never runs.
        elif each.kind == "key" and not (by_cdi and each.path[0] in (_CLI, _HOOK)):
            faults += [
                f"{config.path}, line {each.line}: `{each.head.strip()} {each.value}` {why}"
                for why in _faults(host, each)
            ]
        seen |= {each.path} if each.kind != "other" else set()
    return faults


def _is_toml(statement: Statement) -> bool:
    if statement.kind == "other":
        return not statement.text.strip() or statement.text.lstrip().startswith("#")
    return statement.kind == "table" or _VALUE.fullmatch(statement.value) is not None


def _faults(host: Host, setting: Statement) -> Iterator[str]:
    path, values = setting.path, strings(setting.value)
    text = "".join(values[:1])

    def is_missing(program: str) -> bool:
        return not (host.exists(program) if program.startswith("/") else host.which(program))

    is_boolean = path[-1] in _BOOLEANS or path[-1].startswith("accept-nvidia-visible-devices")
    if is_boolean and setting.value not in ("true", "false"):
        yield "is neither true nor false"
    elif path == (_CLI, "no-cgroups") and setting.value == "true":
        yield "keeps containers from opening their GPUs"
    elif path == (_CLI, "root") and text.strip("/") and not _has_driver(host, text):
        yield "names a directory without a driver"
    elif path == (_CLI, "ldconfig") and text.startswith("@/"):
        # The toolkit tries it with and without ".real".
        plain = text[1:].removesuffix(".real")
        yield from ["names no program"] if is_missing(plain) and is_missing(f"{plain}.real") else []
    elif path in _PROGRAMS and text and is_missing(text):
        yield "names no program"
    elif path == (_RUNTIME, "runtimes") and all(each not in _USUAL_RUNTIMES and is_missing(each) for each in values):
        yield "names no runtime that is installed"
    elif path == (_RUNTIME, "mode") and text not in _MODES:
        yield f"is none of the modes for a server: {', '.join(_MODES)}"
    elif (
        path == ("supported-driver-capabilities",)
        and text != "all"
        and not {"compute", "utility"} <= set(text.split(","))
    ):
        yield "leaves out what CUDA needs"


def _has_driver(host: Host, root: str) -> bool:
    return any(
        host.glob(f"{root}/{directory}/libnvidia-ml.so*") for directory in ("lib*", "lib/*", "usr/lib*", "usr/lib/*")
    )
